//! GitHub Copilot CLI. Lonca's hook goes in a plugin, and its tools in a flag.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::launch::server_flags;
use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Invocation, Launch, Setting};
use crate::agent::headless;
use crate::agent::needs::{Needs, Relay, names_in};
use crate::agent::settings::{
    at, fields, get, merge, read_json, remove, string, user_home, users_path,
};
use crate::base::failure::{Exit, Result};
use crate::base::program::{find_program, output_of};

pub const HARNESS: Harness = Harness {
    name: "copilot",
    tried_version: "1.0.102",
    own_flags: &["agent"],
    has_sandbox: false,
    folder,
    notes: &[".copilot/session-state"],
    events: Events {
        before: "PreToolUse",
        after: &["PostToolUse", "PostToolUseFailure"],
        stop: "Stop",
        wants_flat_json: true,
    },
    read_tool_call: lonca::tool_call::copilot::read,
    headless: headless::copilot::HEADLESS,
    needs,
    configure,
};

const PLUGIN: &str = ".lonca/copilot-plugin";
const OWN_TOKEN: &str = "COPILOT_GITHUB_TOKEN";
const KEY_COMMAND: &str = "COPILOT_PROVIDER_API_KEY_COMMAND";
const INSTRUCTION_FOLDERS: &str = "COPILOT_CUSTOM_INSTRUCTIONS_DIRS";
const SET_UP: [&str; 7] = [
    "agents",
    "copilot-instructions.md",
    "extensions",
    "hooks",
    "instructions",
    "lsp-config.json",
    "skills",
];
/// What it asks of GitHub's API in order to start. The rest of that host serves anybody's content.
const SIGN_IN_PATHS: [&str; 5] = [
    "/copilot_internal/content_exclusion",
    "/copilot_internal/managed_settings",
    "/copilot_internal/team_customizations",
    "/copilot_internal/user",
    "/user",
];
/// These switch off its updates, its telemetry and its built-in MCP server for GitHub.
const IN_SANDBOX: [&str; 4] = [
    "--no-auto-update",
    "--disable-client-telemetry",
    "--disable-builtin-mcps",
    "--no-remote-export",
];

fn folder() -> PathBuf {
    users_path("COPILOT_HOME", ".copilot")
}

fn configure(setting: &Setting) -> Result<Launch> {
    refuse_disabled_hooks(setting)?;
    let flags =
        server_flags(fields(&read_json(&folder().join("mcp-config.json"))?, &["mcpServers"]));
    let mut hooks = json!({ "version": 1 });
    for event in HARNESS.event_names() {
        let command = setting.hook(&HARNESS, event, &flags)?;
        *at(&mut hooks, &["hooks", event]) =
            json!([{ "type": "command", "bash": command, "timeoutSec": HOOK_TIMEOUT_SECONDS }]);
    }
    setting.write(&format!("{PLUGIN}/hooks.json"), hooks)?;
    setting.write(&format!("{PLUGIN}/lonca.instructions.md"), setting.rules())?;
    let manifest = setting.write(
        &format!("{PLUGIN}/plugin.json"),
        json!({ "name": "lonca", "hooks": "hooks.json" }),
    )?;
    let plugin = manifest.parent().unwrap_or(&manifest).display().to_string();
    let (command, args) = setting.lonca(&["mcp"])?;
    let server = json!({ "type": "local", "command": command, "args": args, "tools": ["*"] });
    let mut flags = vec![
        format!("--plugin-dir={plugin}"),
        format!("--additional-mcp-config={}", json!({ "mcpServers": { "lonca": server } })),
        "--allow-tool=lonca".to_owned(),
    ];
    flags.extend(IN_SANDBOX.map(str::to_owned).into_iter().filter(|_| setting.sandbox.is_some()));
    let arguments = flags
        .into_iter()
        .map(Into::into)
        .chain(setting.with_prompt_flag("--interactive", "--prompt"));
    let users = std::env::var(INSTRUCTION_FOLDERS).map(|it| it + ",").unwrap_or_default();
    let env = [(INSTRUCTION_FOLDERS.to_owned(), (users + &plugin).into())];
    Ok(Launch { arguments: arguments.collect(), env: env.into() })
}

/// No flag outranks `disableAllHooks`, and without the hook outside content would not taint.
fn refuse_disabled_hooks(setting: &Setting) -> Result<()> {
    let names = [
        ".github/copilot/settings.json",
        ".github/copilot/settings.local.json",
        ".claude/settings.json",
        ".claude/settings.local.json",
    ];
    let projects = names.map(|name| setting.invocation.workspace.join(name));
    for path in projects.into_iter().chain([folder().join("settings.json")]) {
        if get(&read_json(&path)?, &["disableAllHooks"]) == true {
            return Err(Exit::Failed
                .because(format!("{} switches all hooks off, Lonca's too", path.display()))
                .hint("take `disableAllHooks` out of that file"));
        }
    }
    Ok(())
}

