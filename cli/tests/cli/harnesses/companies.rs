//! The ways in which companies reach a model. Each case ends when the provider has been shown the
//! credential, by a session that is not tainted.

use serde_json::json;

use super::User;

const AWS: &str = r#"mkdir ~/.aws; printf '[profile work]\nregion = eu-west-1\n' >~/.aws/config; export AWS_PROFILE=work"#;
const AWS_KEYS: &str = r#"printf '[work]\naws_access_key_id = AKIAWORK\naws_secret_access_key = s\n' >~/.aws/credentials"#;
/// What `aws` prints for a profile with single sign-on. It needs a file that the sandbox lacks.
const AWS_SSO: &str = r#"echo '{"Version": 1, "AccessKeyId": "AKIASSO", "SecretAccessKey": "s"}' >~/.aws/sso; program aws 'cat ~/.aws/sso'"#;
const GOOGLE: &str = r#"mkdir -p ~/.config/gcloud; echo '{"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r"}' >~/.config/gcloud/application_default_credentials.json"#;
/// It needs a file and a variable that the sandbox lacks.
const KEY_HELPER: &str = r#"printf from >~/vault; export VAULT_SUFFIX=-helper; program key 'echo $(cat ~/vault)$VAULT_SUFFIX'"#;
const GATEWAY: &str = "gateway.company.example";

#[track_caller]
fn reaches(set_up: &[&str], command: &str, host: &str, credential: &str) {
    let user = User::new();
    user.write_json(
        ".gemini/settings.json",
        json!({ "security": { "auth": { "selectedType": "vertex-ai" } } }),
    );
    let prelude = r#"mkdir -p ~/bin ~/.claude ~/.codex ~/.config/opencode; program() { printf '#!/bin/sh\n%s\n' "$2" >~/bin/$1; chmod +x ~/bin/$1; }"#;
    let script = format!("{prelude}\n{}\nlonca run --task Start {command}", set_up.join("\n"));
    let terminal = super::Terminal::start(&user, "work", &script);
    terminal.wait_until(&format!("{credential} at {host}"), || {
        user.makers.state().requests.iter().any(|(request, _)| {
            let is_shown = request.headers.values().any(|it| it.contains(credential));
            request.header("host") == host && request.body.contains("Lonca workspace") && is_shown
        })
    });
    user.assert_untainted();
}

macro_rules! cases {
    ($($name:ident: $set_up:expr, $command:expr, $host:expr, $credential:expr;)+) => {
        $(
            #[test]
            #[ignore = "needs the real program"]
            fn $name() {
                reaches(&$set_up, $command, $host, $credential);
            }
        )+
    };
}

