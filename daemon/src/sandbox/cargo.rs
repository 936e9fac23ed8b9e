//! Cargo's downloads, lent to a sandbox that has no overlays. Cargo has one folder for them and must be able to write
//! it, so the sandbox gets a folder of its own that links to the user's crates.

use std::io;
use std::path::Path;

use walkdir::WalkDir;

use super::spec::Mount;
use super::{HOME, SandboxSpec, Toolchains};
use crate::base::files::{Folder, modified};

/// Where a sandbox sees the user's crates.
const LENT_CRATES: &str = "/lonca/lent";

impl SandboxSpec {
    /// Puts the sandbox's Cargo home at the path of the user's. Cargo compiles a crate again if its
    /// path changes, and then no build folder could be seeded from the user's.
    pub(super) fn mount_cargo_home(&mut self, toolchains: &Toolchains) {
        let (home, own) = (&toolchains.cargo_home, Path::new(HOME).join(".cargo"));
        if home.is_dir() {
            let (programs, crates) = (home.join("bin"), "registry/cache");
            self.mount(home, Mount::EmptyFolder);
            self.mount(&programs, Mount::ReadableIfPresent(programs.clone()));
            let lent = Path::new(LENT_CRATES).join(crates);
            self.mount(&lent, Mount::ReadableIfPresent(home.join(crates)));
            for name in ["registry", "git", "config.toml", "credentials.toml"] {
                self.link(&own.join(name), &home.join(name));
            }
            self.env.insert("CARGO_HOME".to_owned(), home.into());
        }
    }
}

impl Toolchains {
    /// Puts what the user's Cargo has downloaded into the Cargo home under `home`.
    pub fn lend_crates(&self, home: &Path, is_sandboxed: bool) -> io::Result<()> {
        let (home, own) = (Folder::new(home), Path::new(".cargo"));
        ["registry", "git"].iter().try_for_each(|it| home.make_folder(&own.join(it)).map(drop))?;
        let lent = if is_sandboxed { Path::new(LENT_CRATES) } else { &self.cargo_home };
        for part in ["registry/cache", "registry/index", "git/db"] {
            let entries = WalkDir::new(self.cargo_home.join(part)).into_iter().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_file()) {
                let source = entry.path();
                let within = source.strip_prefix(&self.cargo_home).unwrap_or(source);
                let (path, link) = (own.join(within), lent.join(within));
                match part {
                    // A crate never changes, and Cargo rewrites the others.
                    "registry/cache" if home.join(&path).read_link().is_ok_and(|it| it == link) => {
                    }
                    "registry/cache" => home.link(&path, &link)?,
                    _ if modified(&home.join(&path)) >= modified(source) => {}
                    _ => home.copy(source, &path)?,
                }
            }
        }
        self.registries.write_files(&home)
    }
}
