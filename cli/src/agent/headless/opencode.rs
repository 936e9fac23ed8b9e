//! `opencode run`.

use std::ffi::OsString;

use serde_json::Value;

use super::{Headless, Said, Unattended, call, conversation, cost, error, text};
use crate::agent::settings::string;

pub const HEADLESS: Headless =
    Headless { arguments, read_event, sandbox_env: &[], reports_cost: true };

fn arguments(run: &Unattended) -> Vec<OsString> {
    let own = [
        run.unless(&["--auto"], "--auto").filter(|_| run.is_sandboxed),
        run.resuming("--session"),
        Some("--format=json".to_owned()),
    ];
    run.arguments(&["--format"], own.into_iter().flatten())
}

fn read_event(event: &Value) -> Vec<Said> {
    Vec::from_iter(match string(event, &["type"]) {
        Some("step_start") => conversation(event, &["sessionID"]),
        Some("text") => text(event, &["part", "text"]),
        Some("tool_use") => call(event, &["part", "tool"], &["part", "state", "input"]),
        Some("step_finish") => cost(event, &["part", "cost"]).map(Said::Cost),
        Some("error") => error(event, &["error", "data", "message"]),
        _ => None,
    })
}
