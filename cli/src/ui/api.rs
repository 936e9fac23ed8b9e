//! What the page asks for. `page/types.d.ts` has the shapes of the answers.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use lonca_core::{Hash, Millis, Outcome, Seq, Stage, printable};
use lonca_daemon::protocol::{Filter, Watch};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::args::Global;
use crate::commands::{describe, log, status};
use crate::dossier::Dossier;
use crate::failure::{Exit, Result};
use crate::output::{Output, joined};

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

pub fn routes(global: Global) -> Router {
    Router::new()
        .route("/state", get(|global, Query(known)| with_app(global, known, state)))
        .route("/request/{seq}", get(|global, Path(seq)| with_app(global, seq, request)))
        .route("/log", get(|global, Query(search)| with_app(global, search, timeline)))
        .route("/verdict", post(|global, Json(given)| with_app(global, given, verdict)))
        .with_state(global)
}

async fn with_app<T: Send + 'static>(
    State(global): State<Global>,
    input: T,
    work: fn(&mut App, T) -> Result<Value>,
) -> Answer {
    let done =
        tokio::task::spawn_blocking(move || work(&mut App::new(global, Output::default())?, input));
    let (status, mut value) =
        match done.await.unwrap_or_else(|error| Err(Exit::Trouble.because(error))) {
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

fn state(app: &mut App, Known { entries }: Known) -> Result<Value> {
    let repo = app.repo()?;
    app.link.call(&Watch { repo, entries, wait_ms: REFRESH })?;
    Ok(status::survey(app)?.1)
}

fn request(app: &mut App, seq: Seq) -> Result<Value> {
    let status = app.status()?;
    let request = status.requests.get(&seq).filter(|it| it.stage == Stage::Pending);
    let request =
        request.ok_or_else(|| Exit::Denied.because(format!("#{seq} does not wait any more")))?;
    Ok(json!(Dossier::gather(app, &status, seq, request)?))
}

fn timeline(app: &mut App, Search { actor, session, op, outcome, path }: Search) -> Result<Value> {
    let op = op.map(|op| {
        op.parse().map_err(|_| Exit::Usage.because(format!("there is no operation `{op}`")))
    });
    let session = session.map(|session| session.parse()).transpose()?;
    let filter = Filter {
        actor,
        session,
        outcome,
        paths: log::paths(path.as_slice())?,
        ..Filter::ops(op.transpose()?)
    };
    let rows = app.entries(filter, Some(TIMELINE_ENTRIES))?.into_iter().rev().map(|entry| {
        let (op, actor, title) = (entry.op.name(), entry.actor.to_string(), describe::op(&entry.op));
        joined(json!({ "seq": entry.seq, "time_ms": entry.time_ms, "op": op, "actor": actor, "title": title }), entry.decision)
    });
    Ok(rows.collect())
}

fn verdict(app: &mut App, Verdict { seq, hash, refusal }: Verdict) -> Result<Value> {
    Ok(json!(app.submit(&app.human()?, &Dossier::answer(seq, hash, refusal.as_deref()))?))
}