fn needs(invocation: &Invocation) -> Result<Needs> {
    let (mut needs, folder) = (Needs::default(), folder());
    let mut state = read_json(&folder.join("config.json"))?;
    needs.pass(&["COPILOT_MODEL", "COPILOT_AUTO_TIER", "COPILOT_ALLOW_ALL", "COPILOT_OFFLINE"]);
    needs.signed_in = match needs.variable("COPILOT_PROVIDER_BASE_URL") {
        Some(url) => {
            needs.pass(&["COPILOT_PROVIDER_*"]);
            needs.reach(&url);
            if let Some(line) = needs.variable(KEY_COMMAND) {
                let inside = needs.shell_helper("key-helper", &line);
                needs.set(KEY_COMMAND, inside);
            }
            ["copilotTokens", "authTokens", "loggedInUsers", "lastLoggedInUser"]
                .iter()
                .for_each(|key| drop(remove(&mut state, key)));
            Some("a provider of your own".to_owned())
        }
        None => github(&mut needs, &state),
    };
    needs.refuse(["api.github.com"]);

    needs.copy(&folder, ".copilot", &["settings.json", "mcp-config.json"])?;
    needs.link(&folder, ".copilot", &SET_UP);
    needs.link(&user_home(), "", &[".agents/skills"]);
    needs.read_only.insert(folder.join("installed-plugins"));
    let more = needs.variable(INSTRUCTION_FOLDERS).unwrap_or_default();
    needs.read_only.extend(more.split(',').filter(|it| !it.is_empty()).map(PathBuf::from));
    needs.bring_commands(&read_json(&folder.join("settings.json"))?);
    for name in names_in(&folder.join("hooks")).filter(|name| name.ends_with(".json")) {
        needs.bring_commands(&read_json(&folder.join("hooks").join(name))?);
    }
    needs.bring_mcp_servers(get(&read_json(&folder.join("mcp-config.json"))?, &["mcpServers"]));
    // It unpacks 200 MB of itself into its cache, unless that version is there.
    let cache = users_path("XDG_CACHE_HOME", ".cache").join("copilot/pkg");
    for platform in names_in(&cache) {
        needs.link_entries(&cache.join(&platform), &format!(".cache/copilot/pkg/{platform}"), &[]);
    }

    // What the user has allowed for the checkout applies to the workspace too.
    let approvals = read_json(&folder.join("permissions-config.json"))?;
    let mut carried = json!({ "locations": {} });
    let allowed = get(&approvals, &["locations", &invocation.checkout_text()]);
    if !allowed.is_null() {
        merge(&mut carried, json!({ "locations": { invocation.workspace_text(): allowed } }));
    }
    needs.write(".copilot/permissions-config.json", carried);
    *at(&mut state, &["trustedFolders"]) = json!([invocation.workspace_text()]);
    needs.write(".copilot/config.json", state);
    Ok(needs)
}

/// Provides for a Copilot subscription, and says how it is signed in.
fn github(needs: &mut Needs, state: &Value) -> Option<String> {
    let variables = ["COPILOT_GH_HOST", "GH_HOST"];
    needs.pass(&variables);
    let host = needs.first_set(&variables).and_then(|name| needs.variable(name));
    let host =
        host.as_deref().or(string(state, &["lastLoggedInUser", "host"])).unwrap_or("github.com");
    let host = host.trim_start_matches("https://").trim_end_matches('/');
    match host {
        "github.com" => ["", "individual.", "business.", "enterprise."].iter().for_each(|plan| {
            needs.reach(format!("api.{plan}githubcopilot.com"));
            needs.refuse([format!("telemetry.{plan}githubcopilot.com")]);
        }),
        _ => needs.reach(format!("copilot-api.{host}")),
    }
    let origin = format!("https://api.{host}");
    needs.refuse([&origin]);
    needs.relay =
        Some(Relay { origin, paths: &SIGN_IN_PATHS, variable: "COPILOT_DEBUG_GITHUB_API_URL" });

    // The general tokens can do far more, so they are passed only if nothing else signs it in.
    let is_saved =
        ["copilotTokens", "authTokens"].iter().any(|key| fields(state, &[key]).next().is_some());
    let tokens: &[&str] =
        if is_saved { &[OWN_TOKEN] } else { &[OWN_TOKEN, "GH_TOKEN", "GITHUB_TOKEN"] };
    if let Some(name) = needs.first_set(tokens) {
        needs.set(OWN_TOKEN, needs.variable(name)?);
        return Some(name.to_owned());
    }
    if is_saved {
        return Some("a GitHub account".to_owned());
    }
    if state.get("lastLoggedInUser").is_some() {
        needs.leave_out(
            "a sign-in in the system's keychain",
            format!("set {OWN_TOKEN} to a token with the permission Copilot Requests"),
        );
        return None;
    }
    let token = output_of(&find_program("gh").ok()?, &["auth", "token", "--hostname", host])?;
    needs.set(OWN_TOKEN, token);
    Some("the token of `gh`".to_owned())
}
