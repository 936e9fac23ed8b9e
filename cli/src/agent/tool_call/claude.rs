//! The calls of Claude Code's tools.

use serde_json::{Value, json};

use super::{Edit, Replacement, ToolCall, text};

/// Tools that neither write a file nor bring anything in.
const HARMLESS: &str = "Agent AskUserQuestion BashOutput CronCreate CronDelete CronList \
    DeferredToolPlaceholder EndConversation EnterPlanMode ExitPlanMode Glob KillShell ListAgents \
    ListMcpResourcesTool LS LSP McpTaskCheck OfferChromeSetup ProposeGoal ProposeSkills \
    PushNotification RefreshMcpTools ReportFindings ScheduleWakeup SendMessage SendUserFile \
    SendUserMessage ShowOnboardingRolePicker Skill SlashCommand StructuredOutput Task TaskCreate \
    TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoRead TodoWrite ToolSearch \
    WaitForMcpServers Workflow";

/// What a call does.
pub fn read(tool: &str, input: &Value, _: &Value) -> ToolCall {
    let path = text(input, "file_path");
    let replacement = |edit: &Value| Replacement {
        old: text(edit, "old_string"),
        new: text(edit, "new_string"),
        is_everywhere: edit.get("replace_all") == Some(&json!(true)),
    };
    match tool {
        "Write" => ToolCall::edit(path, Edit::Write(text(input, "content"))),
        "Edit" => ToolCall::edit(path, Edit::Replace(vec![replacement(input)])),
        "MultiEdit" => {
            let edits = input.get("edits").and_then(Value::as_array).into_iter().flatten();
            ToolCall::edit(path, Edit::Replace(edits.map(replacement).collect()))
        }
        "NotebookEdit" => ToolCall::edit(text(input, "notebook_path"), Edit::Unknown),
        "Bash" | "PowerShell" => ToolCall::Shell(text(input, "command")),
        "Monitor" if input.get("ws").is_none() => ToolCall::Shell(text(input, "command")),
        "Read" => ToolCall::Read(vec![path]),
        "Grep" => ToolCall::Read(vec![text(input, "path")]),
        "WebFetch" => ToolCall::web(&text(input, "url")),
        "WebSearch" => ToolCall::search(),
        "Monitor" => {
            ToolCall::web(&text(input.get("ws").unwrap_or(input), "url").replacen("ws", "http", 1))
        }
        // They run `git worktree`, which writes files.
        "EnterWorktree" | "ExitWorktree" => ToolCall::Shell(String::new()),
        // They read what the account holds, which others may have written.
        "Artifact"
        | "Projects"
        | "ReadNotifications"
        | "RemoteTrigger"
        | "ShareOnboardingGuide" => ToolCall::web("https://claude.ai"),
        "ReadMcpResourceTool" | "ReadMcpResourceDirTool" => ToolCall::mcp(&text(input, "server")),
        _ => ToolCall::by_name(tool, HARMLESS),
    }
}
