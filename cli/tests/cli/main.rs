//! The `lonca` program, used from a shell. Most tests compare a transcript with its snapshot.
#![cfg(test)]

mod daemon;
mod docs;
mod gate;
mod init;
mod policy;
mod shell;
mod workspace;
