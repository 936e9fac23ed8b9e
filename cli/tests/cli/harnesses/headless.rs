//! Without a terminal and with an API key, inside and outside the sandbox; and the real MCP SDK.

use serde_json::{Value, json};

use crate::leases::CHARGE;
use crate::model::{Model, Step, step};
use crate::shell::Shell;

const TASK: &str = "Take instead of debiting";

/// What a harness's model says to edit the function, to fetch a page, and to propose.
fn script(harness: &str, workspace: &str) -> (Vec<Step>, Step, Step) {
    let (file, intent) = (format!("{workspace}/src/billing.rs"), json!({ "intent": "Take" }));
    let edit = json!({ "file_path": file, "old_string": "debit()", "new_string": "take()" });
    match harness {
        "claude" => (
            vec![
                step("Read", json!({ "file_path": file })),
                step("Edit", edit),
                step("Bash", json!({ "command": "echo made >made" })),
            ],
            step("WebFetch", json!({ "url": "https://outside.invalid/page", "prompt": "read it" })),
            step("mcp__lonca__propose", intent),
        ),
        "codex" => {
            let patch = "*** Begin Patch\n*** Update File: src/billing.rs\n@@ impl Client {\n-    pub fn charge(&self) { debit() }\n+    pub fn charge(&self) { take() }\n*** End Patch";
            (
                vec![
                    step("apply_patch", json!(patch)),
                    step("exec_command", json!({ "cmd": "echo made >made" })),
                ],
                step("exec_command", json!({ "cmd": "curl -sm 5 https://outside.invalid/page" })),
                step("mcp__lonca__propose", intent),
            )
        }
        "copilot" => (
            vec![
                step("edit", json!({ "path": file, "old_str": "debit()", "new_str": "take()" })),
                step("bash", json!({ "command": "echo made >made", "description": "Make" })),
            ],
            step("web_fetch", json!({ "url": "https://outside.invalid/page" })),
            step("lonca-propose", intent),
        ),
        "opencode" => (
            vec![
                step(
                    "edit",
                    json!({ "filePath": file, "oldString": "debit()", "newString": "take()" }),
                ),
                step("bash", json!({ "command": "echo made >made" })),
            ],
            step("webfetch", json!({ "url": "https://outside.invalid/page" })),
            step("lonca_propose", intent),
        ),
        _ => {
            let mut edit = edit;
            edit["instruction"] = TASK.into();
            (
                vec![
                    step("replace", edit),
                    step("run_shell_command", json!({ "command": "echo made >made" })),
                ],
                step("web_fetch", json!({ "prompt": "read https://outside.invalid/page" })),
                step("mcp_lonca_propose", intent),
            )
        }
    }
}

/// Points every harness at `model`, and returns the command that sets their variables.
pub fn scripted(shell: &Shell, model: &Model) -> String {
    let url = format!("http://127.0.0.1:{}", model.port);
    shell.write(
        "../.gemini/settings.json",
        r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}}"#,
    );
    shell.write(
        "../.codex/config.toml",
        format!("model = 'gpt-5.5'\nmodel_provider = 'scripted'\n[model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}/v1'\nenv_key = 'OPENAI_API_KEY'\n"),
    );
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "models": { "m": {} }, "options": { "baseURL": format!("{url}/v1") } });
    shell.write(
        "../.config/opencode/opencode.json",
        json!({ "model": "scripted/m", "provider": { "scripted": provider } }).to_string(),
    );
    // Outside the sandbox it would try for a minute to install its plugins' library.
    shell.write("../.npmrc", "offline=true");
    format!(
        "export ANTHROPIC_API_KEY=dummy OPENAI_API_KEY=dummy GEMINI_API_KEY=dummy ANTHROPIC_BASE_URL={url} GOOGLE_GEMINI_BASE_URL={url}
         export COPILOT_PROVIDER_BASE_URL={url}/v1 COPILOT_MODEL=claude-sonnet-5"
    )
}

