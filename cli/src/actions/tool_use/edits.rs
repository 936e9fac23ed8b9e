//! Before an edit: which leases it will need, and why it may not be made.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use git2::{Index, Repository};
use lonca::tool_call::Edit;
use lonca_core::{Delta, Format, LeaseRequest, Line, Op, Outcome, RepoPath, SymbolId};
use lonca_daemon::protocol::Receipt;
use lonca_store::engine_of;

use super::{Need, ToolUse};
use crate::actions::context::Context;
use crate::actions::lease::changed_on_trunk;
use crate::actions::propose::lacking_leases;
use crate::base::failure::Result;
use crate::base::text::listed;
use crate::workspace::{Workspace, plain_path};

/// The leases that the edits need and the session lacks.
pub(super) fn need(
    context: &mut Context,
    call: &ToolUse,
    edits: &[(String, Edit)],
) -> Result<Need> {
    let workspace = &call.workspace;
    let mut within = Vec::new();
    for (path, edit) in edits {
        match locate(&workspace.root, &call.folder.join(path)) {
            Ok(path) => within.push((path, edit)),
            Err(place) if is_scratch(call, &place) => {}
            Err(place) => {
                return Ok(Need::Refusal(format!(
                    "{} is outside this workspace, {}",
                    place.display(),
                    workspace.root.display()
                )));
            }
        }
    }
    if within.is_empty() {
        return Ok(Need::Nothing);
    }
    let index = Index::open(&workspace.root.join(".git/index"))?;
    let (mut delta, mut paths) = (Delta::default(), Vec::new());
    for (path, edit) in within {
        if is_ignored(&workspace.root, &index, path.unescaped().as_ref())? {
            continue;
        }
        predict(&path, &workspace.file(&path), edit, &mut delta);
        paths.push(path);
    }
    let status = &context.client.session_status(workspace.marker.session)?;
    let session = status.sessions.get(&workspace.marker.session);
    let scope = session.and_then(|it| it.grant.limits.paths.as_ref());
    let is_outside = |path: &RepoPath| {
        Path::new(&path.unescaped()).starts_with(".git")
            || scope.is_some_and(|it| !it.contains(path))
    };
    let outside_scope: BTreeSet<_> =
        paths.into_iter().filter(is_outside).map(SymbolId::file).collect();
    // Request these leases anyway, so that the daemon denies them and logs the attempt.
    if !outside_scope.is_empty() {
        delta = Delta { edits: outside_scope, ..Delta::default() };
    }
    let intent =
        session.and_then(|it| it.grant.task.clone()).unwrap_or_else(|| Line::flatten("editing"));
    let request =
        lacking_leases(context, &delta, None, (status, workspace.marker.session), intent)?;
    Ok(request.map_or(Need::Nothing, Need::Leases))
}

/// Why the edits must not be made, now that the daemon has answered `request`.
pub(super) fn refusal(
    context: &mut Context,
    workspace: &Workspace,
    request: &LeaseRequest,
    receipt: &Receipt,
) -> Result<Option<String>> {
    if receipt.decision.outcome != Outcome::Allow {
        let op = Op::LeaseAcquire(request.clone());
        let advice =
            context.audience().adviser(receipt.seq, &op).explain(&receipt.decision.reasons);
        let sessions = context.client.status()?.sessions;
        let holders =
            receipt.decision.reasons.iter().filter_map(|reason| sessions.get(&reason.holder()?));
        let holders: BTreeSet<String> =
            holders.map(|it| format!("; {}/{} has it", it.grant.agent, it.grant.session)).collect();
        return Ok(Some(format!(
            "this edit needs a lease on {}{}\n{advice}",
            listed(request.symbols()),
            String::from_iter(holders)
        )));
    }
    // The session has the lease now, so the agent is told this only once.
    let stale = changed_on_trunk(context, workspace, request)?;
    Ok((!stale.is_empty()).then(|| {
        format!("trunk has changed {}; call `sync`, read it again, and then edit", listed(stale))
    }))
}

fn is_ignored(root: &Path, index: &Index, path: &Path) -> Result<bool> {
    // Most edits are of tracked files, and the index alone is much quicker to open.
    let is_tracked = index.get_path(path, 0).is_some();
    Ok(!is_tracked && !path.starts_with(".git") && Repository::open(root)?.is_path_ignored(path)?)
}

/// A file's path in the workspace, or else where it really is. It need not exist.
pub(super) fn locate(root: &Path, path: &Path) -> Result<RepoPath, PathBuf> {
    let real = path.canonicalize().unwrap_or_else(|_| place_to_be(path));
    let within = real.strip_prefix(root.canonicalize().as_deref().unwrap_or(root)).map(plain_path);
    within.map_err(|_| real.clone())
}

/// Where a file that does not exist would be, with the links on its way followed.
fn place_to_be(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for step in path.components() {
        if step == Component::ParentDir {
            real.pop();
        } else {
            real.push(step);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}

/// Whether a place outside the workspace is the agent's own.
fn is_scratch(call: &ToolUse, place: &Path) -> bool {
    let homes = ["HOME", "GEMINI_CLI_HOME"]
        .into_iter()
        .filter_map(|name| PathBuf::from(std::env::var_os(name)?).canonicalize().ok());
    let mut notes =
        homes.flat_map(|home| call.harness.notes.iter().map(move |folder| home.join(folder)));
    call.workspace.marker.is_inside || notes.any(|folder| place.starts_with(folder))
}

fn predict(path: &RepoPath, file: &Path, edit: &Edit, delta: &mut Delta) {
    let old = file.is_file().then(|| fs::read(file).ok()).flatten();
    let new = match (edit, str::from_utf8(old.as_deref().unwrap_or_default())) {
        (Edit::Delete, _) => None,
        (Edit::Unknown, _) | (_, Err(_)) => {
            return delta.edits.extend([SymbolId::file(path.clone())]);
        }
        (_, Ok(text)) => match edit.applied(text) {
            Some(new) => Some(new),
            None => return,
        },
    };
    let file = engine_of(Format::LATEST).compare(
        &path.unescaped(),
        old.as_deref(),
        new.as_ref().map(String::as_bytes),
    );
    for (symbols, names) in [
        (&mut delta.edits, file.edited),
        (&mut delta.adds, file.added),
        (&mut delta.deletes, file.deleted),
    ] {
        symbols.extend(names.iter().map(|name| SymbolId::new(path.clone(), name)));
    }
}
