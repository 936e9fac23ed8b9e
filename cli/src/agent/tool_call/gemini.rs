//! The calls of Gemini CLI's tools.

use serde_json::{Value, json};

use super::{Edit, Replacement, ToolCall, text};

/// Tools that neither write a file nor bring anything in.
const HARMLESS: &str = "activate_skill ask_user cli_help codebase_investigator complete_task \
    enter_plan_mode exit_plan_mode get_internal_docs glob invoke_agent list_background_processes \
    list_directory list_mcp_resources read_background_output save_memory tracker_add_dependency \
    tracker_create_task tracker_get_task tracker_list_tasks tracker_update_task tracker_visualize \
    update_topic write_todos";

/// What a call does.
pub fn read(tool: &str, input: &Value, event: &Value) -> ToolCall {
    let path = text(input, "file_path");
    // A server's name cannot be told from its tool's.
    if let Some(context) = event.get("mcp_context").filter(|it| it.is_object()) {
        return ToolCall::mcp(&text(context, "server_name"));
    }
    match tool {
        "write_file" => ToolCall::edit(path, Edit::Write(text(input, "content"))),
        "replace" => {
            let is_everywhere = input.get("allow_multiple") == Some(&json!(true));
            let (old, new) = (text(input, "old_string"), text(input, "new_string"));
            ToolCall::edit(path, Edit::Replace(vec![Replacement { old, new, is_everywhere }]))
        }
        "run_shell_command" => ToolCall::Shell(text(input, "command")),
        "read_file" => ToolCall::Read(vec![path]),
        "grep_search" | "search_file_content" => ToolCall::Read(vec![text(input, "dir_path")]),
        "read_many_files" => ToolCall::Read(
            input
                .get("include")
                .and_then(|it| serde_json::from_value(it.clone()).ok())
                .unwrap_or_default(),
        ),
        "web_fetch" => ToolCall::web(&format!("{} {}", text(input, "url"), text(input, "prompt"))),
        "google_web_search" => ToolCall::search(),
        "read_mcp_resource" => ToolCall::Outside(vec!["mcp:resource".to_owned()]),
        _ => ToolCall::by_name(tool, HARMLESS),
    }
}
