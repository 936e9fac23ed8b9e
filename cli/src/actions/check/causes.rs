//! Why trunk is red in the sandbox, if it is green on the user's machine. Each guess is something that
//! the output names, that this machine has, and that the sandbox was not given.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lonca_core::{Check, Policy, Sandbox};
use lonca_daemon::protocol::Run;
use lonca_daemon::sandbox::{HOME, SandboxSpec, Toolchains};

use crate::base::program::find_program;
use crate::git;
use crate::workspace::projects::is_env_file;
use crate::workspace::{ignored_paths, plain_path};

/// How tools say that a file is not there, in lower case.
const MISSING: [&str; 7] =
    ["no such file", "not found", "enoent", "cannot", "can't", "could not", "not exist"];
const NO_NETWORK: [&str; 8] = [
    "could not resolve",
    "name resolution",
    "name or service not known",
    "enotfound",
    "eai_again",
    "unknownhost",
    "network is unreachable",
    "dial tcp",
];
const REFUSED: [&str; 4] =
    ["connection refused", "econnrefused", "couldn't connect", "failed to connect"];
/// A shell sets these by itself, or no test needs them.
const ORDINARY_VARIABLES: [&str; 8] =
    ["PWD", "OLDPWD", "SHELL", "SHLVL", "TERM", "NAME", "EDITOR", "NO_COLOR"];
const EACH_KIND_MAX: usize = 3;

struct Failure<'a> {
    check: Check,
    /// The command and all that it printed.
    text: &'a str,
    policy: &'a Policy,
    toolchains: &'a Toolchains,
    /// What the checkout has and ignores, and the tree did not get.
    ignored: &'a [PathBuf],
}

pub(super) fn find(
    runs: &[Run],
    policy: &Policy,
    toolchains: &Toolchains,
    is_apart: bool,
) -> Vec<String> {
    let failures = Run::failures(runs);
    let checkout = toolchains.checkout.iter().filter(|_| !failures.is_empty());
    let mut ignored: Vec<PathBuf> = checkout.flat_map(|it| ignored_paths(it)).flatten().collect();
    let made_there = |it: &Path| {
        it.ends_with("node_modules") || it.ends_with("__pycache__") || it.ends_with(".venv")
    };
    ignored.retain(|it| {
        let given = [&policy.config_v2().verification.copy, &policy.config().verification.caches];
        !made_there(it) && !given.iter().any(|set| set.contains(&plain_path(it)))
    });
    let mut causes = Vec::new();
    for Run { evidence, text } in failures {
        let it = Failure { check: evidence.check, text, policy, toolchains, ignored: &ignored };
        let mut found = vec![it.programs(), it.ignored_files(), it.variables(&it.words())];
        if evidence.sandbox != Sandbox::None {
            found.extend([it.hosts(), it.services(), it.files_elsewhere()]);
        }
        if found.iter().all(Vec::is_empty) {
            found.push(it.unnamed());
        }
        for cause in found.into_iter().flat_map(|it| it.into_iter().take(EACH_KIND_MAX)) {
            if !causes.contains(&cause) {
                causes.push(cause);
            }
        }
    }
    causes.extend((is_apart && !Run::failures(runs).is_empty()).then(|| {
        "a hardened daemon or a server has its own toolchains and settings, and cannot read your checkout's \
         tags, submodules or ignored files"
            .to_owned()
    }));
    causes
}

