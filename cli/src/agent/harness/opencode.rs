//! OpenCode. It has no command hooks, so a plugin of Lonca's calls the hook.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::launch::server_flags;
use super::{Events, HOOK_TIMEOUT_SECONDS, Harness, Invocation, Launch, Setting, codex};
use crate::agent::cloud::{self, AwsProfile};
use crate::agent::headless;
use crate::agent::needs::{Needs, expand_home, has_program, variables_in};
use crate::agent::settings::{
    fields, get, merge, parse_json, read_json, string, strings, user_home, users_path,
};
use crate::agent::sign_in::SignInFile;
use crate::base::failure::{Exit, Result};

pub const HARNESS: Harness = Harness {
    name: "opencode",
    tried_version: "1.19.5",
    own_flags: &["agent"],
    has_sandbox: false,
    folder,
    notes: &[".local/share/opencode/plans"],
    events: Events {
        before: "PreToolUse",
        after: &["PostToolUse"],
        stop: "Stop",
        wants_flat_json: false,
    },
    read_tool_call: lonca::tool_call::opencode::read,
    headless: headless::opencode::HEADLESS,
    needs,
    configure,
};

const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// The providers that a variable alone switches on, each with that variable and its host. Others
/// are looked up in OpenCode's own catalogue.
const PROVIDERS: [(&str, &str, &str); 9] = [
    ("anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com"),
    ("deepseek", "DEEPSEEK_API_KEY", "api.deepseek.com"),
    ("google", "GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"),
    ("groq", "GROQ_API_KEY", "api.groq.com"),
    ("mistral", "MISTRAL_API_KEY", "api.mistral.ai"),
    ("openai", "OPENAI_API_KEY", "api.openai.com"),
    ("opencode", "OPENCODE_API_KEY", "opencode.ai"),
    ("openrouter", "OPENROUTER_API_KEY", "openrouter.ai"),
    ("xai", "XAI_API_KEY", "api.x.ai"),
];

fn folder() -> PathBuf {
    users_path("XDG_DATA_HOME", ".local/share").join("opencode")
}

fn config_folder() -> PathBuf {
    users_path("XDG_CONFIG_HOME", ".config").join("opencode")
}

fn configure(setting: &Setting) -> Result<Launch> {
    let invocation = &setting.invocation;
    if invocation.has_flag(&["--pure"]) {
        return Err(Exit::Usage.because("`--pure` switches Lonca's hook off").hint("leave it out"));
    }
    let (program, hook) = setting.lonca(&["hook", HARNESS.name])?;
    let flags = server_flags(fields(&effective_config(invocation)?, &["mcp"]));
    let hook = [vec![program.clone()], hook, flags].concat();
    let plugin = setting.write(".lonca/opencode/lonca.js", include_str!("opencode-plugin.js"))?;
    let options = json!({ "hook": hook, "timeoutMs": 1000 * HOOK_TIMEOUT_SECONDS });
    let server = [vec![program], setting.lonca(&["mcp"])?.1].concat();
    let mut config = inline_config()?;
    let additions = json!({
        "plugin": [[plugin, options]],
        "instructions": [setting.write(".lonca/opencode/rules.md", setting.rules())?],
        "mcp": { "lonca": { "type": "local", "command": server, "enabled": true } },
    });
    merge(&mut config, additions);
    let mut arguments = invocation.arguments.to_vec();
    let is_headless = arguments.first().is_some_and(|it| it == "run");
    if is_headless || setting.prompt.is_some() && !std::io::stdin().is_terminal() {
        arguments.splice(..usize::from(is_headless), ["run".into()]);
        arguments = setting.with_prompt_last(arguments);
    } else {
        arguments = setting.with_prompt_flag("--prompt", "--prompt");
    }
    Ok(Launch { arguments, env: [(INLINE_CONFIG.to_owned(), config.to_string().into())].into() })
}

fn inline_config() -> Result<Value> {
    parse_json(&std::env::var(INLINE_CONFIG).unwrap_or_default(), INLINE_CONFIG.as_ref())
}

/// The user's layers of configuration as one, with the checkout's.
fn effective_config(invocation: &Invocation) -> Result<Value> {
    let mut config = users_config()?;
    for name in
        ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"]
    {
        merge(&mut config, read_json(&invocation.in_checkout(name))?);
    }
    Ok(config)
}

fn users_config() -> Result<Value> {
    let names =
        ["config.json", "opencode.json", "opencode.jsonc"].map(|it| config_folder().join(it));
    let mut config = json!({});
    for path in names.into_iter().chain(std::env::var_os("OPENCODE_CONFIG").map(PathBuf::from)) {
        merge(&mut config, read_json(&path)?);
    }
    merge(&mut config, inline_config()?);
    Ok(config)
}

