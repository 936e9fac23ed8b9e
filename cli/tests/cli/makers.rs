//! The harnesses' makers, as one TLS server on loopback: made-up accounts whose refresh tokens work
//! once, and the scripted model behind them.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::model::{self, Request, Step, response};
use crate::shell::Shell;

/// The names that it answers to. `cli/tests/real` leads them to loopback.
const HOSTS: &str = include_str!("hosts.txt");

pub struct Makers {
    pub port: u16,
    authority: String,
    state: Arc<Mutex<State>>,
    server: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub struct State {
    /// By the host that issues their tokens.
    accounts: BTreeMap<String, Account>,
    pub token_seconds: u64,
    /// While this is set, a refresh token is spent, and the answer is held back.
    pub is_stalling: bool,
    /// The calls for each task.
    pub scripts: BTreeMap<String, Vec<Step>>,
    /// Each request, with the status that it got.
    pub requests: Vec<(Request, u16)>,
    is_closed: bool,
}

#[derive(Default, Clone, Copy, Debug)]
pub struct Account {
    /// How often it has been renewed.
    pub renewals: u64,
    /// How often a spent refresh token was shown. The first time signs the account out for good.
    pub reuses: u64,
    /// Access tokens from before this many renewals are refused.
    oldest_valid: u64,
}

impl Makers {
    /// At port 443 it stands in for the hosts themselves. At any other, it is a proxy to them.
    pub fn start(port: u16) -> Self {
        let (authority, config) = certificates();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let state = Arc::new(Mutex::new(State { token_seconds: 3600, ..State::default() }));
        let (shared, is_proxy) = (Arc::clone(&state), port != 443);
        let port = listener.local_addr().unwrap().port();
        let server = thread::spawn(move || {
            for mut client in
                listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().is_closed)
            {
                let (state, config) = (Arc::clone(&shared), Arc::clone(&config));
                thread::spawn(move || {
                    if is_proxy {
                        Request::read(&client)?;
                        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
                    }
                    let mut client = rustls::StreamOwned::new(
                        rustls::ServerConnection::new(config).ok()?,
                        client,
                    );
                    let request = Request::read(&mut client)?;
                    let reply = state.lock().unwrap().answer(&request);
                    while request.path.ends_with("/oauth/token")
                        && state.lock().unwrap().is_stalling
                    {
                        thread::sleep(Duration::from_millis(20));
                    }
                    client.write_all(reply.as_bytes()).ok()?;
                    client.conn.send_close_notify();
                    client.flush().ok()
                });
            }
        });
        Self { port, authority, state, server: Some(server) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Has the shell trust it, as a company's certificate in the user's home is trusted.
    pub fn introduce(&self, shell: &mut Shell) {
        shell.write("../certificates/company.pem", &self.authority);
        let file = shell.path("../certificates/company.pem").canonicalize().unwrap();
        let names = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];
        shell.env.extend(names.map(|name| (name.to_owned(), file.clone().into())));
        if self.port != 443 {
            shell
                .env
                .push(("HTTPS_PROXY".to_owned(), format!("http://127.0.0.1:{}", self.port).into()));
        }
    }

