//! Moving the large files of Git LFS to and from the daemon.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use lonca_core::RepoPath;
use lonca_daemon::ErrorKind;
use lonca_daemon::checkout::lfs::Pointer;
use lonca_daemon::protocol::{GetLfs, GetMissingLfs, PutLfs};

use crate::base::failure::{AtPath, Result};
use crate::client::repo::RepoClient;

impl RepoClient {
    /// The file that `pointer` stands for, which is fetched into `folder` unless that has it. It gives
    /// `None` if the daemon lacks it too.
    pub fn large_file(&mut self, pointer: Pointer, folder: &Path) -> Result<Option<PathBuf>> {
        let folders = [folder.to_owned()];
        if let Some(file) = pointer.find_in(&folders) {
            return Ok(Some(file));
        }
        let call = GetLfs { repo: self.repo()?, id: pointer.id, size: pointer.size };
        std::fs::create_dir_all(folder).at(folder)?;
        let mut download = tempfile::tempfile_in(folder).at(folder)?;
        let has_come = self.connection.retrying(|client| {
            let failed = |error| ErrorKind::Failed.error(format!("{}: {error}", folder.display()));
            download.rewind().map_err(failed)?;
            match client.stream(&call, |chunk| download.write_all(&chunk.0).map_err(failed)) {
                Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
                result => result.map(|()| true),
            }
        })?;
        if has_come {
            download.rewind().and_then(|()| Pointer::keep(download, folder)).at(folder)?;
        }
        Ok(pointer.find_in(&folders))
    }

    /// Has the daemon keep each file that it lacks, as far as `find` knows where that is.
    pub fn send_large_files(
        &mut self,
        pointers: &BTreeMap<RepoPath, Pointer>,
        find: impl Fn(&RepoPath, Pointer) -> Option<PathBuf>,
    ) -> Result<()> {
        if pointers.is_empty() {
            return Ok(());
        }
        let (repo, objects) =
            (self.repo()?, pointers.values().map(|it| (it.id, it.size)).collect());
        let mut missing = self.call(&GetMissingLfs { repo: repo.clone(), objects })?;
        for (path, pointer) in pointers {
            let Some(source) = find(path, *pointer).filter(|_| missing.remove(&pointer.id)) else {
                continue;
            };
            let mut file = File::open(&source).at(&source)?;
            self.connection.retrying(|client| {
                file.rewind().map_err(|error| ErrorKind::Failed.error(error))?;
                client.upload(&file)?;
                client.call(&PutLfs { repo: repo.clone() })
            })?;
        }
        Ok(())
    }
}
