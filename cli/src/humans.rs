//! The humans' keys on this machine.

use std::env;
use std::fs;
use std::path::PathBuf;

use lonca_core::Name;
use lonca_daemon::KeyFile;

use crate::failure::{AtPath, Exit, Result};
use crate::output::listed;

/// `$XDG_CONFIG_HOME/lonca`.
pub fn config_folder() -> Result<PathBuf> {
    (env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty()).map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".config")))
        .map(|config| config.join("lonca"))
        .ok_or_else(|| Exit::Trouble.because("neither XDG_CONFIG_HOME nor HOME is set"))
}

/// `$XDG_CONFIG_HOME/lonca/humans`, with a `NAME.key` and a `NAME.pub` for each.
pub struct Humans(PathBuf);

impl Humans {
    pub fn find() -> Result<Self> {
        Ok(Self(config_folder()?.join("humans")))
    }

    pub fn names(&self) -> Vec<Name> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.file_name());
        let mut names: Vec<Name> =
            files.filter_map(|file| file.to_str()?.strip_suffix(".key")?.parse().ok()).collect();
        names.sort();
        names
    }

    pub fn private_key(&self, name: &Name) -> PathBuf {
        self.0.join(format!("{name}.key"))
    }

    pub fn public_key(&self, name: &Name) -> PathBuf {
        self.0.join(format!("{name}.pub"))
    }

    pub fn create(&self, name: &Name) -> Result<()> {
        let (private, public) = (self.private_key(name), self.public_key(name));
        if private.exists() {
            return Err(Exit::Trouble
                .because(format!("{name} already has a key, {}", private.display()))
                .hint("choose another name; a key is never replaced"));
        }
        let key = KeyFile::create(&private)?.public()?;
        fs::write(&public, format!("{key} {name}\n")).at(&public)
    }

    /// The key of the human who was named, or of the only one.
    pub fn key(&self, named: Option<&Name>) -> Result<(Name, KeyFile)> {
        let names = self.names();
        let name = match (named, names.as_slice()) {
            (Some(name), _) if names.contains(name) => name.clone(),
            (None, [only]) => only.clone(),
            (None, [_, ..]) => {
                return Err(Exit::Usage
                    .because(format!("there are keys for {}", listed(&names)))
                    .hint("say who signs with `--as NAME`"));
            }
            (_, _) => {
                let name = named.map_or("NAME", Name::as_str);
                return Err(Exit::Trouble
                    .because(format!("there is no key to sign with at {}/{name}.key", self.0.display()))
                    .hint(format!("`lonca human keygen {name}` makes one, and a human who is enrolled can enrol it")));
            }
        };
        let key = KeyFile::read(&self.private_key(&name))?;
        Ok((name, key))
    }
}
