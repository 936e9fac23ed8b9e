//! Codex CLI. Lonca's hook and tools go in `-c` flags.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use lonca::tool_call::text;
use lonca_daemon::sandbox::HOME;
use serde_json::{Value, json};

use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Invocation, Launch, Setting};
use crate::agent::cloud::{self, AwsProfile};
use crate::agent::headless;
use crate::agent::needs::{Needs, expand_home, names_in};
use crate::agent::settings::{
    at, fields, get, malformed, merge, read_dotenv, read_json, read_toml, remove, string, strings,
    user_home, users_path,
};
use crate::agent::sign_in::{Lock, SignInFile};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::text::words;

pub const HARNESS: Harness = Harness {
    name: "codex",
    tried_version: "0.177.3",
    own_flags: &["json"],
    has_sandbox: true,
    folder,
    notes: &[],
    events: Events {
        before: "PreToolUse",
        after: &["PostToolUse"],
        stop: "Stop",
        wants_flat_json: false,
    },
    read_tool_call: lonca::tool_call::codex::read,
    headless: headless::codex::HEADLESS,
    needs,
    configure,
};

pub(super) const TOKEN_URL: &str = "https://auth.openai.com/oauth/token";
pub(super) const CLIENT_ID: &str = "app_EMoamEEZ73f0CkXaXp7hrann";
const TRUST_TIMEOUT: Duration = Duration::from_secs(30);
const SYSTEM_CONFIG: [&str; 2] = ["/etc/codex/config.toml", "/etc/codex/managed_config.toml"];
/// Its own sandbox would block Lonca's sockets. The rest switch off updates, telemetry and plugins.
const IN_SANDBOX: [&str; 5] = [
    r#"sandbox_mode="danger-full-access""#,
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "features.plugins=false",
    "features.apps=false",
];

fn folder() -> PathBuf {
    users_path("CODEX_HOME", ".codex")
}

