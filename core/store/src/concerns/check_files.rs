//! The files that the policy's commands execute or take their configuration from, through any
//! scripts, package scripts and recipes in between.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use lonca_core::{ObjectId, Policy, RepoPath};
use regex::Regex;

use super::shell::{self, pattern};
use crate::{Mode, Store, StoreError};

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", ".", "source"];
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    "python", "pypy", "coverage", "node", "nodejs", "deno", "bun", "tsx", "ts-node", "ruby", "perl",
    "php", "lua", "Rscript", "pwsh", "java",
];
/// Options of any program whose value is a file that it loads, and then those of some programs.
const LOADING_OPTIONS: &[&str] = &[
    "--config",
    "--config-file",
    "--rcfile",
    "--require",
    "--import",
    "--loader",
    "--env-file",
    "--test-reporter",
];
const SHORT_OPTIONS: &[(&str, &[&str])] = &[
    ("-c", &["pytest", "tox", "jest", "vitest"]),
    ("-r", &["node", "mocha", "ruby"]),
    ("-f", &["make", "just", "awk"]),
];
#[rustfmt::skip]
const RUNNER_SETTINGS: &[&str] = &[
    "package.json", "jest.config.js", "jest.config.ts", "jest.config.cjs", "jest.config.mjs",
    "jest.config.json", "vitest.config.js", "vitest.config.ts", "vitest.config.mjs",
    "vitest.config.mts", "vite.config.js", "vite.config.ts", ".mocharc.js", ".mocharc.cjs",
    ".mocharc.json", ".mocharc.yml", ".mocharc.yaml",
];
/// Scripts can name each other and folders without end.
const SCRIPTS_MAX: usize = 256;
const FOLDERS_MAX: usize = 64;

/// What has been found out about the commands so far.
struct Search<'a> {
    store: &'a Store,
    tree: ObjectId,
    changed: &'a [&'a RepoPath],
    /// Where a command may be run. Which one it really is would take running the scripts.
    folders: BTreeSet<String>,
    /// They need not exist, since adding one could change what runs too.
    files: BTreeSet<String>,
    programs: BTreeSet<String>,
    unread: Vec<String>,
}

impl Store {
    /// Those of the `changed` paths that define the checks of `policy` in `tree`.
    pub(super) fn check_files(
        &self,
        policy: &Policy,
        tree: ObjectId,
        changed: &[&RepoPath],
    ) -> Result<BTreeSet<RepoPath>, StoreError> {
        let unread = policy.checks().into_iter().map(|(_, command)| command.to_owned()).collect();
        let (folders, files, programs) = ([String::new()].into(), [].into(), [].into());
        let mut search = Search { store: self, tree, changed, folders, files, programs, unread };
        let mut read = BTreeSet::new();
        while let Some(script) = search.unread.pop().filter(|_| read.len() < SCRIPTS_MAX) {
            if read.insert(script.clone()) {
                shell::commands(&script).iter().try_for_each(|words| search.command(words))?;
            }
        }
        Ok(changed
            .iter()
            .filter(|path| search.has(&path.unescaped()))
            .map(|it| (*it).clone())
            .collect())
    }
}

