//! Why a request was decided as it was. Spellings are part of the log, and never change.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use strum::{Display, EnumString};

use crate::{
    Action, Bound, Check, Format, Invalid, Line, Name, Phase, RepoPath, Secret, Seq, SessionId,
    SymbolId, TaskId,
};

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident $(($separator:literal, $detail:ty))? = $code:literal $(since $since:ident)?,)*) => {
        /// A reason. A decision lists them in the order of this enum, and then of their spelling.
        #[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
        pub enum Reason {
            $($(#[$doc])* $variant $(($detail))?,)*
        }

        impl Reason {
            /// Every reason's code, in order.
            pub const CODES: &[&str] = &[$($code),*];

            /// The format since which a code exists, if it is one.
            pub fn code_since(code: &str) -> Option<Format> {
                match code {
                    $($code => Some(Format::V1$(.max(Format::$since))?),)*
                    _ => None,
                }
            }

            /// The spelling without its detail.
            pub fn code(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $code,)*
                }
            }
        }

        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.code())?;
                $($(if let Self::$variant(detail) = self {
                    write!(f, "{}{detail}", $separator)?;
                })?)*
                Ok(())
            }
        }

        impl FromStr for Reason {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                let invalid = || Invalid::new(text, "a reason");
                let (code, detail) = text.split_once([':', '=']).unwrap_or((text, ""));
                let reason = match code {
                    $($code => Self::$variant $((detail.parse::<$detail>().map_err(|_| invalid())?))?,)*
                    _ => return Err(invalid()),
                };
                if reason.to_string() == text { Ok(reason) } else { Err(invalid()) }
            }
        }
    };
}

