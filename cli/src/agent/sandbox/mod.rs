//! The sandbox around a workspace.

pub mod fallback;
mod git_copy;
pub mod helpers;
mod nested_settings;
mod network;
pub mod provide;
mod relay;
mod user_files;

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use lonca_core::policy::Config;
use lonca_daemon::Home;
use lonca_daemon::checkout::lfs;
use lonca_daemon::files::Folder;
use lonca_daemon::sandbox::{HOME, PortForwards, SandboxSpec, Toolchains, Watch, has_overlays};

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;
use crate::client::repo::RepoClient;
use crate::workspace::{Marker, SandboxFolders, Workspace, global_ignore_file, ignore_line};

const VIRTUALENVS: [&str; 2] = [".venv", "venv"];
/// `lonca status` and `lonca clean` have the lock for a moment.
const LOCK_ATTEMPTS: u32 = 30;
const LOCK_PAUSE: Duration = Duration::from_millis(100);

/// A workspace's scratch folder, locked so that one sandbox at most works in it.
pub struct Sandbox {
    pub folders: SandboxFolders,
    _lock: File,
}

impl Sandbox {
    pub fn of(home: &Home, workspace: &Workspace) -> Result<Self> {
        for _ in 0..LOCK_ATTEMPTS {
            if let Some(sandbox) = Self::unless_running(home, workspace)? {
                return Ok(sandbox);
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        Err(Exit::Failed
            .because(format!("`lonca run` is still running in {}", workspace.root.display()))
            .hint("let it end first"))
    }

    pub fn unless_running(home: &Home, workspace: &Workspace) -> Result<Option<Self>> {
        let folders = SandboxFolders::of(home, workspace);
        let lock = fs::create_dir_all(folders.home())
            .and_then(|()| File::open(&folders.scratch))
            .at(&folders.scratch)?;
        Ok(lock.try_lock().ok().map(|()| Self { folders, _lock: lock }))
    }

    /// The sandbox's home, as seen from outside.
    pub fn home(&self) -> PathBuf {
        self.folders.home()
    }

    /// The workspaces that sub-agents were given inside the sandbox.
    pub fn children(&self, workspace: &Workspace) -> Vec<Workspace> {
        let folder = self.home().join(".lonca/workspaces").join(workspace.marker.repo.as_str());
        let roots = folder.read_dir().into_iter().flatten().flatten();
        roots.filter_map(|root| Workspace::open(&root.path()).ok()).collect()
    }

    /// A sandbox that can write the workspace. `socket` is where its `lonca` finds the daemon.
    pub fn spec(
        &self,
        client: &mut RepoClient,
        workspace: &Workspace,
        toolchains: &Toolchains,
        socket: PathBuf,
    ) -> Result<SandboxSpec> {
        let home = Path::new(HOME).join(".lonca");
        let marker = Marker {
            home,
            socket,
            checkout: None,
            install: None,
            is_inside: true,
            has_server: client.connection.is_far(),
            ..workspace.marker.clone()
        };
        git_copy::copy_in(&self.folders, workspace, &marker)?;
        // The sandbox sees neither the user's home nor their checkout, so it gets their ignore rules.
        let (rules, place) = (users_ignore_rules(&workspace.marker), ".config/git/ignore".as_ref());
        Folder::new(self.home()).write(place, &rules, false).at(place)?;

        let (mut spec, work) =
            (SandboxSpec::new(toolchains, &self.home()), self.folders.overlay_work());
        let is_lent = toolchains.lend_packages(&mut spec, &self.home(), &work).at(&self.home())?;
        if !is_lent && workspace.root.join("Cargo.toml").exists() {
            toolchains.lend_crates(&self.home(), true).at(&self.home())?;
        }
        let cache = client.cache()?.path;
        for lent in [cache.join("objects"), lfs::folder_of(&cache)].iter().filter(|it| it.exists())
        {
            spec.readable(lent, lent);
        }
        spec.writable(&workspace.root, &workspace.root);
        workspace.mount_install(&mut spec, &self.folders.scratch)?;
        spec.writable(&self.folders.git_in_use(), &workspace.git_folder());
        // The user's shell may have the checkout's own tools active, and the workspace has its own.
        let in_workspace = |path: &Path| {
            Some(workspace.root.join(path.strip_prefix(workspace.marker.checkout.as_ref()?).ok()?))
        };
        let users = spec.env.remove("PATH").unwrap_or_default();
        let folders = split_paths(&users).flat_map(|it| [in_workspace(&it), Some(it)]).flatten();
        let path = join_paths(["/lonca/bin".into()].into_iter().chain(folders));
        spec.env.insert("PATH".to_owned(), path.map_err(io::Error::other).at(&workspace.root)?);
        if let Some(active) = spec.env.get_mut("VIRTUAL_ENV")
            && let Some(own) = in_workspace(active.as_ref())
        {
            *active = own.into();
        }
        Ok(spec)
    }

    /// Lets `spec` read the checkout's Python environment, unless the workspace has its own.
    /// Scripts and editable installs there name the checkout, so its paths lead to the workspace.
    pub fn lend_virtualenv(
        &self,
        spec: &mut SandboxSpec,
        workspace: &Workspace,
        program: &Path,
    ) -> Result<()> {
        let root = &workspace.root;
        let apart = |checkout: &&PathBuf| !root.starts_with(checkout);
        let Some(checkout) = workspace.marker.checkout.as_ref().filter(apart) else {
            return Ok(());
        };
        let is_lent = |name: &&str| {
            if spec.has_mount_inside(&root.join(name)) {
                return false;
            }
            // An earlier sandbox leaves the empty folder that it was mounted on.
            let _ = fs::remove_dir(root.join(name));
            checkout.join(name).is_dir() && root.join(name).symlink_metadata().is_err()
        };
        let Some(name) = VIRTUALENVS.into_iter().find(is_lent) else { return Ok(()) };
        let lent = checkout.join(name);
        if has_overlays(&self.folders.scratch) {
            let own = ["upper", "work"].map(|it| self.folders.scratch.join("virtualenv").join(it));
            own.iter().chain([&root.join(name)]).try_for_each(fs::create_dir_all).at(root)?;
            spec.overlay(&lent, own, &root.join(name));
            // The loop below leaves the program's own path alone.
            if program.starts_with(&lent) {
                spec.readable(&lent, &lent);
            }
        } else {
            spec.readable(&lent, &lent);
            spec.readable(&lent, &root.join(name));
        }
        for entry in root.read_dir().at(root)?.flatten() {
            let alias = checkout.join(entry.file_name());
            // The program is mounted at its own path.
            if !program.starts_with(&alias) {
                spec.link(&entry.path(), &alias);
            }
        }
        let (git, exclude) = (Folder::new(self.folders.git_in_use()), Path::new("info/exclude"));
        let (rules, line) =
            (fs::read(git.join(exclude)).unwrap_or_default(), ignore_line(name.as_ref()));
        if rules.windows(line.len()).any(|it| it == line) {
            return Ok(());
        }
        git.write(exclude, &[rules, line].join(&b'\n'), false).at(exclude)
    }

    /// The command that runs `words` in `folder` of the finished `spec`.
    pub fn command(
        &self,
        mut spec: SandboxSpec,
        folder: &Path,
        words: &[OsString],
    ) -> Result<Command> {
        // An agent may put a worktree anywhere, so no place is thrown away at the end.
        spec.keep_writes_in(&self.folders.root()).at(&self.folders.root())?;
        Ok(spec.command(folder, words))
    }

    /// Starts to hold it to `[limits]`.
    pub fn watch(&self, client: &mut RepoClient, workspace: &Workspace) -> Result<Watch> {
        let folders = vec![workspace.root.clone(), self.folders.scratch.clone()];
        Ok(Watch::new(client.config_v2()?.limits, folders))
    }

    /// Runs a shell command such as `[workspace] setup`, which may reach the policy's hosts and
    /// services.
    pub fn run_script(
        &self,
        client: &mut RepoClient,
        workspace: &mut Workspace,
        config: &Config,
        script: &str,
    ) -> Result<ExitStatus> {
        let words = ["/bin/sh", "-c", script].map(OsString::from);
        let start = |mut command: Command| {
            command.env("CI", "true").stdin(Stdio::null()).stdout(io::stderr());
            command.spawn().at("sh".as_ref())
        };
        // Inside a sandbox, the script is confined already.
        let is_inside = workspace.marker.is_inside;
        if !is_inside && let Some(cause) = fallback::cause() {
            client.reporter.notice("warning", format!("it runs without a sandbox: {cause}"));
        }
        if is_inside || fallback::cause().is_some() {
            let [shell, arguments @ ..] = &words;
            let mut child = start(fallback::command(shell, arguments, &workspace.root))?;
            return child.wait().at("sh".as_ref());
        }
        let toolchains = toolchains(client, workspace, config);
        let mut spec = self.spec(client, workspace, &toolchains, PathBuf::new())?;
        let hosts = toolchains.registries().with_mirrors(&config.sandbox.hosts);
        let mut forwards = forwards(config)?;
        let admit = move |host: &str, port| network::admit(&hosts, host, port, || false);
        forwards.users_network(&toolchains, admit).at("/tmp".as_ref())?;
        forwards.fit(&mut spec, &own_program()?);
        let watch = self.watch(client, workspace)?;
        let status =
            self.command(spec, &workspace.root, &words).and_then(start).and_then(|mut child| {
                let (status, overrun) = watch.guard(child.id(), || child.wait());
                overrun
                    .inspect(|it| client.reporter.notice("lonca", format!("killed, since {it}")));
                status.at("sh".as_ref())
            });
        self.copy_back(workspace).and(status)
    }

    /// Copies the Git data of the last sandbox back into the workspace, if there was one.
    pub fn copy_back(&self, workspace: &mut Workspace) -> Result<()> {
        git_copy::copy_back(&self.folders, workspace)
    }
}

/// This shell's toolchains, with what `[sandbox]` adds.
pub fn toolchains(client: &RepoClient, workspace: &Workspace, config: &Config) -> Toolchains {
    let (home, marker) = (&client.connection.home, &workspace.marker);
    Toolchains::detect(home, marker.checkout.clone())
        .with_values(home, &marker.repo, &config.sandbox)
        .under(&config.sandbox)
}

/// Forwards the ports of the policy's services.
pub fn forwards(config: &Config) -> Result<PortForwards> {
    let mut forwards = PortForwards::new().at("/tmp".as_ref())?;
    config
        .sandbox
        .services
        .values()
        .try_for_each(|port| forwards.service(port.get()))
        .at("/tmp".as_ref())?;
    Ok(forwards)
}

/// The user's global ignore file, and their checkout's `info/exclude`.
fn users_ignore_rules(marker: &Marker) -> Vec<u8> {
    let global = git2::Config::open_default().ok().and_then(|config| global_ignore_file(&config));
    let checkout = marker.checkout.as_ref().and_then(|it| git2::Repository::open(it).ok());
    let files = global.into_iter().chain(checkout.map(|it| it.commondir().join("info/exclude")));
    files.flat_map(fs::read).collect::<Vec<_>>().join(&b'\n')
}
