//! `lonca clean`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use indicatif::HumanBytes;
use lonca_core::Op;
use lonca_daemon::files::remove;
use lonca_daemon::protocol::Status;
use lonca_store::{Mode, Store, object_id};
use serde_json::json;

use super::describe;
use crate::agent::sandbox::Enclosure;
use crate::app::App;
use crate::failure::{AtPath, Result};
use crate::workspace::{Local, Register, Workspace};

pub fn run(app: &mut App, is_dry_run: bool) -> Result {
    app.refuse_in_workspace()?;
    let repo = app.repo()?;
    let status = app.status_of_all()?;
    let (mut text, mut values, mut freed) = (String::new(), Vec::new(), 0);
    let register = Register::of(&app.link.home, &repo);
    for workspace in register.all().iter_mut().filter(|it| it.marker.repo == repo) {
        let folders = [workspace.root.clone(), register.scratch(workspace)];
        let bytes: u64 = folders.iter().map(|folder| disk_usage(folder)).sum();
        let kept = why_kept(app, workspace, &status)
            .unwrap_or_else(|it| Some(format!("it cannot be read: {}", it.cause)));
        let (root, size) = (workspace.root.display(), HumanBytes(bytes));
        text += &match &kept {
            Some(why) => format!("keep   {root} ({size}): {why}\n"),
            None => format!("remove {root} ({size})\n"),
        };
        if kept.is_none() {
            freed += bytes;
            folders
                .iter()
                .filter(|_| !is_dry_run)
                .try_for_each(|folder| remove(folder).at(folder))?;
        }
        values.push(json!({ "workspace": root.to_string(), "session": workspace.marker.session, "bytes": bytes, "kept": kept }));
    }
    text += &format!("{} {}", if is_dry_run { "would free" } else { "freed" }, HumanBytes(freed));
    app.output.result(values, text)
}

pub fn why_kept(
    app: &mut App,
    workspace: &mut Workspace,
    status: &Status,
) -> Result<Option<String>> {
    let session = workspace.marker.session;
    let is_starting = status.requests.values().any(|it| matches!(&it.op, Op::SessionStart(grant) | Op::CapAttenuate(grant) if grant.session == session));
    if is_starting || status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms)) {
        return Ok(Some("its session runs".to_owned()));
    }
    if let Some(change) = describe::waiting_change(status, session) {
        return Ok(Some(format!("change {change} waits")));
    }
    if !workspace.marker.is_inside {
        let enclosure = Enclosure::of(&app.link.home, workspace)?;
        enclosure.take_back(workspace)?;
        for mut child in enclosure.children(workspace) {
            child.marker.is_inside = true;
            if let Some(why) = why_kept(app, &mut child, status)? {
                return Ok(Some(format!(
                    "a sub-agent's workspace, {}, is kept with it: {why}",
                    child.root.display()
                )));
            }
        }
    }
    let local = Local::read(app, workspace, status, Store::open_read_only)?;
    let (store, trunk) = (&local.store, local.store.tree_of(status.trunk)?);
    let is_on_trunk = |base, tree| -> Result<bool> {
        let merged = store.merge(base, trunk, tree)?;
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
                "its submodule {path} may hold work that no proposal takes; empty that folder if not"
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
