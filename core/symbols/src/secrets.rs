//! Plain credentials. The patterns are part of engine 2, so that a log replays.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Each kind, and what one looks like from the start of a word.
const KINDS: &[(&str, &str)] = &[
    ("anthropic_key", r"sk-ant-[a-z]+\d\d-[\w-]{60,}"),
    ("aws_access_key", r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("aws_secret_key", r"(?i:aws_?secret_?(?:access_?)?key)\W{1,8}[A-Za-z0-9/+]{40}"),
    ("azure_storage_key", r"AccountKey=[A-Za-z0-9/+]{86}=="),
    ("digitalocean_token", r"do[opr]_v1_[0-9a-f]{64}"),
    ("github_token", r"gh[opusr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}"),
    ("gitlab_token", r"gl(?:pat|rt|dt)-[\w-]{20,}"),
    ("google_key", r"AIza[\w-]{35}|GOCSPX-[\w-]{28}"),
    ("huggingface_token", r"hf_[A-Za-z0-9]{34}\b"),
    ("npm_token", r"npm_[A-Za-z0-9]{36}\b"),
    ("openai_key", r"sk-(?:proj|svcacct|admin)-[\w-]{40,}|sk-[A-Za-z0-9]{48}\b"),
    // The key's first line may come after headers, and inside a string's quotes and escapes.
    (
        "private_key",
        r"BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.){0,160}?[A-Za-z0-9/+]{48}(?:(?s:.){1,16}?[A-Za-z0-9/+]{48,}){0,4}",
    ),
    ("pypi_token", r"pypi-AgE[\w-]{50,}"),
    ("rubygems_key", r"rubygems_[0-9a-f]{48}"),
    ("sendgrid_key", r"SG\.[\w-]{22}\.[\w-]{43}"),
    ("shopify_token", r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}"),
    ("slack_token", r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{20,}"),
    ("slack_webhook", r"hooks\.slack\.com/services/T\w{8,}/B\w{8,}/\w{24}"),
    ("stripe_key", r"[sr]k_live_[A-Za-z0-9]{20,}"),
];

/// A real one is random, so its end repeats itself less than `xxxx` or `1234` do.
const DISTINCT_BYTES_MIN: usize = 7;
const END_BYTES: usize = 16;

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let compile = |&(kind, pattern)| {
        Some((kind, RegexBuilder::new(&format!(r"\b(?:{pattern})")).unicode(false).build().ok()?))
    };
    KINDS.iter().filter_map(compile).collect()
});

/// The kind and the text of each credential in a file.
pub fn secrets(bytes: &[u8]) -> BTreeSet<(&'static str, Vec<u8>)> {
    // Without them, UTF-16 reads as ASCII does.
    let bytes: Vec<u8> = bytes.split(|byte| *byte == 0).collect::<Vec<_>>().concat();
    let mut found = BTreeSet::new();
    for (kind, pattern) in PATTERNS.iter() {
        let texts = pattern.find_iter(&bytes).map(|it| it.as_bytes());
        found.extend(texts.filter(|text| !is_placeholder(text)).map(|text| (*kind, text.to_vec())));
    }
    found
}

fn is_placeholder(text: &[u8]) -> bool {
    let end: BTreeSet<_> = text.iter().rev().take(END_BYTES).collect();
    end.len() < DISTINCT_BYTES_MIN || text.windows(7).any(|it| it.eq_ignore_ascii_case(b"example"))
}
