//! `lonca freeze`, `unfreeze` and `redact`.

use lonca_core::{Line, Op, Seq};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::{Fate, GetCopies};

use super::change;
use crate::app::App;
use crate::failure::{AtPath, Exit, Result};
use crate::output::{indented, listed};
use crate::remote::mirror_path;

const CAVEAT: &str = "What entries themselves say stays in the log: intents, paths and symbols' names. \
    So do pushed copies, backups and the agent's workspace. Revoke the secret as well.";

pub fn freeze(app: &mut App, message: &str) -> Result {
    let op = Op::Freeze { message: Line::flatten(message) };
    app.ask(&app.human()?, &op, "frozen; `lonca unfreeze` lets work go on")
}

pub fn unfreeze(app: &mut App) -> Result {
    app.ask(&app.human()?, &Op::Unfreeze {}, "work goes on")
}

pub fn redact(app: &mut App, seq: Seq, message: &str, is_confirmed: bool) -> Result {
    let (human, repo, record) = (app.human()?, app.repo()?, app.record(seq)?);
    let preview = match record.entry() {
        entry if entry.op.proposal().is_some() => preview(app, seq)?,
        entry if entry.evidence.is_empty() => None,
        _ => Some("remove the output of its checks\n".to_owned()),
    };
    // With nothing to preview, the gate denies it and says why.
    if let Some(preview) = preview {
        app.output.aside("preview", format!("\n{}{CAVEAT}", indented(&preview, 2)));
        app.output.require_consent(is_confirmed)?;
    }
    let mirror = mirror_path(&app.link.home, &repo);
    remove(&mirror).at(&mirror)?;
    let op = Op::Redact { entry: seq, message: Line::flatten(message) };
    app.ask(&human, &op, &format!("redacted entry {seq}"))
}

/// What becomes of each file of a proposal; `None` if the proposal cannot be redacted.
fn preview(app: &mut App, seq: Seq) -> Result<Option<String>> {
    let fate = change::fetch(app, seq, false)?.fate;
    if matches!(fate, Fate::Landed { .. } | Fate::Pending { .. } | Fate::Queued | Fate::Held) {
        return Ok(None);
    }
    let repo = app.repo()?;
    let files = app.link.call(&GetCopies { repo, change: seq })?;
    if !files.is_empty() && files.values().all(|copies| copies.on_trunk) {
        return Err(Exit::Denied
            .because(format!("trunk's history holds every file of change {seq} too"))
            .hint("Lonca never rewrites trunk: revoke the secret, and take it out by a change"));
    }
    let line = |(path, copies): (_, lonca_daemon::protocol::Copies)| match copies.proposals.len() {
        _ if copies.on_trunk => format!("keep   {path}: trunk's history holds it\n"),
        0 => format!("remove {path}\n"),
        _ => format!("keep   {path} until {} is redacted too\n", listed(&copies.proposals)),
    };
    Ok(Some(files.into_iter().map(line).collect()))
}
