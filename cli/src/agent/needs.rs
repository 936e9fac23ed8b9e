//! What a harness needs of the user's machine in order to work in the sandbox, as data. An adapter
//! works it out by reading alone. `lonca run` provides it, and `lonca doctor` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use lonca_daemon::sandbox::HOME;
use serde_json::Value;

use super::settings::{fields, get, read_text, string, strings, user_home};
use super::sign_in::SignInFile;
use crate::base::failure::{AtPath, Result};
use crate::base::program::find_program;
use crate::base::text::words;

/// Where the sandbox's home has the scripts that call helpers.
pub const HELPERS_FOLDER: &str = ".lonca/helpers";
/// Each names a file of certificates that a company's network needs trusted.
const AUTHORITY_VARIABLES: [&str; 4] =
    ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CODEX_CA_CERTIFICATE", "AWS_CA_BUNDLE"];
const TELEMETRY_VARIABLES: [&str; 4] = [
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
];
/// What a setting holds when it names a program to run.
const COMMAND_KEYS: [&str; 3] = ["command", "bash", "args"];

#[derive(Default)]
pub struct Needs {
    /// How the harness is signed in, in words; `None` if it is not.
    pub signed_in: Option<String>,
    /// The user's sign-in, which Lonca keeps fresh for the sandbox.
    pub sign_in_file: Option<SignInFile>,
    /// Where its model is. These pass the proxy without a taint.
    pub endpoints: BTreeSet<Endpoint>,
    /// Hosts that it calls by itself and can do without. They are refused, and do not taint.
    pub background_hosts: BTreeSet<String>,
    pub relay: Option<Relay>,
    pub env: BTreeMap<String, OsString>,
    /// The variables that its own settings files set.
    pub settings_env: BTreeMap<String, String>,
    /// Settings that must outrank the user's in the sandbox.
    pub overrides: Value,
    /// Files for the sandbox's home, by their place in it.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Files and folders of the user's to read, each at its own path.
    pub read_only: BTreeSet<PathBuf>,
    /// Places in the sandbox's home that lead to one of those.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The shell commands of the user's hooks and servers, whose scripts must come along.
    pub commands: BTreeSet<String>,
    /// Commands that print a credential, by name. They run outside the sandbox.
    pub helpers: BTreeMap<String, Vec<String>>,
    /// The user's MCP servers, each with its host if it is remote.
    pub mcp_servers: BTreeMap<String, Option<String>>,
    /// What cannot come along, each with what the user can do about it.
    pub left_out: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

/// A few addresses on a host that also serves anybody's content. Lonca fetches them for the
/// harness, so that the rest of the host stays out of reach.
#[derive(Clone)]
pub struct Relay {
    pub origin: String,
    pub paths: &'static [&'static str],
    /// The variable that tells the harness where the relay is.
    pub variable: &'static str,
}

impl Endpoint {
    pub fn of(url: &str) -> Option<Self> {
        let url: http::Uri = url.trim().parse().ok()?;
        let usual = if url.scheme_str() == Some("http") { 80 } else { 443 };
        Some(Self { host: url.host()?.to_lowercase(), port: url.port_u16().unwrap_or(usual) })
    }

    pub fn is_loopback(&self) -> bool {
        matches!(self.host.as_str(), "localhost" | "127.0.0.1" | "[::1]" | "0.0.0.0")
    }
}

