//! `lonca push --branch`: some landed changes, on top of a remote's tip, for a pull request.

use std::collections::BTreeSet;

use lonca_core::{Export, Line, ObjectId, Op, Outcome, Seq};
use lonca_store::{Store, object_id, oid};
use serde_json::json;

use super::exports::{Exports, commits_between};
use super::fetch_upstream;
use crate::app::App;
use crate::args::Push;
use crate::failure::{Exit, Result};
use crate::landings::Landed;
use crate::output::listed;
use crate::remote::Remote;

pub fn run(app: &mut App, arguments: &Push, branch: &str) -> Result {
    let (human, status) = (app.human()?, app.status()?);
    let remote =
        Remote::require(app.checkout()?.as_ref(), arguments.remote.as_deref(), &status.branch)?;
    let (label, name) = (remote.label(), format!("refs/heads/{branch}"));
    if !git2::Reference::is_valid_name(&name) || branch == remote.branch {
        return Err(
            Exit::Usage.because(format!("`{branch}` will not do for a pull request's branch"))
        );
    }
    let exports = Exports::read(app, status.id)?;
    let wanted = choose(&exports, arguments)?;

    let (trunk, cache) = (app.status()?.trunk, app.cache()?);
    cache.fetch(&mut app.link, trunk, &[])?;
    let upstream = fetch_upstream(&cache, &remote)?.ok_or_else(|| {
        Exit::Denied
            .because(format!("{label} has no branch {}", remote.branch))
            .hint("`lonca push` makes it")
    })?;
    let existing = remote.fetch(&cache.path, &name, "refs/lonca/branch")?;
    let (store, path) = (Store::open(&cache.path)?, cache.path.clone());
    drop(cache);

    let merged = &exports.returned | &exports.returning(&store, trunk, upstream)?;
    let ahead =
        existing.map(|tip| commits_between(&store, upstream, tip)).transpose()?.unwrap_or_default();
    let mut changes = exports.named_in(&store, &ahead)?;
    if !ahead.is_empty() && (changes.is_empty() || !changes.is_disjoint(&merged)) {
        let why = if changes.is_empty() { "holds other work" } else { "has been merged" };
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
        return app.output.result(
            json!({ "branch": branch, "added": [] }),
            format!("{label} has all of that already"),
        );
    }

    let op = Op::BridgePush {
        remote: label.clone(),
        branch: Some(Export { name: Line::flatten(branch), changes: changes.clone() }),
    };
    let receipt = app.submit(&human, &op)?;
    if receipt.decision.outcome != Outcome::Allow {
        return app.report(&op, &receipt, json!({}), "").map(|_| Exit::Denied);
    }
    remote.push(&path, &[format!("{tip}:{name}")]).map_err(|it| Exit::Denied.because(it.cause))?;
    let more = json!({ "remote": label, "branch": branch, "commit": tip, "changes": changes, "added": added });
    app.report(
        &op,
        &receipt,
        more,
        &format!("pushed change {} to the branch {branch} of {label}", listed(&added)),
    )
}

/// The changes that were asked for, in the order in which they landed.
fn choose<'a>(
    exports: &'a Exports,
    Push { change, session, .. }: &Push,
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
        return Err(Exit::Denied
            .because(format!("nothing of {what} has landed"))
            .hint("only work on trunk goes on a branch; `lonca log --op change.propose` lists the changes"));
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
    let merged = store.replay(landed.parent, landed.commit, before)?;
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
            [] => "the remote has changed that too: `lonca pull`, then push a change that builds on both".to_owned(),
            _ => format!("it may build on earlier work: add --change {}", listed(&needed).replace(' ', "")),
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
