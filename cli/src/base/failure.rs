//! How a command ends.

use std::fmt::Display;
use std::io;
use std::path::Path;

use lonca_core::Outcome;
use lonca_core::policy::Problem;
use lonca_daemon::ErrorKind;
use lonca_store::StoreError;

/// The next step when a lock file of Git's is in the way.
pub const STALE_LOCK: &str =
    "try again once the `git` that works there has ended; if none runs, remove that lock file";

/// The exit statuses, which scripts depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// Done, allowed, or waiting for approval.
    Done = 0,
    /// Denied; a conflict; a failed scenario.
    Denied = 1,
    Usage = 2,
    /// Input that does not parse, or is past a limit.
    BadInput = 3,
    /// No daemon, no credential, I/O.
    Failed = 4,
}

impl Exit {
    pub fn because(self, cause: impl Display) -> Failure {
        Failure { exit: self, cause: cause.to_string(), hint: None }
    }
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        if outcome == Outcome::Deny { Self::Denied } else { Self::Done }
    }
}

/// Why a command could not do its work.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub cause: String,
    /// The next step.
    pub hint: Option<String>,
}

pub type Result<T = Exit, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }
}

impl From<lonca_daemon::Error> for Failure {
    fn from(error: lonca_daemon::Error) -> Self {
        let exit = match error.kind {
            ErrorKind::Invalid => Exit::BadInput,
            ErrorKind::Refused => Exit::Denied,
            _ => Exit::Failed,
        };
        exit.because(error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        lonca_daemon::Error::from(error).into()
    }
}

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        match error.code() {
            git2::ErrorCode::Locked => {
                Exit::Failed.because(error.message().trim_end_matches([':', ' '])).hint(STALE_LOCK)
            }
            // That is all that libgit2 says when it cannot write an object.
            _ if error.message() == "no error" => Exit::Failed
                .because("an object could not be written to the workspace's `.git`")
                .hint("if the disk is full, free some space and try again; no edit is lost"),
            _ => StoreError::from(error).into(),
        }
    }
}

impl From<lonca_core::Invalid> for Failure {
    fn from(error: lonca_core::Invalid) -> Self {
        Exit::BadInput.because(error)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Exit::BadInput.because(problem)
    }
}

/// Names the file in an I/O error, which `std` leaves out.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Exit::Failed.because(format!("{}: {error}", path.display())))
    }
}
