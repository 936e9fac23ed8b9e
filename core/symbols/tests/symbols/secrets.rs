//! Credentials. Each is put together here, so that no scanner takes this file for a leak.

use lonca_symbols::secrets;

fn kinds(text: impl AsRef<[u8]>) -> Vec<&'static str> {
    secrets(text.as_ref()).into_iter().map(|(kind, _)| kind).collect()
}

fn random(alphabet: &str, length: usize) -> String {
    alphabet.chars().cycle().step_by(7).take(length).collect()
}

const MIXED: &str = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0";
const HEX: &str = "0123456789abcdef";

#[test]
fn every_kind_is_found() {
    let mixed = |length| random(MIXED, length);
    for (kind, start, rest) in [
        ("anthropic_key", "sk-ant-api03-", mixed(95)),
        ("aws_access_key", "AKIA", mixed(16).to_uppercase()),
        ("aws_secret_key", "AWS_SECRET_ACCESS_KEY = '", mixed(40)),
        ("azure_storage_key", "AccountKey=", mixed(86) + "=="),
        ("digitalocean_token", "dop_v1_", random(HEX, 64)),
        ("github_token", "ghp_", mixed(36)),
        ("github_token", "github_pat_", mixed(82)),
        ("gitlab_token", "glpat-", mixed(20)),
        ("google_key", "AIza", mixed(35)),
        ("huggingface_token", "hf_", mixed(34)),
        ("npm_token", "npm_", mixed(36)),
        ("openai_key", "sk-proj-", mixed(80)),
        ("private_key", "-----BEGIN RSA PRIVATE", format!(" KEY-----\r\n{}\r\n", mixed(64))),
        ("private_key", "-----BEGIN PRIVATE", format!(" KEY-----\\n{}\\n", mixed(64))),
        ("pypi_token", "pypi-AgE", mixed(90)),
        ("rubygems_key", "rubygems_", random(HEX, 48)),
        ("sendgrid_key", "SG.", format!("{}.{}", mixed(22), mixed(43))),
        ("shopify_token", "shpat_", random(HEX, 32)),
        ("slack_token", "xoxb-", format!("1234567890-{}", mixed(24))),
        (
            "slack_webhook",
            "https://hooks.slack.com/services/",
            format!("T0A1B2C3D/B0A1B2C3D/{}", mixed(24)),
        ),
        ("stripe_key", "sk_live_", mixed(24)),
    ] {
        let line = format!("KEY = \"{start}{rest}\"\n");
        assert_eq!(kinds(&line), [kind]);
        assert_eq!(
            kinds(line.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            [kind]
        );
    }
}

#[test]
fn placeholders_and_mere_names_are_not() {
    for text in [
        format!("ghp_{}", "x".repeat(36)),
        format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        format!("task-{}", random(MIXED, 48)),
        "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse(text) }".to_owned(),
    ] {
        assert_eq!(kinds(&text), [""; 0], "{text}");
    }
}