impl Needs {
    /// A variable as the harness will see it, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.settings_env.get(name).cloned().or_else(|| env::var(name).ok());
        value.filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        let is_yes = |value: String| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase());
        self.variable(name).is_some_and(is_yes)
    }

    /// The first of these variables that has a value.
    pub fn first_set<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.variable(name).is_some())
    }

    /// Passes this shell's values on. A name may end in `*`.
    pub fn pass(&mut self, names: &[&str]) {
        let is_named = |name: &str| {
            let matches =
                |it: &&str| it.strip_suffix('*').map_or(*it == name, |it| name.starts_with(it));
            names.iter().any(matches)
        };
        let all =
            env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        self.env.extend(all.filter(|(name, _)| is_named(name)));
    }

    /// Passes on variables that name a file, together with that file.
    pub fn pass_files(&mut self, names: &[&str]) {
        self.pass(names);
        let files: Vec<String> = names.iter().filter_map(|name| self.variable(name)).collect();
        self.read_only.extend(files.into_iter().map(PathBuf::from));
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }

    /// Lets it reach the host of an address, or a host's port 443.
    pub fn reach(&mut self, url: impl AsRef<str>) {
        match Endpoint::of(url.as_ref()) {
            Some(endpoint) => drop(self.endpoints.insert(endpoint)),
            None => self.leave_out(
                format!("the model's address `{}`, which is not a URL", url.as_ref()),
                "correct it",
            ),
        }
    }

    /// Lets it reach the address in `variable`, or else `usual`.
    pub fn reach_either(&mut self, variable: &str, usual: impl Into<String>) {
        self.pass(&[variable]);
        self.reach(self.variable(variable).unwrap_or_else(|| usual.into()));
    }

    pub fn refuse<T: AsRef<str>>(&mut self, urls: impl IntoIterator<Item = T>) {
        let endpoints = urls.into_iter().filter_map(|url| Endpoint::of(url.as_ref()));
        self.background_hosts.extend(endpoints.map(|it| it.host));
    }

    pub fn leave_out(&mut self, what: impl Into<String>, remedy: impl Into<String>) {
        self.left_out.insert(what.into(), remedy.into());
    }

    pub fn write(&mut self, place: impl Into<PathBuf>, text: impl ToString) {
        self.files.insert(place.into(), text.to_string().into_bytes());
    }

    /// Copies those of the files `names` that `folder` has to `place` in the sandbox's home. This
    /// is for files that the harness writes to.
    pub fn copy(&mut self, folder: &Path, place: &str, names: &[&str]) -> Result<()> {
        for name in names.iter().filter(|name| folder.join(name).is_file()) {
            let own = folder.join(name);
            self.files.insert(Path::new(place).join(name), fs::read(&own).at(&own)?);
        }
        Ok(())
    }

    /// Shows those of `names` that `folder` has at `place` in the sandbox's home, read-only.
    pub fn link(&mut self, folder: &Path, place: &str, names: &[&str]) {
        for name in names.iter().filter(|name| folder.join(name).exists()) {
            self.links.insert(Path::new(place).join(name), folder.join(name));
            self.read_only.insert(folder.join(name));
        }
    }

    /// Links each entry of `folder` that is not in `except`, so that the harness can add files
    /// beside them.
    pub fn link_entries(&mut self, folder: &Path, place: &str, except: &[&str]) {
        for name in names_in(folder).filter(|name| !except.contains(&name.as_str())) {
            self.link(folder, place, &[&name]);
        }
    }

    /// Shows the files that a file of instructions imports as `@path`.
    pub fn bring_imports(&mut self, instructions: &Path) -> Result<()> {
        let mut unread = vec![instructions.to_owned()];
        while let Some(file) = unread.pop() {
            for word in read_text(&file)?.split_whitespace().filter_map(|it| it.strip_prefix('@')) {
                let import = expand_home(word.trim_end_matches(['.', ',', ')']));
                let import = file.with_file_name("").join(import);
                let is_new = |real: PathBuf| self.read_only.insert(real);
                if import.is_file() && import.canonicalize().is_ok_and(is_new) {
                    self.read_only.insert(import.clone());
                    unread.push(import);
                }
            }
        }
        Ok(())
    }

    /// Notes each command at or inside a setting.
    pub fn bring_commands(&mut self, setting: &Value) {
        let is_command = |key: &str| COMMAND_KEYS.contains(&key);
        match setting {
            Value::Object(fields) => {
                for (key, value) in fields {
                    match value {
                        Value::String(line) if is_command(key) => {
                            self.commands.insert(line.clone())
                        }
                        Value::Array(_) if is_command(key) => {
                            self.commands.insert(words(strings(value)))
                        }
                        _ => {
                            self.bring_commands(value);
                            continue;
                        }
                    };
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.bring_commands(item)),
            _ => {}
        }
    }

    /// Notes the user's MCP servers, with their programs and the variables that they name.
    pub fn bring_mcp_servers(&mut self, servers: &Value) {
        let is_enabled = |server: &Value| get(server, &["enabled"]) != false;
        for (name, server) in fields(servers, &[]).filter(|(_, server)| is_enabled(server)) {
            self.bring_commands(server);
            self.pass(&strings(server).into_iter().flat_map(variables_in).collect::<Vec<_>>());
            let url = string(server, &["url"]).or(string(server, &["httpUrl"]));
            let endpoint = url.and_then(Endpoint::of);
            if let Some(Endpoint { port, .. }) = endpoint.as_ref().filter(|it| it.is_loopback()) {
                self.leave_out(
                    format!("the MCP server {name}, which listens on this machine"),
                    format!("list port {port} in `[sandbox] services`"),
                );
            }
            let program = strings(get(server, &["command"])).first().map(PathBuf::from);
            if program.is_some_and(|it| it.ends_with("docker") || it.ends_with("podman")) {
                self.leave_out(
                    format!("the MCP server {name}, which needs a container engine"),
                    "start it outside on a port, and list that in `[sandbox] services`",
                );
            }
            let remote = endpoint.filter(|it| !it.is_loopback()).map(|it| it.host);
            self.mcp_servers.insert(name.clone(), remote);
        }
    }

    /// Has `command` run outside the sandbox, and returns the program that calls it from inside.
    pub fn helper<T: ToString>(
        &mut self,
        name: &str,
        command: impl IntoIterator<Item = T>,
    ) -> String {
        self.helpers
            .insert(name.to_owned(), command.into_iter().map(|it| it.to_string()).collect());
        format!("{HOME}/{HELPERS_FOLDER}/{name}")
    }

    pub fn shell_helper(&mut self, name: &str, line: &str) -> String {
        self.helper(name, ["/bin/sh", "-c", line])
    }

    /// The files of certificates that the user has their harness trust.
    pub fn authorities(&self) -> Vec<PathBuf> {
        AUTHORITY_VARIABLES.iter().filter_map(|name| Some(self.variable(name)?.into())).collect()
    }

    /// Adds what every harness needs.
    pub(super) fn complete(mut self) -> Self {
        self.pass_files(&AUTHORITY_VARIABLES);
        let collectors = TELEMETRY_VARIABLES.map(|name| self.variable(name));
        self.refuse(collectors.into_iter().flatten());
        self
    }
}

pub fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

pub fn has_program(name: &str) -> bool {
    find_program(name).is_ok()
}

/// A path as a shell would read its `~` or `$HOME`.
pub fn expand_home(word: &str) -> PathBuf {
    let within = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
    within.map_or_else(|| word.into(), |within| user_home().join(within))
}

/// The variables that a setting refers to, as `$NAME`, `${NAME}` or `{env:NAME}`. Those that the
/// sandbox sets for itself are not among them.
pub fn variables_in(text: &str) -> Vec<&str> {
    let starts = text.split('$').skip(1).chain(text.split("{env:").skip(1));
    let is_end = |it: char| !it.is_ascii_alphanumeric() && it != '_';
    let names = starts.filter_map(|rest| rest.trim_start_matches('{').split(is_end).next());
    names.filter(|name| !["", "HOME", "PATH", "PWD", "TMPDIR"].contains(name)).collect()
}
