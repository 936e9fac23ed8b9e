//! Why a request got no decision. A denial is not an error.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use lonca_core::Reason;
use lonca_store::StoreError;
use serde::{Deserialize, Serialize};

/// A failure, as it travels over the socket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What a program can do about it.
    #[serde(rename = "code")]
    pub kind: ErrorKind,
    /// The cause and, where there is one, the next step.
    pub message: String,
}

/// The kinds of failure, with their JSON-RPC codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::FromRepr)]
#[serde(into = "i32", from = "i32")]
#[repr(i32)]
pub enum ErrorKind {
    /// The line is not JSON.
    NotJson = -32700,
    /// The JSON is not a request.
    NotARequest = -32600,
    /// There is no such method.
    UnknownMethod = -32601,
    /// The input does not parse, or is past a limit.
    Invalid = -32602,
    /// The disk or a program failed. The request may be retried under the same id.
    Failed = -32603,
    /// The request showed no valid credential, and got no entry.
    NoCredential = 1,
    /// There is no such repository or entry.
    NotFound = 2,
    /// The name, the id or the home is taken.
    Taken = 3,
    /// No daemon answers, or it is stopping.
    Unavailable = 4,
    /// What the request was made for has changed meanwhile.
    Outdated = 5,
    /// The connection has entered a session, and that is not for the session to see or do.
    Forbidden = 6,
    /// Too much is asked for at once. The same request may pass later.
    Busy = 7,
    /// The rules denied an upgrade or an upload, which gets no entry then. The message starts with the reasons.
    Refused = 8,
}

impl Error {
    /// The refusal of a request that did not show who asks. It starts with the reason's code.
    pub(crate) fn no_credential(reasons: &[Reason]) -> Self {
        let reason = reasons.first().unwrap_or(&Reason::BadSignature);
        let advice = match reason {
            Reason::UnknownHuman => {
                "that name is not enrolled; a human who is can run `lonca human enroll`"
            }
            Reason::SignatureExpired => "the signature took more than ten minutes; try again",
            Reason::SignatureReused => "the signature has been used; sign a new challenge",
            Reason::UnknownSession => {
                "no session has this token; a human can run `lonca session start`"
            }
            _ => "the request is not signed by the key that is enrolled under that name",
        };
        ErrorKind::NoCredential.error(format!("{reason}: {advice}"))
    }
}

impl ErrorKind {
    /// An error of this kind.
    pub fn error(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

impl From<ErrorKind> for i32 {
    fn from(kind: ErrorKind) -> Self {
        kind as Self
    }
}

impl From<i32> for ErrorKind {
    /// A later daemon may have more codes.
    fn from(code: i32) -> Self {
        Self::from_repr(code).unwrap_or(Self::Failed)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::MalformedTree(_) | StoreError::TooLarge(_) => {
                ErrorKind::Invalid.error(error)
            }
            _ => ErrorKind::Failed.error(error),
        }
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        StoreError::from(error).into()
    }
}

/// Does `work`, and turns a panic in it into an error. What it was changing may be half done.
pub(crate) fn unless_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref().copied()).unwrap_or("a panic");
        Err(ErrorKind::Failed
            .error(format!("a bug of Lonca's: {cause}; `daemon.log` in its home says where")))
    })
}

/// Names the file in an I/O error, which `std` leaves out.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| ErrorKind::Failed.error(format!("{}: {error}", path.display())))
    }
}
