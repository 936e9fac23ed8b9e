//! The calls of Codex CLI's tools.

use serde_json::Value;

use super::{Deed, Edit, Replacement, text};

const HARMLESS: &str = "close_agent create_goal get_goal list_agent_models list_agents \
    list_mcp_resource_templates list_mcp_resources request_user_input resume_agent send_input \
    send_message spawn_agent tool_search update_goal update_plan view_image wait wait_agent write_stdin";

/// What a call does.
pub fn deed(tool: &str, input: &Value, _: &Value) -> Deed {
    match tool {
        "apply_patch" => Deed::Edit(patch_edits(&text(input, "command"))),
        "Bash" => Deed::Shell(text(input, "command")),
        "read_mcp_resource" => Deed::mcp(&text(input, "server")),
        _ => Deed::by_name(tool, HARMLESS),
    }
}

fn patch_edits(patch: &str) -> Vec<(String, Edit)> {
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
