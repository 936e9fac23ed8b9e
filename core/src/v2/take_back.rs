//! An agent's change waits if it takes back what somebody else has landed lately.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use super::Concerns;
use crate::steps::Case;
use crate::{Facts, Findings, Hash, Millis, ObjectId, Reason, RepoPath, Seq, SessionId, State};

/// What engine 2 finds in a proposal, beside what engine 1 does.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct ProposalFactsV2 {
    /// The recent changes, of humans and of other workspaces, of which it takes back any part.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub takes_back: BTreeSet<Seq>,
    /// What it does to the things that judge it.
    #[serde(default, skip_serializing_if = "Concerns::is_empty")]
    pub concerns: Concerns,
    /// Those of its files that its base's `.gitattributes` marks `merge=union`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unions: BTreeSet<RepoPath>,
}

/// Who landed a change, and when.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub struct RecentChange {
    /// The proposal's entry.
    pub change: Seq,
    /// The commit that it became.
    pub commit: ObjectId,
    /// Trunk before that commit.
    pub parent: ObjectId,
    /// When it landed.
    pub time_ms: Millis,
    /// The workspace that it came from; `None` for a human's.
    pub workspace: Option<SessionId>,
    pub(crate) paths: PathFilter,
}

/// A Bloom filter of paths, so that most changes need not be read to see that they share none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct PathFilter(u128);

impl RecentChange {
    /// The filter that holds `paths`.
    pub fn filter_of<'a>(paths: impl Iterator<Item = &'a RepoPath>) -> PathFilter {
        let bit = |path: &RepoPath| 1 << (Hash::of(&path.to_bytes()).0[0] % 128);
        PathFilter(paths.fold(0, |filter, path| filter | bit(path)))
    }

    /// It is false only if the change touched none of the filter's paths.
    pub fn may_touch(&self, paths: PathFilter) -> bool {
        self.paths.0 & paths.0 != 0
    }

    /// Whether it came from the workspace of `session`.
    pub fn is_from(&self, state: &State, session: SessionId) -> bool {
        self.workspace == Some(state.workspace_of(session))
    }
}

pub(super) fn check(case: &Case, found: &mut Findings) {
    let (Some(session), Some(facts)) = (case.actor.session(), case.facts) else { return };
    let window = Millis::minutes(case.ctx.policy.config_v2().take_backs.window_minutes);
    let changes = match case.ctx.facts {
        // A change that has waited since before the upgrade has only what engine 1 could find.
        _ if facts.engine == 1 => Some(&facts.undoes),
        Some(Facts::ProposalV2 { later, .. }) if !case.is_recheck => Some(&later.takes_back),
        _ => None,
    };
    let protected = (changes.into_iter().flatten())
        .filter_map(|seq| case.state.recent_change(*seq))
        .filter(|it| !it.is_from(case.state, session) && case.ctx.time_ms < it.time_ms + window);
    // Waiting does not wear the reason off.
    let earlier = case.earlier_reasons.iter().filter(|it| matches!(it, Reason::TakesBack(_)));
    for reason in protected.map(|it| Reason::TakesBack(it.change)).chain(earlier.cloned()) {
        found.escalate(reason, case.config().approvals.changes.get());
    }
}
