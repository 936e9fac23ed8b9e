//! `codex exec`, which never asks.

use std::ffi::OsString;

use serde_json::Value;

use super::{Headless, Said, Unattended, call, conversation, error, text};
use crate::agent::settings::string;

pub const HEADLESS: Headless =
    Headless { arguments, read_event, sandbox_env: &[], reports_cost: false };

fn arguments(run: &Unattended) -> Vec<OsString> {
    // Left to itself it could only read. The user's own settings come later, and win.
    let writes = (!run.is_sandboxed).then_some(r#"sandbox_mode="workspace-write""#);
    let settings = [r#"approval_policy="never""#].into_iter().chain(writes);
    let resume = run.conversation.into_iter().flat_map(|id| ["resume".to_owned(), id.to_string()]);
    let mut users = run.arguments(&[], []);
    users.retain(|word| !["exec", "--json"].map(OsString::from).contains(word));
    let start = settings.flat_map(|it| ["-c", it]).chain(["exec"]).map(OsString::from);
    start.chain(users).chain(["--json".into()]).chain(resume.map(Into::into)).collect()
}

fn read_event(event: &Value) -> Vec<Said> {
    let said = match (string(event, &["type"]), string(event, &["item", "type"])) {
        (Some("thread.started"), _) => conversation(event, &["thread_id"]),
        (Some("item.completed"), Some("agent_message")) => text(event, &["item", "text"]),
        (Some("item.completed"), Some("file_change")) => {
            call(event, &["item", "type"], &["item", "changes"])
        }
        (Some("item.started"), Some("command_execution")) => {
            call(event, &["item", "type"], &["item", "command"])
        }
        (Some("item.started"), Some("mcp_tool_call")) => {
            call(event, &["item", "tool"], &["item", "arguments"])
        }
        // It tries again after these.
        (Some("error"), _) => text(event, &["message"]),
        (Some("turn.failed"), _) => error(event, &["error", "message"]),
        _ => None,
    };
    Vec::from_iter(said)
}
