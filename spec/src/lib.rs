//! The specification of Lonca's log formats, and a second implementation of their rules.
//!
//! The prose is in `format-1.md` and `format-2.md`, beside this crate's manifest. The code follows
//! it section by section, shares nothing with `lonca-core`, and is plain before it is fast. Rules
//! ask `values::Relation` about whole lists of symbols, so that no cost grows with their square.
//!
//! Format 2's own rules are in the modules named `format_2`, `concerns`, `landing`, `failed`,
//! `flaky`, `sharing`, `line`, `tasks`, `new_tasks`, `settling`, `workers`, `checking`,
//! `unchecked`, `family`, `authorized_keys` and `signed_runs`, and each list of words has a `since`
//! beside it.

mod chain;
mod decide;
mod disagreement;
mod fold;
mod holds;
mod line;
mod memo;
mod policy;
mod reasons;
mod record;
mod sessions;
mod sharing;
mod state;
mod tasks;
mod values;

use serde_json::Value;

pub use crate::disagreement::Disagreement;
use crate::record::Entry;
use crate::state::State;

/// What Cedar rules see, as a Cedar schema.
pub const CEDAR_SCHEMA: &str = include_str!("../lonca.cedarschema");

/// A log that is being decided anew, from its first entry on.
///
/// Facts, merges and evidence are taken as recorded. A record's spelling, its hash and the daemon's
/// signature are the caller's to check.
#[derive(Default)]
pub struct Replay {
    state: State,
}

impl Replay {
    /// Decides the log's next entry, compares the answer with the recorded one, and folds the entry.
    ///
    /// `entry` is the `entry` object of a record, with large facts in place of their `blob`, and
    /// `hash` is the record's.
    ///
    /// # Errors
    ///
    /// An entry that cannot be read, or cannot follow the last one, changes nothing. One with
    /// another decision is folded as recorded, so that the replay can go on.
    pub fn step(&mut self, entry: &Value, hash: &str) -> Result<(), Disagreement> {
        let entry = Entry::read(entry)?;
        chain::check(&self.state, &entry)?;
        let compared = self.compare_decision(&entry);
        fold::fold(&mut self.state, &entry, hash);
        compared
    }

    /// Decides an entry against the present state, and compares the answer with the recorded one.
    ///
    /// `entry` is read as in [`Self::step`], but the chain is not checked and nothing changes. So
    /// it also serves for a request that gets no entry in a log, such as one that shows no valid
    /// credential, or a denied `format.upgrade`.
    ///
    /// # Errors
    ///
    /// The entry cannot be read, or the rules give another decision.
    pub fn compare(&self, entry: &Value) -> Result<(), Disagreement> {
        self.compare_decision(&Entry::read(entry)?)
    }

    fn compare_decision(&self, entry: &Entry) -> Result<(), Disagreement> {
        let decided = decide::decide(&self.state, entry);
        if decided == entry.decision {
            return Ok(());
        }
        Err(Disagreement::Decision {
            action: entry.op.name().to_owned(),
            recorded: entry.decision.to_string(),
            decided: decided.to_string(),
        })
    }
}
