//! The logic of every command. An action returns data, and prints nothing: on the way, it reaches
//! the user only through a `Reporter`.

pub mod advise;
pub mod backup;
pub mod change;
pub mod check;
pub mod checkout;
pub mod clean;
pub mod context;
pub mod daemon;
pub mod discard;
pub mod doctor;
pub mod events;
pub mod exchange;
pub mod files;
pub mod history;
pub mod human;
pub mod init;
pub mod install;
pub mod lease;
pub mod negotiate;
pub mod notify;
pub mod open_session;
pub mod policy;
pub mod policy_test;
pub mod propose;
pub mod redact;
pub mod review;
pub mod run;
pub mod session;
pub mod status;
pub mod sync;
pub mod tool_use;
pub mod try_out;
pub mod undo;
pub mod unlanded;
pub mod upgrade;
