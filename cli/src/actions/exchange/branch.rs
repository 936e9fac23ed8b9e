//! Pushing some landed changes on top of a remote's tip, for a pull request.

use std::collections::BTreeSet;

use lonca_core::{Export, Line, ObjectId, Op, Outcome, Seq, SessionId};
use lonca_store::{Store, object_id, oid};

use super::exports::{Exports, commits_between};
use super::fetch_upstream;
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::client::landings::Landed;
use crate::client::repo::Decided;
use crate::git::remote::Remote;
use crate::view::exchange::Pushed;

pub fn run(
    context: &mut Context,
    remote: Option<&str>,
    branch: &str,
    changes: &[Seq],
    sessions: &[SessionId],
) -> Result<Pushed> {
    let (human, status) = (context.human()?, context.client.status()?);
    let remote = Remote::require(context.client.checkout()?.as_ref(), remote, &status.branch)?;
    let (label, name) = (remote.label(), format!("refs/heads/{branch}"));
    if !git2::Reference::is_valid_name(&name) || branch == remote.branch {
        return Err(
            Exit::Usage.because(format!("`{branch}` cannot be the branch of a pull request"))
        );
    }
    let exports = Exports::read(context, status.id)?;
    let wanted = choose(&exports, changes, sessions)?;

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
            && let Some(commit) =
                copy(&store, &exports, landed, tip, &(&changes | &merged), upstream)?
        {
            tip = commit;
            changes.insert(landed.change);
            added.push(landed.change);
        }
    }
    if added.is_empty() {
        return Ok(Pushed::NothingNew { remote: label, branch: branch.to_owned() });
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
    let decided = Decided { op, receipt };
    Ok(Pushed::Branch {
        decided,
        remote: label,
        branch: branch.to_owned(),
        commit: tip,
        changes,
        added,
    })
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

/// The change as a commit on `tip`, unless it would be empty there.
fn copy(
    store: &Store,
    exports: &Exports,
    landed: &Landed,
    tip: ObjectId,
    sent: &BTreeSet<Seq>,
    upstream: ObjectId,
) -> Result<Option<ObjectId>> {
    let (git, before) = (store.git(), store.tree_of(tip)?);
    let merged = store.replay_with(exports.engine, landed.parent, landed.commit, before)?;
    if !merged.conflicts.is_empty() {
        let mut needed = Vec::new();
        for earlier in exports.landed.iter().take_while(|it| it.change != landed.change) {
            if earlier.returns.is_none()
                && !sent.contains(&earlier.change)
                && !store.is_in_history(earlier.commit, upstream)?
            {
                let files = store
                    .file_edits(store.tree_of(earlier.parent)?, store.tree_of(earlier.commit)?)?;
                needed.extend(
                    merged
                        .conflicts
                        .iter()
                        .any(|it| files.contains_key(it.path()))
                        .then_some(earlier.change),
                );
            }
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
    if merged.tree == before {
        return Ok(None);
    }
    let original = git.find_commit(oid(landed.commit))?;
    let text = String::from_utf8_lossy(original.message_bytes());
    let has_trailers = text.lines().last().is_some_and(|line| line.starts_with("Lonca-"));
    let message = format!(
        "{}\n{}{}\n",
        text.trim_end(),
        if has_trailers { "" } else { "\n" },
        exports.trailer(landed.change)
    );
    let (tree, parent) = (git.find_tree(oid(merged.tree))?, git.find_commit(oid(tip))?);
    let committer = git2::Signature::now("lonca", "lonca@lonca.invalid")?;
    Ok(Some(object_id(git.commit(
        None,
        &original.author(),
        &committer,
        &message,
        &tree,
        &[&parent],
    )?)))
}
