//! The files of the user's that a sandbox may read: a program with all that it needs to run, and
//! what the harness's settings name. Each appears at its own path, with the links that lead to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use lonca_daemon::files::Folder;
use lonca_daemon::sandbox::{SandboxSpec, Toolchains};
use walkdir::WalkDir;

use crate::agent::harness;
use crate::agent::needs::expand_home;
use crate::base::failure::{AtPath, Result};
use crate::base::program::find_program;

/// A folder with one of these is a package, and a program in it may need any of its files.
const PACKAGE_MARKS: [&str; 6] = [
    "package.json",
    "pyproject.toml",
    "pyvenv.cfg",
    "codex-package.json",
    "INSTALL_RECEIPT.json",
    ".brew",
];
const SCRIPT_EXTENSIONS: [&str; 12] =
    ["bash", "cjs", "jar", "jq", "js", "mjs", "pl", "py", "rb", "sh", "ts", "zsh"];
/// Where version managers keep the choices that their shims read, under the user's home.
const VERSION_FILES: [&str; 6] =
    [".tool-versions", ".asdfrc", ".config/mise", ".nodenv", ".node-version", ".nvmrc"];
/// A longer script is a bundle, and names no path of this machine.
const SCRIPT_BYTES_MAX: u64 = 64 << 10;
const LINKS_MAX: usize = 40;

pub struct UserFiles<'a> {
    toolchains: &'a Toolchains,
    harness_folders: Vec<PathBuf>,
    /// Each path to show, with what it really is.
    shown: BTreeMap<PathBuf, PathBuf>,
    /// The programs whose needs have been followed.
    programs: BTreeSet<PathBuf>,
    /// What was asked for and must stay hidden, each with what the user can do about it.
    pub left_out: BTreeMap<String, String>,
}

impl<'a> UserFiles<'a> {
    pub fn new(toolchains: &'a Toolchains) -> Self {
        let harness_folders =
            harness::ALL.iter().flat_map(|it| (it.folder)().canonicalize()).collect();
        Self {
            toolchains,
            harness_folders,
            shown: [].into(),
            programs: [].into(),
            left_out: [].into(),
        }
    }

    /// Shows a file, or a folder with whatever the links in it lead to.
    pub fn add(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        if self.is_private(&real) {
            let what = format!("{}, since that would show the sandbox your keys", path.display());
            self.left_out.insert(what, "keep it in a folder of its own".to_owned());
            return;
        }
        let is_new = !self.shown.contains_key(&real);
        self.show(path, &real);
        let entries = WalkDir::new(&real).min_depth(1).into_iter();
        let is_own = |it: &walkdir::DirEntry| is_new && it.file_name() != "node_modules";
        for link in entries.filter_entry(is_own).flatten().filter(|it| it.path_is_symlink()) {
            if link.path().canonicalize().is_ok_and(|target| !target.starts_with(&real)) {
                self.add(link.path());
            }
        }
    }

    /// Shows the programs and scripts that a shell command names. Other files stay hidden: a guard
    /// may well name the very file that it protects.
    pub fn add_command(&mut self, command: &str) {
        let first = shlex::Shlex::new(command).find(|word| !word.contains('='));
        if let Some(program) = first.and_then(|word| find_program(expand_home(&word)).ok()) {
            self.add_program(&program);
        }
        for path in paths_in(command).filter(|path| !SandboxSpec::shows_by_default(path)) {
            if is_script(&path) {
                self.add_program(&path);
            } else if is_package(&path) {
                self.add(&path);
            } else if path.exists() && !self.toolchains.shows(&path) {
                let what =
                    format!("{}, which a command names and which is no script", path.display());
                self.left_out
                    .insert(what, "if it is needed, list it in `[sandbox] read_only`".to_owned());
            }
        }
    }

    /// Shows a program with its package, or else with the programs beside it. For a script, that
    /// goes for its interpreter and the scripts that it calls too.
    pub fn add_program(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        self.add(path);
        if self.is_private(&real) || !self.programs.insert(path.to_owned()) {
            return;
        }
        if spellings(path).iter().filter_map(|it| it.parent()).any(|it| it.ends_with("shims")) {
            let home = self.toolchains.user_home();
            VERSION_FILES.iter().for_each(|name| self.add(&home.join(name)));
        }
        if !SandboxSpec::shows_by_default(&real) || real.starts_with(self.toolchains.user_home()) {
            for companion in self.companions(&real) {
                self.show(&companion, &companion);
                // A program may look for it by any of the ways that lead to the program.
                for folder in spellings(path).iter().flat_map(|it| it.ancestors().skip(1)) {
                    let rest = folder
                        .canonicalize()
                        .ok()
                        .and_then(|it| Some(companion.strip_prefix(it).ok()?.to_owned()));
                    rest.iter().for_each(|rest| self.show(&folder.join(rest), &companion));
                }
            }
        }
        let Some(text) = script_text(&real) else { return };
        let shebang = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let interpreters = shebang.unwrap_or_default().split_whitespace().flat_map(find_program);
        for program in interpreters.chain(paths_in(&text).filter(|it| is_script(it))) {
            if program.canonicalize().is_ok_and(|real| !self.is_in_checkout(&real)) {
                self.add_program(&program);
            }
        }
    }

