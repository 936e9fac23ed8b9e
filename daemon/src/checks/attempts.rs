//! The policy's commands, run on one commit.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lonca_core::policy::{Config, ConfigV2};
use lonca_core::{Check, Evidence, Format, ObjectId, RepoPath, Sandbox};
use lonca_store::{Ending, Report, Store};

use super::confinement::{Confined, Confinement};
use super::reports::ReportFolder;
use super::sources::Sources;
use super::{CheckResults, CheckRun, Progress, Workdir};
use crate::base::files::Folder;
use crate::base::{AtPath, Error, ErrorKind};
use crate::checkout::UsersCopies;
use crate::protocol::{Job, JobStep, Purpose, Setting};
use crate::sandbox::process::{self, Ended};
use crate::sandbox::{Overrun, Toolchains, Watch};

/// With less room than this, a failure says nothing about the tree.
const FREE_BYTES_MIN: u64 = 64 << 20;
/// A tool that runs out of room often removes what it had half written.
const FREE_BYTES_AFTER_CLEAN_UP: u64 = 2 << 30;
const MISSING_SHOWN_MAX: usize = 10;
const FAILED_SHOWN_MAX: usize = 5;

/// The attempts at one job, with all that they depend on.
pub(super) struct Attempts<'a> {
    pub(super) setting: &'a Setting,
    pub(super) job: &'a Job,
    pub(super) sandbox: Sandbox,
    /// The policy's, less what is withheld.
    pub(super) config: &'a Config,
    pub(super) config_v2: &'a ConfigV2,
    pub(super) toolchains: Toolchains,
    /// The `lonca` program, which a sandbox with port forwards needs.
    pub(super) program: Option<&'a Path>,
    pub(super) progress: &'a Progress,
}

