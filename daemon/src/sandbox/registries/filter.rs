//! Keeps of a package manager's settings only those that say where packages come from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use url::Url;

/// A key with one of these in it is about registries, their certificates, or how far to trust packages.
const REGISTRY_WORDS: [&str; 18] = [
    "registr",
    "index",
    "mirror",
    "source",
    "scopes",
    "url",
    "links",
    "trusted",
    "insecure",
    "cafile",
    "cainfo",
    "cert",
    "ssl",
    "tls",
    "sumdb",
    "goprivate",
    "ignore-scripts",
    "release-age",
];
const CREDENTIAL_WORDS: [&str; 9] =
    ["auth", "token", "passw", "secret", "credential", "username", "key", "client", "certfile"];
/// Maven's and NuGet's elements.
const CREDENTIAL_ELEMENTS: [&str; 4] =
    ["servers", "packageSourceCredentials", "apikeys", "clientCertificates"];
const LOCAL_ELEMENTS: [&str; 3] = ["proxies", "localRepository", "config"];

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// A key and its value on each line, as in INI and in simple YAML.
    Lines,
    Toml,
    Xml,
    /// Anything may be in it.
    Opaque,
    /// It holds nothing else.
    Credentials,
}

/// What it has met so far.
#[derive(Default)]
pub(super) struct Filter {
    keeps_credentials: bool,
    pub(super) hosts: BTreeSet<(String, u16)>,
    pub(super) paths: BTreeSet<PathBuf>,
    /// The keys that are about something else.
    pub(super) other_keys: BTreeSet<String>,
    pub(super) has_withheld_credential: bool,
    pub(super) has_withheld_proxy: bool,
}

impl Filter {
    pub(super) fn keeping_credentials(keeps_credentials: bool) -> Self {
        Self { keeps_credentials, ..Self::default() }
    }

    /// What is left of a file, if anything is.
    pub(super) fn file(&mut self, syntax: Syntax, text: &str) -> Result<Option<String>, String> {
        let kept = match syntax {
            Syntax::Lines => self.lines(text),
            Syntax::Toml => {
                let table = text.parse().map_err(|it: toml::de::Error| it.message().to_owned())?;
                self.table(table, false).to_string()
            }
            Syntax::Xml => self.xml(text).map_err(|error| error.to_string())?,
            Syntax::Opaque | Syntax::Credentials => self.credential(text).unwrap_or_default(),
        };
        Ok(Some(kept).filter(|kept| !kept.trim().is_empty()))
    }

    /// What is left of the value of `key`. `is_in_registry` says that its table is about a registry.
    pub(super) fn setting(
        &mut self,
        key: &str,
        value: &str,
        is_in_registry: bool,
    ) -> Option<String> {
        let key = key.to_lowercase();
        // npm puts a registry or a scope in front of a key.
        let name = key.rsplit(':').next().unwrap_or_default();
        let is_switch = matches!(value.trim().trim_matches('"'), "true" | "false");
        // Bundler names a credential after its host.
        let is_bundlers = key.starts_with("bundle_")
            && key.contains("__")
            && !["mirror", "build", "local", "gem"]
                .iter()
                .any(|it| key.contains(&format!("_{it}__")));
        if key.starts_with("bundle_mirror__") || matches!(name, "goproxy" | "gonoproxy") {
            Some(self.value(value))
        } else if is_bundlers || (has_word(name, &CREDENTIAL_WORDS) && !is_switch) {
            self.credential(value)
        } else if name.ends_with("proxy") {
            self.has_withheld_proxy |= value.contains("://");
            None
        } else if is_in_registry || has_word(&key, &REGISTRY_WORDS) {
            Some(self.value(value))
        } else {
            self.other_keys.extend(key.contains(char::is_alphabetic).then_some(key));
            None
        }
    }

