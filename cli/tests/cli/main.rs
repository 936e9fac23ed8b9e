//! The `lonca` program, used from a shell. Most tests compare a transcript with its snapshot.
#![cfg(test)]

mod daemon;
mod docs;
mod gate;
mod init;
mod policy;
mod queue;
mod sandbox;
mod shell;
mod undo;
mod workspace;
