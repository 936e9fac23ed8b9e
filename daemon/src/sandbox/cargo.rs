//! Cargo's downloads, lent to a sandbox. Cargo has one folder for them and must be able to write
//! it, so the sandbox gets a folder of its own that links to the user's crates.

use std::fs;
use std::io;
use std::path::Path;

use walkdir::WalkDir;

use super::Toolchains;
use crate::files::{Folder, modified};

/// Where crates come from. The rest of the user's settings may hold tokens.
const SHARED_SETTINGS: [&str; 2] = ["source", "registries"];

impl Toolchains {
    /// Puts what the user's Cargo has downloaded into the Cargo home under `home`.
    pub fn lend_crates(&self, home: &Path) -> io::Result<()> {
        let (home, own) = (Folder::new(home), Path::new(".cargo"));
        for part in ["registry/cache", "registry/index", "git/db"] {
            let entries = WalkDir::new(self.cargo_home.join(part)).into_iter().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_file()) {
                let source = entry.path();
                let path = own.join(source.strip_prefix(&self.cargo_home).unwrap_or(source));
                let is_current = modified(&home.join(&path)) >= modified(source);
                match part {
                    _ if is_current => {}
                    // A crate never changes, and Cargo rewrites the others.
                    "registry/cache" => home.link(&path, source)?,
                    _ => home.copy(source, &path)?,
                }
            }
        }
        match self.cargo_settings() {
            Some(settings) => home.write(&own.join("config.toml"), settings.as_bytes(), false),
            None => Ok(()),
        }
    }

    fn cargo_settings(&self) -> Option<String> {
        let text = fs::read_to_string(self.cargo_home.join("config.toml")).ok()?;
        let mut settings: toml::Table = text.parse().ok()?;
        settings.retain(|key, _| SHARED_SETTINGS.contains(&key));
        let registries = settings.get_mut("registries").and_then(toml::Value::as_table_mut);
        for (_, registry) in registries.into_iter().flatten() {
            registry.as_table_mut()?.retain(|key, _| key == "index");
        }
        Some(settings.to_string())
    }
}
