//! Claude Code's `--print`.

use std::ffi::OsString;

use serde_json::Value;

use super::{Headless, Said, Unattended, call, conversation, cost, error, text};
use crate::agent::settings::{get, string};

pub const HEADLESS: Headless = Headless {
    arguments,
    read_event,
    // Without it, it refuses to skip its prompts as root.
    sandbox_env: &[("IS_SANDBOX", "1")],
    reports_cost: true,
};

fn arguments(run: &Unattended) -> Vec<OsString> {
    let mode = if run.is_sandboxed { "bypassPermissions" } else { "acceptEdits" };
    let chosen = ["--permission-mode", "--dangerously-skip-permissions"];
    let own = [
        run.unless(&["-p", "--print"], "--print"),
        run.unless(&["--verbose"], "--verbose"),
        run.unless(&chosen, &format!("--permission-mode={mode}")),
        run.resuming("--resume"),
        Some("--output-format=stream-json".to_owned()),
    ];
    run.arguments(&["--output-format"], own.into_iter().flatten())
}

fn read_event(event: &Value) -> Vec<Said> {
    match string(event, &["type"]) {
        // It gives a failure of the API as a message too, and then again in its result.
        Some("assistant") if get(event, &["error"]).is_null() => {
            let blocks = get(event, &["message", "content"]).as_array().into_iter().flatten();
            let said =
                blocks.filter_map(|it| text(it, &["text"]).or(call(it, &["name"], &["input"])));
            said.chain(conversation(event, &["session_id"])).collect()
        }
        Some("result") => {
            let first = get(event, &["errors"]).get(0).and_then(|it| error(it, &[]));
            let failure = first.or(error(event, &["result"]));
            let failure = failure.filter(|_| get(event, &["is_error"]) == true);
            cost(event, &["total_cost_usd"])
                .map(Said::TotalCost)
                .into_iter()
                .chain(failure)
                .collect()
        }
        _ => Vec::new(),
    }
}
