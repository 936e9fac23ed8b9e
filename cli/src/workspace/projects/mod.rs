//! The projects that a checkout holds, and the settings that suit them.

mod kinds;
mod node;
mod python;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lonca_core::CheckName;
use lonca_core::policy::PolicyFiles;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Value};

use self::kinds::{KINDS, Place, Project};
use crate::base::failure::{Exit, Result};
use crate::base::text::quoted;
use crate::git::git;
use crate::workspace::ignored_paths;

const DEPTH_MAX: usize = 3;
/// A manifest in one of these is not that of a project to check.
const SIDE_FOLDERS: &str = "bench benches benchmark benchmarks demo demos doc docs example examples \
    external fixtures fuzz node_modules samples scripts template templates test testdata testing tests \
    third_party tools vendor website";

/// Values for `[verification]`, `[checks]` and `[workspace]`.
#[derive(Default)]
pub struct Checks {
    pub kinds: Vec<String>,
    prepare: Vec<String>,
    pub build: Vec<String>,
    pub test: Vec<String>,
    /// The check of each folder that has a project of its own.
    named: Vec<(String, String)>,
    /// The ignored files that checks get.
    pub copy: Vec<String>,
    hosts: Vec<String>,
    caches: Vec<String>,
    /// The commands that install what an agent needs too.
    setup: Vec<String>,
    seed: Vec<String>,
}

impl Checks {
    /// Those of every project at `root`, and in its folders.
    pub fn detect(root: &Path) -> Self {
        let (mut checks, mut taken) = (Self::default(), Vec::<(PathBuf, usize)>::new());
        for folder in folders_of(root) {
            let (place, mut projects) = (Place::new(root, &folder), Vec::new());
            for (index, kind) in KINDS.iter().enumerate() {
                // A workspace's tool runs its members, and a Makefile only drives other tools.
                let is_covered = taken.iter().any(|(outer, outer_kind)| {
                    folder.starts_with(outer) && (*outer_kind == index || kind.is_last_resort)
                });
                if let Some(project) = (!is_covered).then(|| (kind.detect)(&place)).flatten() {
                    taken.push((folder.clone(), index));
                    projects.push(project);
                }
            }
            checks.add(&folder.to_string_lossy(), projects);
        }
        checks
    }

    fn add(&mut self, folder: &str, projects: Vec<Project>) {
        let is_root = folder.is_empty();
        let there = |it: &String| {
            if is_root { it.clone() } else { format!("(cd {} && {it})", quoted(folder)) }
        };
        let inside = |glob: &&str| match is_root || glob.starts_with(['~', '*']) {
            true => glob.to_string(),
            false => format!("{folder}/{glob}"),
        };
        let mut steps = Vec::new();
        for project in projects {
            let name = project.name;
            self.kinds.push(if is_root { name.to_owned() } else { format!("{name} in {folder}") });
            self.prepare.extend(project.prepare.iter().map(there));
            self.setup.extend(project.prepare.iter().filter(|_| project.installs).map(there));
            extend_unique(&mut self.hosts, project.hosts.iter().map(ToString::to_string));
            extend_unique(&mut self.caches, project.caches.iter().map(inside));
            self.seed.extend(project.seed.iter().map(inside));
            if is_root {
                self.build.extend(project.build);
                self.test.extend(project.test);
            } else {
                steps.extend(project.build.into_iter().chain(project.test));
            }
        }
        if !steps.is_empty() {
            let command = format!("cd {} && {}", quoted(folder), steps.join(" && "));
            self.named.push((self.free_name(folder), command));
        }
    }

    fn free_name(&self, folder: &str) -> String {
        let plain = |it: char| if it.is_ascii_alphanumeric() || it == '_' { it } else { '-' };
        let name: String = folder.chars().map(plain).take(CheckName::BYTES_MAX - 4).collect();
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let is_free = |it: &String| {
            it.parse::<CheckName>().is_ok() && self.named.iter().all(|(taken, _)| taken != it)
        };
        std::iter::once(name.clone()).chain(numbered).find(is_free).unwrap_or_default()
    }