fn needs(invocation: &Invocation) -> Result<Needs> {
    let (mut needs, users) = (Needs::default(), users_config()?);
    let cache = users_path("XDG_CACHE_HOME", ".cache").join("opencode");
    needs.signed_in = providers(&mut needs, invocation, &read_json(&cache.join("models.json"))?)?;
    for name in ["AUTOUPDATE", "LSP_DOWNLOAD", "MODELS_FETCH", "SHARE"] {
        needs.set(&format!("OPENCODE_DISABLE_{name}"), "1");
    }
    // It installs packages, and downloads ripgrep and grammars with which to colour code.
    needs.refuse(["registry.npmjs.org", "github.com", "raw.githubusercontent.com"]);
    if !has_program("rg") && !cache.join("bin/rg").exists() {
        needs.leave_out("ripgrep, which its search tools would download", "install `rg`");
    }

    needs.link_entries(&config_folder(), ".config/opencode", &[]);
    if !config_folder().join("node_modules").exists() {
        // It would install a library before it loads any plugin. Lonca's needs none, and this says
        // that it is there.
        let lock =
            json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
        needs.write(".config/opencode/package-lock.json", lock);
        needs.write(".config/opencode/node_modules/.keep", "");
    }
    needs.link(&cache, ".cache/opencode", &["bin", "models.json", "packages"]);
    needs.link(&user_home(), "", &[".agents/skills", ".claude/CLAUDE.md", ".claude/skills"]);
    let state = users_path("XDG_STATE_HOME", ".local/state").join("opencode");
    needs.copy(&state, ".local/state/opencode", &["kv.json", "model.json"])?;
    needs.pass_files(&["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_TUI_CONFIG"]);
    needs.bring_mcp_servers(get(&users, &["mcp"]));
    needs
        .commands
        .extend(strings(get(&users, &["plugin"])).iter().map(|it| it.replace("file://", "")));
    // Only the user's own files may ask for a variable or a file.
    for text in strings(&users) {
        needs.pass(&text.matches("{env:").flat_map(|_| variables_in(text)).collect::<Vec<_>>());
        let files = text.split("{file:").skip(1).filter_map(|rest| rest.split('}').next());
        needs.read_only.extend(files.map(|path| config_folder().join(expand_home(path))));
    }
    let instructions = strings(get(&users, &["instructions"])).into_iter().map(expand_home);
    needs.read_only.extend(instructions.filter(|path| Path::is_absolute(path)));
    Ok(needs)
}

/// Provides for each provider that the user has set up, and says which those are.
fn providers(
    needs: &mut Needs,
    invocation: &Invocation,
    catalogue: &Value,
) -> Result<Option<String>> {
    let (config, file) = (effective_config(invocation)?, sign_in_file());
    let saved = read_json(&file.path)?;
    let model =
        invocation.flag(&["-m", "--model"]).or(string(&config, &["model"]).map(str::to_owned));
    let named =
        fields(&saved, &[]).chain(fields(&config, &["provider"])).map(|(id, _)| id.as_str());
    let keyed = PROVIDERS.iter().filter(|(_, key, _)| needs.variable(key).is_some()).map(|it| it.0);
    let ids: BTreeSet<&str> =
        named.chain(keyed).chain(model.as_deref().and_then(|it| it.split('/').next())).collect();
    for id in &ids {
        let (options, entry) = (get(&config, &["provider", id, "options"]), get(&saved, &[id]));
        let known = PROVIDERS.iter().find(|it| it.0 == *id);
        needs.pass(known.map(|it| it.1).as_slice());
        let is_oauth = string(entry, &["type"]) == Some("oauth");
        let usual = match *id {
            "openai" if is_oauth => Some("chatgpt.com".to_owned()),
            "github-copilot" => Some("api.githubcopilot.com".to_owned()),
            "amazon-bedrock" => {
                let profile = AwsProfile::read(needs, string(options, &["profile"]))?;
                profile.provide(needs);
                let region = string(options, &["region"])
                    .map_or_else(|| profile.region(needs), str::to_owned);
                cloud::bedrock_hosts(&region).into_iter().next()
            }
            "google-vertex" | "google-vertex-anthropic" => {
                let regions =
                    ["GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION"];
                needs.pass(&regions);
                needs.pass(&["GOOGLE_VERTEX_PROJECT"]);
                cloud::provide_google(needs)?;
                let region = string(options, &["location"]).map(str::to_owned);
                let region = region.or_else(|| needs.variable(needs.first_set(&regions)?));
                let usual = if *id == "google-vertex" { "us-central1" } else { "global" };
                Some(cloud::vertex_host(region.as_deref().unwrap_or(usual)))
            }
            "azure" => {
                needs.pass(&["AZURE_API_KEY", "AZURE_RESOURCE_NAME"]);
                let resource = string(options, &["resourceName"])
                    .or(string(entry, &["metadata", "resourceName"]));
                let resource =
                    resource.map(str::to_owned).or(needs.variable("AZURE_RESOURCE_NAME"));
                resource.map(|resource| format!("{resource}.openai.azure.com"))
            }
            _ => {
                needs.pass(&strings(get(catalogue, &[id, "env"])));
                known.map(|it| it.2).or(string(catalogue, &[id, "api"])).map(str::to_owned)
            }
        };
        let own = string(options, &["baseURL"]).or(string(options, &["endpoint"]));
        let expanded = |url: &str| {
            let fill = |url: String, name| {
                url.replace(&format!("{{env:{name}}}"), &needs.variable(name).unwrap_or_default())
            };
            variables_in(url).into_iter().fold(url.to_owned(), fill)
        };
        match own.map(expanded).or(usual) {
            Some(url) => needs.reach(url),
            None => needs.leave_out(
                format!("the provider {id}, whose host Lonca does not know"),
                "list that host in `[sandbox] hosts`",
            ),
        }
    }
    if ids.is_empty() {
        // With no provider at all, it uses its maker's free models.
        needs.reach("opencode.ai");
    }
    needs.sign_in_file = Some(file);
    Ok((!ids.is_empty()).then(|| crate::base::text::listed(&ids)))
}

fn sign_in_file() -> SignInFile {
    SignInFile {
        path: folder().join("auth.json"),
        place: ".local/share/opencode/auth.json".into(),
        token_url: codex::TOKEN_URL.to_owned(),
        client_id: codex::CLIENT_ID.to_owned(),
        is_form: true,
        access_token: "/openai/access".to_owned(),
        refresh_token: "/openai/refresh".to_owned(),
        expires_ms: Some("/openai/expires".to_owned()),
        lasting: ["github-copilot", "github-copilot-enterprise"].map(str::to_owned).into(),
        ..SignInFile::default()
    }
}
