//! The sessions of a state. Most of them ended days ago, so nothing that is done for each entry may
//! go through them all.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use bincode::{Decode, Encode};

use crate::{Millis, Session, SessionId};

/// Sessions by their id, with an index for each other way in which the rules look for them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct SessionTable {
    by_id: BTreeMap<SessionId, Session>,
    by_end: BTreeSet<(Millis, SessionId)>,
    by_parent: BTreeSet<(Option<SessionId>, SessionId)>,
    by_workspace: BTreeSet<(SessionId, SessionId)>,
}

impl SessionTable {
    pub(crate) fn insert(&mut self, session: Session) {
        let id = session.grant.session;
        self.remove(id);
        self.by_end.insert((session.until_ms, id));
        self.by_parent.insert((session.parent, id));
        self.by_workspace.insert((session.workspace, id));
        self.by_id.insert(id, session);
    }

    pub(crate) fn remove(&mut self, id: SessionId) -> Option<Session> {
        let session = self.by_id.remove(&id)?;
        self.by_end.remove(&(session.until_ms, id));
        self.by_parent.remove(&(session.parent, id));
        self.by_workspace.remove(&(session.workspace, id));
        Some(session)
    }

    /// Changes a session, if it is there. No `&mut` gets out, so the indexes always hold.
    pub(crate) fn update(&mut self, id: SessionId, change: impl FnOnce(&mut Session)) {
        let Some(session) = self.by_id.get_mut(&id) else { return };
        let (until_ms, parent, workspace) = (session.until_ms, session.parent, session.workspace);
        change(session);
        move_in(&mut self.by_end, id, until_ms, session.until_ms);
        move_in(&mut self.by_parent, id, parent, session.parent);
        move_in(&mut self.by_workspace, id, workspace, session.workspace);
    }

    /// Each session with its `until_ms`, the earliest first.
    pub(crate) fn by_end(&self) -> impl Iterator<Item = (Millis, SessionId)> {
        self.by_end.iter().copied()
    }

    pub(crate) fn in_workspace(&self, workspace: SessionId) -> impl Iterator<Item = &Session> {
        under(&self.by_workspace, workspace).filter_map(|id| self.by_id.get(&id))
    }

    /// A session, and all that were made from it.
    pub(crate) fn subtree(&self, root: SessionId) -> BTreeSet<SessionId> {
        let mut found = BTreeSet::new();
        let mut next = Vec::from_iter(self.by_id.contains_key(&root).then_some(root));
        while let Some(id) = next.pop() {
            if found.insert(id) {
                next.extend(under(&self.by_parent, Some(id)));
            }
        }
        found
    }
}

impl Deref for SessionTable {
    type Target = BTreeMap<SessionId, Session>;

    fn deref(&self) -> &Self::Target {
        &self.by_id
    }
}

fn move_in<K: Ord>(index: &mut BTreeSet<(K, SessionId)>, id: SessionId, old: K, new: K) {
    if old != new {
        index.remove(&(old, id));
        index.insert((new, id));
    }
}

fn under<K: Ord + Copy>(
    index: &BTreeSet<(K, SessionId)>,
    key: K,
) -> impl Iterator<Item = SessionId> {
    index.range((key, SessionId([0; 8]))..=(key, SessionId([u8::MAX; 8]))).map(|(_, id)| *id)
}
