//! What stands between the commands of one attempt and the machine.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use lonca_core::policy::{Config, HostPattern};
use lonca_core::{Check, Openings, Sandbox};
use parking_lot::Mutex;

use super::{Workdir, reports};
use crate::base::files::Folder;
use crate::base::{AtPath, Error, ErrorKind};
use crate::sandbox::{Admission, PortForwards, SandboxSpec, Toolchains};

/// What a checkout has installed for itself. A tree that has no such folder reads the checkout's.
const BORROWED: [&str; 3] = [".venv", "venv", "node_modules"];
const REPORTS: &str = "/lonca/reports";
const REFUSALS_SHOWN_MAX: usize = 20;

pub(super) struct Confinement<'a> {
    pub(super) sandbox: Sandbox,
    pub(super) config: &'a Config,
    pub(super) toolchains: &'a Toolchains,
    /// The `lonca` program, which a sandbox with port forwards needs.
    pub(super) program: Option<&'a Path>,
    pub(super) uses_cargo: bool,
    /// Whether the tests have run on this tree before, and must not be answered from a cache.
    pub(super) is_repeat: bool,
}

/// A command that is ready to start, and its ways out.
pub(super) struct Confined {
    pub(super) command: Command,
    pub(super) forwards: PortForwards,
    /// Why the proxy has refused each host.
    pub(super) refusals: Arc<Mutex<BTreeSet<String>>>,
}

impl Confinement<'_> {
    /// Makes a place in the tree for each folder to borrow from the checkout, and returns their names.
    pub(super) fn borrow(&self, workdir: &Workdir) -> Result<Vec<&'static str>, Error> {
        let (tree, mut names) = (Folder::new(workdir.tree()), Vec::new());
        for name in BORROWED {
            let is_cache =
                name.parse().is_ok_and(|it| self.config.verification.caches.contains(&it));
            let own = self.toolchains.checkout.as_ref().map(|checkout| checkout.join(name));
            if let Some(own) = own.filter(|own| own.is_dir() && !is_cache)
                && tree.join(name).symlink_metadata().is_err()
            {
                match self.sandbox {
                    Sandbox::Bubblewrap => tree.make_folder(name.as_ref()).map(drop),
                    Sandbox::None => tree.link(name.as_ref(), &own),
                }
                .at(&workdir.tree())?;
                names.push(name);
            }
        }
        Ok(names)
    }

    pub(super) fn confine(
        &self,
        workdir: &Workdir,
        borrowed: &[&str],
        check: Check,
        words: &[OsString; 4],
        reports: Option<&Path>,
    ) -> Result<Confined, Error> {
        let (refusals, home) = (Arc::default(), workdir.home());
        let mut forwards = PortForwards::new().at("/tmp".as_ref())?;
        let mut command = if self.sandbox == Sandbox::Bubblewrap {
            self.open_forwards(&mut forwards, check, &refusals).at("/tmp".as_ref())?;
            self.in_sandbox(workdir, borrowed, &forwards, words, reports)?
        } else {
            self.toolchains.registries.write_files(&Folder::new(&home)).at(&home)?;
            self.uses_cargo
                .then(|| self.toolchains.lend_crates(&home, false))
                .transpose()
                .at(&home)?;
            let [shell, arguments @ ..] = words;
            let mut command = Command::new(shell);
            command.args(arguments).current_dir(workdir.tree());
            let mut env = self.toolchains.environment(&home);
            reports.inspect(|folder| reports::ask_runners(&mut env, folder, self.is_repeat));
            command.env_clear().envs(env);
            command.envs(self.toolchains.upstream.variables());
            command
        };
        command.env("CI", "true");
        Ok(Confined { command, forwards, refusals })
    }

    pub(super) fn openings(&self, check: Check) -> Openings {
        Openings {
            env: self.toolchains.passed(),
            services: self.config.sandbox.services.keys().map(ToString::to_string).collect(),
            hosts: self.hosts(check).iter().map(ToString::to_string).collect(),
        }
    }

    fn hosts(&self, check: Check) -> Vec<HostPattern> {
        let listed =
            Some(&self.config.verification.prepare_hosts).filter(|_| check == Check::Prepare);
        listed.map(|listed| self.toolchains.registries.with_mirrors(listed)).unwrap_or_default()
    }

    fn open_forwards(
        &self,
        forwards: &mut PortForwards,
        check: Check,
        refusals: &Arc<Mutex<BTreeSet<String>>>,
    ) -> std::io::Result<()> {
        self.config.sandbox.services.values().try_for_each(|port| forwards.service(port.get()))?;
        if check != Check::Prepare {
            return Ok(());
        }
        let (hosts, refusals) = (self.hosts(check), Arc::clone(refusals));
        let has_network = !hosts.is_empty();
        // Without hosts the proxy only names what it refuses, which an embedded daemon can do without.
        if !has_network && self.program.is_none() {
            return Ok(());
        }
        let admit = move |host: &str, port| {
            Admission::by(&hosts, host, port).unwrap_or_else(|| {
                let why = format!("{host}:{port} is not in `[verification] prepare_hosts`");
                let mut refusals = refusals.lock();
                if refusals.len() < REFUSALS_SHOWN_MAX {
                    refusals.insert(why.clone());
                }
                Admission::Refused(why)
            })
        };
        if has_network {
            forwards.users_network(self.toolchains, admit)
        } else {
            forwards.proxy(admit)
        }
    }

    /// The tree takes the checkout's place, so that what was installed for that path finds it.
    fn in_sandbox(
        &self,
        workdir: &Workdir,
        borrowed: &[&str],
        forwards: &PortForwards,
        words: &[OsString],
        reports: Option<&Path>,
    ) -> Result<Command, Error> {
        let (toolchains, home) = (self.toolchains, workdir.home());
        let mut spec = SandboxSpec::new(toolchains, &home);
        let is_lent =
            toolchains.lend_packages(&mut spec, &home, &workdir.scratch("work")).at(&home)?;
        if self.uses_cargo && !is_lent {
            toolchains.lend_crates(&home, true).at(&home)?;
        }
        let checkout = toolchains.checkout.as_ref();
        let place = checkout.filter(|checkout| !toolchains.user_home().starts_with(checkout));
        let place = place.cloned().unwrap_or_else(|| PathBuf::from("/lonca/tree"));
        let objects = workdir.history().join("objects");
        spec.writable(&workdir.tree(), &place);
        spec.readable(&objects, &objects);
        for (checkout, name) in checkout.into_iter().cycle().zip(borrowed) {
            spec.readable(&checkout.join(name), &place.join(name));
        }
        if let Some(folder) = reports {
            spec.writable(folder, REPORTS.as_ref());
            reports::ask_runners(&mut spec.env, REPORTS.as_ref(), self.is_repeat);
        }
        if !forwards.is_empty() {
            let missing = || ErrorKind::Failed.error("this daemon cannot give a sandbox a network");
            forwards.fit(&mut spec, self.program.ok_or_else(missing)?);
        }
        // On the disk its temporary files count against a limit, and they last from one command to
        // the next, as in CI.
        let root = workdir.scratch("root");
        spec.keep_writes_in(&root).at(&root)?;
        Ok(spec.command(&place, words))
    }
}
