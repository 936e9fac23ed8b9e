//! The `lonca` program, used from a shell. Most tests compare a transcript with its snapshot.
#![cfg(test)]

mod attention;
mod checkouts;
mod daemon;
mod docs;
mod gate;
mod git_habits;
mod harnesses;
mod hook;
mod incidents;
mod init;
mod keys;
mod kills;
mod layout;
mod leases;
mod limits;
mod makers;
mod mcp;
mod model;
mod policy;
mod projects;
mod queue;
mod random_work;
mod remotes;
mod review;
mod run;
mod sandbox;
mod sessions;
mod set_up;
mod shell;
mod sign_in;
mod swarm;
mod undo;
mod unlanded;
mod upgrade;
mod workspace;
