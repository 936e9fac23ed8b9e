//! What the queue knows of the caches, of which each slot has its own.

use std::fs;
use std::path::PathBuf;

use lonca_core::{ObjectId, State, Token};

use super::Queue;
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, random_bytes};
use crate::protocol::Setting;
use crate::repo::Repo;

pub(super) struct Caches {
    /// Holds the label, so that it also reaches a runner that comes back after a restart.
    file: PathBuf,
    /// A slot drops the caches that it has kept under another.
    label: String,
    /// Two runs under one version start from the same caches.
    pub(super) version: u64,
    /// Whether any slot may have kept some under this label.
    pub(super) may_be_warm: bool,
}

impl Caches {
    pub(super) fn open(file: PathBuf) -> Self {
        let label = fs::read_to_string(&file).unwrap_or_default();
        Self { file, label, version: 0, may_be_warm: true }
    }

    pub(super) fn setting(&self, state: &State) -> Box<Setting> {
        Setting::of(state, self.label.clone())
    }
}

impl Queue {
    /// Keeps what was built from `trees`, each file of which is trunk's or has been.
    pub(super) fn keep_caches(&mut self, repo: &Repo, state: &State, trees: &[ObjectId]) {
        (self.caches.version, self.caches.may_be_warm) = (self.caches.version + 1, true);
        repo.slots.keep_caches(trees, &self.caches.setting(state));
    }

    /// Forgets the caches for good, with every run that has started from them.
    pub(super) fn clear_caches(&mut self, repo: &Repo) -> Result<(), Error> {
        let Caches { file, label, version, may_be_warm } = &mut self.caches;
        if *may_be_warm {
            *label = Token::from_bytes(random_bytes()?).to_string();
            file.parent().map(create_private_folder).transpose()?;
            fs::write(&*file, &*label).at(file)?;
            (*version, *may_be_warm) = (*version + 1, false);
            self.runs.clear();
            repo.slots.distrust_caches();
        }
        Ok(())
    }
}
