//! Removing the workspaces that have nothing left to land.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use lonca_core::Op;
use lonca_daemon::files::remove;
use lonca_daemon::protocol::Status;
use lonca_store::{Mode, Store, object_id};

use crate::actions::context::Context;
use crate::agent::sandbox::Sandbox;
use crate::base::failure::{AtPath, Result};
use crate::client::repo::waiting_change;
use crate::view::describe;
use crate::view::workspace::Cleaned;
use crate::workspace::{LocalChange, Registry, Workspace};

pub fn run(context: &mut Context, is_dry_run: bool) -> Result<Vec<Cleaned>> {
    context.refuse_in_workspace()?;
    let repo = context.client.repo()?;
    let status = context.client.status_of_all()?;
    let mut cleaned = Vec::new();
    let registry = Registry::of(context.home(), &repo);
    for workspace in registry.all().iter_mut().filter(|it| it.marker.repo == repo) {
        let folders = [workspace.root.clone(), registry.scratch(workspace)];
        let bytes: u64 = folders.iter().map(|folder| disk_usage(folder)).sum();
        let kept = why_kept(context, workspace, &status)
            .unwrap_or_else(|it| Some(format!("it cannot be read: {}", it.cause)));
        if kept.is_none() && !is_dry_run {
            folders.iter().try_for_each(|folder| remove(folder).at(folder))?;
        }
        let session = workspace.marker.session;
        cleaned.push(Cleaned {
            workspace: workspace.root.display().to_string(),
            session,
            bytes,
            kept,
        });
    }
    Ok(cleaned)
}

pub fn why_kept(
    context: &mut Context,
    workspace: &mut Workspace,
    status: &Status,
) -> Result<Option<String>> {
    let session = workspace.marker.session;
    let is_starting = status.requests.values().any(|it| match &it.op {
        Op::SessionStart(grant) | Op::CapAttenuate(grant) => grant.session == session,
        _ => false,
    });
    if is_starting || status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms)) {
        return Ok(Some("its session runs".to_owned()));
    }
    if let Some(change) = waiting_change(status, session) {
        return Ok(Some(format!("change {change} waits")));
    }
    if !workspace.marker.is_inside {
        let sandbox = Sandbox::of(context.home(), workspace)?;
        sandbox.copy_back(workspace)?;
        for mut child in sandbox.children(workspace) {
            child.marker.is_inside = true;
            if let Some(why) = why_kept(context, &mut child, status)? {
                return Ok(Some(format!(
                    "a sub-agent's workspace, {}, is kept with it: {why}",
                    child.root.display()
                )));
            }
        }
    }
    let local = LocalChange::read(&mut context.client, workspace, status, Store::open_read_only)?;
    let (store, trunk) = (&local.store, local.store.tree_of(status.trunk)?);
    let is_on_trunk = |base, tree| -> Result<bool> {
        let merged = store.merge_with(local.engine, base, trunk, tree)?;
        Ok(merged.conflicts.is_empty() && merged.tree == trunk)
    };
    if !is_on_trunk(local.settled, local.work.tree)? || local.has_left_out {
        let resume = describe::resume(session, status.sessions.get(&session));
        return Ok(Some(format!("it has work that has not landed; `{resume}`")));
    }
    for (path, file) in store.files(local.work.tree)? {
        let is_filled = || workspace.file(&path).read_dir().is_ok_and(|mut it| it.next().is_some());
        if file.mode == Mode::Submodule && is_filled() {
            return Ok(Some(format!(
                "its submodule {path} may have work that is never proposed; \
                 if it has none, empty that folder"
            )));
        }
    }
    let git = store.git();
    let head = git.head().ok().and_then(|head| head.target());
    for reference in git.references()?.flatten() {
        let name = String::from_utf8_lossy(reference.name_bytes()).into_owned();
        let side =
            reference.target().filter(|it| Some(*it) != head && !name.starts_with("refs/lonca/"));
        if let Some(commit) = side.map(object_id)
            && !store.is_in_history(commit, status.trunk)?
        {
            return Ok(Some(format!("its {name} has commits that are not on trunk")));
        }
    }
    Ok(None)
}

fn disk_usage(folder: &Path) -> u64 {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|found| found.blocks() * 512).sum()
}
