//! The calls of GitHub Copilot CLI's tools. Its hook is given Claude Code's names for some of them.

use serde_json::Value;

use super::codex::patch_edits;
use super::{Edit, Replacement, ToolCall, text};

/// Tools that neither write a file nor bring anything in.
const HARMLESS: &str = "Agent AskUserQuestion Glob TodoWrite ask_user exit_plan_mode \
    fetch_copilot_cli_documentation glob list_agents list_bash lsp manage_schedule read_agent \
    read_bash report_intent skill sql stop_bash task task_complete tool_search_tool update_todo \
    write_agent write_bash";

/// What a call does.
pub fn read(tool: &str, input: &Value, _: &Value) -> ToolCall {
    let path = text(input, "path");
    match (tool, input) {
        ("Edit" | "apply_patch", Value::String(patch)) => ToolCall::Edit(patch_edits(patch)),
        ("Edit" | "edit", _) => {
            let (old, new) = (text(input, "old_str"), text(input, "new_str"));
            ToolCall::edit(
                path,
                Edit::Replace(vec![Replacement { old, new, is_everywhere: false }]),
            )
        }
        ("Write" | "create", _) => ToolCall::edit(path, Edit::Write(text(input, "file_text"))),
        ("Bash" | "bash", _) => ToolCall::Shell(text(input, "command")),
        ("Read" | "view", _) => ToolCall::Read(vec![path]),
        ("Grep" | "grep" | "rg", _) => {
            let several = input.get("paths").and_then(|it| serde_json::from_value(it.clone()).ok());
            ToolCall::Read(several.unwrap_or_else(|| vec![text(input, "paths")]))
        }
        ("WebFetch" | "web_fetch", _) => ToolCall::web(&text(input, "url")),
        ("WebSearch" | "web_search", _) => ToolCall::search(),
        // One searches any repository, and the other the account's sessions, tainted ones too.
        ("semantic_code_search" | "session_store_sql", _) => ToolCall::web("https://github.com"),
        _ => ToolCall::by_name(tool, HARMLESS),
    }
}
