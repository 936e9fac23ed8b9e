//! The packages that the user has downloaded, lent to a sandbox. It reads them through an overlay, so
//! whatever it writes there stays in its own home.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{HOME, SandboxSpec, Toolchains, has_overlays};
use crate::base::files::{Folder, remove};

/// A tool's folder, as the variable that moves it and its usual place, and the downloads inside it.
const DOWNLOADS: [(&str, &str, &[&str]); 13] = [
    ("CARGO_HOME", ".cargo", &["registry", "git"]),
    ("npm_config_cache", ".npm", &["_cacache"]),
    ("PNPM_HOME", ".local/share/pnpm", &["store"]),
    ("YARN_CACHE_FOLDER", ".cache/yarn", &[""]),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", &["cache"]),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache", &[""]),
    ("PIP_CACHE_DIR", ".cache/pip", &[""]),
    ("UV_CACHE_DIR", ".cache/uv", &[""]),
    ("POETRY_CACHE_DIR", ".cache/pypoetry", &["artifacts", "cache"]),
    ("GOMODCACHE", "go/pkg/mod", &[""]),
    ("MAVEN_USER_HOME", ".m2", &["repository", "wrapper"]),
    ("GRADLE_USER_HOME", ".gradle", &["caches/modules-2", "wrapper"]),
    ("NUGET_PACKAGES", ".nuget/packages", &[""]),
];

/// The user's folders of downloads, each by its place in a sandbox's home.
pub(super) fn detect(place: impl Fn(&str, &str) -> PathBuf) -> BTreeMap<PathBuf, PathBuf> {
    let mut found = BTreeMap::new();
    for (variable, usual, folders) in DOWNLOADS {
        for folder in folders {
            let inside = Path::new(usual).join(folder).components().collect();
            found.insert(inside, place(variable, usual).join(folder));
        }
    }
    found
}

impl Toolchains {
    /// Gives the sandbox whose home is `home` the user's package settings and downloads. It needs the
    /// folder `work` for itself, on the same file system. Returns false if the machine has no overlays.
    pub fn lend_packages(
        &self,
        spec: &mut SandboxSpec,
        home: &Path,
        work: &Path,
    ) -> io::Result<bool> {
        let own = Folder::new(home);
        self.registries.write_files(&own)?;
        remove(work).and_then(|()| std::fs::create_dir_all(work))?;
        let is_safe = |it: &Path| it.canonicalize().is_ok_and(|real| !self.would_expose(&real));
        let lent = self.downloads.iter().filter(|(_, it)| it.is_dir() && is_safe(it));
        for (index, (place, users)) in lent.enumerate() {
            if !has_overlays(work) {
                return Ok(false);
            }
            let work = Folder::new(work).make_folder(index.to_string().as_ref())?;
            spec.overlay(users, [own.make_folder(place)?, work], &Path::new(HOME).join(place));
        }
        // The links in Cargo's home must lead somewhere.
        for place in self.downloads.keys().filter(|it| it.starts_with(".cargo")) {
            self.cargo_home.is_dir().then(|| own.make_folder(place)).transpose()?;
        }
        Ok(true)
    }
}