reasons! {
    /// Nobody is enrolled under the actor's name.
    UnknownHuman = "unknown_human",
    /// The signature is missing, or is not that human's for this request.
    BadSignature = "bad_signature",
    /// The signature's challenge is too old, or from the future.
    SignatureExpired = "signature_expired",
    /// The signature has been used.
    SignatureReused = "signature_reused",
    /// The actor's session does not exist.
    UnknownSession = "unknown_session",
    /// The actor is no enrolled worker.
    UnknownWorker = "unknown_worker" since V2,
    /// The policy takes only signatures that somebody touched a security key for.
    PresenceRequired = "presence_required",
    /// There is no such operation.
    UnknownOp(':', Line) = "unknown_op",
    /// The operation is not for this kind of actor.
    WrongActor(':', Action) = "wrong_actor",
    /// The repository is frozen, or this entry freezes it.
    Frozen = "frozen",
    /// The session was revoked.
    SessionRevoked = "session_revoked",
    /// The session was ended.
    SessionEnded = "session_ended",
    /// The session's time is up.
    SessionExpired = "session_expired",
    /// The session was not granted the operation.
    OpNotGranted(':', Action) = "op_not_granted",

    /// The session, or one that it was made from, has used up the last minute's requests.
    RateLimited = "rate_limited",
    /// The last approval came, and the request is now denied for the reasons that follow.
    RecheckFailed = "recheck_failed",
    /// The log has been started.
    AlreadyInitialized = "already_initialized",
    /// The session id is taken.
    SessionExists(':', SessionId) = "session_exists",
    /// The session that the operation names is not running.
    NoSuchSession(':', SessionId) = "no_such_session",
    /// The session or change is somebody else's.
    NotYours = "not_yours",
    /// The child would have more of this than its parent.
    CapWider(':', Bound) = "cap_wider",
    /// The session's family is as deep or as large as one may be.
    TooManySessions = "too_many_sessions",
    /// The session's family would hold more leases than the policy allows.
    TooManyLeases = "too_many_leases" since V2,
    /// The request names nothing, or the proposal changes nothing.
    Empty = "empty",
    /// The lifetime is zero, or longer than the policy allows.
    TtlOutOfRange = "ttl_out_of_range",
    /// The proposal's base was never trunk.
    UnknownBase = "unknown_base",
    /// The claim and the facts differ in these symbols.
    ClaimMismatch(':', Touch) = "claim_mismatch",
    /// The path is one that no checkout may hold, such as `.git/config`.
    ForbiddenPath(':', RepoPath) = "forbidden_path",
    /// The new path differs from another only in case.
    CaseCollision(':', RepoPath) = "case_collision",
    /// The path is outside the session's.
    ScopePath(':', RepoPath) = "scope_path",
    /// The symbol is outside the session's.
    ScopeSymbol(':', SymbolId) = "scope_symbol",
    /// The change is larger than the session's may be.
    TooLarge(':', Bound) = "too_large",
    /// The change touches a symbol that the session has not leased.
    LeaseMissing(':', SymbolId) = "lease_missing",
    /// Another session holds or pins an overlapping symbol.
    LeaseHeld(':', Holding) = "lease_held",
    /// It is the turn of a session that has waited for an overlapping symbol.
    LeaseReserved(':', Holding) = "lease_reserved",
    /// The session that is answered is not waiting for the symbol.
    NotAsked(':', SymbolId) = "not_asked",
    /// There is no such lease.
    NotHeld(':', SymbolId) = "not_held",
    /// The change adds conflict markers to the file.
    ConflictMarkers(':', RepoPath) = "conflict_markers",
    /// The request is not pending, or the change is not waiting.
    NotWaiting(':', Seq) = "not_waiting",
    /// The change is not among those that failed their checks and can be tried again.
    NotFailed(':', Seq) = "not_failed" since V2,
    /// The approval or rejection names another entry than the one that escalated the request.
    WrongEntry = "wrong_entry",
    /// This human has been counted.
    AlreadyApproved = "already_approved",
    /// The integration's parent is not trunk.
    TrunkMoved = "trunk_moved",
    /// The integration lists a change that is not in the queue, or lists it twice.
    NotQueued(':', Seq) = "not_queued",
    /// The change and trunk disagree about the symbol.
    MergeConflict(':', SymbolId) = "merge_conflict",
    /// The integration lists another commit than the merge gives.
    WrongCommit(':', Seq) = "wrong_commit",
    /// Merged onto trunk, the change does something that its proposal was not judged for.
    StaleBase = "stale_base",
    /// The policy's command was not run on the last tree.
    EvidenceMissing(':', Check) = "evidence_missing",
    /// The policy's command failed on the last tree.
    CheckFailed(':', Check) = "check_failed",
    /// The check ran without a sandbox, and the policy requires one.
    SandboxRequired(':', Check) = "sandbox_required",
    /// A change that nobody has approved ran outside the sandbox, or with what is withheld from it.
    UnapprovedCode = "unapproved_code" since V2,
    /// A run is not signed by the runner that it names.
    BadRunSignature(':', Name) = "bad_run_signature" since V2,
    /// No runner has signed the check's run, and the policy requires that.
    RunnerRequired(':', Check) = "runner_required" since V2,
    /// A change is held without a failed run on trunk's own tree.
    TrunkNotRed = "trunk_not_red",
    /// A policy file does not parse.
    PolicyInvalid = "policy_invalid",
    /// The update replaces another policy than the one in force.
    PolicyStale = "policy_stale",
    /// Under the new policy, the humans could never change it again.
    PolicyLockout = "policy_lockout",
    /// The log has the format that the upgrade names, or a later one.
    FormatCurrent = "format_current" since V2,
    /// This human's cosignature of the upgrade does not count.
    BadCosignature(':', Name) = "bad_cosignature" since V2,
    /// So many more humans must sign the upgrade.
    SignaturesMissing('=', u32) = "signatures_missing" since V2,
    /// The name is enrolled.
    HumanExists(':', Name) = "human_exists",
    /// The key goes by this name already.
    KeyInUse(':', Name) = "key_in_use",

    /// Nobody is enrolled under the name.
    NoSuchHuman(':', Name) = "no_such_human",
    /// No key is authorised under the name.
    NoSuchKey(':', Name) = "no_such_key" since V2,
    /// Nobody would be left.
    LastHuman = "last_human",
    /// The key signs the log already.
    SameKey = "same_key",
    /// The repository is not frozen.
    NotFrozen = "not_frozen",
    /// The entry has nothing that could be removed.
    NotRedactable(':', Seq) = "not_redactable",
    /// The change still waits.
    StillWaiting(':', Seq) = "still_waiting",
    /// The change has landed, so trunk's history holds it.
    OnTrunk(':', Seq) = "on_trunk",
    /// No such worker is enrolled.
    NoSuchWorker(':', Seq) = "no_such_worker" since V2,
    /// There is no such task.
    NoSuchTask(':', TaskId) = "no_such_task" since V2,
    /// This task has the key of a new one.
    TaskExists(':', TaskId) = "task_exists" since V2,
    /// The new task of this title comes after itself, or after a place that its list lacks.
    TaskCircle(':', Line) = "task_circle" since V2,
    /// As many tasks are unfinished, or as many suggestions wait, as may.
    TooManyTasks = "too_many_tasks" since V2,
    /// The operation is not for a task in this phase.
    TaskIs(':', Phase) = "task_is" since V2,
    /// The task comes after this one, which is not done.
    TaskWaits(':', TaskId) = "task_waits" since V2,
    /// Content from outside has entered the session.
    TaintedSession = "tainted_session",
    /// Nothing watches the session.
    UnobservedSession = "unobserved_session",
    /// No hook saw a write to the file.
    UnobservedWrite(':', RepoPath) = "unobserved_write",
    /// The human who started the session wants to see each of its changes.
    HeldSession = "held_session",
    /// The change touches a path of `[paths] critical`.
    CriticalPath(':', RepoPath) = "critical_path",
    /// The change deletes the test.
    TestDeleted(':', SymbolId) = "test_deleted",
    /// The change switches the test off.
    TestSkipped(':', SymbolId) = "test_skipped",
    /// The change has the test, helper or fixture demand less than it did, or something else.
    TestWeakened(':', SymbolId) = "test_weakened" since V2,
    /// The test passed on trunk, and with the change it is gone, skipped or failing.
    TestLost(':', Line) = "test_lost" since V2,
    /// Trunk's version of the test fails on the new code.
    TestBroken(':', Line) = "test_broken" since V2,
    /// The test fails now and then with the change, and never on trunk.
    TestFlaky(':', Line) = "test_flaky" since V2,
    /// The check reported its tests on trunk, and with the change it does not.
    ReportMissing(':', Check) = "report_missing" since V2,
    /// The change adds a credential to the file.
    SecretAdded(':', Secret) = "secret_added" since V2,
    /// A lockfile that was made anew has this package, which neither side had at that version.
    NewPackage(':', Line) = "new_package" since V2,
    /// The change takes back all or part of this one, which somebody else landed lately.
    TakesBack(':', Seq) = "takes_back" since V2,
    /// The queue could not run the change's checks.
    Parked = "parked",
    /// An agent asks for a task.
    SuggestedTask = "suggested_task" since V2,
    /// It takes several humans to change who or what decides.
    Quorum = "quorum",

    /// The rule matched.
    Policy(':', Line) = "policy",
    /// No `permit` matched.
    PolicyDefaultDeny(':', Action) = "policy_default_deny",
    /// The rule failed to evaluate.
    PolicyError(':', Line) = "policy_error",

    /// The change is kept, and goes on once this session is done with the symbol.
    InLine(':', Holding) = "in_line" since V2,
    /// So many reasons were left out of a long list.
    Omitted('=', u64) = "omitted",
    /// The ref is put back where the log says.
    Restored = "restored",
    /// This was the last approval, and the request goes ahead.
    Released = "released",
    /// The approval counts, and so many more are needed.
    ApprovalsLeft('=', u32) = "approvals_left",
    /// Fewer humans are enrolled than were asked for, so all of them are enough.
    ApprovalsCapped = "approvals_capped",
    /// So many humans must approve.
    Approvals('=', u32) = "approvals",
}

