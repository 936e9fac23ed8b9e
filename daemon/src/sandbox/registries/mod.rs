//! The user's package mirrors and registry settings, as a sandbox gets them: without credentials,
//! unless the policy names their file or variable.

mod filter;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use lonca_core::policy::HostPattern;
use serde::{Deserialize, Serialize};

use self::filter::{Filter, Syntax};
use crate::base::files::Folder;

/// The files of settings: the variable that moves one or its folder, that one's usual place, and
/// the rest of the path.
const FILES: [(&str, &str, &str, Syntax); 17] = [
    ("NPM_CONFIG_USERCONFIG", ".npmrc", "", Syntax::Lines),
    ("", ".yarnrc", "", Syntax::Lines),
    ("", ".yarnrc.yml", "", Syntax::Lines),
    ("", ".bunfig.toml", "", Syntax::Toml),
    ("XDG_CONFIG_HOME", ".config", "pip/pip.conf", Syntax::Lines),
    ("PIP_CONFIG_FILE", ".pip/pip.conf", "", Syntax::Lines),
    ("XDG_CONFIG_HOME", ".config", "uv/uv.toml", Syntax::Toml),
    ("XDG_CONFIG_HOME", ".config", "go/env", Syntax::Lines),
    ("CARGO_HOME", ".cargo", "config.toml", Syntax::Toml),
    ("CARGO_HOME", ".cargo", "credentials.toml", Syntax::Credentials),
    ("", ".m2/settings.xml", "", Syntax::Xml),
    ("GRADLE_USER_HOME", ".gradle", "init.gradle", Syntax::Opaque),
    ("GRADLE_USER_HOME", ".gradle", "gradle.properties", Syntax::Opaque),
    ("BUNDLE_USER_CONFIG", ".bundle/config", "", Syntax::Lines),
    ("", ".gemrc", "", Syntax::Lines),
    ("", ".nuget/NuGet/NuGet.Config", "", Syntax::Xml),
    ("NETRC", ".netrc", "", Syntax::Credentials),
];
/// How the names of package managers' variables start, in capitals.
const VARIABLES: [&str; 17] = [
    "PIP_",
    "UV_",
    "POETRY_",
    "NPM_CONFIG_",
    "YARN_",
    "COREPACK_",
    "BUN_CONFIG_",
    "BUNDLE_",
    "CARGO_REGISTRIES_",
    "CARGO_HTTP_",
    "MVNW_",
    "GOPROXY",
    "GONOPROXY",
    "GOPRIVATE",
    "GOSUMDB",
    "GONOSUMDB",
    "GOINSECURE",
];

/// Where the user's shell has such settings. The files are read anew for each sandbox.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Sources {
    /// Each file, by its place in a sandbox's home.
    files: BTreeMap<PathBuf, PathBuf>,
    /// The variables, without credentials.
    pub(super) variables: BTreeMap<String, String>,
    /// The variables from which a credential was taken.
    withheld: BTreeSet<String>,
}

/// What one sandbox gets of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Registries {
    /// The text of each file of its home; `None` if it gets none.
    files: BTreeMap<PathBuf, Option<String>>,
    /// The hosts and ports that the settings name.
    mirrors: BTreeSet<(String, u16)>,
    /// The files and folders that they name, such as certificates.
    pub(super) paths: BTreeSet<PathBuf>,
    /// A sentence for each thing that is left out, with the way to pass it on.
    pub(super) left_out: Vec<String>,
    /// The keys of each file that are not about registries.
    other_keys: BTreeMap<PathBuf, BTreeSet<String>>,
}

impl Sources {
    pub(super) fn detect(place: impl Fn(&str, &str) -> PathBuf) -> Self {
        let mut sources = Self::default();
        for (variable, usual, rest, _) in FILES {
            sources
                .files
                .insert(joined(usual.as_ref(), rest), joined(&place(variable, usual), rest));
        }
        for (name, value) in env::vars_os() {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            if VARIABLES.iter().any(|start| name.to_uppercase().starts_with(start)) {
                let mut filter = Filter::default();
                let kept = filter.setting(&name, &value, false);
                sources.withheld.extend(filter.has_withheld_credential.then(|| name.clone()));
                sources.variables.extend(kept.map(|value| (name, value)));
            }
        }
        sources
    }

