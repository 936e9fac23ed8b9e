//! The calls of OpenCode's tools.

use serde_json::{Value, json};

use super::codex::patch_edits;
use super::{Edit, Replacement, ToolCall, text};

/// Tools that neither write a file nor bring anything in.
const HARMLESS: &str = "glob invalid list list_mcp_resource_templates list_mcp_resources lsp \
    plan_enter plan_exit question skill task todoread todowrite";

/// What a call does.
pub fn read(tool: &str, input: &Value, _: &Value) -> ToolCall {
    let path = text(input, "filePath");
    match tool {
        "write" => ToolCall::edit(path, Edit::Write(text(input, "content"))),
        "edit" => {
            let is_everywhere = input.get("replaceAll") == Some(&json!(true));
            let (old, new) = (text(input, "oldString"), text(input, "newString"));
            ToolCall::edit(path, Edit::Replace(vec![Replacement { old, new, is_everywhere }]))
        }
        "apply_patch" => ToolCall::Edit(patch_edits(&text(input, "patchText"))),
        "bash" => ToolCall::Shell(text(input, "command")),
        "read" => ToolCall::Read(vec![path]),
        "grep" => ToolCall::Read(vec![text(input, "path")]),
        "webfetch" => ToolCall::web(&text(input, "url")),
        "websearch" | "codesearch" => ToolCall::search(),
        "read_mcp_resource" => ToolCall::mcp(&text(input, "server")),
        _ => ToolCall::by_name(tool, HARMLESS),
    }
}
