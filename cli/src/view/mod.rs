//! Pure formatting. Each file has the data that an action returns, and its text and JSON.

pub mod advice;
pub mod backup;
pub mod blame;
pub mod change;
pub mod check;
pub mod describe;
pub mod doctor;
pub mod events;
pub mod exchange;
pub mod explain;
pub mod init;
pub mod lease;
pub mod log;
pub mod policy;
pub mod review;
pub mod run;
pub mod session;
pub mod status;
pub mod symbols;
pub mod tests;
pub mod undo;
pub mod unlanded;
pub mod upgrade;
pub mod workspace;
