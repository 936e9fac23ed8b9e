//! One sign-in, shared by the user and any number of sandboxes.
//!
//! A refresh token works once, so whoever spends it must save its successor, or everybody is signed
//! out. A sandbox can be killed at any moment, and nothing that it writes may be trusted outside.
//! So it gets a copy of the sign-in without the refresh token, and Lonca renews the user's own
//! file.

mod lock;
mod renew;
mod share;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::needs::Endpoint;

pub use lock::Lock;
pub use renew::renew_from_stdin;
pub use share::SharedSignIn;

/// Where a sandbox has its copy.
pub const FOLDER_INSIDE: &str = "/lonca/sign-in";
/// A harness that finds no refresh token gives up, and one that finds this asks for a renewal.
const PLACEHOLDER: &str = "kept-outside-the-sandbox";
/// How long before a token's end a harness renews it.
const HARNESS_MARGIN: Duration = Duration::from_secs(5 * 60);
/// Lonca is earlier, so that no harness has to wait.
const RENEWAL_MARGIN: Duration = HARNESS_MARGIN.saturating_mul(2);

/// A harness's file of OAuth tokens. Fields are found by JSON pointers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignInFile {
    pub path: PathBuf,
    /// Its place in the sandbox's home.
    pub place: PathBuf,
    /// What the harness holds while it renews.
    pub locks: Vec<Lock>,
    pub token_url: String,
    pub client_id: String,
    /// Whether the request is a form, and not JSON.
    pub is_form: bool,
    pub access_token: String,
    pub refresh_token: String,
    pub id_token: Option<String>,
    /// When the access token ends, in milliseconds. Without this, the token itself says.
    pub expires_ms: Option<String>,
    /// When the refresh token ends, in milliseconds.
    pub refresh_expires_ms: Option<String>,
    /// When it was last renewed, as RFC 3339.
    pub renewed_at: Option<String>,
    /// The top-level entries whose "refresh token" is what the harness signs its requests with.
    pub lasting: Vec<String>,
}

/// The file's content at one moment.
struct Tokens {
    content: Value,
    written: SystemTime,
}

impl SignInFile {
    /// Whether it holds a sign-in that Lonca renews.
    pub fn is_renewable(&self) -> bool {
        self.read().is_some_and(|tokens| tokens.text(&self.refresh_token).is_some())
    }

    pub fn token_host(&self) -> Option<String> {
        Endpoint::of(&self.token_url).map(|endpoint| endpoint.host)
    }

    /// `None` if it is missing, or half written.
    fn read(&self) -> Option<Tokens> {
        let written = self.path.metadata().and_then(|found| found.modified()).ok()?;
        Some(Tokens { content: serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?, written })
    }

    /// A token that lives less than twice the margin is renewed at half its life.
    fn is_due(&self, tokens: &Tokens) -> bool {
        let is_due =
            |life: Duration| life.saturating_sub(tokens.age()) <= RENEWAL_MARGIN.min(life / 2);
        self.life(tokens).is_some_and(is_due)
    }

    /// How long the access token was good for when it was written.
    fn life(&self, tokens: &Tokens) -> Option<Duration> {
        tokens.text(&self.refresh_token)?;
        let since_epoch = match &self.expires_ms {
            Some(pointer) => Duration::from_millis(tokens.content.pointer(pointer)?.as_u64()?),
            None => {
                let claims = tokens.text(&self.access_token)?.split('.').nth(1)?;
                let claims = URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?;
                let claims: Value = serde_json::from_slice(&claims).ok()?;
                Duration::from_secs(claims.get("exp")?.as_u64()?)
            }
        };
        let end = SystemTime::UNIX_EPOCH.checked_add(since_epoch)?;
        Some(end.duration_since(tokens.written).unwrap_or_default())
    }

    /// The content for a sandbox. The refresh tokens of MCP servers are withheld too, since a
    /// sandbox that spent one would sign the user out of that server.
    fn without_refresh_tokens(&self, mut content: Value) -> Value {
        fn withhold(value: &mut Value, name: &str) {
            for (key, field) in value.as_object_mut().into_iter().flatten() {
                if key == name && field.as_str().is_some_and(|token| !token.is_empty()) {
                    *field = PLACEHOLDER.into();
                }
                withhold(field, name);
            }
        }
        let name = self.refresh_token.rsplit('/').next().unwrap_or_default();
        let entries = content.as_object_mut().into_iter().flatten();
        entries
            .filter(|(key, _)| !self.lasting.contains(key))
            .for_each(|(_, it)| withhold(it, name));
        content
    }
}

impl Tokens {
    fn age(&self) -> Duration {
        self.written.elapsed().unwrap_or_default()
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.content.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }
}