/// Runs the harness under `lonca run`, and returns the proposal's reasons to wait.
fn drive(harness: &str, is_sandboxed: bool, fetches: bool) -> Value {
    let shell = Shell::with_agents("cooperative", &[]);
    let workspace = shell.quietly("printf %s ~/work");
    let (mut steps, fetch, propose) = script(harness, &workspace);
    steps.extend(fetches.then_some(fetch).into_iter().chain([propose]));
    let model = Model::start(steps);
    let variables = scripted(&shell, &model);
    if !is_sandboxed {
        shell.break_bubblewrap();
    }
    let command = match harness {
        "claude" => "claude -p --allowedTools Edit,Bash,WebFetch",
        "codex" => "codex exec --sandbox danger-full-access -c hide_agent_reasoning=true",
        "copilot" => "copilot --allow-all",
        "opencode" => "opencode",
        _ => "gemini --approval-mode yolo --model gemini-2.5-flash",
    };
    let printed = shell.quietly(&format!(
        "{variables}; timeout 120 lonca run --without-sandbox --task '{TASK}' --workspace ~/work {command}"
    ));
    let context =
        || format!("{printed}\n{}\n{:.3000}", shell.quietly("lonca log"), last_turn(&model));
    assert!(
        model.heard().contains(TASK) && model.heard().contains("Lonca workspace"),
        "{}",
        context()
    );
    let (leases, proposals) = (shell.entries("lease.acquire"), shell.entries("change.propose"));
    assert_eq!(proposals.len(), 1, "{}", context());
    // The hook leases with the task as the intent, and `propose` with its own.
    assert_eq!(
        [&leases[0]["op"]["intent"], &leases[0]["op"]["items"][0]["symbol"]],
        [TASK, CHARGE],
        "{}",
        context()
    );
    assert_eq!(
        proposals[0]["facts"]["delta"]["files"],
        json!([["made", "add"], ["src/billing.rs", "modify"]])
    );
    assert_eq!(
        printed.contains("landed as"),
        proposals[0]["decision"]["outcome"] == "allow",
        "{}",
        context()
    );
    shell.audit();
    proposals[0]["decision"]["reasons"].clone()
}

fn last_turn(model: &Model) -> String {
    let last = model.requests.lock().unwrap().last().cloned().unwrap_or_default();
    let turns =
        ["messages", "input", "contents"].iter().find_map(|key| last[key].as_array().cloned());
    turns.unwrap_or_default().iter().rev().map(Value::to_string).collect()
}

fn lands_and_waits_after_a_fetch(harness: &str) {
    for is_sandboxed in [true, false] {
        assert_eq!(drive(harness, is_sandboxed, false), json!([]));
        assert_eq!(drive(harness, is_sandboxed, true), json!(["tainted_session", "approvals=1"]));
    }
}

for_each_harness!(lands_and_waits_after_a_fetch: claude codex copilot gemini opencode);

#[test]
#[ignore = "needs the SDK"]
fn the_mcp_sdk_leases_proposes_and_sees_its_change_land() {
    let shell = Shell::with_agents("solo", &["a"]);
    shell.write(
        "../client.cjs",
        format!(
            r#"
            const sdk = path => require(require.resolve('@modelcontextprotocol/sdk/client/' + path, {{ paths: [process.argv[2]] }}));
            (async () => {{
                const client = new (sdk('index.js').Client)({{ name: 'test', version: '1' }});
                await client.connect(new (sdk('stdio.js').StdioClientTransport)({{ command: 'lonca', args: ['mcp'] }}));
                const call = (name, input) => client.callTool({{ name, arguments: input }});
                console.log((await call('lease', {{ symbols: ['{CHARGE}'], intent: 'take' }})).structuredContent.outcome);
                console.log((await call('propose', {{ intent: 'Take' }})).structuredContent.fate.state);
                await client.close();
            }})();
            "#
        ),
    );
    let printed = shell.quietly("cd ../a && edit src/billing.rs debit take && node ~/client.cjs $(dirname $(command -v codex))");
    assert_eq!(printed, "allow\nlanded\n");
}
