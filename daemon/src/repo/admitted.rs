//! Who is let in from other machines: the keys that `sshd` takes, and the connections that came by them.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Weak};

use lonca_core::{HumanKey, Name, Role, State};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::registry::Registry;
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, ErrorKind, ServerSettings};

/// A key with the role that it had in one repository when it was let in.
#[derive(Clone)]
pub(crate) struct Admission {
    pub(crate) repo: Name,
    pub(crate) key: HumanKey,
    pub(crate) role: Role,
}

impl Admission {
    pub(crate) fn stands(&self, state: &State) -> bool {
        state.role_of(&self.key).is_some_and(|(_, role)| role == self.role)
    }
}

#[derive(Default)]
pub(crate) struct Admitted {
    connections: Mutex<Vec<(Admission, Weak<UnixStream>)>>,
    /// Held while the keys are read and written, so that an older list never replaces a newer.
    listing: Mutex<()>,
}

impl Admitted {
    pub(crate) fn add(&self, admission: Admission, stream: &Arc<UnixStream>) {
        let mut connections = self.connections.lock();
        connections.retain(|(_, stream)| stream.strong_count() > 0);
        connections.push((admission, Arc::downgrade(stream)));
    }

    /// Ends each connection to `repo` whose key has lost its role, even in the middle of an answer.
    pub(crate) fn dismiss(&self, repo: &Name, state: &State) {
        let is_void = |(it, _): &mut (Admission, _)| it.repo == *repo && !it.stands(state);
        for (_, stream) in self.connections.lock().extract_if(.., is_void) {
            // It fails only if the client has gone already.
            let _ = stream.upgrade().map(|stream| stream.shutdown(Shutdown::Both));
        }
    }
}

impl Registry {
    /// Brings this home's lines in `authorized_keys` up to the logs, and leaves all others alone. A line
    /// lets a key only ask, since each connection is held to the log.
    pub(crate) fn list_keys(&self, settings: &ServerSettings) -> Result<(), Error> {
        let Some(path) = &settings.authorized_keys else { return Ok(()) };
        let _one_at_a_time = self.admitted.listing.lock();
        let mut keys = BTreeSet::new();
        for repo in self.names()?.iter().filter_map(|name| self.get(name).ok()) {
            keys.extend(repo.view().state.authorized_keys().values().map(|it| it.key.to_string()));
        }
        // No repository opens once it stops, and that must not shut everybody out.
        self.require_running()?;
        let mark = format!(" lonca:{}\n", self.home.root().display());
        let old = path.exists().then(|| fs::read(path)).transpose().at(path)?.unwrap_or_default();
        let others =
            old.split_inclusive(|it| *it == b'\n').filter(|it| !it.ends_with(mark.as_bytes()));
        let mut new: Vec<u8> = others.flatten().copied().collect();
        new.extend(new.last().is_some_and(|it| *it != b'\n').then_some(b'\n'));
        for key in keys {
            new.extend(format!("restrict,command=\"{}\" {key}{mark}", self.relay(&key)?).bytes());
        }
        if new == old { Ok(()) } else { replace(path, &new) }
    }

    /// The forced command, as it stands between double quotes.
    fn relay(&self, key: &str) -> Result<String, Error> {
        let program = self.options.program.as_deref().unwrap_or("lonca".as_ref()).to_string_lossy();
        let home = format!("LONCA_HOME={}", self.home.root().display());
        let socket = format!("LONCA_SOCKET={}", self.home.socket().display());
        let words = ["env", &home, &socket, &program, "server", "relay", "--key", key];
        let command = shlex::try_join(words).ok().filter(|it| !it.contains(['\n', '"', '\\']));
        command.ok_or_else(|| {
            let message = "the path of Lonca's home or program has a character that `authorized_keys` \
                           cannot hold; move it to a plain one";
            ErrorKind::Failed.error(message)
        })
    }
}

/// Half a file could lock the account's owner out.
fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(path);
    create_private_folder(folder)?;
    let mut file = NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).at(path)?;
    file.persist(path).map(drop).map_err(|failure| failure.error).at(path)
}
