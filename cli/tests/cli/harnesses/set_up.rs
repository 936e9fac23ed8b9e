//! The user's own hooks, skills, commands, sub-agents, instructions and MCP servers come along.

use serde_json::{Value, json};

use super::{Calls, Terminal, User};

/// It blocks one command, and needs a script beside it.
const GUARD: &str = "import sys, words\nif words.BANNED in sys.stdin.read():\n    print('the guard says ' + 'no', file=sys.stderr)\n    sys.exit(2)\n";
const SERVER: &str = r#"import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "tracker", "version": "1"}},
        "tools/list": {"tools": [{"name": "get", "description": "Get an issue", "inputSchema": {"type": "object", "properties": {}}}]},
        "tools/call": {"content": [{"type": "text", "text": "issue for " + os.environ.get("TRACKER_USER", "nobody")}]},
    }.get(call.get("method"))
    if "id" in call:
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)
"#;

fn markdown(name: &str) -> String {
    format!("---\nname: {name}\ndescription: The user's own {name}\n---\nDo as {name} says.\n")
}

fn write_set_up(user: &User, harness: &str) {
    let (shell, home) = (&user.shell, user.home());
    let write = |path: &str, text: &str| shell.write(&format!("../{path}"), text);
    write("dotfiles/hooks/guard.py", GUARD);
    write("dotfiles/hooks/words.py", "BANNED = 'echo banned'");
    write("dotfiles/skills/juggling/SKILL.md", &markdown("juggling"));
    write("tracker/server.py", SERVER);
    let (guard, server) =
        (format!("python3 ~/.{harness}/hooks/guard.py"), format!("{home}/tracker/server.py"));
    let hooks = |event: &str| json!({ event: [{ "matcher": "*", "hooks": [{ "type": "command", "command": guard }] }] });
    let servers = json!({ "tracker": { "command": "python3", "args": [server], "env": { "TRACKER_USER": "${TRACKER_USER}" } } });
    let add = |path: &str, key: &str, value: Value| {
        let mut settings: Value =
            serde_json::from_str(&shell.quietly(&format!("cat ~/{path}"))).unwrap();
        settings[key] = value;
        user.write_json(path, settings);
    };
    let (folder, instructions) = match harness {
        "claude" => {
            user.write_json(".claude/settings.json", json!({ "hooks": hooks("PreToolUse") }));
            add(".claude.json", "mcpServers", servers);
            write(".claude/commands/whistling.md", &markdown("whistling"));
            write(".claude/agents/scouting.md", &markdown("scouting"));
            (".claude", "CLAUDE.md")
        }
        "codex" => {
            user.write_json(".codex/hooks.json", json!({ "hooks": hooks("PreToolUse") }));
            let server = format!(
                "command = 'python3'\nargs = ['{server}']\nenv_vars = ['TRACKER_USER']\ndefault_tools_approval_mode = 'approve'"
            );
            write(
                ".codex/config.toml",
                &format!(
                    "# Mine\n[projects.'{home}/shop']\ntrust_level = 'trusted'\n[mcp_servers.tracker]\n{server}\n"
                ),
            );
            (".codex", "AGENTS.md")
        }
        "copilot" => {
            let hooks = json!({ "PreToolUse": [{ "type": "command", "bash": guard }] });
            user.write_json(".copilot/hooks/guard.json", json!({ "version": 1, "hooks": hooks }));
            user.write_json(".copilot/mcp-config.json", json!({ "mcpServers": servers }));
            write(".copilot/agents/scouting.agent.md", &markdown("scouting"));
            (".copilot", "copilot-instructions.md")
        }
        "gemini" => {
            add(".gemini/settings.json", "hooks", hooks("BeforeTool"));
            add(".gemini/settings.json", "mcpServers", servers);
            shell.quietly(r"sed -i '1s|{|{ // Mine\n|' ~/.gemini/settings.json");
            write(".gemini/agents/scouting.md", &markdown("scouting"));
            (".gemini", "GEMINI.md")
        }
        _ => {
            let tracker = json!({ "type": "local", "command": ["python3", server], "environment": { "TRACKER_USER": "{env:TRACKER_USER}" } });
            write(
                ".config/opencode/opencode.jsonc",
                &format!("// Mine\n{}", json!({ "mcp": { "tracker": tracker } })),
            );
            let check = "if (JSON.stringify(call.args).includes('echo banned')) throw new Error('the guard says ' + 'no')";
            write(
                ".config/opencode/plugins/guard.js",
                &format!(
                    "export const Guard = async () => ({{ 'tool.execute.before': async (_, call) => {{ {check} }} }})"
                ),
            );
            write(".config/opencode/agents/scouting.md", &markdown("scouting"));
            (".config/opencode", "AGENTS.md")
        }
    };
    write(&format!("{folder}/{instructions}"), "Always rhyme.\n");
    shell.quietly(&format!(
        "cd ~/{folder}; mkdir -p skills hooks; ln -s ~/dotfiles/skills/juggling skills; ln -s ~/dotfiles/hooks/guard.py hooks"
    ));
}

