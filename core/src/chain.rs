//! What makes a record the next one of a log, whatever it decided.

use crate::{Actor, DaemonKey, Hash, Millis, Op, Outcome, Record, Seq, State, Token};

/// Why a record cannot come next.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ChainError {
    /// An entry was dropped, repeated or moved.
    #[error("its number is {0}: an entry was dropped, repeated or moved")]
    WrongSeq(Seq),
    /// It follows another entry.
    #[error("it follows {recorded}, but the entry before it is {actual}")]
    WrongPrev {
        /// Its `prev`.
        recorded: Hash,
        /// The hash of the entry before it.
        actual: Hash,
    },
    /// It is earlier than the entry before it.
    #[error("its time, {0}, is earlier than that of the entry before it, {1}")]
    TimeWentBack(Millis, Millis),
    /// It uses older rules than the entry before it.
    #[error("its format is older than that of the entry before it")]
    FormatWentBack,
    /// The log does not start with an allowed `repo.init`.
    #[error("the first entry is not an allowed repo.init")]
    NoGenesis,
    /// The daemon's key did not sign it.
    #[error("its signature is not the daemon's")]
    BadSignature,
    /// A retry was done twice.
    #[error("it repeats the request {0} of entry {1}")]
    RepeatedRequest(Token, Seq),
    /// It logs a request that should have been refused without an entry.
    #[error("it logs a request that showed no credential")]
    NoCredential,
    /// It uses newer rules than the entry before it, and is not the upgrade to those.
    #[error(
        "its format is newer than that of the entry before it, and it is not an allowed format.upgrade"
    )]
    FormatRose,
}

impl State {
    /// The new key that may sign a human's `op`, since `op` is part of replacing a lost one.
    pub fn candidate_key(&self, actor: &Actor, op: &Op) -> Option<DaemonKey> {
        actor.human()?;
        let op = match op.answers() {
            Some(request) => &self.requests.get(&request)?.op,
            None => op,
        };
        if let Op::DaemonRecover { key } = op { Some(*key) } else { None }
    }

    /// Checks that `record` may be the next one. It does not decide the entry again.
    pub fn check_next(&self, record: &Record) -> Result<(), ChainError> {
        let entry = record.entry();
        if entry.seq != self.next_seq {
            return Err(ChainError::WrongSeq(entry.seq));
        }
        if entry.prev != self.head {
            return Err(ChainError::WrongPrev { recorded: entry.prev, actual: self.head });
        }
        if entry.time_ms < self.time_ms {
            return Err(ChainError::TimeWentBack(entry.time_ms, self.time_ms));
        }
        if entry.format < self.format {
            return Err(ChainError::FormatWentBack);
        }
        let is_upgrade = entry.decision.outcome == Outcome::Allow
            && matches!(&entry.op, Op::FormatUpgrade(upgrade) if upgrade.format == entry.format);
        if self.is_initialized() && self.format < entry.format && !is_upgrade {
            return Err(ChainError::FormatRose);
        }
        let key = match &entry.op {
            _ if self.is_initialized() => &self.daemon_key,
            Op::RepoInit(genesis) if entry.decision.outcome == Outcome::Allow => {
                &genesis.daemon_key
            }
            _ => return Err(ChainError::NoGenesis),
        };
        let candidate = self.candidate_key(&entry.actor, &entry.op);
        if !record.is_signed_by(key) && candidate.is_none_or(|key| !record.is_signed_by(&key)) {
            return Err(ChainError::BadSignature);
        }
        if let Some(id) = &entry.request
            && let Some(earlier) = self.answered(id)
        {
            return Err(ChainError::RepeatedRequest(id.clone(), earlier));
        }
        if entry.decision.is_credential_failure() {
            return Err(ChainError::NoCredential);
        }
        Ok(())
    }
}