serde_as_text!(Reason);

impl Reason {
    /// The `N` of a list's `approvals=N`, or zero.
    pub(crate) fn approvals_asked(reasons: &[Self]) -> u32 {
        match reasons.last() {
            Some(Self::Approvals(count)) => *count,
            _ => 0,
        }
    }

    /// The earliest format that has both its code and its detail.
    pub fn since(&self) -> Format {
        let detail = match self {
            Self::WrongActor(action)
            | Self::OpNotGranted(action)
            | Self::PolicyDefaultDeny(action) => Some(action.since()),
            Self::EvidenceMissing(check)
            | Self::CheckFailed(check)
            | Self::SandboxRequired(check) => Some(check.since()),
            Self::CapWider(Bound::Task) | Self::TooLarge(Bound::Task) => Some(Format::V2),
            _ => None,
        };
        Self::code_since(self.code()).max(detail).unwrap_or_default()
    }

    /// The session that stands in the way, if that is the reason.
    pub fn holder(&self) -> Option<SessionId> {
        match self {
            Self::LeaseHeld(it) | Self::LeaseReserved(it) | Self::InLine(it) => Some(it.session),
            _ => None,
        }
    }

    /// Whether the actor failed to show who they are. Such a request gets no entry.
    pub fn is_credential_failure(&self) -> bool {
        matches!(
            self,
            Self::UnknownHuman
                | Self::BadSignature
                | Self::SignatureExpired
                | Self::SignatureReused
                | Self::UnknownSession
                | Self::UnknownWorker
        )
    }
}

/// One of the three ways to touch a symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, Encode, Decode)]
#[strum(serialize_all = "lowercase")]
pub enum Touch {
    /// Changing it.
    Edits,
    /// Creating it.
    Adds,
    /// Removing it.
    Deletes,
}

impl Touch {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Edits, Self::Adds, Self::Deletes];
}

/// Who stands in the way of a lease, and why.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Holding {
    /// What they hold.
    pub symbol: SymbolId,
    /// The holder.
    pub session: SessionId,
    /// What they said they want it for; empty once they are tainted.
    pub intent: Line,
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.symbol, self.session, self.intent)
    }
}

impl FromStr for Holding {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // Symbols and intents may hold colons, so the session id marks the place to split.
        let split_at = |(colon, _): (usize, &str)| {
            let (session, intent) = text.get(colon + 1..)?.split_once(':')?;
            Some(Self {
                symbol: text.get(..colon)?.parse().ok()?,
                session: session.parse().ok()?,
                intent: intent.parse().ok()?,
            })
        };
        text.match_indices(":ses_")
            .filter_map(split_at)
            .find(|holding| holding.to_string() == text)
            .ok_or_else(|| Invalid::new(text, "a symbol, a session and an intent"))
    }
}
