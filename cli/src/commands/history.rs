//! The commands that read the log and the events.

use lonca_core::{Seq, printable_json};
use lonca_daemon::event::Event;
use lonca_daemon::protocol::{Explain, Filter, GetLog};
use serde_json::Value;

use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::commands::args::Log;
use crate::{actions, view};

pub fn log(
    context: &mut Context,
    output: &Output,
    Log { last, actor, session, op, outcome, path }: Log,
) -> Result {
    let filter = Filter {
        actor,
        session,
        ops: op.into_iter().collect(),
        outcome,
        paths: actions::history::path_filter(&path)?,
    };
    let call = GetLog { tail: last, ..GetLog::matching(context.client.repo()?, filter) };
    context.client.connection.client()?.stream(&call, |record| {
        // With --json the very bytes that were signed, unless they could move a cursor.
        let signed = &record.spelling().line;
        let text = match output.json {
            false => view::log::line(record.entry()),
            true if signed.is_ascii() && !signed.contains('\x7f') => signed.clone(),
            true => printable_json(&serde_json::from_str::<Value>(signed).unwrap_or_default()),
        };
        output.bytes((text + "\n").as_bytes()).map(drop)
    })?;
    Ok(Exit::Done)
}

pub fn explain(context: &mut Context, seq: Seq) -> Result<Rendered> {
    let repo = context.client.repo()?;
    view::explain::render(seq, context.client.call(&Explain { repo, seq })?)
}

pub fn events(context: &mut Context, output: &Output, after: u64, follow: bool) -> Result {
    let shows_session = context.workspace.is_none();
    let print =
        |event: &Event| output.print(view::events::numbered(event, shows_session)).map(drop);
    actions::events::stream(context, after, follow, print).map(|()| Exit::Done)
}
