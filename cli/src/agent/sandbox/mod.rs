//! The sandbox around a workspace.
//!
//! The sandbox gets a copy of the workspace's `.git`. Afterwards only objects and refs are taken
//! back from it, so no hook or setting that was written there is ever read outside.

pub mod fallback;
pub mod helpers;
mod network;
pub mod provide;
mod relay;
mod user_files;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use git2::{Index, Repository};
use lonca_core::policy::Config;
use lonca_daemon::Home;
use lonca_daemon::files::{Folder, remove};
use lonca_daemon::sandbox::{HOME, PortForwards, SandboxSpec, Toolchains};
use walkdir::WalkDir;

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;
use crate::client::repo::RepoClient;
use crate::workspace::{MARKER_FILE, Marker, Registry, Workspace, reset_index};

const MARKER_BYTES_MAX: u64 = 16 << 20;
/// The parts of `.git` that are only data, and so are safe to copy out of a sandbox.
const GIT_DATA: [&str; 5] = ["objects", "refs", "logs", "packed-refs", "HEAD"];
/// The parts of `.git` that can make Git run a command. They are set aside in nested repositories.
const GIT_SETTINGS: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];
const SET_ASIDE_SUFFIX: &str = ".from-sandbox";
const VIRTUALENVS: [&str; 2] = [".venv", "venv"];

/// A workspace's scratch folder, locked so that one sandbox at most works in it.
pub struct Sandbox {
    pub scratch: PathBuf,
    _lock: File,
}

impl Sandbox {
    pub fn of(home: &Home, workspace: &Workspace) -> Result<Self> {
        let scratch = Registry::of(home, &workspace.marker.repo).scratch(workspace);
        let lock = fs::create_dir_all(scratch.join("home"))
            .and_then(|()| File::open(&scratch))
            .at(&scratch)?;
        lock.try_lock().map_err(|_| {
            Exit::Failed
                .because(format!("`lonca run` is still running in {}", workspace.root.display()))
                .hint("let it end first")
        })?;
        Ok(Self { scratch, _lock: lock })
    }

    /// The sandbox's home, as seen from outside.
    pub fn home(&self) -> PathBuf {
        self.scratch.join("home")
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
        let git = self.scratch.join("git");
        remove(&git).and_then(|()| fs::create_dir(&git)).at(&git)?;
        copy_plain_files(&workspace.root.join(".git"), "".as_ref(), &Folder::new(&git)).at(&git)?;
        // The sandbox cannot see the checkout, so it gets a copy of the ignore rules.
        let exclude = git.join("info/exclude");
        let rules =
            ignore_files(&workspace.marker).into_iter().chain([exclude.clone()]).flat_map(fs::read);
        let rules = rules.collect::<Vec<_>>().join(&b'\n');
        Folder::new(&git).write("info/exclude".as_ref(), &rules, false).at(&exclude)?;
        let home = Path::new(HOME).join(".lonca");
        Marker { home, socket, checkout: None, is_inside: true, ..workspace.marker.clone() }
            .save(&git)?;

        if workspace.root.join("Cargo.toml").exists() {
            toolchains.lend_crates(&self.home(), true).at(&self.home())?;
        }
        let (mut spec, objects) =
            (SandboxSpec::new(toolchains, &self.home()), client.cache()?.path.join("objects"));
        spec.readable(&objects, &objects);
        spec.writable(&workspace.root, &workspace.root);
        spec.writable(&git, &workspace.root.join(".git"));
        let mut path = OsString::from("/lonca/bin:");
        path.extend(spec.env.remove("PATH"));
        spec.env.insert("PATH".to_owned(), path);
        Ok(spec)
    }

    /// Lets `spec` read the checkout's Python environment, unless the workspace has its own.
    /// Scripts and editable installs there name the checkout, so its paths lead to the workspace.
    pub fn lend_virtualenv(
        &self,
        spec: &mut SandboxSpec,
        workspace: &Workspace,
        config: &Config,
        program: &Path,
    ) -> Result<()> {
        let root = &workspace.root;
        let apart = |checkout: &&PathBuf| !root.starts_with(checkout);
        let Some(checkout) = workspace.marker.checkout.as_ref().filter(apart) else {
            return Ok(());
        };
        let is_lent = |name: &&str| {
            let is_cache = name.parse().is_ok_and(|it| config.verification.caches.contains(&it));
            // An earlier sandbox leaves the empty folder that it was mounted on.
            let _ = fs::remove_dir(root.join(name));
            !is_cache && checkout.join(name).is_dir() && root.join(name).symlink_metadata().is_err()
        };
        let Some(name) = VIRTUALENVS.into_iter().find(is_lent) else { return Ok(()) };
        let lent = checkout.join(name);
        spec.readable(&lent, &lent);
        spec.readable(&lent, &root.join(name));
        for entry in root.read_dir().at(root)?.flatten() {
            let alias = checkout.join(entry.file_name());
            // The program is mounted at its own path.
            if !program.starts_with(&alias) {
                spec.link(&entry.path(), &alias);
            }
        }
        let exclude = self.scratch.join("git/info/exclude");
        let rules = File::options().append(true).open(&exclude);
        rules.and_then(|mut rules| writeln!(rules, "\n/{name}")).at(&exclude)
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
        let run = |mut command: Command| {
            command
                .env("CI", "true")
                .stdin(Stdio::null())
                .stdout(io::stderr())
                .status()
                .at("sh".as_ref())
        };
        // Inside a sandbox, the script is confined already.
        let is_inside = workspace.marker.is_inside;
        if !is_inside && let Some(cause) = fallback::cause() {
            client.reporter.notice("warning", format!("it runs without a sandbox: {cause}"));
        }
        if is_inside || fallback::cause().is_some() {
            let [shell, arguments @ ..] = &words;
            return run(fallback::command(shell, arguments, &workspace.root));
        }
        let toolchains = toolchains(client, workspace, config);
        let mut spec = self.spec(client, workspace, &toolchains, PathBuf::new())?;
        let (mut forwards, hosts) = (forwards(config)?, config.sandbox.hosts.clone());
        forwards
            .proxy(move |host, port| network::admit(&hosts, host, port, || false))
            .at("/tmp".as_ref())?;
        forwards.fit(&mut spec, &own_program()?);
        let status = run(spec.command(&workspace.root, &words));
        self.copy_back(workspace).and(status)
    }

