//! What the Git objects of a store determine: the log, the facts of two trees, the merge of three.
//!
//! This crate reads refs and writes objects, and never moves a ref. Its answers depend on the
//! objects alone: not on Git's configuration, and not on libgit2's diff or rename detection.

mod attributes;
mod case;
mod changed_files;
mod commit;
mod concerns;
mod delta;
mod diff;
mod facts;
mod integrate;
mod ledger;
mod listing;
mod log;
mod merge;
mod parsers;
mod redaction;
mod rename;
mod revert;
mod take_back;
mod testing;
mod tree;

use std::path::Path;
use std::sync::Arc;

use git2::{ObjectType, Odb, Oid, Repository};
use lonca_core::policy::Problem;
use lonca_core::{ObjectId, RecordError, RepoPath, Seq};

pub use changed_files::{ChangedFile, FileKind, FileVersion, LineEndings};
pub use diff::FileDiff;
pub use facts::{ENGINE, Prepared, engine_of};
pub use ledger::{
    KEPT_PREFIXES, LOG_REF, Ledger, NAMESPACE, OTHER_LOGS, OUTPUTS, POLICY_REF, kept_objects,
};
pub use lonca_symbols::{Engine, Lockfile};
pub use merge::TreeMerge;
pub use parsers::{ParserFailure, Parsers, answer};
pub use redaction::redacted_with;
pub use take_back::LaterChange;
pub use testing::{Ending, MixedTrees, Report, is_excused, parse_report, spell_report};
pub use tree::{File, FileEdit, Mode};

/// A Git object database, seen the way Lonca sees it.
pub struct Store {
    repo: Repository,
    /// What stands for `refs/lonca/` in the names of its refs.
    namespace: String,
    listings: listing::Listings,
    parsers: Option<Arc<dyn Parsers>>,
}

/// Why the objects give no answer.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// An object is missing or damaged, or the disk failed.
    #[error("{}", .0.message())]
    Git(#[from] git2::Error),
    /// A tree is one that Git would not write.
    #[error("the tree at `{0}` is malformed")]
    MalformedTree(RepoPath),
    /// A tree is past a limit.
    #[error("the trees differ in more than {0}")]
    TooLarge(&'static str),
    /// The store has no log.
    #[error(
        "it has no {LOG_REF}; name a store, such as ~/.lonca/repos/NAME.git, or a copy made by \
         `git clone --mirror`"
    )]
    NoLog,
    /// A commit of the log is not shaped like one.
    #[error("the log's commit {0} {1}")]
    MalformedLog(Oid, &'static str),
    /// A line of the log is not a record.
    #[error(transparent)]
    Record(#[from] RecordError),
    /// The log sets a policy that this version cannot parse.
    #[error(
        "the policy that entry {0} set does not parse in this version of Lonca ({1}); nothing was \
         changed, so go on with the version that last opened it"
    )]
    UnreadablePolicy(Seq, Problem),
    /// The process that was to parse these files gave no answer.
    #[error("cannot read {0}: {1}")]
    Parser(String, ParserFailure),
}

impl Store {
    /// Opens the repository at `path`, bare or not.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Ok(Self::of(Repository::open(path)?))
    }

    fn of(repo: Repository) -> Self {
        Self { repo, namespace: NAMESPACE.to_owned(), listings: Default::default(), parsers: None }
    }

    /// Opens it so that the objects which merges create stay in memory, until it is dropped.
    pub fn open_read_only(path: &Path) -> Result<Self, StoreError> {
        const BEFORE_THE_DISK: i32 = 1000;
        let store = Self::open(path)?;
        store.repo.odb()?.add_new_mempack_backend(BEFORE_THE_DISK)?;
        Ok(store)
    }

    /// An empty one that has no folder.
    pub fn in_memory() -> Result<Self, StoreError> {
        let objects = Odb::new()?;
        objects.add_new_mempack_backend(0)?;
        Ok(Self::of(Repository::from_odb(objects)?))
    }

    /// The same objects, with the log that is under `namespace`.
    #[must_use]
    pub fn under(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// The namespace of each log that it has: its own, and those of others who share it.
    pub fn namespaces(&self) -> Result<Vec<String>, StoreError> {
        let mut namespaces =
            Vec::from_iter(self.repo.find_reference(LOG_REF).map(|_| NAMESPACE.to_owned()));
        for log in self.repo.references_glob(&format!("{OTHER_LOGS}*/oplog"))? {
            namespaces.extend(
                String::from_utf8_lossy(log?.name_bytes()).strip_suffix("oplog").map(str::to_owned),
            );
        }
        Ok(namespaces)
    }

    /// The repository itself.
    pub fn git(&self) -> &Repository {
        &self.repo
    }

    /// Where a ref points, if it exists.
    pub fn read_ref(&self, name: &str) -> Result<Option<ObjectId>, StoreError> {
        match self.repo.refname_to_id(&name.replacen(NAMESPACE, &self.namespace, 1)) {
            Ok(oid) => Ok(Some(object_id(oid))),
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the object is there.
    pub fn has(&self, id: ObjectId) -> Result<bool, StoreError> {
        Ok(self.repo.odb()?.exists(oid(id)))
    }

    /// A commit's tree.
    pub fn tree_of(&self, commit: ObjectId) -> Result<ObjectId, StoreError> {
        Ok(object_id(self.repo.find_commit(oid(commit))?.tree_id()))
    }

    /// The tree of a commit's first parent, if it has one.
    pub fn tree_before(&self, commit: ObjectId) -> Result<Option<ObjectId>, StoreError> {
        let parent = self.repo.find_commit(oid(commit))?.parent_ids().next();
        parent.map(|parent| self.tree_of(object_id(parent))).transpose()
    }

    /// Whether `commit` is `tip` or an ancestor of it. An id that is no commit is neither.
    pub fn is_in_history(&self, commit: ObjectId, tip: ObjectId) -> Result<bool, StoreError> {
        let is_commit =
            self.has(commit)? && self.repo.odb()?.read_header(oid(commit))?.1 == ObjectType::Commit;
        Ok(is_commit && (commit == tip || self.repo.graph_descendant_of(oid(tip), oid(commit))?))
    }

    /// Writes a blob.
    pub fn write_blob(&self, bytes: &[u8]) -> Result<ObjectId, StoreError> {
        self.write_object(ObjectType::Blob, bytes)
    }

    /// Writes an object of any kind.
    pub fn write_object(&self, kind: ObjectType, bytes: &[u8]) -> Result<ObjectId, StoreError> {
        let objects = self.repo.odb()?;
        let written = match objects.write(kind, bytes) {
            // Packing removes each empty folder of loose objects, also one that libgit2 has only
            // just made. No other error is tried again, since that could hide a failed sync.
            Err(error) if error.message().ends_with("No such file or directory") => {
                objects.write(kind, bytes)
            }
            written => written,
        };
        Ok(object_id(written?))
    }

    /// Reads a blob.
    pub fn read_blob(&self, id: ObjectId) -> Result<Vec<u8>, StoreError> {
        Ok(self.repo.find_blob(oid(id))?.content().to_vec())
    }
}

/// The id as libgit2 takes it.
pub fn oid(id: ObjectId) -> Oid {
    #[expect(clippy::expect_used, reason = "any 20 bytes are a SHA-1 id")]
    Oid::from_bytes(&id.0).expect("20 bytes")
}

/// The id as the log holds it.
pub fn object_id(oid: Oid) -> ObjectId {
    ObjectId(oid.as_bytes().first_chunk().copied().unwrap_or_default())
}
