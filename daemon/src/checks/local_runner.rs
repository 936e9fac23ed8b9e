//! The policy's commands, run on one tree.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use lonca_core::policy::Config;
use lonca_core::{Check, Evidence, ObjectId, Openings, Sandbox};
use lonca_store::Store;
use parking_lot::Mutex;

use super::{CheckResults, Workdir};
use crate::base::files::Folder;
use crate::base::{AtPath, Error, ErrorKind};
use crate::sandbox::process::{self, Ended};
use crate::sandbox::{self, Admission, PortForwards, SandboxSpec, Toolchains};

/// What a checkout has installed for itself. A tree that has no such folder reads the checkout's.
const BORROWED: [&str; 3] = [".venv", "venv", "node_modules"];
/// With less room than this, a failure says nothing about the tree.
const FREE_BYTES_MIN: u64 = 64 << 20;
/// A tool that runs out of room often removes what it had half written.
const FREE_BYTES_AFTER_CLEAN_UP: u64 = 2 << 30;

/// All that a run of the checks depends on beside its tree.
pub(crate) struct LocalRunner<'a> {
    pub(crate) config: &'a Config,
    pub(crate) toolchains: Toolchains,
    /// The `lonca` program, which a sandbox with port forwards needs.
    pub(crate) program: Option<&'a Path>,
    /// Is told of each command as it starts, and which attempt it is.
    pub(crate) on_start: &'a dyn Fn(Check, u32),
    pub(crate) is_wanted: &'a dyn Fn() -> bool,
}

