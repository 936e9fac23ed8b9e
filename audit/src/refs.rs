//! Holds trunk and the policy ref to the log, while the daemon may be moving all three.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::ObjectId;
use lonca_store::{Ledger, POLICY_REF, Store, StoreError, object_id, oid};

use crate::Fault;

/// The refs are read between two readings of the log's head. The daemon moves them after the
/// log, so they are no older than the state before the first head and no newer than the second.
pub(crate) struct RefCheck {
    found: BTreeMap<String, ObjectId>,
    first_head: ObjectId,
    /// The places that the refs have had since; `None` until the replay reaches `first_head`.
    explained: Option<BTreeSet<(String, ObjectId)>>,
}

impl RefCheck {
    /// Reads the refs, and returns the head up to which to replay.
    pub(crate) fn start(store: &Store) -> Result<(Self, ObjectId), StoreError> {
        let first_head = store.log_head()?;
        let mut found = BTreeMap::new();
        for reference in store.git().references_glob("refs/heads/*")? {
            let reference = reference?;
            let name = String::from_utf8_lossy(reference.name_bytes()).into_owned();
            found.extend(reference.target().map(|target| (name, object_id(target))));
        }
        found.extend(store.read_ref(POLICY_REF)?.map(|id| (POLICY_REF.to_owned(), id)));
        Ok((Self { found, first_head, explained: None }, store.log_head()?))
    }

    pub(crate) fn before_commit(&mut self, commit: ObjectId, ledger: &Ledger) {
        if commit == self.first_head {
            self.explained = Some(BTreeSet::new());
        }
        if let Some(explained) = &mut self.explained {
            explained.extend(ledger.refs());
        }
    }

    pub(crate) fn faults(&self, ledger: &Ledger) -> Vec<Fault> {
        let check = |(name, expected): (String, ObjectId)| {
            let actual = self.found.get(&name).copied();
            let lags = (actual.zip(self.explained.as_ref()))
                .is_some_and(|(actual, explained)| explained.contains(&(name.clone(), actual)));
            (actual != Some(expected) && !lags).then_some(Fault::WrongRef {
                name,
                expected,
                actual,
            })
        };
        ledger.refs().into_iter().filter_map(check).collect()
    }
}

/// Takes trunk's branch out of `faults`, and returns its commits that the log does not explain.
pub(crate) fn excuse_trunk(
    store: &Store,
    ledger: &Ledger,
    faults: &mut Vec<Fault>,
) -> Result<Vec<ObjectId>, StoreError> {
    let mut walk = store.git().revwalk()?;
    for fault in faults.extract_if(
        ..,
        |it| matches!(it, Fault::WrongRef { name, .. } if name.starts_with("refs/heads/")),
    ) {
        if let Fault::WrongRef { actual: Some(actual), .. } = fault {
            walk.push(oid(actual))?;
        }
    }
    walk.hide(oid(ledger.state.trunk()))?;
    walk.map(|commit| Ok(object_id(commit?))).collect()
}