    /// `text` without the credentials in its addresses. It notes their hosts, and any file that it names.
    pub(super) fn value(&mut self, text: &str) -> String {
        let is_separator = |it: char| it.is_whitespace() || "\"'<>,|".contains(it);
        let (text, mut kept) = (self.without_logins(text), String::new());
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            kept += &self.word(word);
            kept += piece.strip_prefix(word).unwrap_or_default();
        }
        kept
    }

    /// A password may hold what otherwise parts two addresses.
    fn without_logins(&mut self, text: &str) -> String {
        let mut parts = text.split("://");
        let mut kept = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let authority = part.split(|it: char| it.is_whitespace() || "/<".contains(it)).next();
            let login = authority.and_then(|it| it.rfind('@')).filter(|_| !self.keeps_credentials);
            self.has_withheld_credential |= login.is_some();
            kept.extend(["://", login.and_then(|end| part.get(end + 1..)).unwrap_or(part)]);
        }
        kept
    }

    fn word(&mut self, word: &str) -> String {
        // Cargo and uv write something in front of an address.
        let start = ["https://", "http://", "file://"].iter().filter_map(|it| word.find(it)).min();
        let (prefix, address) = word.split_at(start.unwrap_or_default());
        let Some(mut url) = start.and_then(|_| Url::parse(address).ok()) else {
            let path = Path::new(word);
            self.paths.extend((path.is_absolute() && path.exists()).then(|| path.into()));
            let may_have_credential = start.is_some() && address.contains('@');
            return if may_have_credential {
                self.credential(word).unwrap_or_default()
            } else {
                word.into()
            };
        };
        self.paths.extend(url.to_file_path().ok().filter(|_| url.scheme() == "file"));
        self.hosts.extend(url.host_str().map(str::to_owned).zip(url.port_or_known_default()));
        if url.query().is_none() || self.keeps_credentials {
            return word.to_owned();
        }
        self.has_withheld_credential = true;
        url.set_query(None);
        format!("{prefix}{url}")
    }

    fn credential(&mut self, text: &str) -> Option<String> {
        self.has_withheld_credential |= !self.keeps_credentials && !text.trim().is_empty();
        self.keeps_credentials.then(|| self.value(text))
    }

    fn lines(&mut self, text: &str) -> String {
        let (mut kept, mut key) = (String::new(), "");
        let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        for line in lines.filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            let bare = line.trim().trim_start_matches("- ");
            let (own_key, value) = bare.split_once(['=', ' ', '\t']).unwrap_or((bare, ""));
            let (has_no_value, is_address) =
                (value.trim_matches(['=', ' ']).is_empty(), bare.starts_with("http"));
            let new = if bare.starts_with('[') {
                line.split_inclusive(']').next().map(str::to_owned)
            } else if line.starts_with([' ', '\t', '-'])
                && !own_key.ends_with(':')
                && (value.is_empty() || is_address)
            {
                // It goes on with the value of the last key.
                self.setting(key, line, false)
            } else {
                key = own_key.trim_end_matches(':');
                let head = line.trim_end().strip_suffix(value).unwrap_or_default();
                let is_table = has_no_value && own_key.ends_with(':');
                let new = match value.trim_start().starts_with('{') {
                    // YAML's table on one line.
                    true if has_word(&value.to_lowercase(), &CREDENTIAL_WORDS) => {
                        self.credential(value)
                    }
                    is_inline => {
                        self.setting(key, value, is_table || (is_inline && value.contains("://")))
                    }
                };
                new.map(|value| format!("{head}{value}"))
            };
            kept.extend(new.map(|line| line + "\n"));
        }
        kept
    }

    fn table(&mut self, table: toml::Table, is_in_registry: bool) -> toml::Table {
        let kept = table.into_iter().filter_map(|(key, value)| {
            self.item(&key, value, is_in_registry).map(|value| (key, value))
        });
        kept.collect()
    }

    fn item(&mut self, key: &str, value: toml::Value, is_in_registry: bool) -> Option<toml::Value> {
        use toml::Value;
        match value {
            Value::Table(table) => {
                let table = self.table(table, is_in_registry || has_word(key, &REGISTRY_WORDS));
                (!table.is_empty()).then_some(Value::Table(table))
            }
            Value::Array(items) => {
                let kept = items.into_iter().filter_map(|it| self.item(key, it, is_in_registry));
                Some(kept.collect::<Vec<_>>()).filter(|it| !it.is_empty()).map(Value::Array)
            }
            Value::String(text) => self.setting(key, &text, is_in_registry).map(Value::String),
            other => self.setting(key, &other.to_string(), is_in_registry).map(|_| other),
        }
    }

    fn xml(&mut self, text: &str) -> Result<String, roxmltree::Error> {
        let document = roxmltree::Document::parse(text)?;
        let (root, mut kept) = (document.root_element(), String::new());
        let mut position = root.range().start;
        for node in root.descendants() {
            let (name, range) = (node.tag_name().name(), node.range());
            let source = text.get(range.clone()).unwrap_or_default();
            let new = match node.attribute("value") {
                _ if range.start < position => continue,
                _ if CREDENTIAL_ELEMENTS.contains(&name)
                    && node.first_element_child().is_some() =>
                {
                    self.credential(source).unwrap_or_default()
                }
                // A property may be a mirror's address, or a secret.
                _ if node.is_element()
                    && node.parent().is_some_and(|it| it.has_tag_name("properties")) =>
                {
                    let value = node.text().unwrap_or_default();
                    let is_kept = self.setting(name, value, value.contains("://")).is_some();
                    if is_kept { self.value(source) } else { String::new() }
                }
                _ if node.is_comment() || LOCAL_ELEMENTS.contains(&name) => {
                    self.has_withheld_proxy |= node.is_element() && source.contains("proxy");
                    String::new()
                }
                value if value.is_some() || name == "url" => self.value(source),
                _ => continue,
            };
            kept += text.get(position..range.start).unwrap_or_default();
            kept += &new;
            position = range.end;
        }
        Ok(kept + text.get(position..root.range().end).unwrap_or_default() + "\n")
    }
}

fn has_word(key: &str, words: &[&str]) -> bool {
    words.iter().any(|word| key.contains(word))
}
