//! Talking to the daemon, and signing for humans.

pub mod cache;
pub mod connection;
pub mod hardened;
pub mod human_keys;
pub mod keepalive;
pub mod landings;
pub mod large_files;
pub mod link;
pub mod repo;
pub mod server;
