//! What the auditor makes of honest stores, of old ones, and of forgeries.
#![cfg(test)]

mod engines;
mod fixture;
mod forgeries;
mod frozen;
mod honest;
mod take_backs;
mod waiting;

use std::path::Path;
use std::process::Command;

/// Copies a store or a bundle as a user would.
fn mirror(source: &Path, copy: &Path) {
    let mut git = Command::new("git");
    git.args(["-c", "init.defaultBranch=main", "clone", "--quiet", "--mirror", "--no-local"])
        .args([source, copy]);
    assert!(git.status().unwrap().success());
}