    /// Copies the Git data of the last sandbox back into the workspace, if there was one.
    pub fn copy_back(&self, workspace: &mut Workspace) -> Result<()> {
        let (inner, outer) = (self.scratch.join("git"), workspace.root.join(".git"));
        if !inner.exists() {
            return Ok(());
        }
        disable_nested_repositories(&workspace.root).at(&workspace.root)?;
        for name in GIT_DATA {
            copy_plain_files(&inner, name.as_ref(), &Folder::new(&outer)).at(&inner)?;
        }
        if let Some(theirs) = read_marker(&inner.join(MARKER_FILE)) {
            (workspace.marker.base, workspace.marker.unsettled) = (theirs.base, theirs.unsettled);
            workspace.save()?;
        }
        let git = Repository::open(&workspace.root)?;
        // The agent may have left HEAD anywhere, and nothing of Lonca's depends on it.
        if let Ok(head) = git.head().and_then(|head| head.peel_to_commit()) {
            // An index that the agent has damaged has nothing to keep.
            let theirs = Some(inner.join("index")).filter(|it| it.is_file() && !it.is_symlink());
            let tracked =
                theirs.and_then(|it| Index::open(&it).ok()).map_or_else(Index::new, Ok)?;
            reset_index(&git, head.as_object(), &tracked)?;
        }
        remove(&inner).at(&inner)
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

/// The user's global ignore file, and the one at the top of their checkout.
fn ignore_files(marker: &Marker) -> Vec<PathBuf> {
    let named =
        git2::Config::open_default().and_then(|config| config.get_path("core.excludesfile")).ok();
    let config = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config")));
    let global = named.or(config.map(|config| config.join("git/ignore")));
    global
        .into_iter()
        .chain(marker.checkout.as_ref().map(|checkout| checkout.join(".gitignore")))
        .collect()
}

/// Copies the files at or under `path`, and follows no link.
fn copy_plain_files(from: &Path, path: &Path, to: &Folder) -> io::Result<()> {
    // An object never changes, and `objects/info` says where else to look for them.
    let is_skipped =
        |it: &Path| path == "objects" && (it.starts_with("objects/info") || to.join(it).exists());
    let start: PathBuf = from.join(path).components().collect();
    for entry in WalkDir::new(start).follow_root_links(false).into_iter().flatten() {
        let within = entry.path().strip_prefix(from).unwrap_or(path);
        if entry.file_type().is_dir() {
            to.make_folder(within)?;
        } else if entry.file_type().is_file() && !is_skipped(within) {
            to.copy(entry.path(), within)?;
        }
    }
    Ok(())
}

fn read_marker(path: &Path) -> Option<Marker> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    serde_json::from_reader(io::BufReader::new(File::open(path).ok()?.take(MARKER_BYTES_MAX))).ok()
}

/// `git status` looks into a repository inside a checkout, and obeys that one's settings.
fn disable_nested_repositories(root: &Path) -> io::Result<()> {
    let set_aside = |path: &Path| {
        let mut aside = path.as_os_str().to_owned();
        while Path::new(&aside).symlink_metadata().is_ok() {
            aside.push(SET_ASIDE_SUFFIX);
        }
        fs::rename(path, aside)
    };
    let mut entries = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Some(entry) = entry.ok().filter(|it| it.file_name().as_bytes() == b".git") else {
            continue;
        };
        if entry.file_type().is_dir() {
            entries.skip_current_dir();
            let settings = GIT_SETTINGS.iter().map(|name| entry.path().join(name));
            settings
                .filter(|it| entry.depth() > 1 && it.symlink_metadata().is_ok())
                .try_for_each(|it| set_aside(&it))?;
        } else {
            set_aside(entry.path())?;
        }
    }
    Ok(())
}
