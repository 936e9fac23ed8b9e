//! Packs a store's loose objects in the background. It drops no object and locks no ref, so the
//! writer never waits for it.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, setpriority_pgrp};

use crate::base::{AtPath, Error};
use crate::repo::Repo;
use crate::storage::packs;

const INTERVAL: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// In one of the 256 folders of loose objects, so about a thousand in all.
const LOOSE_SAMPLE_MIN: usize = 4;
/// The same while entries keep coming. Packing then costs the writer a third of its speed.
const BUSY_LOOSE_SAMPLE_MIN: usize = 100;
const LOWEST_PRIORITY: i32 = 19;

/// Works until the repository closes.
pub(crate) fn run(repo: &Repo) {
    let mut log = repo.view().log;
    while repo.sleep(INTERVAL) {
        let is_busy = std::mem::replace(&mut log, repo.view().log) != log;
        let sample = repo.path().join("objects/17").read_dir().map_or(0, Iterator::count);
        if sample >= if is_busy { BUSY_LOOSE_SAMPLE_MIN } else { LOOSE_SAMPLE_MIN }
            && let Err(error) = repo.pack()
        {
            tracing::warn!("cannot pack {}: {error}", repo.path().display());
            repo.sleep(30 * INTERVAL);
        }
    }
}

impl Repo {
    /// Packs what is loose, and joins packs so that each is twice the size of the next. Most
    /// rounds therefore touch only the newest objects.
    pub fn pack(&self) -> Result<(), Error> {
        self.require_own_store()?;
        let mut command = packs::git(self.path());
        command.args(["-c", "pack.threads=1", "-c", "repack.writeBitmaps=false"]);
        command.args(["repack", "-d", "-n", "--geometric=2", "--window-memory=64m", "--quiet"]);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .at("git".as_ref())?;
        // Both fail only if it has ended already.
        let group = Pid::from_child(&child);
        let _ = setpriority_pgrp(Some(group), LOWEST_PRIORITY);
        while child.try_wait().at(self.path())?.is_none() {
            if !self.sleep(LOOK_INTERVAL) {
                let _ = kill_process_group(group, Signal::TERM);
                return child.wait().map(drop).at(self.path());
            }
        }
        packs::finish(child)
    }
}
