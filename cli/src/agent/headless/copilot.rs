//! Copilot CLI's `--prompt`.

use std::ffi::OsString;

use serde_json::Value;

use super::{Headless, Said, Unattended, call, conversation, error, text};
use crate::agent::settings::string;

pub const HEADLESS: Headless =
    Headless { arguments, read_event, sandbox_env: &[], reports_cost: false };

fn arguments(run: &Unattended) -> Vec<OsString> {
    let allowed = if run.is_sandboxed { "--allow-all" } else { "--allow-tool=write" };
    let own = [
        run.unless(&["--allow-all", "--yolo", "--allow-all-tools"], allowed),
        run.unless(&["--no-ask-user"], "--no-ask-user"),
        run.resuming("--resume"),
        Some("--output-format=json".to_owned()),
    ];
    run.arguments(&["--output-format"], own.into_iter().flatten())
}

fn read_event(event: &Value) -> Vec<Said> {
    Vec::from_iter(match string(event, &["type"]) {
        Some("assistant.message") => text(event, &["data", "content"]),
        Some("tool.execution_start") => call(event, &["data", "toolName"], &["data", "arguments"]),
        Some("session.error") => error(event, &["data", "message"]),
        Some("result") => conversation(event, &["sessionId"]),
        _ => None,
    })
}
