//! The one answer to whether a workspace has work that has not landed. The end of a run, `status`,
//! `clean`, `discard` and `leave` all ask here.

use lonca_core::{Seq, SessionId};
use lonca_daemon::protocol::Status;
use lonca_store::Store;

use crate::actions::context::Context;
use crate::agent::sandbox::Sandbox;
use crate::base::failure::Result;
use crate::base::json_file;
use crate::client::repo::waiting_change;
use crate::view::unlanded::WorkspaceState;
use crate::workspace::{LocalChange, Registry, SandboxFolders, Unlanded, Workspace};

/// In the scratch folder: the failed change that a human has discarded.
const DISCARDED_FILE: &str = "discarded.json";

pub struct Surveyed {
    pub workspace: Workspace,
    pub state: WorkspaceState,
    /// If no agent works there, this keeps one from starting.
    pub sandbox: Option<Sandbox>,
}

/// The repository's workspaces.
pub fn workspaces(context: &mut Context) -> Result<Vec<Workspace>> {
    let repo = context.client.repo()?;
    let all = Registry::of(context.home(), &repo).all();
    Ok(all.into_iter().filter(|it| it.marker.repo == repo).collect())
}

/// Looks into a workspace, unless its agent may be at work. `status` has all sessions.
pub fn survey(context: &mut Context, mut workspace: Workspace, status: &Status) -> Surveyed {
    let session = workspace.marker.session;
    let waiting = waiting_change(status, session);
    let mut state = WorkspaceState { session, is_running: true, waiting, work: Vec::new() };
    if is_running(status, session) {
        return Surveyed { workspace, state, sandbox: None };
    }
    // It may have been resumed since `status`.
    let is_same = || Workspace::open(&workspace.root).is_ok_and(|it| it.marker.session == session);
    let sandbox = match Sandbox::unless_running(context.home(), &workspace) {
        Ok(sandbox) => sandbox.filter(|_| is_same()),
        Err(failure) => {
            (state.is_running, state.work) = (false, vec![Unlanded::Unknown(failure.cause)]);
            None
        }
    };
    if let Some(sandbox) = &sandbox {
        (state.is_running, state.work) = (false, work_in(context, sandbox, &mut workspace, status));
    }
    Surveyed { workspace, state, sandbox }
}

/// What would be lost with the workspace. It first finishes what a run that was killed has left.
pub fn work_in(
    context: &mut Context,
    sandbox: &Sandbox,
    workspace: &mut Workspace,
    status: &Status,
) -> Vec<Unlanded> {
    if let Err(failure) = sandbox.copy_back(workspace) {
        return vec![Unlanded::Unknown(failure.cause)];
    }
    let mut work = own_work(context, &sandbox.folders, workspace, status);
    for child in sandbox.children(workspace) {
        let theirs = own_work(context, &SandboxFolders::of(context.home(), &child), &child, status);
        work.extend((!theirs.is_empty()).then_some(Unlanded::SubAgent(child.root, theirs)));
    }
    work
}

fn own_work(
    context: &mut Context,
    folders: &SandboxFolders,
    workspace: &Workspace,
    status: &Status,
) -> Vec<Unlanded> {
    let mut look = || {
        let last = status.sessions.get(&workspace.marker.session).and_then(|it| it.proposed);
        let record = last.map(|seq| context.client.record(seq)).transpose()?;
        let proposal = last.zip(record.as_ref().and_then(|it| it.entry().op.proposal()));
        let local =
            LocalChange::read(&mut context.client, workspace, status, Store::open_read_only)?;
        workspace.unlanded(&local, folders, proposal)
    };
    let mut work = look().unwrap_or_else(|failure| vec![Unlanded::Unknown(failure.cause)]);
    let discarded = discarded_change(folders);
    work.retain(
        |it| !matches!(it, Unlanded::Files { change: Some(it), .. } if Some(*it) == discarded),
    );
    work
}

pub fn discarded_change(folders: &SandboxFolders) -> Option<Seq> {
    json_file::read(&folders.scratch.join(DISCARDED_FILE))
}

pub fn note_discarded(folders: &SandboxFolders, change: Seq) -> Result<()> {
    json_file::write(&folders.scratch.join(DISCARDED_FILE), &change)
}

/// Whether the session is live, or waits for a human to let it start.
pub fn is_running(status: &Status, session: SessionId) -> bool {
    let is_starting =
        status.requests.values().filter_map(|it| it.op.grant()).any(|it| it.session == session);
    is_starting || status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms))
}
