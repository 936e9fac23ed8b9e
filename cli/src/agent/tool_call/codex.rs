//! The calls of Codex CLI's tools.

use serde_json::Value;

use super::{Edit, Replacement, ToolCall, text};

/// Tools that neither write a file nor bring anything in.
const HARMLESS: &str = "close_agent create_goal curr_time exec followup_task get_context_remaining \
    get_goal interrupt_agent list_agent_models list_agents list_mcp_resource_templates \
    list_mcp_resources new_context request_permissions request_user_input \
    request_user_input_async resume_agent send_input send_message send_message_to_user_async \
    send_user_message_async sleep spawn_agent tool_search update_goal update_plan view_image wait \
    wait_agent write_stdin";
/// The hook is given a tool's namespace and its name with nothing between them.
const NAMESPACES: [&str; 6] =
    ["clock", "collaboration", "functions", "goals", "message_user", "multi_agent_v1"];

/// What a call does.
pub fn read(tool: &str, input: &Value, _: &Value) -> ToolCall {
    match tool {
        "apply_patch" => ToolCall::Edit(patch_edits(&text(input, "command"))),
        "Bash" => ToolCall::Shell(text(input, "command")),
        "read_mcp_resource" => ToolCall::mcp(&text(input, "server")),
        "webrun" => ToolCall::search(),
        // The model's own maker draws the picture, and it is saved outside the workspace.
        "image_genimagegen" => ToolCall::Harmless,
        _ => {
            let name = NAMESPACES.iter().find_map(|namespace| tool.strip_prefix(namespace));
            let is_harmless = |name: &&str| HARMLESS.split_whitespace().any(|it| it == *name);
            ToolCall::by_name(name.filter(is_harmless).unwrap_or(tool), HARMLESS)
        }
    }
}

pub(super) fn patch_edits(patch: &str) -> Vec<(String, Edit)> {
    let mut edits: Vec<(String, Edit)> = Vec::new();
    for line in patch.lines() {
        let header = line.trim().strip_prefix("*** ").and_then(|header| header.split_once(": "));
        match (header, edits.last_mut().map(|(_, edit)| edit)) {
            (Some(("Add File", path)), _) => {
                edits.push((path.to_owned(), Edit::Write(String::new())))
            }
            (Some(("Delete File", path)), _) => edits.push((path.to_owned(), Edit::Delete)),
            (Some(("Update File", path)), _) => {
                edits.push((path.to_owned(), Edit::Hunks(vec![Default::default()])))
            }
            (Some(("Move to", path)), Some(moved)) => {
                *moved = Edit::Delete;
                edits.push((path.to_owned(), Edit::Unknown));
            }
            (None, Some(Edit::Write(text))) => {
                text.extend(line.strip_prefix('+').map(|it| format!("{it}\n")))
            }
            (None, Some(Edit::Hunks(hunks))) if !line.starts_with("*** ") => add_line(hunks, line),
            _ => {}
        }
    }
    edits
}

fn add_line(hunks: &mut Vec<(String, Replacement)>, line: &str) {
    if let Some(after) = line.strip_prefix("@@") {
        return hunks.push((after.trim().to_owned(), Replacement::default()));
    }
    let (mark, text) = line.split_at_checked(1).unwrap_or((" ", ""));
    if let Some((_, Replacement { old, new, .. })) = hunks.last_mut() {
        old.extend((mark != "+").then(|| format!("{text}\n")));
        new.extend((mark != "-").then(|| format!("{text}\n")));
    }
}