impl LocalRunner<'_> {
    /// An error says nothing about the tree. `Outdated` means that the run of the checks was not wanted any more.
    pub(crate) fn run(
        &self,
        workdir: &mut Workdir,
        store: &Store,
        tree: ObjectId,
    ) -> Result<CheckResults, Error> {
        let verification = &self.config.verification;
        let sandbox = match sandbox::probe() {
            Ok(()) => Sandbox::Bubblewrap,
            Err(cause) if verification.require_sandbox => {
                return Err(
                    ErrorKind::Failed.error(format!("the policy requires a sandbox, and {cause}"))
                );
            }
            Err(_) => Sandbox::None,
        };
        workdir.set_up(store, tree, &verification.caches)?;
        let uses_cargo = workdir.tree().join("Cargo.toml").exists()
            || verification.checks().any(|(_, command)| command.contains("cargo"));
        if uses_cargo {
            self.toolchains
                .lend_crates(&workdir.home(), sandbox == Sandbox::Bubblewrap)
                .at(&workdir.home())?;
        }
        let borrowed = self.borrowed(workdir, sandbox)?;
        let mut results = CheckResults::default();
        for (check, command) in verification.checks() {
            for attempt in 1..=1 + u32::from(verification.retries) {
                (self.on_start)(check, attempt);
                let Ended { exit, duration, output } =
                    self.run_one(workdir, sandbox, &borrowed, check, command)?;
                if exit != Some(0) {
                    require_room(&workdir.tree(), &output)?;
                }
                let run = Evidence {
                    check,
                    tree,
                    command: command.to_owned(),
                    exit,
                    duration_ms: duration.into(),
                    sandbox,
                    openings: self.openings(check),
                    output: ObjectId::default(),
                };
                results.0.push((run, output));
                if results.passed() {
                    break;
                }
            }
            if !results.passed() {
                break;
            }
        }
        Ok(results)
    }

    /// Makes a place in the tree for each folder to borrow from the checkout, and returns their names.
    fn borrowed(&self, workdir: &Workdir, sandbox: Sandbox) -> Result<Vec<&'static str>, Error> {
        let (tree, mut names) = (Folder::new(workdir.tree()), Vec::new());
        for name in BORROWED {
            let is_cache =
                name.parse().is_ok_and(|it| self.config.verification.caches.contains(&it));
            let own = self.toolchains.checkout.as_ref().map(|checkout| checkout.join(name));
            if let Some(own) = own.filter(|own| own.is_dir() && !is_cache)
                && tree.join(name).symlink_metadata().is_err()
            {
                match sandbox {
                    Sandbox::Bubblewrap => tree.make_folder(name.as_ref()).map(drop),
                    Sandbox::None => tree.link(name.as_ref(), &own),
                }
                .at(&workdir.tree())?;
                names.push(name);
            }
        }
        Ok(names)
    }

    fn run_one(
        &self,
        workdir: &Workdir,
        sandbox: Sandbox,
        borrowed: &[&str],
        check: Check,
        command: &str,
    ) -> Result<Ended, Error> {
        // The first line of output tells a command that failed from a sandbox that never started.
        let words = ["/bin/sh", "-c", r#"printf '$ %s\n' "$0"; exec /bin/sh -c "$0""#, command]
            .map(OsString::from);
        let refused = Arc::new(Mutex::new(BTreeSet::new()));
        let mut forwards = PortForwards::new().at("/tmp".as_ref())?;
        let mut process = if sandbox == Sandbox::Bubblewrap {
            self.open_forwards(&mut forwards, check, &refused).at("/tmp".as_ref())?;
            self.in_sandbox(workdir, borrowed, &forwards, &words)?
        } else {
            let [shell, arguments @ ..] = &words;
            let mut process = Command::new(shell);
            process.args(arguments).current_dir(workdir.tree());
            process.env_clear().envs(self.toolchains.environment(&workdir.home()));
            process
        };
        process.env("CI", "true");
        let limit = Duration::from_secs(self.config.verification.timeout_seconds.get().into());
        let ended = process::run(process, limit, self.is_wanted).at("the check".as_ref())?;
        let mut ended = ended.ok_or(ErrorKind::Outdated.error("the check was cut short"))?;
        if !ended.output.starts_with(b"$ ") {
            let said = String::from_utf8_lossy(&ended.output);
            return Err(
                ErrorKind::Failed.error(format!("the sandbox did not start: {}", said.trim()))
            );
        }
        for refusal in refused.lock().iter() {
            ended.output.extend(format!("[{refusal}]\n").bytes());
        }
        Ok(ended)
    }

    fn open_forwards(
        &self,
        forwards: &mut PortForwards,
        check: Check,
        refused: &Arc<Mutex<BTreeSet<String>>>,
    ) -> std::io::Result<()> {
        const REFUSALS_SHOWN_MAX: usize = 20;
        self.config.sandbox.services.values().try_for_each(|port| forwards.service(port.get()))?;
        if check != Check::Prepare {
            return Ok(());
        }
        let (hosts, refused) =
            (self.config.verification.prepare_hosts.clone(), Arc::clone(refused));
        forwards.proxy(move |host, port| {
            Admission::by(&hosts, host, port).unwrap_or_else(|| {
                let why = format!("{host}:{port} is not in `[verification] prepare_hosts`");
                let mut refused = refused.lock();
                if refused.len() < REFUSALS_SHOWN_MAX {
                    refused.insert(why.clone());
                }
                Admission::Refused(why)
            })
        })
    }

    /// The tree takes the checkout's place, so that what was installed for that path finds it.
    fn in_sandbox(
        &self,
        workdir: &Workdir,
        borrowed: &[&str],
        forwards: &PortForwards,
        words: &[OsString],
    ) -> Result<Command, Error> {
        let mut spec = SandboxSpec::new(&self.toolchains, &workdir.home());
        let checkout = self.toolchains.checkout.as_ref();
        let place = checkout.filter(|checkout| !self.toolchains.user_home().starts_with(checkout));
        let place = place.cloned().unwrap_or_else(|| PathBuf::from("/lonca/tree"));
        spec.writable(&workdir.tree(), &place);
        for (checkout, name) in checkout.into_iter().cycle().zip(borrowed) {
            spec.readable(&checkout.join(name), &place.join(name));
        }
        if !forwards.is_empty() {
            let missing = || ErrorKind::Failed.error("this daemon cannot give a sandbox a network");
            forwards.fit(&mut spec, self.program.ok_or_else(missing)?);
        }
        Ok(spec.command(&place, words))
    }

    fn openings(&self, check: Check) -> Openings {
        let hosts =
            self.config.verification.prepare_hosts.iter().filter(|_| check == Check::Prepare);
        Openings {
            env: self.toolchains.passed(),
            services: self.config.sandbox.services.keys().map(ToString::to_string).collect(),
            hosts: hosts.map(ToString::to_string).collect(),
        }
    }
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
