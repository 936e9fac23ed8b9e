//! What a run leaves behind.

use std::path::PathBuf;

use lonca_core::{Delta, Line, Seq, SessionId};
use lonca_daemon::event::Event;
use lonca_daemon::protocol::{Change, Fate};
use serde_json::json;

use super::{change, check, describe, events, unlanded};
use crate::base::rendered::Rendered;
use crate::base::text::quoted;
use crate::view::advice::Audience;
use crate::workspace::Unlanded;

pub struct RunSummary {
    pub session: SessionId,
    pub workspace: PathBuf,
    pub program: String,
    pub has_harness: bool,
    pub landed: Vec<(Seq, Event)>,
    /// The last change, unless it has landed.
    pub last: Option<Change>,
    pub waiting: Option<Seq>,
    pub unlanded: Vec<Unlanded>,
    pub tainted_by: Option<Line>,
}

impl RunSummary {
    /// What the files have that has not landed, unless it waits as it is.
    fn unproposed(&self) -> Option<&Delta> {
        self.unlanded.iter().find_map(|it| match it {
            Unlanded::Files { delta, change } if change.is_none() || *change != self.waiting => {
                Some(&**delta)
            }
            _ => None,
        })
    }

    fn other_work(&self) -> Vec<String> {
        let others = self.unlanded.iter().filter(|it| !matches!(it, Unlanded::Files { .. }));
        others.map(unlanded::clause).collect()
    }
}

pub fn lines(audience: &Audience, summary: &RunSummary) -> Vec<String> {
    let RunSummary { session, workspace, program, landed, last, .. } = summary;
    let mut lines: Vec<String> = landed.iter().map(|(_, event)| events::describe(event)).collect();
    if let Some(last) = last {
        lines.push(format!(
            "change {}: {}",
            last.proposal.entry().seq,
            change::fate(audience, last)
        ));
    }
    let others = summary.other_work().into_iter().map(|it| it + "\n");
    let kept: String =
        summary.unproposed().map(describe::delta).into_iter().chain(others).collect();
    if !kept.is_empty() {
        let again = format!("lonca run --resume {session} {}", quoted(program));
        let workspace = workspace.display();
        lines.push(format!("not landed, and kept in {workspace}: {kept}`{again}` continues there"));
    }
    if lines.is_empty() {
        lines.push("nothing was changed".to_owned());
    }
    lines
}

/// Tells a resumed agent why its last change did not land.
pub fn retry_prompt(audience: &Audience, last: &Change) -> String {
    let failure = change::fate_and_failure(audience, last, 5 * check::EXCERPT_LINES);
    let next = match last.fate {
        Fate::Rejected { .. } => "Do as the reviewer says, and propose what then remains.",
        _ => "Fix it, and propose again.",
    };
    format!(
        "The last change from this workspace, {}, was {failure}\
         Its work is still here, as the last commit. {next}",
        last.proposal.entry().seq
    )
}

/// The JSON alone: as text, stdout belongs to the agent.
pub fn result(summary: &RunSummary) -> Rendered {
    let value = json!({
        "session": summary.session, "workspace": summary.workspace,
        "landed": summary.landed.iter().map(|(change, _)| change).collect::<Vec<_>>(),
        "waiting": summary.waiting, "tainted_by": summary.tainted_by,
        "unproposed": summary.unproposed().map(describe::delta_json),
        "other_work": summary.other_work(),
    });
    Rendered::new(value, "")
}