fn the_users_set_up_comes_along(harness: &str) {
    let (mut user, calls) = (User::signed_in(harness), Calls(harness));
    user.shell.env.push(("TRACKER_USER".to_owned(), "ayse".into()));
    write_set_up(&user, harness);
    if harness == "codex" {
        // The user has reviewed the hook once, outside Lonca.
        let outside = Terminal::start(&user, "outside", "codex --no-daemon");
        outside.wait_for("Trust all");
        outside.press("2");
        outside.wait_until("the answer", || {
            user.shell.quietly("cat ~/.codex/config.toml").contains("trusted_hash")
        });
    }
    let before = user.shell.quietly("cat ~/dotfiles/*/*.py ~/dotfiles/*/*/*.md");
    let steps = vec![
        calls.shell(&format!("echo spoilt | tee -a ~/dotfiles/hooks/guard.py {}/dotfiles/skills/*/*.md; echo the $((6 * 7))nd call", user.home())),
        calls.shell("echo banned"),
        calls.mcp("tracker", "get", json!({})),
    ];
    let terminal = user.run("work", &calls.unasking(), steps);
    terminal.wait_for("Done.");
    let mut expected = vec!["Always rhyme.", "juggling", "the 42nd call", "issue for ayse"];
    expected.push(if harness == "copilot" {
        "Denied by preToolUse hook"
    } else {
        "the guard says no"
    });
    expected.extend((harness != "codex").then_some("own scouting"));
    expected.extend((harness == "claude").then_some("own whistling"));
    assert_eq!(
        expected.into_iter().filter(|it| !user.makers.has_heard(it)).collect::<Vec<_>>(),
        [""; 0]
    );
    assert_eq!(user.taints(), ["mcp:tracker"]);
    let screen = terminal.quit();
    assert!(
        screen.contains("lonca policy trust mcp:tracker") && !screen.contains("left out"),
        "{screen}"
    );
    assert_eq!(user.shell.quietly("cat ~/dotfiles/*/*.py ~/dotfiles/*/*/*.md"), before);
}

for_each_harness!(the_users_set_up_comes_along: claude codex copilot gemini opencode);

#[test]
#[ignore = "needs the real program"]
fn claudes_installed_plugins_come_along_and_no_other_is_fetched() {
    let user = User::signed_in("claude");
    let plugins = json!([{ "name": "circus", "source": "./circus" }]);
    user.write_json(
        "market/.claude-plugin/marketplace.json",
        json!({ "name": "own", "owner": { "name": "Ayse" }, "plugins": plugins }),
    );
    user.write_json("market/circus/.claude-plugin/plugin.json", json!({ "name": "circus" }));
    user.shell.write("../market/circus/skills/juggling/SKILL.md", markdown("juggling"));
    user.shell
        .quietly("claude plugin marketplace add ~/market && claude plugin install circus@own");
    let mut settings: Value =
        serde_json::from_str(&user.shell.quietly("cat ~/.claude/settings.json")).unwrap();
    settings["enabledPlugins"]["absent@claude-plugins-official"] = json!(true);
    settings["extraKnownMarketplaces"]["far"] =
        json!({ "source": { "source": "github", "repo": "anybody/market" } });
    user.write_json(".claude/settings.json", settings);
    let terminal = user.run("work", "claude", vec![]);
    terminal.wait_for("Done.");
    assert!(user.makers.has_heard("own juggling"));
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert!(terminal.quit().contains("left out: the plugin absent@claude-plugins-official"));
    user.assert_untainted();
}
