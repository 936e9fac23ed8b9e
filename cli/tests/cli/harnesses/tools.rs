//! Every tool that a harness offers its default model is known to the adapter.

use std::collections::BTreeSet;

use lonca::deed::{self, Deed, Reader};
use serde_json::{Value, json};

use super::{Calls, User};
use crate::model::step;

/// The names in a request's list of tools, each after its namespace.
fn names(tools: &Value) -> Vec<String> {
    let of = |tool: &Value| {
        let name = tool["name"].as_str().or(tool["function"]["name"].as_str()).unwrap_or_default();
        match tool.get("tools").or(tool.get("functionDeclarations")) {
            Some(inner) if name == "functions" => names(inner),
            Some(inner) => names(inner).iter().map(|it| format!("{name}{it}")).collect(),
            None => vec![name.to_owned()],
        }
    };
    tools.as_array().into_iter().flatten().flat_map(of).filter(|it| !it.is_empty()).collect()
}

/// The tools that were offered, under the names that the hook is given.
fn offered(user: &User) -> BTreeSet<String> {
    let mut offered = BTreeSet::new();
    for request in user.makers.served().iter().filter(|it| it.body.contains("Lonca workspace")) {
        offered.extend(["tools", "input"].iter().flat_map(|key| {
            let list = request.json()[key].clone();
            let is_list = |item: &Value| *key == "tools" || item["type"] == "additional_tools";
            names(
                &list.as_array().into_iter().flatten().filter(|it| is_list(it)).cloned().collect(),
            )
        }));
        // Claude Code lists the tools that it loads on demand in a message.
        let deferred = request.body.split("before calling them:\\n").skip(1);
        offered.extend(
            deferred
                .filter_map(|it| it.split("\\n\\n").next())
                .flat_map(|it| it.split("\\n"))
                .filter_map(|it| it.split(':').next())
                .map(str::to_owned),
        );
        // Codex's scripts have a list of their own, which the model's first call prints.
        let nested =
            request.body.split(" offered:").skip(2).filter_map(|it| it.split(['"', ' ']).next());
        offered.extend(
            nested.map(
                |it| if it.starts_with("mcp__") { it.to_owned() } else { it.replace("__", "") },
            ),
        );
    }
    offered
        .into_iter()
        .map(|it| if it == "exec_command" { "Bash".to_owned() } else { it })
        .collect()
}

fn every_tool_is_known(harness: &str) {
    let user = User::signed_in(harness);
    let list = step("exec", json!("text(ALL_TOOLS.map(tool => ' offered:' + tool.name).join(''))"));
    let (read, steps): (Reader, _) = match harness {
        // It does not wait for its MCP servers before the first request.
        "claude" => (deed::claude::deed, vec![Calls(harness).shell("sleep 5; true")]),
        "codex" => (deed::codex::deed, vec![list]),
        "copilot" => (deed::copilot::deed, vec![]),
        "gemini" => (deed::gemini::deed, vec![]),
        _ => (deed::opencode::deed, vec![]),
    };
    user.run("work", harness, steps).wait_for("Done.");
    let offered = offered(&user);
    assert!(offered.len() > 15 && offered.iter().any(|it| it.ends_with("propose")), "{offered:?}");
    let is_unknown = |tool: &&String| {
        // Gemini CLI tells the hook a tool's server apart from its name.
        let event = json!({ "mcp_context": tool.starts_with("mcp_lonca_").then(|| json!({ "server_name": "lonca" })) });
        let input =
            if *tool == "apply_patch" && harness == "copilot" { json!("") } else { json!({}) };
        let deed = read(&deed::with_server_apart(tool, &[]), &input, &event);
        matches!(deed, Deed::Outside(sources) if sources[0].starts_with("tool:"))
    };
    assert_eq!(offered.iter().filter(is_unknown).collect::<Vec<_>>(), [""; 0]);
}

for_each_harness!(every_tool_is_known: claude codex copilot gemini opencode);

fn planning_waiting_and_sub_agents_taint_nothing(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    let agent = |kind: &str| json!({ "description": "Look", "prompt": "Look around", "subagent_type": kind });
    let mut steps = match harness {
        "claude" => vec![
            step("Agent", agent("Explore")),
            step(
                "ToolSearch",
                json!({ "query": "select:CronList,EnterWorktree,ExitWorktree", "max_results": 5 }),
            ),
            step("CronList", json!({})),
            step("ListAgents", json!({})),
        ],
        "codex" => vec![
            step("clock__sleep", json!({ "duration_ms": 10 })),
            step("send_message_to_user_async", json!({ "message": "Working" })),
            step(
                "collaboration__spawn_agent",
                json!({ "task_name": "look", "message": "Look around", "fork_turns": "none" }),
            ),
            step("collaboration__list_agents", json!({})),
            Calls::script("clock__curr_time", json!({})),
            Calls::script("goals__get_goal", json!({})),
        ],
        "copilot" => vec![
            step(
                "task",
                json!({ "description": "Look", "prompt": "Look around", "agent_type": "explore", "name": "look" }),
            ),
            step("sql", json!({ "description": "Plan", "query": "select * from todos" })),
            step("list_agents", json!({})),
        ],
        "gemini" => {
            vec![step("update_topic", json!({ "title": "Plan", "strategic_intent": "Plan" }))]
        }
        _ => vec![
            step(
                "todowrite",
                json!({ "todos": [{ "content": "Plan", "status": "pending", "priority": "low" }] }),
            ),
            step("task", agent("explore")),
        ],
    };
    steps.push(calls.shell("echo the $((6 * 7))nd call"));
    let terminal = user.run("work", &calls.unasking(), steps);
    terminal.wait_until("the last call", || user.makers.has_heard("the 42nd call"));
    user.assert_untainted();
}

for_each_harness!(planning_waiting_and_sub_agents_taint_nothing: claude codex copilot gemini opencode);
