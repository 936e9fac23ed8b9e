//! Gemini CLI's `--prompt`.

use std::ffi::OsString;

use serde_json::Value;

use super::{Headless, Said, Unattended, call, conversation, error, text};
use crate::agent::settings::{get, string};

pub const HEADLESS: Headless =
    Headless { arguments, read_event, sandbox_env: &[], reports_cost: false };

fn arguments(run: &Unattended) -> Vec<OsString> {
    let mode = if run.is_sandboxed { "yolo" } else { "auto_edit" };
    let own = [
        run.unless(&["--approval-mode", "--yolo", "-y"], &format!("--approval-mode={mode}")),
        run.resuming("--resume"),
        Some("--output-format=stream-json".to_owned()),
    ];
    run.arguments(&["--output-format", "-o"], own.into_iter().flatten())
}

fn read_event(event: &Value) -> Vec<Said> {
    Vec::from_iter(match string(event, &["type"]) {
        Some("init") => conversation(event, &["session_id"]),
        Some("message") if get(event, &["role"]) == "assistant" => text(event, &["content"]),
        Some("tool_use") => call(event, &["tool_name"], &["parameters"]),
        Some("result") if get(event, &["status"]) == "error" => error(event, &["error", "message"]),
        _ => None,
    })
}
