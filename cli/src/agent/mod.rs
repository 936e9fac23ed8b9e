//! What it takes to run an agent: its harness, its sign-in and its sandbox.

pub mod harness;
pub mod needs;
pub mod sandbox;
pub mod sign_in;
pub mod taint;

mod cloud;
mod settings;
