//! Which writes the hooks saw. A file that changed while one of the agent's calls was open was
//! seen, and one that changed at any other time was not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use lonca_core::{ObjectId, RepoPath};
use lonca_daemon::protocol::Observe;
use lonca_store::Store;
use serde::{Deserialize, Serialize};

use crate::base::failure::{AtPath, Result};
use crate::client::repo::RepoClient;
use crate::workspace::{Marker, Workspace};

const FILE: &str = ".git/lonca-watch.json";
/// What the hooks of the last session had seen.
const EARLIER_FILE: &str = ".git/lonca-watch-earlier.json";

pub enum Moment {
    /// The call with this id is about to run.
    Before(String),
    /// It has run.
    After(String),
    /// No call runs. A call whose end was never reported counts as ended.
    Between,
    Now,
    /// Lonca itself has just written the files.
    Synced,
}

/// The blob and mode of each file that differs from the last synced trunk.
type Files = BTreeMap<RepoPath, Option<(ObjectId, i32)>>;

#[derive(Default, Serialize, Deserialize)]
pub struct ObservedWrites {
    /// As they were at the last look.
    files: Files,
    open_calls: Vec<String>,
    /// The tree of which the agent was last reminded.
    reminded: Option<ObjectId>,
}

/// The record, and its file. Calls may overlap, so that is locked for as long as this lives.
struct Locked {
    record: ObservedWrites,
    file: File,
    path: PathBuf,
}

/// A look at the files that has yet to be reported.
pub struct Look<'a> {
    workspace: &'a Workspace,
    locked: Locked,
    files: Files,
    /// Since the last look.
    changed: BTreeSet<RepoPath>,
}

impl<'a> Look<'a> {
    /// `None` in Lonca's sandbox, where nothing but the agent can write.
    pub fn at(workspace: &'a Workspace) -> Result<Option<Self>> {
        if workspace.marker.is_inside {
            return Ok(None);
        }
        let (locked, store) = (Locked::open(workspace)?, Store::open_read_only(&workspace.root)?);
        let base = store.tree_of(workspace.marker.last_trunk)?;
        let edits = store.file_edits(base, workspace.readable_files(&store, base)?.tree)?;
        let files =
            edits.into_iter().map(|(path, it)| (path, it.new.map(|it| (it.id, it.mode as i32))));
        let (before, files) = (&locked.record.files, Files::from_iter(files));
        let paths = files.keys().chain(before.keys());
        let changed = paths.filter(|path| files.get(path) != before.get(path)).cloned().collect();
        Ok(Some(Self { workspace, locked, files, changed }))
    }

    /// Sends the report now, so that [`Self::report`] costs no round trip.
    pub fn foresee_report(&self, client: &mut RepoClient) -> Result<()> {
        client.connection.foresee(&self.observation())
    }

    /// Reports the files that have changed since the last look.
    pub fn report(mut self, client: &mut RepoClient, moment: Moment) -> Result<()> {
        if let Moment::Synced = moment {
            self.changed.clear();
        }
        client.connection.call(&self.observation())?;
        let Self { mut locked, files, .. } = self;
        let record = &mut locked.record;
        record.files = files;
        match moment {
            Moment::Before(id) => record.open_calls.push(id),
            Moment::After(id) => {
                let place = record.open_calls.iter().position(|it| *it == id);
                drop(place.map(|at| record.open_calls.remove(at)));
            }
            Moment::Between => record.open_calls.clear(),
            Moment::Now | Moment::Synced => {}
        }
        locked.save()
    }

    fn observation(&self) -> Observe {
        let Marker { repo, session, token, .. } = self.workspace.marker.clone();
        let (seen, unseen) = if self.locked.record.open_calls.is_empty() {
            (BTreeSet::new(), self.changed.clone())
        } else {
            (self.changed.clone(), BTreeSet::new())
        };
        Observe { repo, session, token, seen, unseen }
    }
}

impl ObservedWrites {
    /// Looks at the files, and reports those that have changed since the last look.
    pub fn note(client: &mut RepoClient, workspace: &Workspace, moment: Moment) -> Result<()> {
        Look::at(workspace)?.map_or(Ok(()), |look| look.report(client, moment))
    }

    /// Like `note`, but only if a hook has run before. Otherwise the session must stay unobserved.
    pub fn note_if_watched(
        client: &mut RepoClient,
        workspace: &Workspace,
        moment: Moment,
    ) -> Result<()> {
        if workspace.root.join(FILE).exists() {
            Self::note(client, workspace, moment)
        } else {
            Ok(())
        }
    }

    /// Resets the record, so that the next session starts with no open call and as unobserved.
    pub fn forget(workspace: &Workspace) -> Result<()> {
        let (path, earlier) = (workspace.root.join(FILE), workspace.root.join(EARLIER_FILE));
        if !path.exists() {
            return Ok(());
        }
        let mut locked = Locked::open(workspace)?;
        locked.record.open_calls.clear();
        locked.save()?;
        std::fs::rename(&path, earlier).at(&path)
    }

    /// Whether the agent has yet to be reminded of this tree.
    pub fn remind(workspace: &Workspace, tree: ObjectId) -> Result<bool> {
        let mut locked = Locked::open(workspace)?;
        let is_new = locked.record.reminded.replace(tree) != Some(tree);
        locked.save().map(|()| is_new)
    }
}

impl Locked {
    /// A damaged file counts as empty.
    fn open(workspace: &Workspace) -> Result<Self> {
        let (path, mut bytes) = (workspace.root.join(FILE), Vec::new());
        let mut options = File::options();
        let mut file =
            options.read(true).write(true).create(true).truncate(false).open(&path).at(&path)?;
        file.lock().and_then(|()| file.read_to_end(&mut bytes)).at(&path)?;
        if bytes.is_empty() {
            bytes = std::fs::read(workspace.root.join(EARLIER_FILE)).unwrap_or_default();
        }
        Ok(Self { record: serde_json::from_slice(&bytes).unwrap_or_default(), file, path })
    }

    fn save(self) -> Result<()> {
        let text = serde_json::json!(self.record).to_string();
        // Emptying it first would have ext4 write it out when it is closed.
        let written = self.file.write_all_at(text.as_bytes(), 0);
        written.and_then(|()| self.file.set_len(text.len() as u64)).at(&self.path)
    }
}
