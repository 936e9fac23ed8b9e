//! The state's `sessions`, with the indexes that spare every rule a scan of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::Session;

#[derive(Default)]
pub struct Sessions {
    by_id: BTreeMap<String, Session>,
    by_parent: Groups,
    by_workspace: Groups,
    by_end: BTreeSet<(u64, String)>,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn contains(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn get(&self, id: &str) -> Option<&Session> {
        self.by_id.get(id)
    }

    /// Not for changing `parent`, `workspace` or `until_ms`, which are indexed.
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Session> {
        self.by_id.get_mut(id)
    }

    pub fn insert(&mut self, session: Session) {
        let id = session.id().to_owned();
        self.remove(&id);
        if let Some(parent) = &session.parent {
            self.by_parent.insert(parent, &id);
        }
        self.by_workspace.insert(&session.workspace, &id);
        self.by_end.insert((session.until_ms, id.clone()));
        self.by_id.insert(id, session);
    }

    pub fn remove(&mut self, id: &str) -> Option<Session> {
        let session = self.by_id.remove(id)?;
        if let Some(parent) = &session.parent {
            self.by_parent.remove(parent, id);
        }
        self.by_workspace.remove(&session.workspace, id);
        self.by_end.remove(&(session.until_ms, id.to_owned()));
        Some(session)
    }

    pub fn children(&self, id: &str) -> impl Iterator<Item = &Session> + use<'_> {
        self.by_parent.ids(id).filter_map(|id| self.get(id))
    }

    /// In the order of their ids.
    pub fn of_workspace(&self, workspace: &str) -> impl Iterator<Item = &Session> + use<'_> {
        self.by_workspace.ids(workspace).filter_map(|id| self.get(id))
    }

    /// Each `until_ms` with its session's id, the earliest first.
    pub fn ends(&self) -> impl Iterator<Item = &(u64, String)> {
        self.by_end.iter()
    }
}

/// The ids of the sessions that have each value of a field.
#[derive(Default)]
struct Groups(BTreeMap<String, BTreeSet<String>>);

impl Groups {
    fn ids(&self, value: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.0.get(value).into_iter().flatten()
    }

    fn insert(&mut self, value: &str, id: &str) {
        self.0.entry(value.to_owned()).or_default().insert(id.to_owned());
    }

    fn remove(&mut self, value: &str, id: &str) {
        if self.0.get_mut(value).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            self.0.remove(value);
        }
    }
}
