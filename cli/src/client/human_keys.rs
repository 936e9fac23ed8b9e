//! The humans' keys on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lonca_core::{HumanKey, HumanSignature, Name};
use lonca_daemon::{Error, ErrorKind, HumanSigner, KeyFile};

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::input::read_text;
use crate::base::preferences::config_folder;
use crate::base::text::listed;

/// `$XDG_CONFIG_HOME/lonca/humans`, with a `NAME.key` and a `NAME.pub` for each human.
///
/// A later key is `NAME.key.2`, and so on. None is ever replaced, since another repository may
/// still have it enrolled.
pub struct HumanKeys(PathBuf);

/// The two files of a key. The private one may be a link to an SSH key.
pub struct KeyPair {
    pub private: PathBuf,
    pub public: PathBuf,
}

impl HumanKeys {
    pub fn find() -> Result<Self> {
        Ok(Self(config_folder()?.join("humans")))
    }

    pub fn names(&self) -> Vec<Name> {
        self.all().into_iter().map(|(name, _)| name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The human who was named, or the only one.
    pub fn choose(&self, named: Option<&Name>) -> Result<Name> {
        match (named, self.names().as_slice()) {
            (Some(name), _) => Ok(name.clone()),
            (None, [only]) => Ok(only.clone()),
            (None, []) => Err(self.no_key("NAME")),
            (None, names) => Err(Exit::Usage
                .because(format!("there are keys for {}", listed(names)))
                .hint("say who signs with `--as NAME`")),
        }
    }

    /// Gives the human another key: a new one, or a link to the SSH key at `existing`.
    pub fn add(&self, name: &Name, existing: Option<&Path>) -> Result<KeyPair> {
        let pair = self.pair(name, self.numbers(name).last().map_or(1, |last| last + 1));
        let key = match existing.map(KeyPair::at).transpose()? {
            None => KeyFile::create(&pair.private)?.public()?,
            Some(existing) => {
                let key = existing.public_key()?;
                fs::create_dir_all(&self.0)
                    .and_then(|()| std::os::unix::fs::symlink(&existing.private, &pair.private))
                    .at(&pair.private)?;
                key
            }
        };
        fs::write(&pair.public, format!("{key} {name}\n")).at(&pair.public)?;
        Ok(pair)
    }

    /// The human's key. Of several it is the one that is `enrolled`, or else the latest.
    pub fn key(
        &self,
        name: &Name,
        enrolled: impl FnOnce() -> Option<HumanKey>,
    ) -> Result<Box<dyn HumanSigner>> {
        let numbers = self.numbers(name);
        let enrolled = (numbers.len() > 1).then(enrolled).flatten();
        let pairs = numbers.into_iter().map(|number| self.pair(name, number));
        let best =
            pairs.max_by_key(|pair| enrolled.is_some() && pair.public_key().ok() == enrolled);
        best.ok_or_else(|| self.no_key(name.as_str()))?.signer()
    }

    fn all(&self) -> BTreeSet<(Name, u32)> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let parse = |file: &str| {
            let (name, number) = file.rsplit_once(".key")?;
            let number =
                if number.is_empty() { 1 } else { number.strip_prefix('.')?.parse().ok()? };
            Some((name.parse().ok()?, number))
        };
        files.filter_map(|file| parse(file.file_name().to_str()?)).collect()
    }

    fn numbers(&self, name: &Name) -> Vec<u32> {
        self.all().into_iter().filter(|(owner, _)| owner == name).map(|(_, it)| it).collect()
    }

    fn pair(&self, name: &Name, number: u32) -> KeyPair {
        let suffix = if number == 1 { String::new() } else { format!(".{number}") };
        KeyPair {
            private: self.0.join(format!("{name}.key{suffix}")),
            public: self.0.join(format!("{name}.pub{suffix}")),
        }
    }

    fn no_key(&self, name: &str) -> crate::base::failure::Failure {
        Exit::Failed
            .because(format!("there is no key to sign with at {}/{name}.key", self.0.display()))
            .hint(format!(
                "`lonca human keygen {name}` makes one, and a human who is enrolled can enrol it"
            ))
    }
}

impl KeyPair {
    /// The SSH key of which `path` is either half. Without a private half, it is ssh-agent's.
    pub fn at(path: &Path) -> Result<Self> {
        let path = path.canonicalize().at(path)?;
        if path.extension().is_none_or(|extension| extension != "pub") {
            return Ok(Self { public: path.with_added_extension("pub"), private: path });
        }
        let private = Some(path.with_extension("")).filter(|it| it.is_file());
        Ok(Self { private: private.unwrap_or_else(|| path.clone()), public: path })
    }

    pub fn public_key(&self) -> Result<HumanKey> {
        Ok(self.signer()?.public()?)
    }

    pub fn signer(&self) -> Result<Box<dyn HumanSigner>> {
        if let Ok(plain) = KeyFile::read(&self.private) {
            return Ok(Box::new(plain));
        }
        let path = self.private.canonicalize().at(&self.private)?;
        Ok(Box::new(SshKeygen { path, public: read_public_key(&self.public)? }))
    }
}

pub fn read_public_key(path: &Path) -> Result<HumanKey> {
    read_text(path)?.parse().map_err(|error| {
        Exit::BadInput
            .because(format!("{}: {error}", path.display()))
            .hint("give the .pub file that `lonca human keygen` or `ssh-keygen` wrote")
    })
}

/// Any key that OpenSSH can sign with. It asks for the passphrase or the touch itself.
struct SshKeygen {
    path: PathBuf,
    public: HumanKey,
}

impl HumanSigner for SshKeygen {
    fn public(&self) -> Result<HumanKey, Error> {
        Ok(self.public.clone())
    }

    fn sign(&self, message: &[u8]) -> Result<String, Error> {
        let sign = || {
            // By a file, since with a pipe as its input it would not ask on the terminal.
            let folder = tempfile::tempdir()?;
            let file = folder.path().join("request");
            fs::File::create(&file)?.write_all(message)?;
            Command::new("ssh-keygen")
                .args(["-q", "-Y", "sign", "-n", HumanSignature::NAMESPACE, "-f"])
                .args([&self.path, &file])
                .stdout(Stdio::null())
                .status()?;
            Ok(fs::read_to_string(file.with_extension("sig")).ok())
        };
        let refusal = |cause: String| ErrorKind::NoCredential.error(cause);
        sign()
            .map_err(|error: std::io::Error| refusal(format!("cannot run ssh-keygen: {error}")))?
            .ok_or_else(|| refusal(format!("ssh-keygen did not sign with {}", self.path.display())))
    }

    fn may_ask(&self) -> bool {
        true
    }
}
