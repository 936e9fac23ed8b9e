//! What it takes to run an agent: its harness, its sign-in and its sandbox.

pub mod console;
pub mod harness;
pub mod headless;
pub mod needs;
pub mod runs;
pub mod sandbox;
pub mod sign_in;
pub mod taint;

mod cloud;
mod diagnose;
mod settings;
