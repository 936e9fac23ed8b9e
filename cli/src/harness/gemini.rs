//! Gemini CLI. It has no flag for settings, so it is given a home of its own.

use std::fs;
use std::io::IsTerminal;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Launch, Setting, read_json, users_folder};
use crate::failure::{AtPath, Result};

pub const HARNESS: Harness = Harness {
    name: "gemini",
    variables: &[
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_MODEL",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_GENAI_USE_VERTEXAI",
    ],
    hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "aiplatform.googleapis.com",
        "oauth2.googleapis.com",
    ],
    notes: &[".gemini/tmp"],
    events: Events { before: "BeforeTool", after: &["AfterTool"], stop: "AfterAgent" },
    deed: lonca::deed::gemini::deed,
    configure,
};

const SIGN_IN: [&str; 3] = ["oauth_creds.json", "google_accounts.json", ".env"];

fn configure(setting: &Setting) -> Result<Launch> {
    let folder = users_folder("GEMINI_CLI_HOME", "").join(".gemini");
    let mut settings = Value::from(read_json(&folder.join("settings.json")));
    for event in HARNESS.event_names() {
        let hook = json!({ "type": "command", "name": "lonca", "command": setting.hook(&HARNESS, event)?, "timeout": 1000 * HOOK_TIMEOUT_SECONDS });
        let groups = at(&mut settings, &["hooks", event]);
        let mut all = groups.as_array().cloned().unwrap_or_default();
        all.push(json!({ "matcher": "*", "hooks": [hook] }));
        *groups = all.into();
    }
    let (command, args) = setting.lonca(&["mcp"])?;
    *at(&mut settings, &["mcpServers", "lonca"]) =
        json!({ "command": command, "args": args, "trust": true });
    *at(&mut settings, &["hooksConfig", "enabled"]) = json!(true);
    if setting.grant.harness_sandbox {
        *at(&mut settings, &["security", "toolSandboxing"]) = json!(true);
    }
    let (home, mut launch) = (setting.home(), Launch::default());
    setting.copy_settings(&folder, ".gemini", &["commands", "skills"])?;
    let sign_in = SIGN_IN.map(|name| (folder.join(name), Path::new(".gemini").join(name)));
    if setting.is_inside {
        // These calls home would taint every session.
        for key in [
            ["privacy", "usageStatisticsEnabled"],
            ["general", "enableAutoUpdate"],
            ["general", "enableAutoUpdateNotification"],
        ] {
            *at(&mut settings, &key) = json!(false);
        }
        launch.sign_in.extend(sign_in);
    } else {
        sign_in
            .iter()
            .filter(|(own, _)| own.exists())
            .try_for_each(|(own, place)| home.link(place, own).at(own))?;
        launch.env.insert("GEMINI_CLI_HOME".to_owned(), setting.scratch.join("home").into());
    }
    let rules =
        fs::read_to_string(folder.join("GEMINI.md")).unwrap_or_default() + "\n" + &setting.rules();
    for (path, text) in
        [(".gemini/settings.json", settings.to_string()), (".gemini/GEMINI.md", rules)]
    {
        home.write(path.as_ref(), text.as_bytes(), false).at(path.as_ref())?;
    }
    // In a folder that it does not trust, it loads no hook at all.
    launch.env.insert("GEMINI_CLI_TRUST_WORKSPACE".to_owned(), "true".into());
    launch.arguments = setting.arguments.to_vec();
    let has_prompt = setting
        .arguments
        .iter()
        .any(|it| it == "-p" || it == "-i" || it.to_string_lossy().starts_with("--prompt"));
    let flag = if std::io::stdin().is_terminal() { "--prompt-interactive" } else { "--prompt" };
    launch.arguments.extend(
        setting.prompt.filter(|_| !has_prompt).map(|prompt| format!("{flag}={prompt}").into()),
    );
    Ok(launch)
}

/// The value under `keys`, with objects made on the way.
fn at<'a>(value: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = Map::new().into();
        }
        match value {
            Value::Object(fields) => fields.entry(*key).or_insert(Value::Null),
            other => other,
        }
    })
}
