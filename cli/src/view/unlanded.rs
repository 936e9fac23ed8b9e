//! The work in a workspace that has not landed.

use std::path::PathBuf;

use lonca_core::{Seq, SessionId};
use lonca_daemon::protocol::Status;
use serde_json::json;

use super::describe;
use crate::base::rendered::Rendered;
use crate::base::text::{counted, indented};
use crate::workspace::Unlanded;

pub struct WorkspaceState {
    pub session: SessionId,
    pub is_running: bool,
    pub waiting: Option<Seq>,
    pub work: Vec<Unlanded>,
}

pub struct Discarded {
    pub workspace: PathBuf,
    /// The failed change, unless the whole workspace was named.
    pub change: Option<Seq>,
    pub is_removed: bool,
    /// Its work is what goes if the workspace is removed, and otherwise what stays.
    pub state: WorkspaceState,
}

/// One clause, whose subject is the workspace.
pub fn clause(work: &Unlanded) -> String {
    match work {
        Unlanded::Files { delta, .. } => {
            format!("it has work that has not landed, in {}", counted(delta.files.len(), "file"))
        }
        Unlanded::NotInFiles { place, .. } => format!("{place} has work that is not in its files"),
        Unlanded::Ref(name) => format!("its {name} has commits that are not on trunk"),
        Unlanded::LeftBehind(commit) => format!("its commit {commit} is on no branch"),
        Unlanded::Unwatched(path) => format!("{path} is edited, and Git is told not to look at it"),
        Unlanded::InProgress(command) => format!("a `git {command}` is in progress"),
        Unlanded::Nested { kind, path } => {
            format!("its {kind} {} may have work that is never proposed", path.display())
        }
        Unlanded::SubAgent(root, work) => {
            format!(
                "a sub-agent's workspace, {}, is kept with it: {}",
                root.display(),
                clauses(work)
            )
        }
        Unlanded::Unknown(cause) => format!("it cannot be read: {cause}"),
    }
}

fn clauses(work: &[Unlanded]) -> String {
    work.iter().map(clause).collect::<Vec<_>>().join("; ")
}

/// Why a workspace must stay, if it must.
pub fn why_kept(state: &WorkspaceState, status: &Status) -> Option<String> {
    let WorkspaceState { session, is_running, waiting, work } = state;
    match waiting {
        _ if *is_running => Some("its session runs".to_owned()),
        Some(change) => Some(format!("change {change} waits")),
        None if work.is_empty() => None,
        None => {
            let resume = describe::resume(session, status.sessions.get(session));
            Some(format!("{}; `{resume}`", clauses(work)))
        }
    }
}

pub fn preview(Discarded { workspace, change, is_removed, state }: &Discarded) -> String {
    let WorkspaceState { session, is_running, waiting, work } = state;
    let mut text = match change.filter(|_| !is_removed) {
        Some(change) => format!(
            "change {change} will no longer count as work to keep. No file goes, and {} stays:\n",
            workspace.display()
        ),
        None => format!("{} will be removed, with its ignored files\n", workspace.display()),
    };
    if *is_running {
        text += &format!("- {session} {}\n", if *is_removed { "will be ended" } else { "runs" });
    }
    text.extend(waiting.map(|change| format!("- change {change} will be withdrawn\n")));
    for work in work {
        text += &format!("- {}\n", clause(work));
        if let Unlanded::Files { delta, .. } = work {
            text += &indented(&describe::delta(delta), 4);
        }
    }
    text
}

pub fn discarded(Discarded { workspace, change, is_removed, state }: &Discarded) -> Rendered {
    let value = json!({
        "workspace": workspace, "session": state.session, "change": change, "removed": is_removed,
        "work": state.work.iter().map(clause).collect::<Vec<_>>(),
    });
    let text = match change.filter(|_| !is_removed) {
        Some(change) => {
            format!("discarded change {change}; `lonca discard {}` drops the rest", state.session)
        }
        None => format!("removed {}", workspace.display()),
    };
    Rendered::new(value, text)
}
