//! The user's own HTTP proxy, through which Lonca's goes. A sandbox never sees its address or password.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

/// The values of `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. The default is no proxy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upstream {
    http: Option<String>,
    https: Option<String>,
    no_proxy: String,
}

/// A proxy to connect to.
pub(super) struct Hop {
    pub(super) host: String,
    pub(super) port: u16,
    /// The header that signs in there, with its line's end; empty for none.
    pub(super) authorization: String,
}

impl Upstream {
    /// That of the variables that `variable` looks up.
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either = |name: &str| {
            let names = [name.to_owned(), name.to_uppercase()];
            names.iter().find_map(|it| variable(it).filter(|value| !value.trim().is_empty()))
        };
        Self {
            http: either("http_proxy").or_else(|| either("all_proxy")),
            https: either("https_proxy").or_else(|| either("all_proxy")),
            no_proxy: either("no_proxy").unwrap_or_default(),
        }
    }

    /// The variables for a command that has no sandbox, and so goes to the proxy itself.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (String, &String)> {
        let no_proxy = Some(&self.no_proxy).filter(|it| !it.is_empty());
        let all = [
            ("http_proxy", self.http.as_ref()),
            ("https_proxy", self.https.as_ref()),
            ("no_proxy", no_proxy),
        ];
        let set = all.into_iter().filter_map(|(name, value)| Some((name, value?)));
        set.flat_map(|(name, value)| [(name.to_owned(), value), (name.to_uppercase(), value)])
    }

    /// Says so if a proxy is set that cannot be used.
    pub(super) fn problem(&self) -> Option<String> {
        self.http.iter().chain(&self.https).any(|it| Hop::parse(it).is_none()).then(|| {
            "sandboxes connect directly, since HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is no \
             http:// address; Lonca can go through no other kind of proxy"
                .to_owned()
        })
    }

    /// The proxy for a tunnel or a plain request to `host`, unless that is reached directly.
    pub(super) fn hop(&self, host: &str, port: u16, is_tunnel: bool) -> Option<Hop> {
        let address = host.parse::<IpAddr>().ok();
        let is_exempt = |entry: &str| {
            let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).to_lowercase();
            let name = name.trim_start_matches(['*', '.']);
            let network = entry.parse::<IpNet>().ok().zip(address);
            entry == "*"
                || (!name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))))
                || network.is_some_and(|(network, address)| network.contains(&address))
        };
        let is_local = host == "localhost" || address.is_some_and(|it| it.is_loopback());
        if is_local || self.no_proxy.split([',', ' ']).any(is_exempt) {
            return None;
        }
        Hop::parse(if is_tunnel { &self.https } else { &self.http }.as_deref()?)
    }
}

impl Hop {
    fn parse(text: &str) -> Option<Self> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        let header = (login != ":").then(|| format!("Proxy-Authorization: Basic {basic}\r\n"));
        Some(Self {
            host: url
                .host_str()
                .filter(|_| url.scheme() == "http")?
                .trim_matches(['[', ']'])
                .into(),
            port: url.port_or_known_default()?,
            authorization: header.unwrap_or_default(),
        })
    }
}
