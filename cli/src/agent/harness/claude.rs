//! Claude Code. Lonca's hook and tools go in flags.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Invocation, Launch, Setting};
use crate::agent::cloud::{self, AwsProfile};
use crate::agent::headless;
use crate::agent::needs::Needs;
use crate::agent::settings::{
    at, fields, get, merge, parse_json, read_json, remove, string, strings, users_path,
};
use crate::agent::sign_in::{FOLDER_INSIDE, Lock, SignInFile};
use crate::base::failure::Result;

pub const HARNESS: Harness = Harness {
    name: "claude",
    tried_version: "2.1.358",
    own_flags: &["agent"],
    has_sandbox: true,
    folder,
    notes: &[".claude/plans", ".claude/projects"],
    events: Events {
        before: "PreToolUse",
        after: &["PostToolUse", "PostToolUseFailure"],
        stop: "Stop",
        wants_flat_json: false,
    },
    read_tool_call: lonca::tool_call::claude::read,
    headless: headless::claude::HEADLESS,
    needs,
    configure,
};

const API_HOST: &str = "api.anthropic.com";
const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.json";
const SET_UP: [&str; 10] = [
    "CLAUDE.md",
    "agents",
    "commands",
    "hooks",
    "keybindings.json",
    "output-styles",
    "rules",
    "skills",
    "themes",
    "workflows",
];
/// The settings whose value is a command that prints or renews a credential.
const HELPERS: [&str; 4] =
    ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];
/// Whatever the provider, these choose the model and shape the requests.
const MODEL_VARIABLES: [&str; 11] = [
    "ANTHROPIC_BETAS",
    "ANTHROPIC_CUSTOM_*",
    "ANTHROPIC_DEFAULT_*",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL*",
    "API_TIMEOUT_MS",
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_CERT_STORE",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
    "CLAUDE_CODE_DISABLE_*",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];
/// These switch off its updates, telemetry, marketplace and account connectors.
const QUIET: [(&str, &str); 4] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
    ("DISABLE_INSTALLATION_CHECKS", "1"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
];

fn folder() -> PathBuf {
    users_path("CLAUDE_CONFIG_DIR", ".claude")
}

