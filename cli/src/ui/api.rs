//! What the page asks for. `page/types.d.ts` has the shapes of the answers.

use std::rc::Rc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use lonca_core::{Hash, Millis, Outcome, Seq, Stage, printable};
use lonca_daemon::protocol::{Filter, Watch};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::actions;
use crate::actions::context::{Context, Selection};
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::text::joined;
use crate::view::{self, describe};

/// The page shows times, so it is redrawn this often even when nothing happens.
const REFRESH: Millis = Millis::new(10_000);
const TIMELINE_ENTRIES: usize = 200;

type Answer = (StatusCode, Json<Value>);

#[derive(Deserialize)]
struct Known {
    entries: u64,
}

#[derive(Deserialize)]
struct Search {
    actor: Option<String>,
    session: Option<String>,
    op: Option<String>,
    outcome: Option<Outcome>,
    path: Option<String>,
}

#[derive(Deserialize)]
struct Verdict {
    seq: Seq,
    /// As the page showed it.
    hash: Hash,
    refusal: Option<String>,
}

pub fn routes(selection: Selection) -> Router {
    Router::new()
        .route("/state", get(|selection, Query(known)| with_context(selection, known, state)))
        .route("/request/{seq}", get(|selection, Path(seq)| with_context(selection, seq, request)))
        .route("/log", get(|selection, Query(search)| with_context(selection, search, timeline)))
        .route("/verdict", post(|selection, Json(given)| with_context(selection, given, verdict)))
        .with_state(selection)
}

async fn with_context<T: Send + 'static>(
    State(selection): State<Selection>,
    input: T,
    work: fn(&mut Context, T) -> Result<Value>,
) -> Answer {
    let done = tokio::task::spawn_blocking(move || {
        work(&mut Context::new(selection, Rc::new(Output::default()))?, input)
    });
    let (status, mut value) =
        match done.await.unwrap_or_else(|error| Err(Exit::Failed.because(error))) {
            Ok(value) => (StatusCode::OK, value),
            Err(failure) => (StatusCode::CONFLICT, json!({ "error": failure.cause })),
        };
    make_printable(&mut value);
    (status, Json(value))
}

/// A browser obeys bidirectional characters as a terminal does.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(&text.replace("\r\n", "\n")),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

fn state(context: &mut Context, Known { entries }: Known) -> Result<Value> {
    let repo = context.client.repo()?;
    context.client.call(&Watch { repo, entries, wait_ms: REFRESH })?;
    let overview = actions::status::quick_overview(context)?;
    Ok(view::status::render(&context.audience(), overview).value)
}

fn request(context: &mut Context, seq: Seq) -> Result<Value> {
    let status = context.client.status()?;
    let request = status.requests.get(&seq).filter(|it| it.stage == Stage::Pending);
    let request =
        request.ok_or_else(|| Exit::Denied.because(format!("#{seq} does not wait any more")))?;
    Ok(json!(actions::review::item(context, &status, seq, request)?))
}

fn timeline(
    context: &mut Context,
    Search { actor, session, op, outcome, path }: Search,
) -> Result<Value> {
    let op = op.map(|op| {
        op.parse().map_err(|_| Exit::Usage.because(format!("there is no operation `{op}`")))
    });
    let session = session.map(|session| session.parse()).transpose()?;
    let filter = Filter {
        actor,
        session,
        outcome,
        paths: actions::history::path_filter(path.as_slice())?,
        ..Filter::ops(op.transpose()?)
    };
    let rows =
        context.client.entries(filter, Some(TIMELINE_ENTRIES))?.into_iter().rev().map(|entry| {
            let (op, actor, title) =
                (entry.op.name(), entry.actor.to_string(), describe::op(&entry.op));
            let row = json!({
                "seq": entry.seq, "time_ms": entry.time_ms,
                "op": op, "actor": actor, "title": title,
            });
            joined(row, entry.decision)
        });
    Ok(rows.collect())
}

fn verdict(context: &mut Context, Verdict { seq, hash, refusal }: Verdict) -> Result<Value> {
    Ok(json!(
        context
            .submit(&context.human()?, &actions::review::answer(seq, hash, refusal.as_deref()))?
    ))
}
