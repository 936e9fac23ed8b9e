//! The names of what can be asked for. A new one goes last, since the log lists them in this order.

use bincode::{Decode, Encode};
use strum::{Display, EnumIter, EnumString};

/// The name of an operation, or of what a change does to one file.
///
/// Rules may name every action here, also one that no [`Op`](crate::Op) carries.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumIter,
    EnumString,
    Encode,
    Decode,
)]
#[expect(missing_docs, reason = "each is explained by its spelling")]
pub enum Action {
    #[strum(serialize = "file.add")]
    FileAdd,
    #[strum(serialize = "file.modify")]
    FileModify,
    #[strum(serialize = "file.delete")]
    FileDelete,
    #[strum(serialize = "change.propose")]
    ChangePropose,
    #[strum(serialize = "change.withdraw")]
    ChangeWithdraw,
    #[strum(serialize = "change.integrate")]
    ChangeIntegrate,
    #[strum(serialize = "change.hold")]
    ChangeHold,
    #[strum(serialize = "change.park")]
    ChangePark,
    #[strum(serialize = "lease.acquire")]
    LeaseAcquire,
    #[strum(serialize = "lease.release")]
    LeaseRelease,
    #[strum(serialize = "lease.renew")]
    LeaseRenew,
    #[strum(serialize = "lease.interest")]
    LeaseInterest,
    #[strum(serialize = "negotiate")]
    Negotiate,
    #[strum(serialize = "cap.attenuate")]
    CapAttenuate,
    #[strum(serialize = "cap.revoke")]
    CapRevoke,
    #[strum(serialize = "session.start")]
    SessionStart,
    #[strum(serialize = "session.isolate")]
    SessionIsolate,
    #[strum(serialize = "session.observe")]
    SessionObserve,
    #[strum(serialize = "session.taint")]
    SessionTaint,
    #[strum(serialize = "session.end")]
    SessionEnd,
    #[strum(serialize = "approve")]
    Approve,
    #[strum(serialize = "reject")]
    Reject,
    #[strum(serialize = "repo.init")]
    RepoInit,
    #[strum(serialize = "policy.update")]
    PolicyUpdate,
    #[strum(serialize = "freeze")]
    Freeze,
    #[strum(serialize = "unfreeze")]
    Unfreeze,
    #[strum(serialize = "redact")]
    Redact,
    #[strum(serialize = "import.external")]
    ImportExternal,
    #[strum(serialize = "bridge.push")]
    BridgePush,
    #[strum(serialize = "human.enroll")]
    HumanEnroll,
    #[strum(serialize = "human.rotate")]
    HumanRotate,
    #[strum(serialize = "human.revoke")]
    HumanRevoke,
    #[strum(serialize = "human.recovery_key")]
    HumanRecoveryKey,
    #[strum(serialize = "human.recover")]
    HumanRecover,
    #[strum(serialize = "daemon.rotate")]
    DaemonRotate,
    #[strum(serialize = "daemon.recover")]
    DaemonRecover,
    #[strum(serialize = "daemon.resume")]
    DaemonResume,
    #[strum(serialize = "ref.unmediated")]
    RefUnmediated,
    #[strum(serialize = "format.upgrade")]
    FormatUpgrade,
    #[strum(serialize = "change.retry")]
    ChangeRetry,
    #[strum(serialize = "change.land")]
    ChangeLand,
    #[strum(serialize = "test.quarantine")]
    TestQuarantine,
    #[strum(serialize = "task.add")]
    TaskAdd,
    #[strum(serialize = "task.suggest")]
    TaskSuggest,
    #[strum(serialize = "task.start")]
    TaskStart,
    #[strum(serialize = "task.end")]
    TaskEnd,
    #[strum(serialize = "task.retry")]
    TaskRetry,
    #[strum(serialize = "task.cancel")]
    TaskCancel,
    #[strum(serialize = "worker.enroll")]
    WorkerEnroll,
    #[strum(serialize = "worker.retire")]
    WorkerRetire,
    #[strum(serialize = "change.check")]
    ChangeCheck,
    #[strum(serialize = "change.return")]
    ChangeReturn,
    #[strum(serialize = "server.authorize")]
    ServerAuthorize,
    #[strum(serialize = "server.revoke")]
    ServerRevoke,
}

serde_as_text!(Action);