fn configure(setting: &Setting) -> Result<Launch> {
    // Only the last `--settings` counts, so the user's is folded into Lonca's.
    let (users, arguments) = setting.invocation.split_flag(&["--settings"]);
    let mut settings = flag_settings(&setting.invocation)?;
    for event in HARNESS.event_names() {
        let command = setting.hook(&HARNESS, event, &[])?;
        let mut hook =
            json!({ "type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS });
        if event == HARNESS.events.before {
            *at(&mut hook, &["onFailure"]) = json!("block");
        }
        merge(&mut settings, json!({ "hooks": { event: [{ "matcher": "*", "hooks": [hook] }] } }));
    }
    // Set explicitly, or a project's own settings could switch the hooks off.
    merge(
        &mut settings,
        json!({ "disableAllHooks": false, "permissions": { "allow": ["mcp__lonca"] } }),
    );
    merge(&mut settings, setting.overrides());
    if setting.grant.harness_sandbox {
        let sandbox = json!({ "enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false });
        merge(&mut settings, json!({ "sandbox": sandbox }));
    }
    // The user's may hold a key, which must not show in the list of processes.
    let settings = match users.is_empty() {
        true => settings.to_string(),
        false => setting.write(".lonca/claude-settings.json", settings)?.display().to_string(),
    };
    let (command, args) = setting.lonca(&["mcp"])?;
    let servers = json!({ "mcpServers": { "lonca": { "command": command, "args": args, "alwaysLoad": true } } });
    // With `=`, so that no flag swallows the word after it.
    let flags = [
        format!("--settings={settings}"),
        format!("--mcp-config={servers}"),
        format!("--append-system-prompt={}", setting.rules()),
    ];
    let arguments = flags.map(Into::into).into_iter().chain(setting.with_prompt_last(arguments));
    Ok(Launch { arguments: arguments.collect(), ..Launch::default() })
}

/// What the user's own `--settings` holds.
fn flag_settings(invocation: &Invocation) -> Result<Value> {
    match invocation.flag(&["--settings"]) {
        Some(text) if text.trim_start().starts_with('{') => {
            parse_json(&text, "--settings".as_ref())
        }
        Some(path) => read_json(path.as_ref()),
        None => Ok(json!({})),
    }
}

fn needs(invocation: &Invocation) -> Result<Needs> {
    let (mut needs, folder) = (Needs::default(), folder());
    let mut state = read_json(&users_path("CLAUDE_CONFIG_DIR", "").join(".claude.json"))?;
    let mut project = remove(&mut remove(&mut state, "projects"), &invocation.checkout_text());
    let is_trusted = get(&project, &["hasTrustDialogAccepted"]) == true;
    let settings = effective_settings(&mut needs, invocation, is_trusted)?;
    let variables = fields(&settings, &["env"]).map(|(name, value)| {
        (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    });
    needs.settings_env = variables.collect();
    for (name, line) in HELPERS.iter().filter_map(|it| Some((it, string(&settings, &[it])?))) {
        *at(&mut needs.overrides, &[name]) = needs.shell_helper(name, line).into();
    }
    needs.pass(&MODEL_VARIABLES);
    needs.pass_files(&["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"]);
    needs.signed_in = match cloud_provider(&mut needs)? {
        Some(cloud) => Some(cloud),
        None => anthropic(&mut needs, &state),
    };
    // Set in the settings, which override the environment.
    QUIET.iter().for_each(|(name, value)| *at(&mut needs.overrides, &["env", name]) = json!(value));
    QUIET.iter().for_each(|(name, value)| needs.set(name, value));
    needs.refuse([API_HOST, "downloads.claude.ai", "mcp-proxy.anthropic.com"]);

    needs.link(&folder, ".claude", &SET_UP);
    needs.bring_imports(&folder.join("CLAUDE.md"))?;
    needs.bring_commands(&settings);
    needs.bring_mcp_servers(get(&state, &["mcpServers"]));
    needs.bring_mcp_servers(get(&project, &["mcpServers"]));
    bring_plugins(&mut needs, &settings, &folder.join("plugins"))?;

    // What the user has answered for the checkout applies to the workspace too. Other projects stay
    // out.
    merge(&mut project, json!({ "hasTrustDialogAccepted": true }));
    remove(&mut state, "githubRepoPaths");
    merge(&mut state, json!({ "projects": { invocation.workspace_text(): project } }));
    if needs.signed_in.is_some() {
        // The welcome would sign in again, and its answers would be gone with the workspace.
        merge(&mut state, json!({ "hasCompletedOnboarding": true }));
    }
    needs.write(".claude.json", state);
    Ok(needs)
}

/// Copies the user's settings, and returns all the layers as one.
fn effective_settings(
    needs: &mut Needs,
    invocation: &Invocation,
    is_trusted: bool,
) -> Result<Value> {
    let mut users = read_json(&folder().join("settings.json"))?;
    let mut project = read_json(&invocation.in_checkout(".claude/settings.json"))?;
    let local = read_json(&invocation.in_checkout(".claude/settings.local.json"))?;
    merge(&mut project, local.clone());
    if !is_trusted {
        // A repository must not get a command run outside the sandbox merely by naming it.
        HELPERS.iter().for_each(|name| drop(remove(&mut project, name)));
    }
    let mut effective = users.clone();
    for layer in [project, flag_settings(invocation)?, read_json(MANAGED_SETTINGS.as_ref())?] {
        merge(&mut effective, layer);
    }
    // The local file is ignored by Git, so the workspace lacks it.
    if local == json!({}) {
        needs.write(".claude/settings.json", users);
        needs.copy(&folder(), ".claude", &["settings.json"])?;
    } else {
        merge(&mut users, local);
        needs.write(".claude/settings.json", format!("{users:#}"));
    }
    Ok(effective)
}

/// Provides for Anthropic's own API, or a gateway in front of it, and says how it is signed in.
fn anthropic(needs: &mut Needs, state: &Value) -> Option<String> {
    let keys = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"];
    needs.pass(&keys);
    needs.reach_either("ANTHROPIC_BASE_URL", API_HOST);
    let helper = needs.helpers.contains_key("apiKeyHelper").then_some("apiKeyHelper");
    let key = needs.first_set(&keys).or(helper).map(str::to_owned);
    let file = sign_in_file();
    let has_subscription = file.is_renewable();
    // An API key counts only once the user has accepted it, so it may not be what is used.
    if helper.is_none() && needs.variable("ANTHROPIC_AUTH_TOKEN").is_none() {
        needs.set("CLAUDE_SECURESTORAGE_CONFIG_DIR", FOLDER_INSIDE);
        needs.sign_in_file = Some(file.clone());
    }
    let signed_in = key.or(has_subscription.then(|| "a Claude account".to_owned())).or(string(
        state,
        &["primaryApiKey"],
    )
    .map(|_| "a Console account".to_owned()));
    match signed_in {
        Some(_) => needs.refuse(file.token_host()),
        None => needs.reach(&file.token_url),
    }
    signed_in
}

fn sign_in_file() -> SignInFile {
    let own = std::env::var_os("CLAUDE_SECURESTORAGE_CONFIG_DIR").filter(|it| !it.is_empty());
    let folder = own.map_or_else(folder, PathBuf::from);
    let older_lock = folder.canonicalize().unwrap_or(folder.clone()).with_added_extension("lock");
    SignInFile {
        path: folder.join(".credentials.json"),
        place: ".claude/.credentials.json".into(),
        locks: vec![Lock::Folder(folder.join(".oauth_refresh.lock")), Lock::Folder(older_lock)],
        token_url: "https://platform.claude.com/v1/oauth/token".to_owned(),
        client_id: "9d1c250a-e61b-44d9-88ed-5944d1962f5e".to_owned(),
        access_token: "/claudeAiOauth/accessToken".to_owned(),
        refresh_token: "/claudeAiOauth/refreshToken".to_owned(),
        expires_ms: Some("/claudeAiOauth/expiresAt".to_owned()),
        refresh_expires_ms: Some("/claudeAiOauth/refreshTokenExpiresAt".to_owned()),
        ..SignInFile::default()
    }
}

/// Provides for the cloud that the variables choose, if any, and says how it is signed in.
fn cloud_provider(needs: &mut Needs) -> Result<Option<String>> {
    let uses = |cloud: &str| needs.is_on(&format!("CLAUDE_CODE_USE_{cloud}"));
    let chosen: Vec<&str> = ["BEDROCK", "MANTLE", "ANTHROPIC_AWS", "VERTEX", "FOUNDRY"]
        .into_iter()
        .filter(|it| uses(it))
        .collect();
    let mut signed_in = None;
    for cloud in chosen {
        // A gateway in front of the cloud signs the requests itself.
        let skip = format!("CLAUDE_CODE_SKIP_{cloud}_AUTH");
        needs.pass(&[&format!("CLAUDE_CODE_USE_{cloud}"), &skip]);
        let is_signed_by_gateway = needs.is_on(&skip);
        let name = reach_cloud(needs, cloud)?;
        let identity = match cloud {
            _ if is_signed_by_gateway => {
                needs.pass(&["ANTHROPIC_AUTH_TOKEN"]);
                "a gateway".to_owned()
            }
            _ => provide_identity(needs, cloud)?,
        };
        signed_in = Some(format!("{name}, with {identity}"));
    }
    Ok(signed_in)
}

/// Returns the cloud's name.
fn reach_cloud(needs: &mut Needs, cloud: &str) -> Result<&'static str> {
    if cloud == "VERTEX" {
        needs.pass(&["ANTHROPIC_VERTEX_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"]);
        let usual = needs.variable("CLOUD_ML_REGION").unwrap_or("us-east5".to_owned());
        let names = needs.env.keys().chain(needs.settings_env.keys());
        let others =
            names.filter(|it| it.starts_with("VERTEX_REGION_")).filter_map(|it| needs.variable(it));
        for region in others.chain([usual]).collect::<Vec<_>>() {
            needs.reach_either("ANTHROPIC_VERTEX_BASE_URL", cloud::vertex_host(&region));
        }
        return Ok("Vertex AI");
    }
    if cloud == "FOUNDRY" {
        needs.pass(&["ANTHROPIC_FOUNDRY_RESOURCE"]);
        let resource = needs.variable("ANTHROPIC_FOUNDRY_RESOURCE").unwrap_or_default();
        needs.reach_either(
            "ANTHROPIC_FOUNDRY_BASE_URL",
            format!("{resource}.services.ai.azure.com"),
        );
        return Ok("Microsoft Foundry");
    }
    let region = AwsProfile::read(needs, None)?.region(needs);
    needs.set("AWS_REGION", &region);
    needs.pass(&["ANTHROPIC_BEDROCK_*", "ANTHROPIC_AWS_WORKSPACE_ID"]);
    match cloud {
        "MANTLE" => needs.reach_either(
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            format!("bedrock-mantle.{region}.api.aws"),
        ),
        "ANTHROPIC_AWS" => needs.reach_either(
            "ANTHROPIC_AWS_BASE_URL",
            format!("aws-external-anthropic.{region}.api.aws"),
        ),
        _ => {
            for region in
                needs.variable("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION").iter().chain([&region])
            {
                needs.refuse(cloud::bedrock_hosts(region));
                for host in cloud::bedrock_hosts(region) {
                    needs.reach_either("ANTHROPIC_BEDROCK_BASE_URL", host);
                }
            }
        }
    }
    if needs.helpers.contains_key("awsAuthRefresh") {
        // It asks there whether the credentials are still good.
        needs.reach(format!("sts.{region}.amazonaws.com"));
    }
    Ok("AWS")
}

/// Returns what the identity is.
fn provide_identity(needs: &mut Needs, cloud: &str) -> Result<String> {
    let keys: &[&str] = match cloud {
        "FOUNDRY" => &["ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY"],
        "ANTHROPIC_AWS" => &["ANTHROPIC_AWS_API_KEY"],
        _ => &[],
    };
    if let Some(key) = needs.first_set(keys) {
        needs.pass(&[key]);
        return Ok(key.to_owned());
    }
    match cloud {
        "VERTEX" => cloud::provide_google(needs),
        "FOUNDRY" => Ok(cloud::provide_entra(needs)),
        _ if needs.helpers.contains_key("awsCredentialExport") => {
            Ok("awsCredentialExport".to_owned())
        }
        _ => Ok(AwsProfile::read(needs, None)?.provide(needs)),
    }
}

/// The plugins that are installed come along as a seed, which it reads and never updates.
fn bring_plugins(needs: &mut Needs, settings: &Value, plugins: &Path) -> Result<()> {
    let enabled: Vec<_> =
        fields(settings, &["enabledPlugins"]).filter(|(_, on)| **on == true).collect();
    let marketplaces = get(settings, &["extraKnownMarketplaces"]);
    if !enabled.is_empty() || !marketplaces.is_null() {
        let addresses = strings(marketplaces).into_iter().filter(|it| it.contains("://"));
        needs.refuse(addresses.chain(["github.com"]));
    }
    if enabled.is_empty() {
        return Ok(());
    }
    needs.read_only.insert(plugins.to_owned());
    needs.set("CLAUDE_CODE_PLUGIN_SEED_DIR", plugins);
    needs.copy(
        plugins,
        ".claude/plugins",
        &["installed_plugins.json", "known_marketplaces.json"],
    )?;
    // A marketplace that is a folder of the user's is read where it is.
    for (_, known) in fields(&read_json(&plugins.join("known_marketplaces.json"))?, &[]) {
        needs.read_only.extend(string(known, &["installLocation"]).map(PathBuf::from));
        needs.refuse(string(known, &["source", "url"]));
    }
    let installed = read_json(&plugins.join("installed_plugins.json"))?;
    for (name, _) in enabled.iter().filter(|(name, _)| !name.ends_with("@builtin")) {
        if get(&installed, &["plugins", name]).is_null() {
            needs.leave_out(
                format!("the plugin {name}, which is not installed"),
                "install it outside Lonca",
            );
        }
    }
    Ok(())
}