    /// Reads them. A file among `opened`, and a variable among `passed`, keeps its credentials.
    pub(super) fn read(
        &self,
        opened: &BTreeSet<PathBuf>,
        passed: &BTreeMap<String, String>,
    ) -> Registries {
        let mut found = Registries::default();
        let mut filter = Filter::default();
        self.variables.values().for_each(|value| drop(filter.value(value)));
        found.absorb(filter);
        for name in self.withheld.iter().filter(|name| !passed.contains_key(*name)) {
            found.left_out.push(format!(
                "sandboxes do not get the credential in {name}; `[sandbox] env = [\"{name}\"]` passes it"
            ));
        }
        for (_, usual, rest, syntax) in FILES {
            let place = joined(usual.as_ref(), rest);
            let text = self.files.get(&place).and_then(|file| found.carry(file, syntax, opened));
            let references = text.iter().flat_map(|text| text.split("${").skip(1));
            for name in references.filter_map(|it| it.split(['}', ':', '?']).next()) {
                let name = name.trim_start_matches("env.");
                if !name.is_empty()
                    && env::var_os(name).is_some()
                    && name != "HOME"
                    && !passed.contains_key(name)
                {
                    found.left_out.push(format!(
                        "sandboxes do not get {name}, which ~/{} uses; `[sandbox] env = [\"{name}\"]` passes it",
                        place.display()
                    ));
                }
            }
            found.files.insert(place, text);
        }
        found
    }
}

impl Registries {
    /// `listed` with the user's mirrors. An empty list means no network, and stays empty.
    pub fn with_mirrors(&self, listed: &[HostPattern]) -> Vec<HostPattern> {
        let mirrors = self.mirrors.iter().filter(|_| !listed.is_empty());
        let unlisted =
            mirrors.filter(|(host, port)| !listed.iter().any(|it| it.matches(host, *port)));
        let unlisted = unlisted.flat_map(|(host, port)| format!("{host}:{port}").parse());
        listed.iter().cloned().chain(unlisted).collect()
    }

    /// The ports of the mirrors on this machine's loopback, for which no tool asks a proxy.
    pub fn local_ports(&self) -> impl Iterator<Item = u16> {
        let is_local = |host: &str| matches!(host, "localhost" | "127.0.0.1" | "[::1]");
        self.mirrors.iter().filter(move |(host, _)| is_local(host)).map(|(_, port)| *port)
    }

    /// A sentence for each setting that a sandbox does not get, with the way to pass it on.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// The keys of each file that a sandbox does not get, since they are not about registries.
    pub fn other_keys(&self) -> &BTreeMap<PathBuf, BTreeSet<String>> {
        &self.other_keys
    }

    /// Puts the files in a sandbox's home, and removes those that it no longer gets.
    pub(crate) fn write_files(&self, home: &Folder) -> io::Result<()> {
        self.files.iter().try_for_each(|(place, text)| match text {
            Some(text) => home.write(place, text.as_bytes(), false),
            None if home.join(place).exists() => home.make_room(place),
            None => Ok(()),
        })
    }

    fn carry(&mut self, file: &Path, syntax: Syntax, opened: &BTreeSet<PathBuf>) -> Option<String> {
        let bytes = fs::read(file).ok()?;
        let (text, name) = (encoding_rs::UTF_8.decode(&bytes).0, file.display());
        let remedy = format!("`[sandbox] read_only = [\"{name}\"]` passes it");
        let mut filter = Filter::keeping_credentials(opened.contains(file));
        let kept = filter.file(syntax, &text).unwrap_or_else(|cause| {
            self.left_out
                .push(format!("sandboxes do not get {name}, which does not parse: {cause}"));
            None
        });
        let is_for_a_mirror = text.contains("[registries.")
            || self.mirrors.iter().any(|(host, _)| text.contains(host.as_str()));
        self.left_out.extend(match syntax {
            _ if !filter.has_withheld_credential => None,
            Syntax::Credentials if !is_for_a_mirror => None,
            Syntax::Opaque => {
                Some(format!("sandboxes do not get {name}, which may hold credentials; {remedy}"))
            }
            _ => Some(format!("sandboxes do not get the credential in {name}; {remedy}")),
        });
        self.left_out.extend(filter.has_withheld_proxy.then(|| {
            format!("sandboxes do not get the proxy in {name}; they go through that of HTTPS_PROXY")
        }));
        if !filter.other_keys.is_empty() {
            self.other_keys.insert(file.to_owned(), std::mem::take(&mut filter.other_keys));
        }
        self.absorb(filter);
        kept
    }

    fn absorb(&mut self, filter: Filter) {
        self.mirrors.extend(filter.hosts);
        self.paths.extend(filter.paths);
    }
}

fn joined(start: &Path, rest: &str) -> PathBuf {
    start.join(rest).components().collect()
}