impl Attempts<'_> {
    pub(super) fn run(&self, workdir: &mut Workdir, store: &Store) -> Result<CheckResults, Error> {
        let (job, users) = (self.job, UsersCopies::of(self.toolchains.checkout.as_deref()));
        let sources = Sources::gather(store, self.setting, job.commit, workdir.history(), &users)?;
        let confinement = Confinement {
            sandbox: self.sandbox,
            config: self.config,
            toolchains: &self.toolchains,
            program: self.program,
            uses_cargo: sources.files.contains_key(Path::new("Cargo.toml"))
                || job.checks.iter().any(|(_, command)| command.contains("cargo")),
            is_repeat: job.purpose == Purpose::Repeat,
        };
        let mut results = CheckResults::default();
        for attempt in 1..=job.attempts {
            let last = self.attempt(workdir, &sources, &confinement, attempt);
            let has_passed = last.as_ref().is_ok_and(CheckResults::passed);
            // It may have filled the disk that the verdict is to be written to.
            if !has_passed {
                workdir.sweep();
            }
            results = results.followed_by(last?);
            if has_passed {
                break;
            }
        }
        Ok(results)
    }

    fn attempt(
        &self,
        workdir: &mut Workdir,
        sources: &Sources,
        confinement: &Confinement,
        attempt: u32,
    ) -> Result<CheckResults, Error> {
        let Self { job, setting, .. } = *self;
        self.progress.is_wanted().then_some(()).ok_or_else(cut_short)?;
        workdir.set_up(sources, &confinement.config.verification.caches)?;
        if job.purpose != Purpose::Withheld {
            self.copy_ignored_files(&workdir.tree())?;
        }
        let (borrowed, tree) = (confinement.borrow(workdir)?, sources.objects.tree_of(job.commit)?);
        let mut results = CheckResults::default();
        for (check, command) in job.checks.iter().map(|(check, it)| (*check, it.as_str())) {
            self.progress.report(Some(JobStep { check, attempt }), String::new());
            // The first line of output tells a command that failed from a sandbox that never started.
            let words = ["/bin/sh", "-c", r#"printf '$ %s\n' "$0"; exec /bin/sh -c "$0""#, command];
            let (settings, folder) = (&self.config_v2.tests, workdir.scratch("reports"));
            let has_tests = check != Check::Prepare && Format::V2 <= setting.format;
            let reports =
                has_tests.then(|| ReportFolder::create(folder.clone())).transpose().at(&folder)?;
            let asked_for =
                reports.as_ref().filter(|_| settings.ask_runners).map(ReportFolder::path);
            let confined = confinement.confine(
                workdir,
                &borrowed,
                check,
                &words.map(OsString::from),
                asked_for,
            )?;
            let Ended { exit, duration, mut output, whole_output, .. } =
                self.run_one(workdir, confined, reports.as_ref())?;
            let report = reports
                .filter(|_| exit.is_some())
                .and_then(|it| it.read(&workdir.tree(), &settings.reports, &whole_output));
            report.iter().for_each(|report| output.extend(self.failed_tests(report).bytes()));
            if exit != Some(0) {
                require_room(&workdir.tree(), &output)?;
                for missing in sources.missing.iter().take(MISSING_SHOWN_MAX) {
                    output.extend(format!("[{missing}]\n").bytes());
                }
            }
            let evidence = Evidence {
                check,
                tree,
                command: command.to_owned(),
                exit,
                duration_ms: duration.into(),
                sandbox: confinement.sandbox,
                openings: confinement.openings(check),
                output: ObjectId::default(),
            };
            results.0.push(CheckRun::new(
                evidence,
                output,
                report.map(Arc::new),
                &setting.quarantine,
            ));
            // Trunk's result is needed for every named check, since each is for other changes.
            let goes_on = match job.purpose {
                Purpose::Comparison => check != Check::Prepare,
                _ => job.is_of_trunk && matches!(check, Check::Named(_)),
            };
            if results.fails(check) && !goes_on {
                break;
            }
        }
        Ok(results)
    }

    /// A line for each of the first tests that failed. The end of an output is what people are shown.
    fn failed_tests(&self, report: &Report) -> String {
        let failed = report.iter().filter_map(|(test, ending)| {
            let Ending::Failed(message) = ending else { return None };
            let excuse =
                if self.setting.quarantine.contains(test) { ", in quarantine" } else { "" };
            Some(format!("[failed{excuse}: {}]\n", format!("{test}  {message}").trim_end()))
        });
        failed.take(FAILED_SHOWN_MAX).collect()
    }

    /// A file that the tree has itself is not replaced.
    fn copy_ignored_files(&self, tree: &Path) -> Result<(), Error> {
        let Some(checkout) = &self.toolchains.checkout else { return Ok(()) };
        let named = &self.config_v2.verification.copy;
        for path in &self.toolchains.copied {
            if named.contains(&RepoPath::from_bytes(path.as_os_str().as_bytes()))
                && tree.join(path).symlink_metadata().is_err()
            {
                Folder::new(tree).copy_all(&checkout.join(path), path).at(&checkout.join(path))?;
            }
        }
        Ok(())
    }

    fn run_one(
        &self,
        workdir: &Workdir,
        confined: Confined,
        reports: Option<&ReportFolder>,
    ) -> Result<Ended, Error> {
        let Confined { command, forwards: _open_until_the_end, refusals } = confined;
        let limit = Duration::from_secs(self.config.verification.timeout_seconds.get().into());
        let limit = self.job.limit_ms.map_or(limit, |own| limit.min(own.into()));
        let while_waiting = || {
            reports.inspect(|folder| folder.make_room());
            self.progress.is_wanted()
        };
        let watch = Watch::new(self.config_v2.limits, vec![workdir.scratch("")]).expendable();
        let ended = process::run(command, limit, watch, &self.progress.output, &while_waiting)
            .at("the check".as_ref())?;
        let mut ended = ended.ok_or_else(cut_short)?;
        // Something else may have filled it.
        if let Some(full @ Overrun::DiskFull(_)) = &ended.overrun {
            return Err(ErrorKind::Failed.error(format!("a check was ended, since {full}")));
        }
        if !ended.output.starts_with(b"$ ") {
            let said = String::from_utf8_lossy(&ended.output);
            return Err(
                ErrorKind::Failed.error(format!("the sandbox did not start: {}", said.trim()))
            );
        }
        for refusal in refusals.lock().iter() {
            ended.output.extend(format!("[{refusal}]\n").bytes());
        }
        Ok(ended)
    }
}

fn cut_short() -> Error {
    ErrorKind::Outdated.error("the check was cut short")
}

fn require_room(folder: &Path, output: &[u8]) -> Result<(), Error> {
    let disk = rustix::fs::statvfs(folder).map_err(std::io::Error::from).at(folder)?;
    let has_said_so = String::from_utf8_lossy(output).contains("No space left on device");
    let needed = if has_said_so { FREE_BYTES_AFTER_CLEAN_UP } else { FREE_BYTES_MIN };
    if disk.f_bavail.saturating_mul(disk.f_frsize) < needed {
        return Err(ErrorKind::Failed.error(format!("the disk of {} is full", folder.display())));
    }
    Ok(())
}
