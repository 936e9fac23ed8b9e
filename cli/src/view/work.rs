//! A worker's start and end, and what it tells an agent that it resumes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use lonca_core::{Cost, Ending, SymbolId, printable};
use lonca_daemon::protocol::{Change, TaskState};
use serde_json::{Value, json};

use super::{run, task};
use crate::agent::runs::Trouble;
use crate::base::failure::Exit;
use crate::base::rendered::Rendered;
use crate::base::text::{dollars, joined, listed};
use crate::client::repo::Decided;
use crate::view::advice::Audience;

/// With the task's text, it must fit in one argument of a command.
const FEEDBACK_BYTES_MAX: usize = 24_000;

pub enum Worked {
    Refused(Decided),
    Started { decided: Decided, pid: u32 },
    Finished(Decided, Shift),
}

/// How a worker has left the list.
pub struct Shift {
    /// The unfinished tasks, and those that have finished since it started.
    pub counts: BTreeMap<TaskState, usize>,
    pub halt: Option<Halt>,
    pub is_frozen: bool,
}

/// Why a worker starts no more.
#[derive(Clone)]
pub enum Halt {
    Retired,
    Signalled,
    Time(Duration),
    Cost(Cost),
    /// This program is not signed in.
    SignedOut(String),
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retired => f.write_str("a human stopped it"),
            Self::Signalled => f.write_str("it was interrupted"),
            Self::Time(budget) => {
                write!(f, "its --max-time of {} is spent", humantime::format_duration(*budget))
            }
            Self::Cost(budget) => write!(f, "its --max-cost of {} is spent", dollars(*budget)),
            Self::SignedOut(program) => write!(
                f,
                "{program} is not signed in; sign in outside Lonca, and run `lonca work` again"
            ),
        }
    }
}

impl Shift {
    fn is_done(&self) -> bool {
        let is_over = |it: &TaskState| {
            matches!(it, TaskState::Landed | TaskState::Cancelled | TaskState::Skipped)
        };
        self.counts.keys().all(is_over)
    }

    /// For the `notify` command.
    pub fn event(&self) -> Value {
        let event = if self.is_done() { "tasks_done" } else { "tasks_stuck" };
        joined(json!({ "event": event }), self.json())
    }

    fn json(&self) -> Value {
        json!({ "tasks": self.counts, "stopped": self.halt.as_ref().map(Halt::to_string) })
    }
}

impl fmt::Display for Shift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = task::counts(&self.counts);
        match &self.halt {
            Some(halt) => write!(f, "the worker has stopped, since {halt} ({counts})"),
            None if self.is_frozen => write!(f, "the repository is frozen ({counts})"),
            None if self.counts.is_empty() => {
                f.write_str("there is no task to do; `lonca task add` adds one")
            }
            None if self.is_done() => write!(f, "the list is done ({counts})"),
            None => write!(f, "no task can go on ({counts}); `lonca status` says why"),
        }
    }
}

pub fn worked(audience: &Audience, worked: &Worked) -> Rendered {
    match worked {
        Worked::Refused(decided) => audience.refusal(decided),
        Worked::Started { decided, pid } => Rendered::new(
            joined(json!({ "pid": pid }), &decided.receipt),
            format!(
                "#{} the worker runs in the background as process {pid}, and takes tasks as they are ready\n\
                 `lonca task list` and `lonca logs --follow` show what it does, and `lonca work --stop` ends it",
                decided.receipt.seq
            ),
        ),
        Worked::Finished(decided, shift) => {
            let rendered = finished(shift);
            Rendered { value: joined(rendered.value, &decided.receipt), ..rendered }
        }
    }
}

pub fn finished(shift: &Shift) -> Rendered {
    let has = |state| shift.counts.contains_key(&state);
    Rendered::new(shift.json(), shift.to_string()).with_exit(match shift.halt {
        Some(Halt::SignedOut(_) | Halt::Signalled) => Exit::Failed,
        _ if has(TaskState::Failed) || has(TaskState::Blocked) => Exit::Denied,
        // Lonca could not start one.
        None if has(TaskState::Ready) => Exit::Failed,
        _ => Exit::Done,
    })
}

/// Why a task's last attempt did not land.
pub struct Setback {
    pub change: Option<Change>,
    pub trouble: Option<Trouble>,
    /// What the sync with trunk has left to settle.
    pub conflicts: BTreeSet<SymbolId>,
}

pub fn feedback(audience: &Audience, Setback { change, trouble, conflicts }: &Setback) -> String {
    let mut parts =
        Vec::from_iter(change.as_ref().map(|change| run::retry_prompt(audience, change)));
    if !conflicts.is_empty() {
        parts.push(format!(
            "Trunk has been merged into the workspace, with conflicts in {}. Settle those first. \
             Between the markers, `ours` is trunk and `theirs` is your work.",
            listed(conflicts)
        ));
    }
    let go_on =
        "The workspace has all that was done so far. Go on from there, and finish the task.";
    match trouble {
        Some(Trouble { ending: Ending::TurnedAway, output, .. }) => {
            parts.push(format!("The work of the last attempt was not accepted:\n{output}\n{go_on}"))
        }
        Some(Trouble {
            ending: Ending::Crashed | Ending::TimedOut | Ending::Silent,
            detail,
            output,
        }) => parts.push(format!(
            "In the last attempt the agent {detail}. Its last output was:\n{output}\n{go_on}"
        )),
        _ if parts.is_empty() => {
            parts.push(format!("The last attempt did not finish the task. {go_on}"))
        }
        _ => {}
    }
    shortened(&printable(&parts.join("\n\n")))
}

/// Keeps both ends of a long text, since the first says what failed and the last says how.
fn shortened(text: &str) -> String {
    let Some(surplus) = text.len().checked_sub(FEEDBACK_BYTES_MAX) else { return text.to_owned() };
    let start = text.floor_char_boundary(FEEDBACK_BYTES_MAX / 4);
    let (_, end) = text.split_at(text.ceil_char_boundary(start + surplus));
    format!("{}\n[…]\n{end}", text.split_at(start).0)
}