impl Search<'_> {
    fn has(&self, path: &str) -> bool {
        static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?:^|/)(?:\.([a-z0-9-]+?)(?:rc)?(?:\.[a-z]+)?|([a-z0-9-]+)\.(?:toml|ini|cfg|config\.[a-z]+))$",
            )
        });
        let program = SETTINGS.captures(path).and_then(|it| it.get(1).or(it.get(2)));
        self.files.contains(path) || program.is_some_and(|it| self.programs.contains(it.as_str()))
    }

    fn command(&mut self, words: &[String]) -> Result<(), StoreError> {
        let Some((program, arguments)) = words.split_first() else { return Ok(()) };
        let name = program.rsplit('/').next().unwrap_or_default();
        let operands: Vec<&str> = arguments
            .iter()
            .map(String::as_str)
            .filter(|it| !it.starts_with('-') && !it.contains('='))
            .collect();
        self.programs.insert(name.to_owned());
        if program.contains(['/', '.']) {
            self.execute(program, false)?;
        }
        let mut loaded = Vec::new();
        for (index, word) in arguments.iter().enumerate() {
            let (option, value) =
                word.split_once('=').map_or((word.as_str(), None), |(it, value)| (it, Some(value)));
            if LOADING_OPTIONS.contains(&option)
                || SHORT_OPTIONS.iter().any(|it| it.0 == option && it.1.contains(&name))
            {
                loaded.extend(value.or(arguments.get(index + 1).map(String::as_str)));
            }
            if matches!(option, "-C" | "--prefix" | "--dir" | "--directory" | "--cwd") {
                value
                    .or(arguments.get(index + 1).map(String::as_str))
                    .into_iter()
                    .for_each(|it| self.enter(it));
            }
        }
        loaded.iter().for_each(|file| self.load(file));
        match name {
            "cd" | "pushd" => operands.iter().for_each(|folder| self.enter(folder)),
            "npm" | "pnpm" | "yarn" | "bun" => self.package_scripts(arguments, &operands)?,
            "make" | "$MAKE" | "just" => {
                let usual = ["GNUmakefile", "Makefile", "makefile", "justfile", "Justfile"];
                let targets: Vec<_> =
                    operands.iter().copied().filter(|it| !loaded.contains(it)).collect();
                for (_, text) in self.read_all(usual.iter().chain(&loaded))? {
                    let included = text
                        .lines()
                        .filter_map(|it| it.trim_start_matches('-').strip_prefix("include "));
                    included.flat_map(str::split_whitespace).for_each(|file| self.load(file));
                    self.unread.push(shell::recipes(&text, &targets));
                }
            }
            "tox" => {
                let texts = self.read_all(["tox.ini"])?;
                self.unread.extend(texts.iter().map(|(_, text)| text.replace("commands", "")));
            }
            "jest" | "vitest" | "mocha" => self.set_up_files(&loaded)?,
            "cargo" => {
                self.programs.extend(operands.first().map(|it| it.replace("fmt", "rustfmt")))
            }
            "go" if operands.first() == Some(&"run") => {
                operands.iter().skip(1).take(1).for_each(|it| self.load(it))
            }
            _ => {}
        }
        let is_shell = SHELLS.contains(&name);
        let unversioned = name.trim_end_matches(|it: char| it == '.' || it.is_ascii_digit());
        if is_shell || INTERPRETERS.contains(&unversioned) || name.starts_with('$') {
            let own = arguments.iter().filter(|it| *it != "run" && !loaded.contains(&it.as_str()));
            self.interpret(is_shell, &own.cloned().collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn interpret(&mut self, is_shell: bool, arguments: &[String]) -> Result<(), StoreError> {
        let mut rest = arguments;
        while let Some((word, later)) = rest.split_first() {
            match word.as_str() {
                "-m" => {
                    let module = later.first().map(|it| it.replace('.', "/")).unwrap_or_default();
                    [".py", "/__main__.py"]
                        .iter()
                        .for_each(|end| self.load(&format!("{module}{end}")));
                    self.unread.push(
                        shlex::try_join(later.iter().map(String::as_str)).unwrap_or_default(),
                    );
                    break;
                }
                option if is_shell && option.starts_with('-') && option.ends_with('c') => {
                    self.unread.extend(later.first().cloned());
                    break;
                }
                // What follows these is code, tests, or a file that is only parsed.
                "-c" | "--eval" | "--test" | "test" | "--check" | "-n" => break,
                "-e" if !is_shell => break,
                option
                    if matches!(option, "-W" | "-X")
                        || (is_shell && option.starts_with('-') && option.ends_with('o')) =>
                {
                    rest = later.get(1..).unwrap_or_default();
                }
                option if option.starts_with('-') => rest = later,
                script => return self.execute(script, is_shell),
            }
        }
        Ok(())
    }

    fn execute(&mut self, script: &str, is_shell: bool) -> Result<(), StoreError> {
        self.load(script);
        for (path, text) in self.read_all([script])? {
            let first_line = text.lines().next().filter(|line| line.starts_with("#!"));
            if is_shell
                || first_line.is_none_or(|line| line.contains("sh"))
                    && !path.ends_with(".py")
                    && !path.ends_with("js")
            {
                self.folders.extend(path.rsplit_once('/').map(|(folder, _)| folder.to_owned()));
                self.unread.push(text);
            }
            self.files.insert(path);
        }
        Ok(())
    }

    fn package_scripts(
        &mut self,
        arguments: &[String],
        operands: &[&str],
    ) -> Result<(), StoreError> {
        if arguments
            .iter()
            .any(|it| matches!(it.as_str(), "-r" | "--recursive" | "--workspaces" | "workspaces"))
        {
            for path in self.changed.iter().map(|it| it.unescaped()) {
                path.match_indices('/')
                    .filter_map(|(end, _)| path.get(..end))
                    .for_each(|it| self.add_folder(it.to_owned()));
            }
        }
        let names = operands.iter().map(|name| if *name == "t" { "test" } else { name });
        let names: Vec<_> =
            names.flat_map(|name| ["pre", "", "post"].map(|it| format!("{it}{name}"))).collect();
        for (_, text) in self.read_all(["package.json"])? {
            let manifest: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
            let scripts =
                names.iter().filter_map(|name| manifest.get("scripts")?.get(name)?.as_str());
            self.unread.extend(scripts.map(str::to_owned));
        }
        // It also runs the programs of packages.
        self.unread.push(operands.join(" "));
        Ok(())
    }

    /// The files that a JavaScript runner's configuration has it load before the tests.
    fn set_up_files(&mut self, loaded: &[&str]) -> Result<(), StoreError> {
        static KEY: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(setupFiles[A-Za-z]*|globalSetup|globalTeardown|testEnvironment|require)["']? *: *(\[[^\]]*\]|[^,\n]+)"#,
            )
        });
        for (path, text) in self.read_all(RUNNER_SETTINGS.iter().chain(loaded))? {
            for (_, [key, value]) in KEY.captures_iter(&text).map(|it| it.extract()) {
                let files = value.split(['"', '\'', '[', ']', ',', ' ', '\n']);
                let files = files
                    .filter(|it| !it.is_empty() && (key != "require" || path.contains("mocha")));
                files.for_each(|file| self.load(file.trim_start_matches("<rootDir>/")));
            }
        }
        Ok(())
    }

    fn load(&mut self, file: &str) {
        for path in self.places(file) {
            self.files.extend([format!("{path}.js"), path]);
        }
    }

    fn enter(&mut self, folder: &str) {
        self.places(folder).into_iter().for_each(|folder| self.add_folder(folder));
    }

    fn add_folder(&mut self, folder: String) {
        self.folders.extend(Some(folder).filter(|_| self.folders.len() < FOLDERS_MAX));
    }

    /// The paths in the tree that a relative path could mean.
    fn places(&self, relative: &str) -> BTreeSet<String> {
        self.folders.iter().filter_map(|folder| joined(folder, relative)).collect()
    }

    /// The path and the text of each file that one of `names` could mean. A link gives its target's.
    fn read_all(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<(String, String)>, StoreError> {
        let file_at =
            |path: &str| self.store.file_at(self.tree, &RepoPath::from_bytes(path.as_bytes()));
        let mut texts = Vec::new();
        for mut path in names.into_iter().flat_map(|name| self.places(name.as_ref())) {
            if let Some(link) = file_at(&path)?.filter(|file| file.mode == Mode::Symlink) {
                let target = String::from_utf8_lossy(&self.store.read_blob(link.id)?).into_owned();
                path = joined(&format!("{path}/.."), &target).unwrap_or(path);
            }
            let bytes = self.store.text(file_at(&path)?)?;
            let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
            texts.extend((!text.is_empty()).then_some((path, text)));
        }
        Ok(texts)
    }
}

/// `None` if it leads out of the tree.
fn joined(folder: &str, relative: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(relative.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
    }
    (!relative.starts_with('/')).then(|| names.join("/"))
}
