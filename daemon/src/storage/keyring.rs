//! A repository's daemon key, and the one that is to follow it.

use std::fs;
use std::path::PathBuf;

use lonca_core::{Actor, DaemonKey, DaemonSigner, Name, Op, State};
use parking_lot::{Mutex, MutexGuard};

use crate::base::home::sync;
use crate::base::{AtPath, Error, ErrorKind, Home, KeyFile};

/// The next key is on the disk before any entry names it, and takes the other's place only once
/// that entry is. So no crash leaves a log without its key.
pub(crate) struct Keyring {
    paths: [PathBuf; 2],
    /// The current key and the next, as far as they exist.
    keys: Mutex<[Option<DaemonSigner>; 2]>,
}

impl Keyring {
    /// A key that cannot be read counts as lost.
    pub(crate) fn open(home: &Home, name: &Name) -> Self {
        let paths = [home.key(name), home.key(name).with_extension("key.next")];
        let keys =
            paths.each_ref().map(|path| KeyFile::read(path).ok().map(|key| key.daemon_signer()));
        Self { paths, keys: Mutex::new(keys) }
    }

    /// The next key, which is made if there is none.
    pub(crate) fn next(&self) -> Result<DaemonSigner, Error> {
        let ([_, next], [_, path]) = (&mut *self.keys(), &self.paths);
        let signer =
            next.take().map_or_else(|| KeyFile::create(path).map(|key| key.daemon_signer()), Ok)?;
        Ok(next.insert(signer).clone())
    }

    /// A key for what is not in the log: nonces and snapshots.
    pub(crate) fn any(&self) -> Result<DaemonSigner, Error> {
        let [current, _] = self.keys().clone();
        current.map_or_else(|| self.next(), Ok)
    }

    pub(crate) fn find(&self, key: DaemonKey) -> Option<DaemonSigner> {
        self.keys().iter().flatten().find(|signer| signer.public() == key).cloned()
    }

    /// The key that signs the `op` of `actor` as the next entry.
    pub(crate) fn signer(
        &self,
        state: &State,
        actor: &Actor,
        op: &Op,
    ) -> Result<DaemonSigner, Error> {
        if let Op::DaemonRotate { key } | Op::DaemonRecover { key } = op
            && self.find(*key).is_none()
        {
            return Err(ErrorKind::Invalid
                .error("the daemon does not have that key; `daemon.next_key` gives one"));
        }
        self.find(state.daemon_key()).or_else(|| self.find(state.candidate_key(actor, op)?)).ok_or_else(|| {
            let [path, _] = &self.paths;
            ErrorKind::Failed.error(format!(
                "{} is missing, or is not the key that signs this log; put it back, or run `lonca daemon recover`",
                path.display()
            ))
        })
    }

    /// Makes the next key the current one, if the log has.
    pub(crate) fn follow(&self, state: &State) -> Result<(), Error> {
        let ([current, next], [path, next_path]) = (&mut *self.keys(), &self.paths);
        if next.as_ref().is_some_and(|next| next.public() == state.daemon_key()) {
            fs::rename(next_path, path).at(path)?;
            *current = next.take();
            path.parent().map(sync).transpose()?;
        }
        Ok(())
    }

    fn keys(&self) -> MutexGuard<'_, [Option<DaemonSigner>; 2]> {
        self.keys.lock()
    }
}