cases! {
    claude_on_bedrock_with_a_profile:
        [AWS, AWS_KEYS, "export CLAUDE_CODE_USE_BEDROCK=1"],
        "claude", "bedrock-runtime.eu-west-1.amazonaws.com", "AKIAWORK";
    claude_on_bedrock_with_single_sign_on:
        [AWS, AWS_SSO, r#"echo '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}' >~/.claude/settings.json"#],
        "claude", "bedrock-runtime.eu-west-1.amazonaws.com", "AKIASSO";
    claude_on_bedrock_with_a_key:
        ["export CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1 AWS_BEARER_TOKEN_BEDROCK=bedrock-key"],
        "claude", "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock-key";
    claude_on_vertex:
        [GOOGLE, "export CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=europe-west1 ANTHROPIC_VERTEX_PROJECT_ID=p"],
        "claude", "europe-west1-aiplatform.googleapis.com", "google-token";
    claude_on_foundry_with_a_key:
        ["export CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=company ANTHROPIC_FOUNDRY_API_KEY=foundry-key"],
        "claude", "company.services.ai.azure.com", "foundry-key";
    claude_on_foundry_with_entra:
        [
            r#"echo '{"accessToken": "entra-token", "expires_on": 9999999999}' >~/azure; program az 'cat ~/azure'"#,
            "export CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=company",
        ],
        "claude", "company.services.ai.azure.com", "entra-token";
    claude_through_a_gateway_in_variables:
        ["export ANTHROPIC_BASE_URL=https://gateway.company.example ANTHROPIC_AUTH_TOKEN=gateway-token"],
        "claude", GATEWAY, "gateway-token";
    claude_through_a_gateway_in_its_settings_with_a_key_helper:
        [
            KEY_HELPER,
            r#"echo '{"apiKeyHelper": "~/bin/key", "env": {"ANTHROPIC_BASE_URL": "https://gateway.company.example",
                "NODE_EXTRA_CA_CERTS": "'$SSL_CERT_FILE'"}}' >~/.claude/settings.json; unset NODE_EXTRA_CA_CERTS SSL_CERT_FILE"#,
        ],
        "claude", GATEWAY, "from-helper";
    claude_through_a_gateway_in_a_flag:
        [r#"echo '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.company.example", "ANTHROPIC_AUTH_TOKEN": "flag-token"}}' >~/work.json"#],
        "claude --settings ~/work.json", GATEWAY, "flag-token";
    codex_on_azure:
        [r#"export AZURE_OPENAI_API_KEY=azure-key; printf 'model_provider = "azure"\n[model_providers.azure]\nname = "Azure"
            base_url = "https://company.openai.azure.com/openai/v1"\nenv_key = "AZURE_OPENAI_API_KEY"' >~/.codex/work.config.toml"#],
        "codex --profile work", "company.openai.azure.com", "azure-key";
    codex_on_bedrock:
        [AWS, AWS_SSO, r#"echo 'model_provider = "amazon-bedrock"' >~/.codex/config.toml"#],
        "codex", "bedrock-mantle.eu-west-1.api.aws", "AKIASSO";
    codex_through_a_gateway_with_a_key_helper:
        [
            KEY_HELPER,
            r#"printf 'model_provider = "own"\n[model_providers.own]\nname = "Own"\nbase_url = "https://gateway.company.example/v1"
                auth = { command = "key" }' >~/.codex/config.toml; export CODEX_CA_CERTIFICATE=$SSL_CERT_FILE; unset SSL_CERT_FILE"#,
        ],
        "codex", GATEWAY, "from-helper";
    copilot_through_a_gateway_with_a_key_helper:
        [KEY_HELPER, "export COPILOT_PROVIDER_BASE_URL=https://gateway.company.example/v1 COPILOT_PROVIDER_API_KEY_COMMAND=key COPILOT_MODEL=claude-sonnet-5"],
        "copilot", GATEWAY, "from-helper";
    gemini_on_vertex:
        [GOOGLE, "export GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=europe-west1"],
        "gemini --model gemini-2.5-flash", "europe-west1-aiplatform.googleapis.com", "google-token";
    gemini_with_a_google_account:
        [
            r#"echo '{"security": {"auth": {"selectedType": "oauth-personal"}}}' >~/.gemini/settings.json"#,
            r#"echo '{"access_token": "old", "refresh_token": "r", "expiry_date": 1}' >~/.gemini/oauth_creds.json"#,
            "export GOOGLE_CLOUD_PROJECT=p",
        ],
        "gemini --model gemini-2.5-flash", "cloudcode-pa.googleapis.com", "google-token";
    opencode_on_bedrock:
        [AWS, AWS_KEYS],
        "opencode --model amazon-bedrock/anthropic.claude-sonnet-4-6", "bedrock-runtime.eu-west-1.amazonaws.com", "AKIAWORK";
    opencode_through_a_gateway:
        [r#"export OWN_KEY=own-key OWN_URL=https://gateway.company.example/v1; echo '// Ours
            {"model": "own/m", "provider": {"own": {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}},
            "options": {"baseURL": "{env:OWN_URL}", "apiKey": "{env:OWN_KEY}"},},}}' >~/.config/opencode/opencode.jsonc"#],
        "opencode", GATEWAY, "own-key";
}
