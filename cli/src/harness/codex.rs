//! Codex CLI. Its set-up for one run goes in `-c` flags.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use lonca::deed::text;
use serde_json::{Value, json};

use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Launch, Setting, users_folder};
use crate::failure::{AtPath, Exit, Result};

pub const HARNESS: Harness = Harness {
    name: "codex",
    variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    notes: &[],
    events: Events { before: "PreToolUse", after: &["PostToolUse"], stop: "Stop" },
    deed: lonca::deed::codex::deed,
    configure,
};

const TRUST_TIMEOUT: Duration = Duration::from_secs(30);

/// JSON's strings and arrays are TOML's too, so they need no other quoting.
fn configure(setting: &Setting) -> Result<Launch> {
    let mut hooks = Vec::new();
    for event in HARNESS.event_names() {
        let hook = format!(
            r#"{{type="command",command={},timeout={HOOK_TIMEOUT_SECONDS}}}"#,
            json!(setting.hook(&HARNESS, event)?)
        );
        hooks.push(format!(r#"hooks.{event}=[{{matcher="*",hooks=[{hook}]}}]"#));
    }
    let (command, args) = setting.lonca(&["mcp"])?;
    let mut settings = vec![
        "features.hooks=true".to_owned(),
        format!("hooks.state={{{}}}", trust(setting, &hooks)?),
        format!(
            r#"mcp_servers.lonca={{command={},args={},required=true,default_tools_approval_mode="approve"}}"#,
            json!(command),
            json!(args)
        ),
        format!("developer_instructions={}", json!(setting.rules())),
        // It runs at the model's end, where no hook sees it.
        r#"web_search="disabled""#.to_owned(),
    ];
    let mut launch = Launch::default();
    if setting.is_inside {
        let folder = users_folder("CODEX_HOME", ".codex");
        setting.copy_settings(
            &folder,
            ".codex",
            &["config.toml", "AGENTS.md", "prompts", "skills"],
        )?;
        launch.sign_in.push((folder.join("auth.json"), ".codex/auth.json".into()));
        // Its own sandbox would cut it off from Lonca's doors, and these calls home would taint it.
        let quiet = [
            "check_for_update_on_startup=false",
            "analytics.enabled=false",
            "features.plugins=false",
        ];
        settings.extend(
            quiet.into_iter().chain([r#"sandbox_mode="danger-full-access""#]).map(str::to_owned),
        );
    } else if setting.grant.harness_sandbox {
        settings.push(r#"sandbox_mode="workspace-write""#.to_owned());
    }
    // Its shared background server would not have these settings.
    launch.arguments.push("--no-daemon".into());
    launch
        .arguments
        .extend(hooks.into_iter().chain(settings).flat_map(|it| ["-c".into(), it.into()]));
    launch.arguments.extend(setting.arguments_and_prompt());
    Ok(launch)
}

/// Codex skips, in silence, a hook whose hash is not trusted. This asks it for the hashes of these
/// hooks alone, so that no other hook is trusted along with them.
fn trust(setting: &Setting, hooks: &[String]) -> Result<String> {
    let home = tempfile::tempdir_in(setting.scratch).at(setting.scratch)?;
    let mut server = Command::new(setting.program);
    server.args(hooks.iter().flat_map(|hook| ["-c", hook])).args([
        "-c",
        "features.plugins=false",
        "app-server",
    ]);
    server.env("CODEX_HOME", home.path()).current_dir(home.path());
    let mut server = server
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .at(setting.program)?;
    let calls = [
        json!({ "id": 1, "method": "initialize", "params": { "clientInfo": { "name": "lonca", "version": env!("CARGO_PKG_VERSION") } } }),
        json!({ "method": "initialized" }),
        json!({ "id": 2, "method": "hooks/list", "params": { "cwds": [home.path()] } }),
    ];
    let (sender, answer) = mpsc::channel();
    if let (Some(mut input), Some(output)) = (server.stdin.as_ref(), server.stdout.take()) {
        // If it has ended, no answer comes, and that is reported below.
        let _ = calls.iter().try_for_each(|call| writeln!(input, "{call}"));
        let mut messages = BufReader::new(output)
            .lines()
            .map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        std::thread::spawn(move || {
            sender.send(messages.find(|it| it.get("id") == Some(&json!(2))))
        });
    }
    let answer = answer.recv_timeout(TRUST_TIMEOUT).ok().flatten().unwrap_or_default();
    // It ends when its input does.
    drop(server.stdin.take());
    std::thread::spawn(move || server.wait());
    let listed =
        answer.pointer("/result/data/0/hooks").and_then(Value::as_array).into_iter().flatten();
    let trusted: Vec<String> = (listed
        .filter(|hook| text(hook, "key").contains("<session-flags>")))
    .map(|hook| {
        format!(
            "{}={{trusted_hash={},enabled=true}}",
            json!(text(hook, "key")),
            json!(text(hook, "currentHash"))
        )
    })
    .collect();
    if trusted.len() != hooks.len() {
        return Err(Exit::Trouble
            .because("this Codex does not list Lonca's hooks, so it would not run them")
            .hint("upgrade it"));
    }
    Ok(trusted.join(","))
}