    /// Mounts them in `spec`. Those under the user's home are also linked from the same place in
    /// the sandbox's `home`, where `~` leads.
    pub fn mount(&self, spec: &mut SandboxSpec, home: &Folder) -> Result<()> {
        let mut linked: Option<&Path> = None;
        // A folder comes before what it holds.
        for (path, real) in &self.shown {
            if !spec.shows(path) {
                match path.is_symlink() && !spec.has_mount_inside(path) {
                    true => spec.link(real, path),
                    false => spec.readable(real, path),
                }
            }
            if let Ok(place) = path.strip_prefix(self.toolchains.user_home())
                && !linked.is_some_and(|folder| place.starts_with(folder))
            {
                home.link(place, real).at(path)?;
                linked = Some(place);
            }
        }
        Ok(())
    }

    fn show(&mut self, path: &Path, real: &Path) {
        self.shown.extend(spellings(path).into_iter().map(|path| (path, real.to_owned())));
    }

    /// The package of a program, or else the programs beside it.
    fn companions(&self, real: &Path) -> Vec<PathBuf> {
        let folders = || real.ancestors().skip(1).take_while(|folder| !self.is_private(folder));
        let modules = folders().filter(|folder| folder.ends_with("node_modules")).last();
        if modules.is_none() && self.is_in_checkout(real) {
            return Vec::new();
        }
        if let Some(package) = modules.or_else(|| folders().find(|folder| is_package(folder))) {
            return vec![package.to_owned()];
        }
        let folder = real.parent().filter(|it| *it != self.toolchains.user_home());
        let beside = folder.and_then(|it| it.read_dir().ok()).into_iter().flatten().flatten();
        beside.map(|it| it.path()).filter(|it| !it.is_symlink() && is_script(it)).collect()
    }

    fn is_in_checkout(&self, real: &Path) -> bool {
        self.toolchains.checkout.as_ref().is_some_and(|checkout| real.starts_with(checkout))
    }

    /// Whether showing it would give away a key, a sign-in, the checkout or the whole home.
    fn is_private(&self, real: &Path) -> bool {
        self.toolchains.would_expose(real)
            || self.harness_folders.iter().any(|it| it.starts_with(real))
    }
}

/// Every path that the system visits as it resolves the links in `path`, from `path` itself to the
/// real one.
fn spellings(path: &Path) -> Vec<PathBuf> {
    let mut spellings = Vec::new();
    let mut next = std::path::absolute(path).ok();
    for _ in 0..LINKS_MAX {
        let Some(path) = next.take() else { break };
        let (mut done, mut rest) = (PathBuf::new(), path.components());
        while let Some(step) = rest.next() {
            if step == Component::ParentDir {
                done.pop();
            } else if let Ok(target) = done.join(step).read_link() {
                next = Some(done.join(target).components().chain(rest.clone()).collect());
                done.push(step);
                break;
            } else {
                done.push(step);
            }
        }
        if rest.clone().all(|step| step != Component::ParentDir) {
            spellings.push(done.components().chain(rest).collect());
        }
    }
    spellings
}

/// The absolute paths in shell text.
fn paths_in(text: &str) -> impl Iterator<Item = PathBuf> {
    let words = text.lines().flat_map(|line| shlex::Shlex::new(line).collect::<Vec<_>>());
    // A word may be a command in its turn, as after `sh -c`.
    let words = words.flat_map(|word| {
        let parts = word.split([' ', '=', ';', '(', ')', '|', '&', '"', '\'']).map(expand_home);
        let whole = expand_home(&word);
        if whole.is_absolute() && whole.exists() { vec![whole] } else { parts.collect() }
    });
    words.filter(|path| path.is_absolute() && path.components().count() > 2)
}

fn is_script(path: &Path) -> bool {
    let has_extension = SCRIPT_EXTENSIONS.iter().any(|it| path.extension() == Some(it.as_ref()));
    let is_executable = |found: &std::fs::Metadata| found.permissions().mode() & 0o111 != 0;
    path.metadata().is_ok_and(|found| found.is_file() && (has_extension || is_executable(&found)))
}

fn is_package(folder: &Path) -> bool {
    PACKAGE_MARKS.iter().any(|mark| folder.join(mark).exists())
}

/// A short script whole, or the first line of a long one.
fn script_text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(SCRIPT_BYTES_MAX).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let is_whole = (bytes.len() as u64) < SCRIPT_BYTES_MAX;
    let text = if is_whole { &text } else { text.lines().next()? };
    (!text.contains('\0')).then(|| text.to_owned())
}
