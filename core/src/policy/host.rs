//! The hosts that a policy lets a sandbox reach.

checked_text!(
    /// A host's name, or `*.` and a domain, with a `:port` unless it is the web's.
    HostPattern,
    is_pattern,
    "a host such as `example.com`, `*.example.com` or `example.com:8443`, without `https://`"
);

fn split(pattern: &str) -> (&str, Option<&str>) {
    pattern.split_once(':').map_or((pattern, None), |(name, port)| (name, Some(port)))
}

fn is_pattern(text: &str) -> bool {
    let (name, port) = split(text);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label)
        && port.is_none_or(|port| port.parse::<u16>().is_ok())
}

impl HostPattern {
    /// Whether it stands for this host and port.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        let (name, listed_port) = split(&self.0);
        let (name, host) = (name.to_ascii_lowercase(), host.to_ascii_lowercase());
        listed_port.map_or(matches!(port, 80 | 443), |listed| listed.parse() == Ok(port))
            && name.strip_prefix('*').map_or(name == host, |domain| host.ends_with(domain))
    }

    /// Whether it stands for one name only.
    pub fn is_exact(&self) -> bool {
        !self.0.starts_with('*')
    }
}
