//! Pushing some landed changes on top of a remote's tip, for a pull request.

use std::collections::BTreeSet;

use lonca_core::{Export, Line, ObjectId, Op, Outcome, Seq, SessionId, Work};
use lonca_daemon::protocol::{CheckCommit, Run};
use lonca_store::{Store, oid};

use super::exports::{Exports, commits_between};
use super::{fetch_upstream, pull_request};
use crate::actions::context::Context;
use crate::base::failure::{Exit, Failure, Result};
use crate::base::text::listed;
use crate::client::landings::Landed;
use crate::client::repo::Decided;
use crate::git::checkout::Checkout;
use crate::git::commit;
use crate::git::forge::{Forge, Program};
use crate::git::pack::pack_with_history;
use crate::git::remote::Remote;
use crate::view::exchange::Pushed;

pub struct BranchRequest {
    pub name: Option<String>,
    pub changes: Vec<Seq>,
    pub sessions: Vec<SessionId>,
    pub opens_pull_request: bool,
    pub forge: Option<Program>,
    pub skips_checks: bool,
}

impl BranchRequest {
    /// By default it is the same each time that more is added, so that one pull request grows.
    fn branch(&self) -> String {
        let session = self.sessions.first().map(|session| format!("lonca/{session}"));
        let first = self.changes.iter().min().copied().unwrap_or_default();
        self.name.clone().or(session).unwrap_or_else(|| format!("lonca/change-{first}"))
    }
}

pub fn run(context: &mut Context, remote: Option<&str>, request: &BranchRequest) -> Result<Pushed> {
    let (human, status) = (context.human()?, context.client.status()?);
    let (checkout, branch) = (context.client.checkout()?, &*request.branch());
    let remote = Remote::require(checkout.as_ref(), remote, &status.branch)?;
    let forge =
        request.opens_pull_request.then(|| Forge::of(&remote, checkout.as_ref(), request.forge));
    let forge = forge.transpose()?;
    let (label, name) = (remote.label(), format!("refs/heads/{branch}"));
    if !git2::Reference::is_valid_name(&name) || branch == remote.branch {
        return Err(
            Exit::Usage.because(format!("`{branch}` cannot be the branch of a pull request"))
        );
    }
    let exports = Exports::read(context, status.id)?;
    let wanted = choose(&exports, &request.changes, &request.sessions)?;

    let (trunk, cache) = (context.client.status()?.trunk, context.client.cache()?);
    cache.fetch(&mut context.client.connection, trunk, &[])?;
    let path = cache.path.clone();
    drop(cache);
    let upstream = fetch_upstream(&mut context.client, &remote)?.ok_or_else(|| {
        Exit::Denied
            .because(format!("{label} has no branch {}", remote.branch))
            .hint("`lonca push` makes it")
    })?;
    let (existing, store) = (remote.fetch(&path, &name)?, Store::open(&path)?);

    let merged = &exports.returned | &exports.returning(&store, trunk, upstream)?;
    let ahead =
        existing.map(|tip| commits_between(&store, upstream, tip)).transpose()?.unwrap_or_default();
    let mut changes = exports.named_in(&store, &ahead)?;
    if !ahead.is_empty() && (changes.is_empty() || !changes.is_disjoint(&merged)) {
        let why = if changes.is_empty() { "has other work" } else { "has been merged" };
        return Err(Exit::Denied
            .because(format!("the branch {branch} of {label} {why}"))
            .hint("choose another name, or delete it there; Lonca never pushes by force"));
    }
    let (mut tip, mut added) =
        (existing.filter(|_| !ahead.is_empty()).unwrap_or(upstream), Vec::new());
    for landed in wanted {
        let is_there = changes.contains(&landed.change)
            || merged.contains(&landed.change)
            || store.is_in_history(landed.commit, upstream)?;
        if !is_there
            && let Some(tree) = fit(&store, &exports, landed, tip, &(&changes | &merged), upstream)?
        {
            tip = copy(&store, checkout.as_ref(), &exports, landed, [tree, tip])?;
            changes.insert(landed.change);
            added.push(landed.change);
        }
    }
    let publish = |context: &mut Context| {
        let forge = forge.as_ref().filter(|_| !changes.is_empty());
        let branches = [branch, &remote.branch];
        let published =
            forge.map(|it| pull_request::publish(context, it, &exports, branches, &changes));
        published.transpose().map_err(|mut failure| {
            failure.cause =
                format!("{branch} is pushed, but not its pull request; {}", failure.cause);
            failure
        })
    };
    if added.is_empty() {
        let pull_request = publish(context)?;
        return Ok(Pushed::NothingNew { remote: label, branch: branch.to_owned(), pull_request });
    }
    if !request.skips_checks
        && !status.checks.is_empty()
        && store.tree_of(tip)? != store.tree_of(trunk)?
    {
        let runs = check(context, &store, trunk, tip)?;
        if !Run::failures(&runs).is_empty() {
            let last = added.last().copied().unwrap_or_default();
            let left_out = left_out(&store, &exports, last, &(&changes | &merged), upstream)?;
            let left_out = left_out.iter().map(|it| it.change).collect();
            return Ok(Pushed::Red { branch: branch.to_owned(), runs, left_out });
        }
    }

    let op = Op::BridgePush {
        remote: label.clone(),
        branch: Some(Export { name: Line::flatten(branch), changes: changes.clone() }),
    };
    let receipt = context.submit(&human, &op)?;
    if receipt.decision.outcome != Outcome::Allow {
        return Ok(Pushed::Refused(Decided { op, receipt }));
    }
    super::large_files::push(&mut context.client, &remote, &store, tip, Some(upstream))?;
    remote.push(&path, &[format!("{tip}:{name}")]).map_err(|it| Exit::Denied.because(it.cause))?;
    super::note_push(context, &remote, &path, branch, tip);
    let (decided, pull_request) = (Decided { op, receipt }, publish(context)?);
    Ok(Pushed::Branch {
        pull_request,
        decided,
        remote: label,
        branch: branch.to_owned(),
        commit: tip,
        changes,
        added,
    })
}

