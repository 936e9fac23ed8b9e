//! What a crash makes of the files that the daemon writes without a sync.

use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use lonca_core::Name;
use lonca_daemon::Home;

/// A real disk tears a write only between sectors of 512 bytes. These files are smaller than that.
const SECTOR_BYTES: usize = 16;

/// Each such file, with what it has held since it was last synced. `None` is no file.
#[derive(Default)]
pub struct Disk(Vec<(PathBuf, Vec<Option<Vec<u8>>>)>);

impl Disk {
    pub fn of(home: &Home, name: &Name) -> Self {
        let beside = ["alive", "usage"].map(|ending| home.snapshot(name).with_extension(ending));
        let paths =
            [home.index(name), home.anchor(name), home.snapshot(name)].into_iter().chain(beside);
        Self(paths.map(|path| (path, vec![None])).collect())
    }

    /// Notes what each file holds now.
    pub fn look(&mut self) {
        for (path, versions) in &mut self.0 {
            versions.push(fs::read(path).ok());
            versions.dedup();
        }
    }

    pub fn sync_index(&mut self) {
        self.look();
        self.0
            .iter_mut()
            .take(1)
            .for_each(|(_, versions)| drop(versions.drain(..versions.len() - 1)));
    }

    /// Gives each file the length of one of its versions, and each sector the bytes of another. So a
    /// later write may be there without an earlier one, and any of them in part.
    pub fn crash(&mut self, random: &mut Rng) {
        self.look();
        for (path, versions) in &mut self.0 {
            let mut left = random.choice(&*versions).unwrap().clone();
            let sectors = left.iter_mut().flat_map(|it| it.chunks_mut(SECTOR_BYTES).enumerate());
            let is_torn = random.bool();
            for (number, sector) in sectors.filter(|_| is_torn) {
                let other = random.choice(&*versions).unwrap().as_deref().unwrap_or_default();
                for (at, byte) in sector.iter_mut().enumerate() {
                    *byte = other.get(number * SECTOR_BYTES + at).copied().unwrap_or(0);
                }
            }
            match &left {
                Some(bytes) => fs::write(path, bytes).unwrap(),
                None => drop(fs::remove_file(path)),
            }
            *versions = vec![left];
        }
    }
}