impl Failure<'_> {
    fn words(&self) -> BTreeSet<&str> {
        self.text.split(|it: char| !it.is_alphanumeric() && it != '_').collect()
    }

    /// The paths on the lines that say that something is missing.
    fn missing_paths(&self) -> BTreeSet<&Path> {
        let is_separator = |it: char| it.is_whitespace() || "\"'`:,;()[]".contains(it);
        let lines = self.text.lines().filter(|line| says(line, &MISSING));
        lines
            .flat_map(|line| line.split(is_separator))
            .filter(|it| !it.is_empty())
            .map(Path::new)
            .collect()
    }

    fn programs(&self) -> Vec<String> {
        let name = |line: &str| {
            let start =
                line.strip_suffix(": not found").or(line.strip_suffix(": command not found"))?;
            Some(start.rsplit(": ").next()?.to_owned()).filter(|name| !name.contains('/'))
        };
        let cause =
            |name: String| match find_program(&name).map(|it| it.canonicalize().unwrap_or(it)) {
                Ok(path) => format!(
                    "the sandbox lacks the program {name}, which is at {}; put its folder in \
                 `[sandbox] read_only` and on your PATH, or install it in `[verification] prepare`",
                    path.display()
                ),
                Err(_) => format!(
                    "the program {name} is not on this shell's PATH either; install it and run \
                 `lonca check`, or install it in `[verification] prepare`"
                ),
            };
        self.text.lines().filter_map(name).collect::<BTreeSet<_>>().into_iter().map(cause).collect()
    }

    fn ignored_files(&self) -> Vec<String> {
        let (missing, checkout) = (self.missing_paths(), self.toolchains.checkout.as_deref());
        let is_named = |ignored: &&PathBuf| {
            missing.iter().any(|path| {
                let path = checkout.and_then(|it| path.strip_prefix(it).ok()).unwrap_or(path);
                let path = path.strip_prefix(".").unwrap_or(path);
                path.starts_with(ignored) || (path.file_name().is_some() && ignored.ends_with(path))
            })
        };
        self.ignored.iter().filter(is_named).map(|it| copy_advice(it)).collect()
    }

    fn files_elsewhere(&self) -> Vec<String> {
        let toolchains = self.toolchains;
        let cause = |path: &Path| {
            let in_home = path.strip_prefix(HOME).ok();
            let own = in_home.map_or(path.to_owned(), |it| toolchains.user_home().join(it));
            let real = own.canonicalize().ok().filter(|_| own.is_absolute())?;
            let is_shown = toolchains.shows(&own) || SandboxSpec::shows_by_default(&own);
            let is_in_checkout = toolchains.checkout.as_ref().is_some_and(|it| own.starts_with(it));
            let elsewhere = in_home.map(|_| ", at that path and not in the sandbox's own home");
            (!is_shown && !is_in_checkout && !toolchains.would_expose(&real)).then(|| {
                format!(
                    "the sandbox cannot read {0}; `[sandbox] read_only = [\"{0}\"]` shows it{1}",
                    own.display(),
                    elsewhere.unwrap_or_default()
                )
            })
        };
        self.missing_paths().into_iter().filter_map(cause).collect()
    }

    /// Those of this shell that the sandbox lacks, and that are among `words`.
    fn variables(&self, words: &BTreeSet<&str>) -> Vec<String> {
        let named = self.withheld_variables().into_iter().filter(|it| words.contains(it.as_str()));
        let cause = |name| {
            format!(
                "checks do not get your variable {name}; `[sandbox] env = [\"{name}\"]` passes it"
            )
        };
        named.map(cause).collect()
    }

    fn withheld_variables(&self) -> BTreeSet<String> {
        let given = self.toolchains.environment(HOME.as_ref());
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let is_withheld = |name: &String| {
            name.len() > 2
                && *name == name.to_uppercase()
                && !name.ends_with("_PROXY")
                && !given.contains_key(name)
                && !ORDINARY_VARIABLES.contains(&name.as_str())
        };
        names.filter(is_withheld).collect()
    }

    fn hosts(&self) -> Vec<String> {
        let refused = |line: &str| {
            let host = line
                .strip_prefix('[')?
                .strip_suffix(" is not in `[verification] prepare_hosts`]")?;
            let host = host.trim_end_matches(":443").trim_end_matches(":80");
            Some(format!(
                "`prepare` may not reach {host}; add it to `[verification] prepare_hosts`"
            ))
        };
        let mut causes: Vec<String> = self.text.lines().filter_map(refused).collect();
        if self.check != Check::Prepare && says(self.text, &NO_NETWORK) {
            causes.push(format!(
                "`{}` has no network; fetch what it needs in `[verification] prepare`, from the hosts \
                 of `prepare_hosts`",
                self.check
            ));
        }
        if self.check == Check::Prepare
            && says(self.text, &["401", "unauthorized", "authentication"])
        {
            causes.extend_from_slice(self.toolchains.registries().left_out());
        }
        causes
    }

    fn services(&self) -> Vec<String> {
        let Some(line) = self.text.lines().find(|line| says(line, &REFUSED)) else {
            return Vec::new();
        };
        let open = &self.policy.config().sandbox.services;
        let after =
            line.split("port ").skip(1).chain(line.split("port=").skip(1)).chain(line.rsplit(':'));
        let mut ports = after
            .filter_map(|it| it.split(|it: char| !it.is_ascii_digit()).next()?.parse::<u16>().ok());
        let port = ports.find(|port| *port >= 80);
        if port.is_some_and(|port| open.values().any(|it| it.get() == port)) {
            return Vec::new();
        }
        vec![format!(
            "the sandbox has a loopback of its own; `[sandbox] services = {{ NAME = {} }}` leads to \
             a server on this machine",
            port.map_or("PORT".to_owned(), |port| port.to_string())
        )]
    }

    /// What tests often need without saying so: a `.env`, or a variable that the project's files name.
    fn unnamed(&self) -> Vec<String> {
        let mut causes: Vec<String> =
            self.ignored.iter().filter(|it| is_env_file(it)).map(|it| copy_advice(it)).collect();
        let (Some(checkout), names) = (&self.toolchains.checkout, self.withheld_variables()) else {
            return causes;
        };
        let mut search = vec!["grep", "-I", "-h", "-o", "-w", "-F"];
        search.extend(names.iter().flat_map(|name| ["-e", name]));
        if !names.is_empty() {
            let found = git::ask(checkout, &search).unwrap_or_default();
            causes.extend(self.variables(&found.lines().collect()));
        }
        causes
    }
}

fn says(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn copy_advice(path: &Path) -> String {
    format!(
        "checks do not get your ignored {0}; `[verification] copy = [\"{0}\"]` gives it to them. \
         Their output is stored, and may be pushed",
        path.display()
    )
}
