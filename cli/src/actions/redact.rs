//! Removing a proposal, or the output of checks, from the store.

use lonca_core::{Line, Op, Seq};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::{Fate, GetCopies};

use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::text::{indented, listed};
use crate::client::repo::Decided;
use crate::git::remote::mirror_path;

const CAVEAT: &str = "What entries themselves say stays in the log: intents, paths and symbols' names. \
    So do pushed copies, backups and the agent's workspace. Revoke the secret as well.";

pub fn run(context: &mut Context, seq: Seq, message: &str, is_confirmed: bool) -> Result<Decided> {
    let (human, repo, record) =
        (context.human()?, context.client.repo()?, context.client.record(seq)?);
    let preview = match record.entry() {
        entry if entry.op.proposal().is_some() => preview(context, seq)?,
        entry if entry.evidence.is_empty() => None,
        _ => Some("remove the output of its checks\n".to_owned()),
    };
    // With nothing to preview, the gate denies it and says why.
    if let Some(preview) = preview {
        context.reporter.notice("preview", format!("\n{}{CAVEAT}", indented(&preview, 2)));
        context.reporter.require_consent(is_confirmed)?;
    }
    let mirror = mirror_path(context.home(), &repo);
    remove(&mirror).at(&mirror)?;
    let op = Op::Redact { entry: seq, message: Line::flatten(message) };
    context.ask(&human, op)
}

/// What becomes of each file of a proposal; `None` if the proposal cannot be redacted.
fn preview(context: &mut Context, seq: Seq) -> Result<Option<String>> {
    let fate = context.change(seq, false)?.fate;
    if matches!(fate, Fate::Landed { .. } | Fate::Pending { .. } | Fate::Queued | Fate::Held) {
        return Ok(None);
    }
    let repo = context.client.repo()?;
    let files = context.client.call(&GetCopies { repo, change: seq })?;
    if !files.is_empty() && files.values().all(|copies| copies.on_trunk) {
        return Err(Exit::Denied
            .because(format!("trunk's history has every file of change {seq} too"))
            .hint("Lonca never rewrites trunk: revoke the secret, and take it out by a change"));
    }
    let line = |(path, copies): (_, lonca_daemon::protocol::Copies)| match copies.proposals.len() {
        _ if copies.on_trunk => format!("keep   {path}: it is in trunk's history\n"),
        0 => format!("remove {path}\n"),
        _ => format!("keep   {path} until {} is redacted too\n", listed(&copies.proposals)),
    };
    Ok(Some(files.into_iter().map(line).collect()))
}