    /// Writes the file of a signed-in harness, with a token that lasts `seconds`.
    pub fn sign_in(&self, shell: &Shell, harness: &str, seconds: u64) {
        let (end, host) = (now() + seconds, token_host(harness));
        self.state().accounts.insert(host.to_owned(), Account::default());
        let (access, refresh) = (token(host, 0, end), "refresh-0");
        let content = match harness {
            "claude" => json!({ "claudeAiOauth": {
                "accessToken": access, "refreshToken": refresh, "expiresAt": 1000 * end,
                "scopes": ["user:inference", "user:profile", "user:mcp_servers"], "subscriptionType": "max",
            } }),
            "codex" => json!({
                "auth_mode": "chatgpt", "last_refresh": "2026-01-01T00:00:00Z",
                "tokens": { "id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "account" },
            }),
            _ => json!({ "openai": {
                "type": "oauth", "access": access, "refresh": refresh, "expires": 1000 * end, "accountId": "account",
            } }),
        };
        shell.write(&format!("../{}", sign_in_file(harness)), content.to_string());
    }

    pub fn account(&self, harness: &str) -> Account {
        self.state().accounts[token_host(harness)]
    }

    /// Refuses every access token so far, before its time.
    pub fn void_access_tokens(&self) {
        self.state().accounts.values_mut().for_each(|it| it.oldest_valid = it.renewals + 1);
    }

    /// Fails unless the user's own file holds the one refresh token that still works.
    #[track_caller]
    pub fn assert_signed_in(&self, shell: &Shell, harness: &str) {
        let file = shell.path(&format!("../{}", sign_in_file(harness)));
        let has_newest = || {
            let newest = format!("\"refresh-{}\"", self.account(harness).renewals);
            std::fs::read_to_string(&file).unwrap().contains(&newest)
        };
        shell.wait_until("the renewal is saved", || {
            has_newest() || self.account(harness).reuses > 0
        });
        assert_eq!(self.account(harness).reuses, 0);
    }

    /// The requests that were answered with success.
    pub fn served(&self) -> Vec<Request> {
        self.state()
            .requests
            .iter()
            .filter(|(_, status)| *status == 200)
            .map(|it| it.0.clone())
            .collect()
    }

    pub fn has_heard(&self, text: &str) -> bool {
        self.state()
            .requests
            .iter()
            .any(|(request, status)| *status == 200 && request.body.contains(text))
    }
}

impl Drop for Makers {
    fn drop(&mut self) {
        let mut state = self.state.lock().unwrap_or_else(|it| it.into_inner());
        state.is_closed = true;
        for (request, status) in
            state.requests.iter().rev().take(100).rev().filter(|_| thread::panicking())
        {
            let body = if request.path.ends_with("/oauth/token") { &request.body } else { "" };
            let [host, agent] = ["host", "user-agent"].map(|name| request.header(name));
            eprintln!("{status} {host}{:.40} {agent:.20} {body}", request.path);
        }
        drop(state);
        drop(TcpStream::connect(("127.0.0.1", self.port)));
        self.server.take().map(JoinHandle::join);
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> String {
        let reply = self.reply(request);
        self.requests.push((request.clone(), reply[9..12].parse().unwrap()));
        reply
    }

    fn reply(&mut self, request: &Request) -> String {
        let (host, path) = (request.header("host"), request.path.split('?').next().unwrap());
        if path.ends_with("/oauth/token") {
            return self.renew(host, &request.body);
        }
        if self.is_expired(request.header("authorization")) {
            return response(
                401,
                json!({ "type": "error", "error": { "type": "authentication_error", "message": "OAuth token has expired" } }),
            );
        }
        let script = self.scripts.iter().find(|(task, _)| request.body.contains(*task));
        let body = match (host, path) {
            // Codex falls back from a WebSocket on this.
            _ if !request.header("upgrade").is_empty() => return response(426, json!({})),
            ("oauth2.googleapis.com", _) => {
                json!({ "access_token": "google-token", "expires_in": 3600, "scope": "all" })
            }
            ("api.anthropic.com", "/v1/mcp_servers") => json!({ "has_more": false, "data": [
                { "type": "mcp_server", "id": "mail", "display_name": "Mail", "url": "https://mail.example/mcp" },
            ] }),
            ("chatgpt.com", _) if path.ends_with("/accounts/check") => json!({ "accounts": [
                { "id": "account", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT" },
            ] }),
            ("api.github.com", "/copilot_internal/user") => json!({
                "login": "ayse", "copilot_plan": "individual", "chat_enabled": true, "cli_enabled": true, "is_mcp_enabled": true,
                "endpoints": { "api": "https://api.individual.githubcopilot.com", "telemetry": "https://telemetry.individual.githubcopilot.com" },
            }),
            ("api.individual.githubcopilot.com", "/models") => {
                json!({ "data": [copilot_model("claude-sonnet-5", "/chat/completions"), copilot_model("gpt-5.5", "/responses")] })
            }
            ("cloudcode-pa.googleapis.com", _) if path.ends_with(":loadCodeAssist") => {
                json!({ "currentTier": { "id": "standard-tier" }, "cloudaicompanionProject": "project" })
            }
            _ => {
                let answer = model::answer(request, script.map_or(&[], |(_, steps)| steps));
                return answer.unwrap_or_else(|| response(404, json!({})));
            }
        };
        response(200, body)
    }

    fn renew(&mut self, host: &str, body: &str) -> String {
        let account = self.accounts.entry(host.to_owned()).or_default();
        let shown =
            body.split("refresh-").nth(1).and_then(|it| it.split(['"', '&']).next()?.parse().ok());
        if shown != Some(account.renewals) || account.reuses > 0 {
            account.reuses += 1;
            return response(401, json!({ "error": { "code": "refresh_token_reused" } }));
        }
        account.renewals += 1;
        let access = token(host, account.renewals, now() + self.token_seconds);
        let refresh = format!("refresh-{}", account.renewals);
        response(
            200,
            json!({ "access_token": access, "id_token": access, "refresh_token": refresh, "expires_in": self.token_seconds, "scope": "user:inference user:profile" }),
        )
    }

    /// Only its own tokens expire. Any other credential is taken as it comes.
    fn is_expired(&self, authorization: &str) -> bool {
        let claims = authorization.split('.').nth(1).and_then(|it| URL_SAFE_NO_PAD.decode(it).ok());
        let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
        claims["iss"].as_str().is_some_and(|host| {
            claims["exp"].as_u64() < Some(now())
                || claims["renewals"].as_u64() < Some(self.accounts[host].oldest_valid)
        })
    }
}

pub fn sign_in_file(harness: &str) -> &'static str {
    match harness {
        "claude" => ".claude/.credentials.json",
        "codex" => ".codex/auth.json",
        _ => ".local/share/opencode/auth.json",
    }
}

pub fn token_host(harness: &str) -> &'static str {
    if harness == "claude" { "platform.claude.com" } else { "auth.openai.com" }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn token(issuer: &str, renewals: u64, end: u64) -> String {
    let account = json!({ "chatgpt_plan_type": "pro", "chatgpt_account_id": "account", "chatgpt_user_id": "ayse" });
    let claims = json!({ "iss": issuer, "renewals": renewals, "exp": end, "https://api.openai.com/auth": account });
    format!("e30.{}.renewal{renewals}", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

fn copilot_model(id: &str, endpoint: &str) -> Value {
    let limits = json!({ "max_prompt_tokens": 128_000, "max_context_window_tokens": 200_000, "max_output_tokens": 16_000 });
    let supports = json!({ "tool_calls": true, "streaming": true });
    json!({
        "id": id, "name": id, "vendor": "scripted", "model_picker_enabled": true,
        "policy": { "state": "enabled" }, "supported_endpoints": [endpoint],
        "capabilities": { "family": id, "type": "chat", "supports": supports, "limits": limits },
    })
}

/// A new authority as PEM, and a server that it has certified for all the hosts.
fn certificates() -> (String, Arc<rustls::ServerConfig>) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "A company");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (key, hosts) =
        (KeyPair::generate().unwrap(), HOSTS.lines().map(str::to_owned).collect::<Vec<_>>());
    let server = CertificateParams::new(hosts).unwrap().signed_by(&key, &authority).unwrap();
    #[expect(deprecated, reason = "its successor is a large C library to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![server.der().clone()], key.serialize_der().try_into().unwrap());
    (authority.pem(), Arc::new(config.unwrap()))
}