    /// Each command that is set, under its key.
    pub fn commands(&self) -> Vec<(String, String)> {
        self.of_verification().into_iter().chain(self.named.clone()).collect()
    }

    fn of_verification(&self) -> Vec<(String, String)> {
        let all = [("prepare", &self.prepare), ("build", &self.build), ("test", &self.test)];
        let set = all.into_iter().filter(|(_, parts)| !parts.is_empty());
        set.map(|(key, parts)| (key.to_owned(), parts.join(" && "))).collect()
    }

    /// All that taking them would set, a line for each key.
    pub fn offer(&self) -> String {
        let others = [("caches", self.caches.join(" ")), ("setup", self.setup.join(" && "))];
        let others = others.map(|(key, value)| (key.to_owned(), value));
        let all = self.commands().into_iter().chain(others).filter(|(_, value)| !value.is_empty());
        all.map(|(key, value)| format!("  {key}: {value}\n")).collect()
    }

    /// A profile's files with these values, and its comments still in place.
    pub fn written_into(&self, files: PolicyFiles, root: Option<&Path>) -> Result<PolicyFiles> {
        let mut config: DocumentMut =
            files.config.parse().map_err(|error| Exit::BadInput.because(error))?;
        let mut set = |section: &str, key: &str, value: Value| {
            if let Some(table) = config.get_mut(section).and_then(Item::as_table_mut) {
                *table.entry(key).or_insert(Item::None) = Item::Value(value);
            }
        };
        let list = |items: &[String]| Value::from(items.iter().collect::<Array>());
        for (key, command) in self.of_verification() {
            set("verification", &key, command.into());
        }
        for (name, command) in &self.named {
            set("checks", name, InlineTable::from_iter([("run", command)]).into());
        }
        if !self.copy.is_empty() {
            set("verification", "copy", list(&self.copy));
        }
        let has_env = root.is_some_and(|root| !env_files(root).is_empty());
        let env_globs = ["**/.env", "**/.env.*"].map(str::to_owned);
        let mut seed = self.seed.clone();
        // A Cargo project's workspaces start from its build, whichever checks the user has chosen.
        extend_unique(
            &mut seed,
            root.filter(|it| it.join("Cargo.toml").exists()).map(|_| "target".to_owned()),
        );
        set("verification", "prepare_hosts", list(&self.hosts));
        set("verification", "caches", list(&self.caches));
        set("workspace", "copy", list(if has_env { &env_globs } else { &[] }));
        set("workspace", "seed", list(&seed));
        set("workspace", "setup", self.setup.join(" && ").into());
        Ok(PolicyFiles { config: config.to_string(), ..files })
    }
}

/// The checkout's ignored files of variables.
pub fn env_files(root: &Path) -> Vec<String> {
    let ignored = ignored_paths(root).unwrap_or_default().into_iter();
    ignored.filter(|it| is_env_file(it)).map(|it| it.display().to_string()).collect()
}

pub fn is_env_file(path: &Path) -> bool {
    path.file_name()
        .and_then(OsStr::to_str)
        .is_some_and(|it| it == ".env" || it.starts_with(".env."))
}

/// The root, and then the folders with tracked files that may be projects, each before those inside it.
fn folders_of(root: &Path) -> BTreeSet<PathBuf> {
    let listed = git(root, &["ls-files", "-z"]).unwrap_or_default();
    let files = listed.split(|byte| *byte == 0).map(|it| Path::new(OsStr::from_bytes(it)));
    let folders: BTreeSet<&Path> = files.filter_map(Path::parent).collect();
    let is_side =
        |name: &str| name.starts_with(['.', '_']) || SIDE_FOLDERS.split(' ').any(|it| it == name);
    let may_be_project = |folder: &&Path| {
        folder.iter().count() <= DEPTH_MAX
            && folder.iter().all(|it| !it.to_str().is_none_or(is_side))
    };
    folders.into_iter().filter(may_be_project).chain([Path::new("")]).map(Path::to_owned).collect()
}

fn extend_unique(list: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
