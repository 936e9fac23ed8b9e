//! Where a deleted file went, if it went anywhere.

use std::collections::BTreeSet;

use lonca_core::RepoPath;

use crate::tree::FileEdits;
use crate::{File, Store, StoreError};

/// Past this many new files, only an unchanged one is recognised.
const COMPARED_FILES_MAX: usize = 500;
const SIMILARITY_PERCENT_MIN: usize = 50;

impl Store {
    /// The one added file that is most like `file`, if it is like it enough. A tie is no answer.
    pub(crate) fn renamed_to(
        &self,
        file: File,
        edits: &FileEdits,
    ) -> Result<Option<(RepoPath, File)>, StoreError> {
        let Some(old) = self.content(file)?.filter(|bytes| !bytes.is_empty()) else {
            return Ok(None);
        };
        let added: Vec<(&RepoPath, File)> = (edits.iter())
            .filter_map(|(path, edit)| Some((path, edit.new.filter(|_| edit.old.is_none())?)))
            .collect();

        let mut scored = Vec::new();
        for &(path, candidate) in &added {
            if candidate.id == file.id {
                scored.push((usize::MAX, path, candidate));
            } else if added.len() <= COMPARED_FILES_MAX
                && let Some(new) = self.content(candidate)?
            {
                scored.push((similarity_percent(&old, &new), path, candidate));
            }
        }
        let best = scored.iter().map(|(score, ..)| *score).max().unwrap_or(0);
        scored.retain(|(score, ..)| *score == best && best >= SIMILARITY_PERCENT_MIN);
        Ok(match scored.as_slice() {
            [(_, path, file)] => Some(((*path).clone(), *file)),
            _ => None,
        })
    }
}

/// The share of their distinct lines that two texts have in common.
fn similarity_percent(old: &[u8], new: &[u8]) -> usize {
    fn lines(text: &[u8]) -> BTreeSet<&[u8]> {
        text.split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(|it| !it.is_empty())
            .collect()
    }
    let (old, new) = (lines(old), lines(new));
    (200 * old.intersection(&new).count()).checked_div(old.len() + new.len()).unwrap_or(0)
}
