//! Gemini CLI. It has no flag for settings, so it is given a home of its own.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Invocation, Launch, Setting};
use crate::agent::cloud;
use crate::agent::headless;
use crate::agent::needs::Needs;
use crate::agent::settings::{
    at, get, merge, read_dotenv, read_json, read_text, string, user_home, users_path,
};
use crate::base::failure::{AtPath, Result};

pub const HARNESS: Harness = Harness {
    name: "gemini",
    tried_version: "0.72.0",
    own_flags: &[],
    has_sandbox: true,
    folder,
    notes: &[".gemini/tmp"],
    events: Events {
        before: "BeforeTool",
        after: &["AfterTool"],
        stop: "AfterAgent",
        wants_flat_json: false,
    },
    read_tool_call: lonca::tool_call::gemini::read,
    headless: headless::gemini::HEADLESS,
    needs,
    configure,
};

/// Google's refresh tokens can be used again, so the sandbox can simply have copies of these.
const SIGN_IN_AND_ANSWERS: [&str; 6] = [
    ".env",
    "gemini-credentials.json",
    "google_accounts.json",
    "installation_id",
    "oauth_creds.json",
    "state.json",
];
const SET_UP: [&str; 7] =
    ["agents", "commands", "extensions", "hooks", "keybindings.json", "policies", "skills"];

fn folder() -> PathBuf {
    users_path("GEMINI_CLI_HOME", "").join(".gemini")
}

fn configure(setting: &Setting) -> Result<Launch> {
    let folder = folder();
    let mut settings = read_json(&folder.join("settings.json"))?;
    for event in HARNESS.event_names() {
        let (command, timeout) = (setting.hook(&HARNESS, event, &[])?, 1000 * HOOK_TIMEOUT_SECONDS);
        let hook =
            json!({ "type": "command", "name": "lonca", "command": command, "timeout": timeout });
        merge(&mut settings, json!({ "hooks": { event: [{ "matcher": "*", "hooks": [hook] }] } }));
    }
    let (command, args) = setting.lonca(&["mcp"])?;
    *at(&mut settings, &["mcpServers", "lonca"]) =
        json!({ "command": command, "args": args, "trust": true });
    merge(&mut settings, json!({ "hooksConfig": { "enabled": true } }));
    merge(&mut settings, setting.overrides());
    if setting.grant.harness_sandbox {
        merge(&mut settings, json!({ "security": { "toolSandboxing": true } }));
    }
    setting.write(".gemini/settings.json", settings)?;
    setting.write(
        ".gemini/GEMINI.md",
        read_text(&folder.join("GEMINI.md"))? + "\n" + &setting.rules(),
    )?;
    let arguments = setting.with_prompt_flag("--prompt-interactive", "--prompt");
    let mut launch = Launch { arguments, ..Launch::default() };
    if setting.sandbox.is_none() {
        for name in SIGN_IN_AND_ANSWERS.iter().chain(&SET_UP).filter(|it| folder.join(it).exists())
        {
            setting
                .home()
                .link(&Path::new(".gemini").join(name), &folder.join(name))
                .at(&folder)?;
        }
        launch.env.insert("GEMINI_CLI_HOME".to_owned(), setting.scratch.join("home").into());
    }
    // In a folder that it does not trust, it loads no hook at all.
    launch.env.insert("GEMINI_CLI_TRUST_WORKSPACE".to_owned(), "true".into());
    Ok(launch)
}

fn needs(_: &Invocation) -> Result<Needs> {
    let (mut needs, folder) = (Needs::default(), folder());
    let settings = read_json(&folder.join("settings.json"))?;
    // Unlike the other harnesses, it lets the shell's variables outrank the file's.
    needs.settings_env = read_dotenv(&folder.join(".env"))?;
    needs.settings_env.retain(|name, _| std::env::var_os(name).is_none());
    needs.pass(&[
        "GEMINI_MODEL",
        "GEMINI_CLI_CUSTOM_HEADERS",
        "GEMINI_API_KEY_AUTH_MECHANISM",
        "GOOGLE_GENAI_*",
        "GOOGLE_CLOUD_PROJECT*",
    ]);
    needs.signed_in =
        provider(&mut needs, string(&settings, &["security", "auth", "selectedType"]))?;
    // Switch off its telemetry, its updates, and its own sandbox, which needs a container engine.
    needs.overrides = json!({
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        "tools": { "sandbox": false },
    });
    needs.refuse(
        ["play.googleapis.com"]
            .into_iter()
            .chain(string(&settings, &["telemetry", "otlpEndpoint"])),
    );

    needs.copy(&folder, ".gemini", &SIGN_IN_AND_ANSWERS)?;
    needs.link(&folder, ".gemini", &SET_UP);
    needs.link(&user_home(), "", &[".agents/skills"]);
    needs.bring_imports(&folder.join("GEMINI.md"))?;
    needs.bring_commands(get(&settings, &["hooks"]));
    needs.bring_mcp_servers(get(&settings, &["mcpServers"]));
    if folder.join("extensions").is_dir() {
        // It looks there for updates of extensions.
        needs.refuse(["github.com", "api.github.com"]);
    }
    Ok(needs)
}

/// Provides for the way of signing in that the user has chosen, and says what that is.
fn provider(needs: &mut Needs, chosen: Option<&str>) -> Result<Option<String>> {
    if chosen.map_or(needs.is_on("GOOGLE_GENAI_USE_VERTEXAI"), |it| it == "vertex-ai") {
        needs.pass(&["GOOGLE_CLOUD_LOCATION", "GOOGLE_API_KEY"]);
        let region = needs.variable("GOOGLE_CLOUD_LOCATION").unwrap_or("global".to_owned());
        for region in [&region, "global"] {
            needs.reach_either("GOOGLE_VERTEX_BASE_URL", cloud::vertex_host(region));
        }
        let key = needs.first_set(&["GOOGLE_API_KEY"]).map(str::to_owned);
        return Ok(Some(format!(
            "Vertex AI, with {}",
            key.map_or_else(|| cloud::provide_google(needs), Ok)?
        )));
    }
    if chosen == Some("oauth-personal") {
        ["cloudcode-pa.googleapis.com", "oauth2.googleapis.com"]
            .iter()
            .for_each(|it| needs.reach(it));
        // It asks there for the account's address, and the host also serves anybody's files.
        needs.refuse(["www.googleapis.com"]);
        return Ok(folder()
            .join("oauth_creds.json")
            .exists()
            .then(|| "a Google account".to_owned()));
    }
    let keys = ["GEMINI_API_KEY", "GOOGLE_API_KEY"];
    needs.pass(&keys);
    needs.reach_either("GOOGLE_GEMINI_BASE_URL", "generativelanguage.googleapis.com");
    let saved = folder().join("gemini-credentials.json").exists().then_some("a saved API key");
    let signed_in = needs.first_set(&keys).or(saved);
    if signed_in.is_none() && chosen.is_some() {
        needs.leave_out("a key in the system's keychain", "set GEMINI_API_KEY");
    }
    Ok(signed_in.map(str::to_owned))
}
