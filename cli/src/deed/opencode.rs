//! The calls of OpenCode's tools.

use serde_json::{Value, json};

use super::codex::patch_edits;
use super::{Deed, Edit, Replacement, text};

/// Tools that neither write a file nor bring anything in.
const HARMLESS: &str = "glob invalid list list_mcp_resource_templates list_mcp_resources lsp \
    plan_enter plan_exit question skill task todoread todowrite";

/// What a call does.
pub fn deed(tool: &str, input: &Value, _: &Value) -> Deed {
    let path = text(input, "filePath");
    match tool {
        "write" => Deed::edit(path, Edit::Write(text(input, "content"))),
        "edit" => {
            let is_everywhere = input.get("replaceAll") == Some(&json!(true));
            let (old, new) = (text(input, "oldString"), text(input, "newString"));
            Deed::edit(path, Edit::Replace(vec![Replacement { old, new, is_everywhere }]))
        }
        "apply_patch" => Deed::Edit(patch_edits(&text(input, "patchText"))),
        "bash" => Deed::Shell(text(input, "command")),
        "read" => Deed::Read(vec![path]),
        "grep" => Deed::Read(vec![text(input, "path")]),
        "webfetch" => Deed::web(&text(input, "url")),
        "websearch" | "codesearch" => Deed::search(),
        "read_mcp_resource" => Deed::mcp(&text(input, "server")),
        _ => Deed::by_name(tool, HARMLESS),
    }
}