/// Runs the policy's checks on the branch. Trunk has passed them, but with other changes too.
fn check(context: &mut Context, store: &Store, trunk: ObjectId, tip: ObjectId) -> Result<Vec<Run>> {
    let (repo, progress) = (context.client.repo()?, context.reporter.progress());
    progress.say("checking the branch");
    let mut pack = pack_with_history(store, Work { base: trunk, tree: store.tree_of(tip)? }, tip)?;
    let human = context.client.connection.server().map(|_| context.human()).transpose()?;
    let client = context.client.connection.client()?;
    let signed =
        human.map(|it| client.request(&repo, &it, CheckCommit::signed_op(tip))).transpose()?;
    let credential = signed.map(|it| it.credential);
    let runs = client
        .upload(&mut pack)
        .and_then(|()| client.call(&CheckCommit { repo, commit: tip, credential }));
    runs.map_err(|error| {
        Failure::from(error).hint("nothing was pushed; --no-check does without the checks")
    })
}

/// The changes that landed before `change`, and that neither the remote nor the branch has.
fn left_out<'a>(
    store: &Store,
    exports: &'a Exports,
    change: Seq,
    sent: &BTreeSet<Seq>,
    upstream: ObjectId,
) -> Result<Vec<&'a Landed>> {
    let mut found = Vec::new();
    for earlier in exports.landed.iter().take_while(|it| it.change != change) {
        let is_unsent = earlier.returns.is_none() && !sent.contains(&earlier.change);
        found.extend(
            (is_unsent && !store.is_in_history(earlier.commit, upstream)?).then_some(earlier),
        );
    }
    Ok(found)
}

/// The changes that were asked for, in the order in which they landed.
fn choose<'a>(
    exports: &'a Exports,
    change: &[Seq],
    session: &[SessionId],
) -> Result<Vec<&'a Landed>> {
    let own = || exports.landed.iter().filter(|landed| landed.returns.is_none());
    let unknown = change
        .iter()
        .filter(|seq| !own().any(|it| it.change == **seq))
        .map(|seq| format!("change {seq}"));
    let idle = session
        .iter()
        .filter(|id| !own().any(|it| it.actor.session() == Some(**id)))
        .map(|id| id.to_string());
    if let Some(what) = unknown.chain(idle).next() {
        return Err(Exit::Denied.because(format!("nothing of {what} has landed")).hint(
            "only work on trunk goes on a branch; \
                `lonca log --op change.propose` lists the changes",
        ));
    }
    Ok(own()
        .filter(|it| {
            change.contains(&it.change)
                || it.actor.session().is_some_and(|id| session.contains(&id))
        })
        .collect())
}

/// The tree of `tip` with the change, unless that makes no difference.
fn fit(
    store: &Store,
    exports: &Exports,
    landed: &Landed,
    tip: ObjectId,
    sent: &BTreeSet<Seq>,
    upstream: ObjectId,
) -> Result<Option<ObjectId>> {
    let before = store.tree_of(tip)?;
    let merged = store.replay_with(exports.engine, landed.parent, landed.commit, before)?;
    if !merged.conflicts.is_empty() {
        let mut needed = Vec::new();
        for earlier in left_out(store, exports, landed.change, sent, upstream)? {
            let files =
                store.file_edits(store.tree_of(earlier.parent)?, store.tree_of(earlier.commit)?)?;
            let is_near = merged.conflicts.iter().any(|it| files.contains_key(it.path()));
            needed.extend(is_near.then_some(earlier.change));
        }
        let hint = match needed.as_slice() {
            [] => "the remote has changed that too: `lonca pull`, \
                then push a change that builds on both"
                .to_owned(),
            _ => format!(
                "it may build on earlier work: add --change {}",
                listed(&needed).replace(' ', "")
            ),
        };
        let cause = format!(
            "change {} does not fit on the branch, in {}",
            landed.change,
            listed(&merged.conflicts)
        );
        return Err(Exit::Denied.because(cause).hint(hint));
    }
    Ok(Some(merged.tree).filter(|tree| *tree != before))
}

/// The change's commit again, with another tree and parent.
fn copy(
    store: &Store,
    checkout: Option<&Checkout>,
    exports: &Exports,
    landed: &Landed,
    tree_and_parent: [ObjectId; 2],
) -> Result<ObjectId> {
    let original = store.git().find_commit(oid(landed.commit))?;
    let text = String::from_utf8_lossy(original.message_bytes());
    let has_trailers = text.lines().last().is_some_and(|line| line.starts_with("Lonca-"));
    let message = format!(
        "{}\n{}{}\n",
        text.trim_end(),
        if has_trailers { "" } else { "\n" },
        exports.trailer(landed.change)
    );
    commit::as_user(store.git().path(), checkout, tree_and_parent, &original.author(), &message)
}
