//! What a change does to the things that judge it, as far as its files show.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::steps::Case;
use crate::{
    Entry, Facts, Findings, Invalid, Name, Op, Outcome, Reason, RepoPath, State, SymbolId,
};

/// What engine 2 finds between the two trees of an agent's change, beside their delta.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct Concerns {
    /// Changed files that the policy's commands execute, or read as their configuration.
    pub check_files: BTreeSet<RepoPath>,
    /// Manifests and lockfiles in which only the project's version or description differs.
    pub descriptions: BTreeSet<RepoPath>,
    /// Tests that are still there, and demand less than they did or something else.
    pub tests_weakened: BTreeSet<SymbolId>,
    /// The same for helpers, fixtures and golden files.
    pub support_weakened: BTreeSet<SymbolId>,
    /// The credentials that it adds.
    pub secrets: BTreeSet<Secret>,
}

/// Where a credential is, and of which kind. Its value is never recorded.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[non_exhaustive]
pub struct Secret {
    /// The file that has it.
    pub path: RepoPath,
    /// Such as `github_token`.
    pub kind: Name,
}

impl Secret {
    /// One of `kind` in the file at `path`.
    pub fn new(path: RepoPath, kind: Name) -> Self {
        Self { path, kind }
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.kind)
    }
}

impl FromStr for Secret {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new(text, "a path and a kind of credential");
        let (path, kind) = text.rsplit_once(':').ok_or_else(invalid)?;
        Ok(Self::new(path.parse()?, kind.parse()?))
    }
}

serde_as_text!(Secret);

impl Concerns {
    /// Whether nothing was found.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Those of the proposal that is being judged.
    pub(super) fn of<'a>(case: &Case<'a>) -> Option<&'a Self> {
        let session = case.actor.session()?;
        match case.ctx.facts {
            _ if case.is_recheck => case.state.later_facts.get(&session).map(|it| &it.concerns),
            Some(Facts::ProposalV2 { later, .. }) => Some(&later.concerns),
            _ => None,
        }
    }

    /// Has the change wait for all but `support_weakened`. That is left until the checks have run,
    /// since only they can show the reviewer which tests it bears on.
    pub(super) fn escalate(&self, case: &Case, found: &mut Findings) {
        let (config, fixtures) = (case.config(), &case.ctx.policy.config_v2().secrets.fixtures);
        let weakened = self.tests_weakened.iter().filter(|_| config.escalate.weakened_tests);
        let secrets = self.secrets.iter().filter(|secret| !fixtures.contains(&secret.path));
        let reasons = (self.check_files.iter().cloned().map(Reason::CriticalPath))
            .chain(weakened.cloned().map(Reason::TestWeakened))
            .chain(secrets.cloned().map(Reason::SecretAdded));
        reasons.for_each(|reason| found.escalate(reason, config.approvals.changes.get()));
    }
}

pub(super) fn is_critical(case: &Case, path: &RepoPath) -> bool {
    let (policy, concerns) = (case.ctx.policy, Concerns::of(case));
    let critical = match concerns {
        Some(concerns) if concerns.descriptions.contains(path) => policy.own_critical_paths(),
        _ => &policy.config().paths.critical,
    };
    let settings = policy.config_v2();
    [critical, &settings.harnesses.settings, &settings.tests.settings]
        .iter()
        .any(|paths| paths.guards(path))
        || concerns.is_some_and(|concerns| concerns.check_files.contains(path))
}

/// Keeps what engine 2 has found in a proposal, for its rechecks. A session has at most one change that waits or
/// can be retried, so they are kept by session.
pub(super) fn observe(state: &mut State, entry: &Entry) {
    let (Op::ChangePropose(_), Some(session)) = (&entry.op, entry.actor.session()) else { return };
    if entry.decision.outcome == Outcome::Deny {
        return;
    }
    let open = state.requests.values().chain(state.failed.iter().map(|(_, request)| request));
    let askers: BTreeSet<_> = open.filter_map(|request| request.actor.session()).collect();
    state.later_facts.retain(|asker, _| *asker != session && askers.contains(asker));
    if let Some(Facts::ProposalV2 { later, .. }) = &entry.facts {
        state.later_facts.insert(session, later.clone());
    }
}
