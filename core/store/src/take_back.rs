//! Engine 2's fact `takes_back`: the landed changes of which a proposal takes back any part.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lonca_core::{ObjectId, Proposal, RecentChange, RepoPath, Seq, SessionId, State};
use lonca_symbols::{ChangedLines, Edit};

use crate::tree::FileEdits;
use crate::{File, FileEdit, Store, StoreError};

/// How many of the latest changes to one file are looked at. Each costs three diffs.
const CHANGES_PER_FILE_MAX: usize = 32;

/// A change, read so that it can be compared with earlier ones.
pub struct LaterChange {
    edits: FileEdits,
    lines: Arc<ChangedLines>,
    /// How many earlier changes each file has been compared with.
    compared: BTreeMap<RepoPath, usize>,
}

impl Store {
    /// The recent changes of others that `session`'s proposal takes back, in whole or in part.
    pub(crate) fn taken_back(
        &self,
        state: &State,
        session: SessionId,
        proposal: &Proposal,
    ) -> Result<BTreeSet<Seq>, StoreError> {
        let (base, mut later) = (self.tree_of(proposal.base)?, None);
        let paths = RecentChange::filter_of(self.file_edits(base, proposal.tree)?.keys());
        let others = state.recent_changes().iter();
        let others: Vec<_> =
            others.filter(|it| it.may_touch(paths) && !it.is_from(state, session)).collect();
        let mut taken_back = BTreeSet::new();
        for earlier in others.iter().take(self.count_in_history(&others, proposal.base)?).rev() {
            let later = match &mut later {
                Some(later) => later,
                None => later.insert(self.later_change(base, proposal.tree)?),
            };
            let (old, new) = (self.tree_of(earlier.parent)?, self.tree_of(earlier.commit)?);
            taken_back.extend(self.takes_back(later, old, new)?.then_some(earlier.change));
        }
        Ok(taken_back)
    }

    /// Reads the change from the tree `old` to `new`.
    pub fn later_change(&self, old: ObjectId, new: ObjectId) -> Result<LaterChange, StoreError> {
        let (edits, mut lines) = (self.file_edits(old, new)?, ChangedLines::default());
        for (path, edit) in &edits {
            let edit = Edit { old: &self.text(edit.old)?, new: &self.text(edit.new)? };
            lines.absorb(self.changed_lines(&path.unescaped(), edit)?);
        }
        Ok(LaterChange { edits, lines: Arc::new(lines), compared: BTreeMap::new() })
    }

    /// Whether `later` takes back any part of the change from the tree `old` to `new`. Ask about
    /// the newest change first.
    pub fn takes_back(
        &self,
        later: &mut LaterChange,
        old: ObjectId,
        new: ObjectId,
    ) -> Result<bool, StoreError> {
        let earlier = self.file_edits(old, new)?;
        let backwards = |(path, it): (&RepoPath, &FileEdit)| {
            (path.clone(), FileEdit { old: it.new, new: it.old })
        };
        let backwards: FileEdits = earlier.iter().map(backwards).collect();
        let mut versions = Vec::new();
        for (path, landed) in &earlier {
            let Some(proposed) = later.edits.get(path) else { continue };
            let compared = later.compared.entry(path.clone()).or_default();
            *compared += 1;
            if *compared > CHANGES_PER_FILE_MAX {
                continue;
            }
            // A file that was renamed has not gone, and has not been written anew.
            let before = self.wherever(landed.old, landed.new, &backwards)?;
            let result = self.wherever(proposed.new, proposed.old, &later.edits)?;
            let is_reversed = proposed.old == landed.new && result == landed.old;
            let modes = [before, landed.new, proposed.old, result].map(|it| Some(it?.mode));
            let is_mode_reversed =
                matches!(modes, [Some(a), Some(b), Some(c), Some(d)] if a != b && (c, d) == (b, a));
            let [before, after, base, result] =
                [before, landed.new, proposed.old, result].map(|file| self.text(file));
            let (name, before, after) = (path.unescaped(), before?, after?);
            let landed = Edit { old: &before, new: &after };
            // Lines that it wrote may have moved to another file, so only they can tell.
            if is_mode_reversed || (is_reversed && !self.changed_lines(&name, landed)?.writes_any())
            {
                return Ok(true);
            }
            versions.push((name, [before, after, base?, result?]));
        }
        // In one call, since each carries the lines of the whole change.
        let files = versions.iter().map(|(name, [before, after, base, result])| {
            (name.as_str(), Edit { old: before, new: after }, Edit { old: base, new: result })
        });
        let Some((first, _)) = versions.first() else { return Ok(false) };
        self.takes_back_any(first, files.collect(), Arc::clone(&later.lines))
    }

    /// `file`, or if it is gone, what `edits` renamed it to.
    fn wherever(
        &self,
        file: Option<File>,
        was: Option<File>,
        edits: &FileEdits,
    ) -> Result<Option<File>, StoreError> {
        let (None, Some(was)) = (file, was) else { return Ok(file) };
        if edits.values().any(|it| it.old.is_none() && it.new == Some(was)) {
            return Ok(Some(was));
        }
        Ok(self.renamed_to(was, edits)?.map(|(_, renamed)| renamed))
    }

    /// How many of `changes` the history of `tip` has. Each is an ancestor of the next.
    fn count_in_history(
        &self,
        changes: &[&RecentChange],
        tip: ObjectId,
    ) -> Result<usize, StoreError> {
        let mut failure = Ok(());
        let count = changes.partition_point(|it| {
            self.is_in_history(it.commit, tip).unwrap_or_else(|error| {
                failure = Err(error);
                false
            })
        });
        failure.map(|()| count)
    }
}