/// JSON's strings and arrays are TOML's too, so they need no other quoting.
fn configure(setting: &Setting) -> Result<Launch> {
    let mut hooks = Vec::new();
    for event in HARNESS.event_names() {
        let hook = format!(
            r#"{{type="command",command={},timeout={HOOK_TIMEOUT_SECONDS}}}"#,
            json!(setting.hook(&HARNESS, event, &[])?)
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
    if setting.sandbox.is_some() {
        settings.extend(IN_SANDBOX.map(str::to_owned));
    } else if setting.grant.harness_sandbox {
        settings.push(r#"sandbox_mode="workspace-write""#.to_owned());
    }
    settings.extend(fields(&setting.overrides(), &[]).map(|(key, value)| format!("{key}={value}")));
    // A `-c` after a subcommand would replace all those before it, so the user's move to the front.
    let (users, arguments) = setting.invocation.split_flag(&["-c", "--config"]);
    let flags =
        users.into_iter().chain(hooks).chain(settings).flat_map(|it| ["-c".into(), it.into()]);
    // Its shared background server would not have these settings.
    let flags = ["--no-daemon".into()].into_iter().chain(flags);
    Ok(Launch {
        arguments: flags.chain(setting.with_prompt_last(arguments)).collect(),
        ..Launch::default()
    })
}

fn needs(invocation: &Invocation) -> Result<Needs> {
    let (mut needs, folder) = (Needs::default(), folder());
    needs.settings_env = read_dotenv(&folder.join(".env"))?;
    let config = effective_config(&mut needs, invocation)?;
    needs.signed_in = provider(&mut needs, &config, invocation)?;
    // Its terminal interface fetches a tip, and no setting stops that.
    needs.refuse(["raw.githubusercontent.com", "ab.chatgpt.com", "chatgpt.com"]);
    needs.refuse(strings(get(&config, &["otel"])).into_iter().filter(|it| it.contains("://")));

    needs.copy(&folder, ".codex", &[".env", "hooks.json", "models_cache.json"])?;
    needs.link(
        &folder,
        ".codex",
        &["AGENTS.md", "AGENTS.override.md", "agents", "hooks", "prompts", "themes"],
    );
    needs.link(&user_home(), "", &[".agents/skills"]);
    needs.link_entries(&folder.join("skills"), ".codex/skills", &[".system"]);
    // It adds to these whenever the user allows a command.
    for name in names_in(&folder.join("rules")) {
        needs.copy(&folder.join("rules"), ".codex/rules", &[&name])?;
    }
    let roles = fields(&config, &["agents"]).map(|(_, role)| string(role, &["config_file"]));
    let named =
        ["model_instructions_file", "model_catalog_json"].map(|key| string(&config, &[key]));
    needs.read_only.extend(roles.chain(named).flatten().map(|path| folder.join(expand_home(path))));
    needs.bring_commands(&read_json(&folder.join("hooks.json"))?);
    needs.bring_commands(get(&config, &["hooks"]));
    needs.commands.insert(words(strings(get(&config, &["notify"]))));
    needs.bring_mcp_servers(get(&config, &["mcp_servers"]));
    for (_, server) in fields(&config, &["mcp_servers"]) {
        for key in ["env_vars", "bearer_token_env_var", "env_http_headers"] {
            needs.pass(&strings(get(server, &[key])));
        }
    }
    for (name, _) in fields(&config, &["plugins"]).filter(|(_, it)| get(it, &["enabled"]) != false)
    {
        needs.leave_out(
            format!("the plugin {name}, since plugins fetch from their marketplace"),
            "put its skills in ~/.agents/skills, and its servers in config.toml",
        );
    }
    Ok(needs)
}

/// Copies the user's configuration, and returns all the layers as one.
fn effective_config(needs: &mut Needs, invocation: &Invocation) -> Result<Value> {
    let [system, managed] = SYSTEM_CONFIG.map(Path::new);
    let mut effective = read_toml(system)?;
    let profile = invocation.flag(&["-p", "--profile"]).map(|name| format!("{name}.config.toml"));
    for name in ["config.toml".to_owned()].into_iter().chain(profile) {
        let path = folder().join(&name);
        let mut layer = read_toml(&path)?;
        merge(&mut effective, layer.clone());
        carry_trust_over(&mut layer, invocation);
        let copy = toml::to_string(&layer).map_err(|error| malformed(&path, error))?;
        needs.write(Path::new(".codex").join(name), copy);
    }
    for flag in invocation.split_flag(&["-c", "--config"]).0 {
        let Some((key, text)) = flag.split_once('=') else { continue };
        // What is not TOML is a string.
        let value = text.trim().parse::<toml::Value>().map_or_else(|_| json!(text), |it| json!(it));
        merge(at(&mut effective, &key.trim().split('.').collect::<Vec<_>>()), value);
    }
    merge(&mut effective, read_toml(managed)?);
    Ok(effective)
}

/// It keeps the user's trust in folders and hooks by path, and the paths differ in the sandbox.
fn carry_trust_over(config: &mut Value, invocation: &Invocation) {
    *at(config, &["projects"]) =
        json!({ invocation.workspace_text(): { "trust_level": "trusted" } });
    let moves = [
        (
            folder().canonicalize().unwrap_or_default().display().to_string(),
            format!("{HOME}/.codex"),
        ),
        (folder().display().to_string(), format!("{HOME}/.codex")),
        (invocation.checkout_text(), invocation.workspace_text()),
    ];
    let trusted = remove(at(config, &["hooks"]), "state");
    for (key, trust) in fields(&trusted, &[]) {
        let moved = moves.iter().find_map(|(from, to)| {
            Some(format!("{to}/{}", key.strip_prefix(&format!("{from}/"))?))
        });
        *at(config, &["hooks", "state", moved.as_ref().unwrap_or(key)]) = trust.clone();
    }
    if get(config, &["hooks"]).is_null() {
        remove(config, "hooks");
    }
}

/// Provides for the model's provider, and says how it is signed in.
fn provider(needs: &mut Needs, config: &Value, invocation: &Invocation) -> Result<Option<String>> {
    let local = || {
        invocation
            .flag(&["--local-provider"])
            .or(string(config, &["oss_provider"]).map(str::to_owned))
    };
    let id = match invocation.has_flag(&["--oss"]) {
        true => local().unwrap_or("ollama".to_owned()),
        false => string(config, &["model_provider"]).unwrap_or("openai").to_owned(),
    };
    let provider = get(config, &["model_providers", &id]);
    let base_url = string(provider, &["base_url"]);
    needs.pass(&strings(get(provider, &["env_http_headers"])));
    let mut identity = string(provider, &["env_key"]).map(str::to_owned);
    needs.pass(identity.as_deref().as_slice());
    for table in [&["auth"][..], &["aws", "credential_export"]] {
        let helper = get(provider, table);
        let Some(command) = string(helper, &["command"]) else { continue };
        let command = [expand_home(command).display().to_string()];
        let line = words(command.iter().map(String::as_str).chain(strings(get(helper, &["args"]))));
        let cwd =
            string(helper, &["cwd"]).map_or_else(folder, |cwd| folder().join(expand_home(cwd)));
        let inside =
            needs.shell_helper("key-helper", &format!("cd {} && {line}", words([cwd.display()])));
        let key = format!("model_providers.{id}.{}", table.join("."));
        *at(&mut needs.overrides, &[&format!("{key}.command")]) = inside.into();
        if helper.get("cwd").is_some() {
            *at(&mut needs.overrides, &[&format!("{key}.cwd")]) = "/".into();
        }
        identity = Some("a key helper".to_owned());
    }
    let usual_host = if id.starts_with("amazon-bedrock") {
        let profile = AwsProfile::read(needs, string(provider, &["aws", "profile"]))?;
        let region = string(provider, &["aws", "region"])
            .map_or_else(|| profile.region(needs), str::to_owned);
        needs.set("AWS_REGION", profile.region(needs));
        identity = identity.or_else(|| Some(profile.provide(needs)));
        // A key for Bedrock may be kept here too.
        needs.sign_in_file = Some(sign_in_file()).filter(|file| !file.is_renewable());
        let [runtime, _] = cloud::bedrock_hosts(&region);
        Some(if id.ends_with("-runtime") {
            runtime
        } else {
            format!("bedrock-mantle.{region}.api.aws")
        })
    } else if provider.get("project_id").is_some() {
        if let Some(file) = string(provider, &["credential_file"]) {
            needs.settings_env.insert(cloud::GOOGLE_CREDENTIALS.to_owned(), file.to_owned());
        }
        identity = Some(identity.map_or_else(|| cloud::provide_google(needs), Ok)?);
        Some(cloud::vertex_host(string(provider, &["location"]).unwrap_or("global")))
    } else if id == "ollama" || id == "lmstudio" {
        let port = if id == "ollama" { "11434" } else { "1234" };
        let port = needs.variable("CODEX_OSS_PORT").unwrap_or(port.to_owned());
        needs.pass(&["CODEX_OSS_*"]);
        Some(needs.variable("CODEX_OSS_BASE_URL").unwrap_or(format!("http://localhost:{port}")))
    } else {
        None
    };
    base_url.map(str::to_owned).or(usual_host).iter().for_each(|url| needs.reach(url));
    if id == "openai" || get(provider, &["requires_openai_auth"]) == true {
        return openai(needs, config, base_url.is_none());
    }
    Ok(Some(format!(
        "the provider {id}{}",
        identity.map(|it| format!(", with {it}")).unwrap_or_default()
    )))
}

fn openai(needs: &mut Needs, config: &Value, is_direct: bool) -> Result<Option<String>> {
    let (keys, file) = (["CODEX_API_KEY", "OPENAI_API_KEY"], sign_in_file());
    needs.pass(&keys);
    needs.pass(&["OPENAI_ORGANIZATION", "OPENAI_PROJECT"]);
    let has_key = string(&read_json(&file.path)?, &["OPENAI_API_KEY"]).is_some();
    let signed_in = (file.is_renewable().then_some("a ChatGPT account"))
        .or(has_key.then_some("a saved API key"))
        .or(needs.first_set(&keys));
    if is_direct {
        needs.reach(string(config, &["openai_base_url"]).unwrap_or("api.openai.com"));
    }
    if file.is_renewable() || signed_in.is_none() {
        needs.reach(string(config, &["chatgpt_base_url"]).unwrap_or("chatgpt.com"));
    }
    if signed_in.is_none() {
        needs.reach(TOKEN_URL);
    }
    if string(config, &["cli_auth_credentials_store"]).is_some_and(|it| it != "file") {
        *at(&mut needs.overrides, &["cli_auth_credentials_store"]) = "file".into();
        if signed_in.is_none() {
            needs.leave_out(
                "a sign-in in the system's keyring",
                r#"set `cli_auth_credentials_store = "file"` and run `codex login`"#,
            );
        }
    }
    needs.sign_in_file = Some(file);
    Ok(signed_in.map(str::to_owned))
}

fn sign_in_file() -> SignInFile {
    SignInFile {
        path: folder().join("auth.json"),
        place: ".codex/auth.json".into(),
        locks: vec![Lock::File(folder().join("auth.lock"))],
        token_url: TOKEN_URL.to_owned(),
        client_id: CLIENT_ID.to_owned(),
        access_token: "/tokens/access_token".to_owned(),
        refresh_token: "/tokens/refresh_token".to_owned(),
        id_token: Some("/tokens/id_token".to_owned()),
        renewed_at: Some("/last_refresh".to_owned()),
        ..SignInFile::default()
    }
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
    let client = json!({ "name": "lonca", "version": env!("CARGO_PKG_VERSION") });
    let calls = [
        json!({ "id": 1, "method": "initialize", "params": { "clientInfo": client } }),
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
        return Err(Exit::Failed
            .because("this Codex does not list Lonca's hooks, so it would not run them")
            .hint("upgrade it"));
    }
    Ok(trusted.join(","))
}
