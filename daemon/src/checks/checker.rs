//! What carries out the orders of one slot, in the daemon or in a runner.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use lonca_core::policy::Problem;
use lonca_core::{Name, RepoPath, Sandbox};
use lonca_store::Store;

use super::attempts::Attempts;
use super::workdir::Workdir;
use super::{Outcome, Progress};
use crate::base::{AtPath, Error, ErrorKind, Home};
use crate::protocol::{Job, Purpose, Setting};
use crate::sandbox::{self, Toolchains};

/// What the machine that runs the checks gives them.
#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) home: Home,
    pub(crate) repo: Name,
    /// The `lonca` program, which a sandbox with port forwards needs.
    pub(crate) program: Option<PathBuf>,
    /// The checkout to take tags and submodules from, in place of the one that was saved.
    pub(crate) checkout: Option<PathBuf>,
    /// Whether a human's consent to runs without a sandbox counts here.
    pub(crate) heeds_waiver: bool,
}

pub(crate) struct Checker {
    machine: Machine,
    workdir: Workdir,
}

impl Checker {
    /// One that works in `folder`, which no other does meanwhile.
    pub(crate) fn new(machine: Machine, folder: PathBuf) -> Self {
        Self { machine, workdir: Workdir::open(folder) }
    }

    /// An error says nothing about the tree. `Outdated` means that the run was cancelled.
    pub(crate) fn check(
        &mut self,
        store: &Store,
        setting: &Setting,
        job: &Job,
        progress: &Progress,
    ) -> Result<Outcome, Error> {
        let mut config = setting.policy.config().map_err(unreadable)?;
        if job.purpose == Purpose::Withheld {
            config.sandbox.env.clear();
            config.sandbox.services.clear();
            config.sandbox.read_only.clear();
        }
        let Machine { home, repo, program, checkout, .. } = &self.machine;
        let toolchains = match checkout {
            Some(_) => Toolchains::detect(home, checkout.clone()),
            None => Toolchains::load(home, repo),
        };
        let attempts = Attempts {
            setting,
            job,
            sandbox: self.sandbox(config.verification.require_sandbox)?,
            config: &config,
            config_v2: &setting.policy.config_v2().map_err(unreadable)?,
            toolchains: toolchains.or_own_values(&config.sandbox).under(&config.sandbox),
            program: program.as_deref(),
            progress,
        };
        self.workdir.label_caches(&setting.caches)?;
        let set_aside = job.is_cold.then(|| self.workdir.set_caches_aside());
        let was_warm = self.workdir.is_warm();
        let results = attempts.run(&mut self.workdir, store);
        set_aside.into_iter().for_each(|caches| self.workdir.put_back(caches));
        let results = results?;
        let files = if results.passed() { self.collect(job)? } else { BTreeMap::new() };
        Ok(Outcome { results, files, was_warm })
    }

    pub(crate) fn keep_caches(&mut self, setting: &Setting) {
        let kept = setting.policy.config().map_err(unreadable).and_then(|config| {
            self.workdir.label_caches(&setting.caches)?;
            self.workdir.keep(&config.verification.caches).at(&self.workdir.tree())
        });
        if let Err(error) = kept {
            let repo = &self.machine.repo;
            tracing::warn!("cannot keep the caches of {repo}, so the next run is cold: {error}");
            // Half a copy may have filled the disk.
            drop(self.workdir.clear_caches());
        }
        self.workdir.sweep();
    }

    fn sandbox(&self, is_required: bool) -> Result<Sandbox, Error> {
        let Err(cause) = sandbox::probe() else { return Ok(Sandbox::Bubblewrap) };
        let Machine { home, repo, heeds_waiver, .. } = &self.machine;
        let message = if is_required {
            format!("the policy requires a sandbox, and {cause}")
        } else if !heeds_waiver {
            format!("a runner needs a sandbox, and {cause}")
        } else if home.sandbox_waiver(repo).exists() {
            return Ok(Sandbox::None);
        } else {
            format!(
                "checks need a sandbox until a human runs `lonca check --without-sandbox`, and {cause}"
            )
        };
        Err(ErrorKind::Failed.error(message))
    }

    fn collect(&self, job: &Job) -> Result<BTreeMap<RepoPath, Vec<u8>>, Error> {
        let mut files = BTreeMap::new();
        for path in &job.collect {
            let root = self.workdir.tree().canonicalize().at(&self.workdir.tree())?;
            // The sandbox could have left a link to any file of this machine.
            let file = root.join(path.unescaped());
            if file.canonicalize().is_ok_and(|real| real == file && real.is_file()) {
                files.insert(path.clone(), fs::read(&file).at(&file)?);
            }
        }
        Ok(files)
    }
}

fn unreadable(problem: Problem) -> Error {
    ErrorKind::Failed.error(format!("cannot read the policy, so upgrade Lonca here: {problem}"))
}
