//! What the page asks for. The page's sources have the shapes of the answers.

use std::collections::BTreeSet;
use std::rc::Rc;

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use lonca_core::{Action, Hash, Millis, ObjectId, Op, Outcome, Seq, Stage, printable};
use lonca_daemon::protocol::{Filter, GetLog, GetOutput, Watch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::entry;
use crate::actions;
use crate::actions::context::{Context, Selection};
use crate::actions::review::{Comment, Objection};
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::text::joined;
use crate::view;

/// The page shows times, so it is redrawn this often even when nothing happens.
const REFRESH: Millis = Millis::new(10_000);
const TIMELINE_ENTRIES: usize = 200;
/// A longer diff is sent only when its file is asked for.
const HUNKS_BYTES_MAX: usize = 64 << 10;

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
    /// Only entries before this one.
    before: Option<Seq>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Part {
    /// An earlier change, to get only what differs from it.
    since: Option<Seq>,
    /// The one file to get, however long its diff is.
    path: Option<String>,
}

#[derive(Deserialize)]
struct Verdict {
    seq: Seq,
    /// As the page showed it.
    hash: Hash,
    refusal: Option<String>,
    #[serde(default)]
    comments: Vec<Comment>,
}

pub fn routes(selection: Selection) -> Router {
    Router::new()
        .route("/state", get(|selection, Query(known)| with_context(selection, known, state)))
        .route("/request/{seq}", get(|selection, Path(seq)| with_context(selection, seq, request)))
        .route("/log", get(|selection, Query(search)| with_context(selection, search, timeline)))
        .route(
            "/entry/{seq}",
            get(|selection, Path(seq)| with_context(selection, seq, entry::page)),
        )
        .route(
            "/files/{seq}",
            get(|selection, Path(seq), Query(part)| with_context(selection, (seq, part), files)),
        )
        .route("/text/{blob}", get(|selection, Path(blob)| with_context(selection, blob, text)))
        .route("/image/{blob}/{extension}", get(image))
        .route("/output", get(|selection| with_context(selection, (), output)))
        .route("/choices", get(|selection| with_context(selection, (), choices)))
        .route("/verdict", post(|selection, Json(given)| with_context(selection, given, verdict)))
        .with_state(selection)
}

async fn with_context<T: Send + 'static>(
    State(selection): State<Selection>,
    input: T,
    work: fn(&mut Context, T) -> Result<Value>,
) -> Answer {
    let (status, mut value) = match blocking(selection, move |context| work(context, input)).await {
        Ok(value) => (StatusCode::OK, value),
        Err(it) => (StatusCode::CONFLICT, json!({ "error": it.cause, "hint": it.hint })),
    };
    make_printable(&mut value);
    (status, Json(value))
}

async fn blocking<T: Send + 'static>(
    selection: Selection,
    work: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(move || {
        work(&mut Context::new(selection, Rc::new(Output::default()))?)
    });
    done.await.unwrap_or_else(|error| Err(Exit::Failed.because(error)))
}

/// An agent's bytes are served only as an image, in which a browser runs nothing.
async fn image(
    State(selection): State<Selection>,
    Path((blob, extension)): Path<(ObjectId, String)>,
) -> std::result::Result<impl IntoResponse, StatusCode> {
    let kind = match extension.to_lowercase().as_str() {
        "jpg" => "image/jpeg".to_owned(),
        "ico" => "image/x-icon".to_owned(),
        "svg" => "image/svg+xml".to_owned(),
        kind @ ("png" | "jpeg" | "gif" | "webp" | "bmp" | "avif") => format!("image/{kind}"),
        _ => return Err(StatusCode::NOT_FOUND),
    };
    let bytes = blocking(selection, move |context| context.client.blob(blob)).await;
    // Opened by itself, an SVG would be a page of this origin.
    let headers =
        [(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, "attachment".into())];
    Ok((headers, bytes.map_err(|_| StatusCode::NOT_FOUND)?))
}

fn text(context: &mut Context, blob: ObjectId) -> Result<Value> {
    Ok(String::from_utf8_lossy(&context.client.blob(blob)?).into())
}

fn files(context: &mut Context, (seq, Part { since, path }): (Seq, Part)) -> Result<Value> {
    let mut files = entry::files(context, seq, since)?;
    files.retain(|file| path.as_ref().is_none_or(|path| file.path.to_string() == *path));
    let shown = files.iter().map(|file| {
        let hunks = Some(&file.hunks).filter(|it| path.is_some() || it.len() <= HUNKS_BYTES_MAX);
        joined(json!(file), json!({ "hunks": hunks }))
    });
    Ok(shown.collect())
}

fn output(context: &mut Context, (): ()) -> Result<Value> {
    let (repo, activity) = (context.client.repo()?, context.client.status()?.queue.activity);
    Ok(json!({ "activity": activity, "text": context.client.call(&GetOutput { repo })? }))
}

/// What the timeline can be filtered by.
fn choices(context: &mut Context, (): ()) -> Result<Value> {
    let starts = Filter::ops([Action::SessionStart, Action::CapAttenuate, Action::TaskStart]);
    let starts =
        context.client.entries(Filter { outcome: Some(Outcome::Allow), ..starts }, None)?;
    let grants = || starts.iter().rev().filter_map(|entry| entry.op.grant());
    let humans = context.client.status()?.humans;
    let names: BTreeSet<_> = grants().map(|it| &it.agent).chain(humans.keys()).collect();
    let kinds = ["agent", "daemon", "human", "worker"].into_iter();
    let sessions = grants().map(|it| json!({ "session": it.session, "agent": it.agent }));
    Ok(json!({
        "actors": kinds.chain(names.iter().map(|name| name.as_str())).collect::<Vec<_>>(),
        "sessions": sessions.collect::<Vec<_>>(),
        "ops": Op::names().filter(|name| name.parse::<Action>().is_ok()).collect::<BTreeSet<_>>(),
        "outcomes": [Outcome::Allow, Outcome::Escalate, Outcome::Deny],
    }))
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
    let signer = json!({ "signer": context.selection.signer });
    Ok(joined(view::status::render(&context.audience(), overview).value, signer))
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
    Search { actor, session, op, outcome, path, before, limit }: Search,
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
    let last = match before.map(|seq| seq.get().checked_sub(1)) {
        Some(None) => return Ok(json!([])),
        last => last.flatten().map(Seq::new),
    };
    let tail = Some(limit.unwrap_or(usize::MAX).min(TIMELINE_ENTRIES));
    let all = GetLog::matching(context.client.repo()?, filter);
    let records = context.client.items(&GetLog { last, tail, ..all })?;
    records.iter().rev().map(|record| entry::row_with_fate(context, record.entry())).collect()
}

fn verdict(
    context: &mut Context,
    Verdict { seq, hash, refusal, comments }: Verdict,
) -> Result<Value> {
    let objects = refusal.is_some() || !comments.is_empty();
    let objection = Objection { message: refusal.unwrap_or_default(), comments }.to_string();
    if objects && objection.is_empty() {
        return Err(Exit::BadInput.because("a request for changes needs a message or a comment"));
    }
    let op = actions::review::answer(context, seq, hash, objects.then_some(&objection))?;
    Ok(json!(context.submit(&context.human()?, &op)?))
}
