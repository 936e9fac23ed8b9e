//! Which writes the hooks saw. A file that changed while one of the agent's calls was open was
//! seen, and one that changed at any other time was not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, Write};

use lonca_core::{ObjectId, RepoPath};
use lonca_daemon::protocol::Observe;
use lonca_store::Store;
use serde::{Deserialize, Serialize};

use crate::base::failure::{AtPath, Result};
use crate::client::repo::RepoClient;
use crate::workspace::Workspace;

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

#[derive(Default, Serialize, Deserialize)]
pub struct ObservedWrites {
    /// The blob and mode of each file that differed from the last synced trunk at the last look.
    files: BTreeMap<RepoPath, Option<(ObjectId, i32)>>,
    open_calls: Vec<String>,
    /// The tree of which the agent was last reminded.
    reminded: Option<ObjectId>,
}

impl ObservedWrites {
    /// Looks at the files, and reports those that have changed since the last look.
    pub fn note(client: &mut RepoClient, workspace: &Workspace, moment: Moment) -> Result<()> {
        // Nothing but the agent can write there.
        if workspace.marker.is_inside {
            return Ok(());
        }
        Self::update(workspace, |watch| {
            let (store, marker) = (Store::open_read_only(&workspace.root)?, &workspace.marker);
            let base = store.tree_of(marker.last_trunk)?;
            let edits = store.file_edits(base, workspace.readable_files(&store, base)?.tree)?;
            let files: BTreeMap<_, _> = edits
                .into_iter()
                .map(|(path, it)| (path, it.new.map(|it| (it.id, it.mode as i32))))
                .collect();
            let paths = files
                .keys()
                .chain(watch.files.keys())
                .filter(|path| files.get(path) != watch.files.get(path));
            let changed: BTreeSet<RepoPath> =
                paths.filter(|_| !matches!(moment, Moment::Synced)).cloned().collect();
            let (seen, unseen) = if watch.open_calls.is_empty() {
                (BTreeSet::new(), changed)
            } else {
                (changed, BTreeSet::new())
            };
            client.connection.call(&Observe {
                repo: marker.repo.clone(),
                session: marker.session,
                token: marker.token.clone(),
                seen,
                unseen,
            })?;
            watch.files = files;
            match moment {
                Moment::Before(id) => watch.open_calls.push(id),
                Moment::After(id) => drop(
                    watch
                        .open_calls
                        .iter()
                        .position(|it| *it == id)
                        .map(|at| watch.open_calls.remove(at)),
                ),
                Moment::Between => watch.open_calls.clear(),
                Moment::Now | Moment::Synced => {}
            }
            Ok(())
        })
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
        Self::update(workspace, |watch| Ok(std::mem::take(&mut watch.open_calls)))?;
        std::fs::rename(&path, earlier).at(&path)
    }

    /// Whether the agent has yet to be reminded of this tree.
    pub fn remind(workspace: &Workspace, tree: ObjectId) -> Result<bool> {
        Self::update(workspace, |watch| Ok(watch.reminded.replace(tree) != Some(tree)))
    }

    /// Calls may overlap, so the file is locked throughout. A damaged file counts as empty.
    fn update<T>(workspace: &Workspace, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (path, mut bytes) = (workspace.root.join(FILE), Vec::new());
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .at(&path)?;
        file.lock().and_then(|()| file.read_to_end(&mut bytes)).at(&path)?;
        if bytes.is_empty() {
            bytes = std::fs::read(workspace.root.join(EARLIER_FILE)).unwrap_or_default();
        }
        let mut watch: Self = serde_json::from_slice(&bytes).unwrap_or_default();
        let result = change(&mut watch)?;
        let text = serde_json::json!(watch).to_string();
        file.set_len(0)
            .and_then(|()| file.rewind())
            .and_then(|()| file.write_all(text.as_bytes()))
            .at(&path)?;
        Ok(result)
    }
}
