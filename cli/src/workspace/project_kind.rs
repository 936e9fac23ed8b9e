//! What kind of project a checkout holds, and the settings that suit it.

use std::fs;
use std::path::Path;

use lonca_core::policy::PolicyFiles;
use toml_edit::{Array, DocumentMut, Item, Value};

use crate::base::failure::{Exit, Result};
use crate::base::program::find_program;
use crate::workspace::ignored_paths;

const CRATES: &[&str] = &["index.crates.io", "static.crates.io"];
const NPM: &[&str] = &["registry.npmjs.org", "registry.yarnpkg.com"];
const PYPI: &[&str] = &["pypi.org", "files.pythonhosted.org"];
const GO: &[&str] = &["proxy.golang.org", "sum.golang.org", "storage.googleapis.com"];

/// Values for `[verification]` and `[workspace]`.
#[derive(Default)]
pub struct Checks {
    pub kinds: Vec<&'static str>,
    pub prepare: Vec<String>,
    pub build: Vec<String>,
    pub test: Vec<String>,
    hosts: Vec<&'static str>,
    caches: Vec<&'static str>,
    /// The commands that install what an agent needs too.
    setup: Vec<String>,
}

impl Checks {
    /// Those of every kind of project that is at `root`.
    pub fn detect(root: &Path) -> Self {
        let mut checks = Self::default();
        for detect in [Self::cargo, Self::node, Self::python, Self::go] {
            detect(&mut checks, root);
        }
        checks
    }

    fn cargo(&mut self, root: &Path) {
        if root.join("Cargo.toml").exists() {
            self.add("Cargo", "cargo fetch", CRATES, &["target"]);
            self.test.push("cargo test --workspace --offline".to_owned());
        }
    }

    fn node(&mut self, root: &Path) {
        let manifest: serde_json::Value =
            serde_json::from_str(&read(root, "package.json")).unwrap_or_default();
        let script = |name: &str| manifest.get("scripts")?.get(name)?.as_str();
        // `npm init` writes a test script that does nothing but fail.
        let has_tests = script("test").is_some_and(|script| !script.contains("no test specified"));
        let is_workspace = root.join("pnpm-workspace.yaml").exists();
        let (tool, install) =
            match ["pnpm-lock.yaml", "yarn.lock", ".yarnrc.yml"].map(|it| root.join(it).exists()) {
                _ if !has_tests && script("build").is_none() && !is_workspace => return,
                [true, ..] => ("pnpm", "pnpm install --frozen-lockfile --prefer-offline"),
                [_, true, true] => ("yarn", "yarn install --immutable"),
                [_, true, false] => ("yarn", "yarn install --frozen-lockfile --prefer-offline"),
                _ => ("npm", "npm install --prefer-offline --no-audit --no-fund"),
            };
        self.add(tool, install, NPM, &["**/node_modules"]);
        self.setup.push(install.to_owned());
        self.build.extend(script("build").map(|_| format!("{tool} run build")));
        if has_tests {
            self.test.push(format!("{tool} run test"));
        } else if is_workspace {
            self.test.push("pnpm --recursive --if-present run test".to_owned());
        }
    }

    fn python(&mut self, root: &Path) {
        let has = |name: &str| root.join(name).exists();
        let names_pytest =
            ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"]
                .iter()
                .any(|name| read(root, name).contains("pytest"));
        let tests = ["", "tests", "test"]
            .iter()
            .flat_map(|it| root.join(it).read_dir())
            .flatten()
            .flatten();
        let mut tests = tests.map(|file| file.file_name().to_string_lossy().into_owned());
        if !(names_pytest
            || has("pytest.ini")
            || tests.any(|it| it.starts_with("test_") && it.ends_with(".py")))
        {
            return;
        }
        if has("uv.lock") && find_program("uv").is_ok() {
            self.add("pytest", "uv sync --frozen", PYPI, &[".venv"]);
            self.setup.push("uv sync --frozen".to_owned());
            return self.test.push("uv run --no-sync pytest".to_owned());
        }
        self.kinds.push("pytest");
        // The checkout's environment is lent to the sandbox, with all that is installed in it.
        let python = [".venv/bin/python", "venv/bin/python"].into_iter().find(|it| has(it));
        let sources = if has("src") && python.is_none() { "PYTHONPATH=src " } else { "" };
        self.test.push(format!("{sources}{} -m pytest", python.unwrap_or("python3")));
    }

    fn go(&mut self, root: &Path) {
        if root.join("go.mod").exists() {
            self.add("Go", "go mod download", GO, &[]);
            self.build.push("go build ./...".to_owned());
            self.test.push("go test ./...".to_owned());
        }
    }

    fn add(
        &mut self,
        kind: &'static str,
        prepare: &str,
        hosts: &[&'static str],
        caches: &[&'static str],
    ) {
        self.kinds.push(kind);
        self.prepare.push(prepare.to_owned());
        self.hosts.extend(hosts);
        self.caches.extend(caches);
    }

    /// Each command that is set, under its key.
    pub fn commands(&self) -> Vec<(&'static str, String)> {
        let all = [("prepare", &self.prepare), ("build", &self.build), ("test", &self.test)];
        all.into_iter()
            .filter(|(_, parts)| !parts.is_empty())
            .map(|(key, parts)| (key, parts.join(" && ")))
            .collect()
    }

    /// All that taking them would set, a line for each key.
    pub fn offer(&self) -> String {
        let others = [("caches", self.caches.join(" ")), ("setup", self.setup.join(" && "))];
        let all = self.commands().into_iter().chain(others).filter(|(_, value)| !value.is_empty());
        all.map(|(key, value)| format!("  {key}: {value}\n")).collect()
    }

    /// A profile's files with these values, and its comments still in place.
    pub fn written_into(&self, files: PolicyFiles, root: Option<&Path>) -> Result<PolicyFiles> {
        let mut config: DocumentMut =
            files.config.parse().map_err(|error| Exit::BadInput.because(error))?;
        let list = |items: &[&str]| Value::from(items.iter().copied().collect::<Array>());
        let commands =
            self.commands().into_iter().map(|(key, command)| ("verification", key, command.into()));
        let ignored = root.and_then(|root| ignored_paths(root).ok()).unwrap_or_default();
        let has_env = ignored
            .iter()
            .filter_map(|it| it.file_name()?.to_str())
            .any(|it| it == ".env" || it.starts_with(".env."));
        let is_cargo = root.is_some_and(|root| root.join("Cargo.toml").exists());
        let others = [
            ("verification", "prepare_hosts", list(&self.hosts)),
            ("verification", "caches", list(&self.caches)),
            ("workspace", "copy", list(if has_env { &["**/.env", "**/.env.*"] } else { &[] })),
            ("workspace", "seed", list(if is_cargo { &["target"] } else { &[] })),
            ("workspace", "setup", self.setup.join(" && ").into()),
        ];
        for (section, key, value) in commands.chain(others) {
            if let Some(item) = config.get_mut(section).and_then(|section| section.get_mut(key)) {
                *item = Item::Value(value);
            }
        }
        Ok(PolicyFiles { config: config.to_string(), ..files })
    }
}

fn read(root: &Path, name: &str) -> String {
    encoding_rs::UTF_8.decode(&fs::read(root.join(name)).unwrap_or_default()).0.into_owned()
}
