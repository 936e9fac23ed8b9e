//! Lonca's rules: the log's entries, the state they add up to, and the function that decides.
//!
//! [`decide`] answers a request and [`fold`] adds an entry to the [`State`]. Neither reads a
//! clock, a file or a random number, so a log replays to the same answers anywhere.
//! `spec/format-N.md` says in prose what `steps` and `vN` say in code.

#[macro_use]
mod ids;

mod action;
mod chain;
mod change;
mod decision;
mod entry;
mod evidence;
mod facts;
mod key_tables;
mod keys;
mod lease;
mod op;
mod operations;
mod path;
pub mod policy;
mod reason;
mod record;
mod session;
mod session_table;
mod state;
mod steps;
mod symbol;
mod task;
mod text;
mod v1;
mod v2;

pub use action::Action;
pub use chain::ChainError;
pub use change::{Claim, Export, Integration, Landing, Proposal, Work};
pub use decision::{ContextValue, Ctx, Decision, Evaluation, Explanation, Findings, Outcome};
pub use entry::{Actor, Entry, Format};
pub use evidence::{Check, CheckName, Evidence, Openings, Sandbox};
pub use facts::{Delta, Facts, FileChange, IntegrationFacts, Merge, ProposalFacts, Redactable};
pub use ids::{Cost, Hash, Invalid, LeaseSetId, Millis, Name, ObjectId, Seq, SessionId, Token};
pub use keys::{Challenge, DaemonKey, DaemonSigner, DaemonVerifier, HumanKey, HumanSignature};
pub use lease::{Interest, Lease, LeaseItem, LeaseKind, LeaseRequest, Negotiation, Step};
pub use op::{Genesis, Op, PolicyUpdate};
pub use path::{PathSet, RepoPath};
pub use policy::Policy;
pub use reason::{Holding, Reason, Touch};
pub use record::{Record, RecordError, Spelling};
pub use session::{Bound, Grant, Landed, Limits, Observation, Session};
pub use state::{Request, Stage, State, Trace};
pub use symbol::SymbolId;
pub use task::{
    Ending, Enrolment, NewTask, Phase, Task, TaskEnd, TaskId, TaskRun, TaskText, Worker,
};
pub use text::{Line, printable, printable_json, with_visible_spaces};
pub use v1::governance::{Lockout, lockouts};
pub use v2::{
    AuthorizedKey, Concerns, Flake, FlakyTest, IntegrationFactsV2, PathFilter, ProposalFactsV2,
    RecentChange, RemadeLockfile, Role, Secret, SignedRun, TestCounts, TestRun, TestSummary,
    TestedTree, Upgrade,
};

/// A stack size for threads that decide many requests. Any size gives the same answers, but on a
/// smaller one each decision maps a stack of its own for Cedar.
pub const THREAD_STACK_BYTES: usize = 2 * policy::STACK_BYTES_MIN;

/// Decides one request. The answer depends on the arguments and on nothing else.
pub fn decide(
    state: &State,
    actor: &Actor,
    op: &Op,
    human: Option<&HumanSignature>,
    ctx: &Ctx,
) -> Decision {
    explain(state, actor, op, human, ctx).decision
}

/// What each step of [`decide`] found on its way to the decision.
pub fn explain(
    state: &State,
    actor: &Actor,
    op: &Op,
    human: Option<&HumanSignature>,
    ctx: &Ctx,
) -> Explanation {
    steps::explain(state, actor, op, human, ctx)
}

/// Adds an entry to the state. This is the only way that a state changes.
#[must_use]
pub fn fold(state: State, entry: &Entry) -> State {
    steps::fold::fold(state, entry, entry.hash())
}

/// [`fold`] of a record's entry, which need not be hashed again.
#[must_use]
pub fn fold_record(state: State, record: &Record) -> State {
    steps::fold::fold(state, record.entry(), record.hash())
}
