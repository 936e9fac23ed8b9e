//! The `lonca` program, used from a shell. Most tests compare a transcript with its snapshot.
#![cfg(test)]

mod daemon;
mod docs;
mod gate;
mod harnesses;
mod hook;
mod init;
mod leases;
mod mcp;
mod model;
mod policy;
mod queue;
mod run;
mod sandbox;
mod sessions;
mod shell;
mod swarm;
mod undo;
mod workspace;
