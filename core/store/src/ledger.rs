//! Where a log says that the store's other refs belong.

use std::collections::BTreeSet;

use lonca_core::{Actor, Entry, Facts, Merge, ObjectId, Op, Record, State, fold_record};

use crate::{Store, StoreError};

/// Where all of a log's refs are, but for trunk.
pub const NAMESPACE: &str = "refs/lonca/";
/// Where a remote has the namespaces of the logs that came after its first.
pub const OTHER_LOGS: &str = "refs/lonca/logs/";
/// The log, which is the only truth.
pub const LOG_REF: &str = "refs/lonca/oplog";
/// The policy in force, with one commit for each that came before.
pub const POLICY_REF: &str = "refs/lonca/policy";

const PROPOSALS: &str = "refs/lonca/proposals/";
const MERGES: &str = "refs/lonca/merges/";
const FOREIGN: &str = "refs/lonca/foreign/";
/// Where the outputs and reports of checks are kept.
pub const OUTPUTS: &str = "refs/lonca/outputs/";

/// Where the refs of [`kept_objects`] are. After its prefix each name starts with its entry's number.
pub const KEPT_PREFIXES: [&str; 4] = [PROPOSALS, MERGES, OUTPUTS, FOREIGN];

/// The state, with the commit of its policy. Together they say where every ref belongs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ledger {
    /// The sum of the log.
    pub state: State,
    /// The commit of the policy in force.
    pub policy_commit: ObjectId,
}

impl Ledger {
    /// Folds a record in. If it changes the policy, writes the policy's commit.
    pub fn advance(&mut self, store: &Store, record: &Record) -> Result<(), StoreError> {
        let before = self.state.is_initialized().then(|| self.state.policy_seq());
        self.state = fold_record(std::mem::take(&mut self.state), record);
        let seq = self.state.policy_seq();
        if let Some(problem) = self.state.policy().problem() {
            return Err(StoreError::UnreadablePolicy(seq, problem.clone()));
        }
        if before != Some(seq) {
            let files = self.state.policy().files();
            let tree = store.write_texts([
                ("lonca.toml".to_owned(), files.config.as_str()),
                ("policy.cedar".to_owned(), files.policy.as_str()),
            ])?;
            let parent = before.map(|_| self.policy_commit);
            let message = format!("Policy of entry {seq}");
            self.policy_commit =
                store.write_commit(tree, parent, "lonca", record.entry().time_ms, &message)?;
        }
        Ok(())
    }

    /// Trunk and the policy ref, and where each belongs.
    pub fn refs(&self) -> [(String, ObjectId); 2] {
        [
            (format!("refs/heads/{}", self.state.branch()), self.state.trunk()),
            (POLICY_REF.to_owned(), self.policy_commit),
        ]
    }
}

/// The objects that an entry names and trunk may never reach, each with the ref that keeps it.
pub fn kept_objects(entry: &Entry) -> Vec<(String, ObjectId)> {
    let seq = entry.seq;
    let mut kept = Vec::new();
    if let (Op::RefUnmediated { found: Some(found), .. }, Actor::Daemon) = (&entry.op, &entry.actor)
    {
        kept.push((format!("{FOREIGN}{seq}"), *found));
    }
    if let Some(proposal) = entry.op.proposal() {
        kept.extend(proposal.commit.map(|commit| (format!("{PROPOSALS}{seq}-commit"), commit)));
        kept.push((format!("{PROPOSALS}{seq}"), proposal.tree));
        kept.extend(proposal.workspace.map(|it| (format!("{PROPOSALS}{seq}-workspace"), it.tree)));
    }
    let merges = entry.facts.iter().filter_map(Facts::integration).flat_map(|facts| &facts.merges);
    let mut commits = merges.filter_map(|merge| match merge {
        Merge::Clean { commit, .. } => Some(*commit),
        Merge::Conflict { .. } => None,
    });
    kept.extend(commits.next_back().map(|commit| (format!("{MERGES}{seq}"), commit)));
    let outputs = entry.evidence.iter().enumerate();
    kept.extend(outputs.map(|(index, run)| (format!("{OUTPUTS}{seq}-{index}"), run.output)));
    let runs = entry.facts.iter().filter_map(Facts::integration_v2).flat_map(|tests| &tests.runs);
    let blobs = runs.filter_map(|run| run.report).collect::<BTreeSet<_>>();
    let blobs = blobs.into_iter().enumerate();
    kept.extend(blobs.map(|(index, blob)| (format!("{OUTPUTS}{seq}-report-{index}"), blob)));
    kept
}
