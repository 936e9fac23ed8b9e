//! Claude Code. All of its set-up for one run goes in flags.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Launch, Setting, read_json, users_folder};
use crate::failure::{AtPath, Result};

pub const HARNESS: Harness = Harness {
    name: "claude",
    variables: &[
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_MODEL",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ],
    hosts: &["api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai"],
    notes: &[".claude/plans", ".claude/projects"],
    events: Events {
        before: "PreToolUse",
        after: &["PostToolUse", "PostToolUseFailure"],
        stop: "Stop",
    },
    deed: lonca::deed::claude::deed,
    configure,
};

/// What `.claude.json` says of the sign-in and the look. The rest is other projects' history.
const ACCOUNT_KEYS: [&str; 7] = [
    "oauthAccount",
    "primaryApiKey",
    "customApiKeyResponses",
    "hasCompletedOnboarding",
    "lastOnboardingVersion",
    "theme",
    "userID",
];

fn configure(setting: &Setting) -> Result<Launch> {
    let mut hooks = Map::new();
    for event in HARNESS.event_names() {
        let mut hook = json!({ "type": "command", "command": setting.hook(&HARNESS, event)?, "timeout": HOOK_TIMEOUT_SECONDS });
        if let Some(hook) = hook.as_object_mut().filter(|_| event == HARNESS.events.before) {
            hook.insert("onFailure".to_owned(), json!("block"));
        }
        hooks.insert(event.to_owned(), json!([{ "matcher": "*", "hooks": [hook] }]));
    }
    // Said outright, or a project's own settings could switch the hooks off.
    let mut settings = Map::from_iter([
        ("disableAllHooks".to_owned(), json!(false)),
        ("hooks".to_owned(), hooks.into()),
        ("permissions".to_owned(), json!({ "allow": ["mcp__lonca"] })),
    ]);
    if setting.grant.harness_sandbox {
        settings.insert("sandbox".to_owned(), json!({ "enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false }));
    }
    let (command, args) = setting.lonca(&["mcp"])?;
    let servers = json!({ "mcpServers": { "lonca": { "command": command, "args": args } } });
    // With `=`, so that no flag swallows the word after it.
    let flags = [
        format!("--settings={}", Value::from(settings)),
        format!("--mcp-config={servers}"),
        format!("--append-system-prompt={}", setting.rules()),
    ];
    let mut launch = Launch { arguments: flags.map(Into::into).into(), ..Launch::default() };
    launch.arguments.extend(setting.arguments_and_prompt());
    if setting.is_inside {
        move_in(setting, &mut launch)?;
    }
    Ok(launch)
}

fn move_in(setting: &Setting, launch: &mut Launch) -> Result<()> {
    let folder = users_folder("CLAUDE_CONFIG_DIR", ".claude");
    setting.copy_settings(
        &folder,
        ".claude",
        &["settings.json", "CLAUDE.md", "agents", "commands", "skills"],
    )?;
    launch.sign_in.push((folder.join(".credentials.json"), ".claude/.credentials.json".into()));
    let mut account = read_json(&users_folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"));
    account.retain(|key, _| ACCOUNT_KEYS.contains(&key.as_str()));
    let root = setting.workspace.root.display().to_string();
    account.insert("projects".to_owned(), json!({ root: { "hasTrustDialogAccepted": true } }));
    let path = Path::new(".claude.json");
    setting.home().write(path, Value::from(account).to_string().as_bytes(), false).at(path)?;
    // Its telemetry and updates would taint every session.
    launch.env.insert("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC".to_owned(), "1".into());
    Ok(())
}
