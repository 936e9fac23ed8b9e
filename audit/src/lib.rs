//! Replays a Lonca log and holds every decision, fact, merge and ref to it.
//!
//! It needs only the store: no daemon, no key, and no write access.

mod finding;
mod reader;
mod refs;
mod replay;

use std::path::Path;

use lonca_core::{DaemonKey, Hash, HumanKey, Name, ObjectId, Seq, THREAD_STACK_BYTES};
use lonca_store::{NAMESPACE, Store, StoreError};
use serde::Serialize;

pub use finding::{Fault, Finding};

/// What the auditor knows from elsewhere, and how far it goes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Expectations {
    /// The hash of entry 0. Without it, a log made anew passes too.
    pub root: Option<Hash>,
    /// The hash of an entry seen before. Without it, a log that was cut or forked passes too.
    pub extends: Option<Hash>,
    /// Whether others push to trunk's branch too. Their commits are then listed, and are no fault.
    pub shared_trunk: bool,
    /// Whether the second implementation decides every entry too.
    pub cross_check: bool,
}

/// The result of an audit.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// How many entries hold.
    pub operations: u64,
    /// The hash of entry 0.
    pub root: Hash,
    /// The hash of the last entry that holds.
    pub head: Hash,
    /// What does not hold. The replay ends at the first entry that does not.
    pub findings: Vec<Finding>,
    /// Every change of who or what signs.
    pub key_switches: Vec<KeySwitch>,
    /// The entries whose objects a redaction has removed, so that their facts were taken on trust.
    pub redacted: Vec<Seq>,
    /// The entries that record a write around the gate.
    pub unmediated: Vec<Seq>,
    /// With `shared_trunk`, the commits of trunk's branch that the log does not explain.
    pub unaudited: Vec<ObjectId>,
    /// The roots of the store's other logs.
    pub other_logs: Vec<Hash>,
}

/// A [`Report`], and what later formats add to it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Audited {
    /// What every format has.
    #[serde(flatten)]
    pub report: Report,
    /// The lockfiles that landed as a tool wrote them, which no replay can repeat.
    pub remade: Vec<Remade>,
}

/// One of those.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Remade {
    /// The integration.
    pub seq: Seq,
    /// The file.
    pub path: lonca_core::RepoPath,
}

/// A change of who or what signs.
#[derive(Debug, Serialize)]
pub struct KeySwitch {
    /// The entry at which it took effect.
    pub seq: Seq,
    /// The operation.
    pub op: String,
    /// Whose key it is; `None` for the daemon's.
    pub human: Option<Name>,
    /// The new key; `None` for a revocation.
    pub key: Option<Key>,
}

/// A public key.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Key {
    /// A human's.
    Human(HumanKey),
    /// The daemon's.
    Daemon(DaemonKey),
}

/// Audits the store at `path`. An error means that there is no log to audit there.
pub fn verify(path: &Path, expected: Expectations) -> Result<Report, StoreError> {
    verify_with_progress(path, expected, &|_, _| ())
}

/// The same, and tells `on_progress` how many of the log's commits are done, and how many there are.
pub fn verify_with_progress(
    path: &Path,
    expected: Expectations,
    on_progress: &dyn Fn(usize, usize),
) -> Result<Report, StoreError> {
    Ok(audit(path, expected, on_progress)?.report)
}

/// The same, with what later formats have the auditor take on trust.
pub fn audit(
    path: &Path,
    expected: Expectations,
    on_progress: &dyn Fn(usize, usize),
) -> Result<Audited, StoreError> {
    let namespaces = Store::open(path)?.namespaces()?;
    // Finding a log's root takes a walk along all of it, which one log alone can do without.
    let is_shared = namespaces.len() > 1;
    let root = |namespace: &String| {
        root_of(&Store::open(path).ok().filter(|_| is_shared)?.under(namespace))
    };
    let mut logs: Vec<(Option<Hash>, String)> =
        namespaces.into_iter().map(|it| (root(&it), it)).collect();
    let chosen =
        logs.iter().position(|(root, _)| root.is_some() && *root == expected.root).unwrap_or(0);
    let namespace = if logs.is_empty() { NAMESPACE.to_owned() } else { logs.remove(chosen).1 };
    let mut audited = stacker::grow(THREAD_STACK_BYTES, || {
        replay::audit(path, &namespace, expected, on_progress)
    })?;
    audited.report.other_logs = logs.into_iter().filter_map(|(root, _)| root).collect();
    Ok(audited)
}

/// The hash of a log's first entry, if that can be read.
pub fn root_of(store: &Store) -> Option<Hash> {
    let first = store.log_commits(store.log_head().ok()?).last()?.ok()?;
    Some(store.records(first).ok()?.into_iter().next()?.ok()?.hash())
}
