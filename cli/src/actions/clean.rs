//! Removing the workspaces that have nothing left to land.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::actions::context::Context;
use crate::actions::unlanded::{self, Surveyed};
use crate::base::failure::Result;
use crate::view;
use crate::view::workspace::Cleaned;
use crate::workspace::{Registry, Workspace};

pub fn run(context: &mut Context, is_dry_run: bool) -> Result<Vec<Cleaned>> {
    context.refuse_in_workspace()?;
    let repo = context.client.repo()?;
    let registry = Registry::of(context.home(), &repo);
    if !is_dry_run {
        registry.remove_unfinished()?;
    }
    let workspaces = unlanded::workspaces(context)?;
    remove_finished(context, workspaces, is_dry_run)
}

/// Removes those of `workspaces` whose session is over and whose work has all landed.
pub fn remove_finished(
    context: &mut Context,
    workspaces: Vec<Workspace>,
    is_dry_run: bool,
) -> Result<Vec<Cleaned>> {
    // Asked for after they were found, so that it knows the session of each.
    let (repo, status) = (context.client.repo()?, context.client.status_of_all()?);
    let registry = Registry::of(context.home(), &repo);
    let mut cleaned = Vec::new();
    for workspace in workspaces {
        let Surveyed { workspace, state, sandbox } = unlanded::survey(context, workspace, &status);
        let scratch = registry.scratch(&workspace);
        let bytes = disk_usage(&workspace.root) + disk_usage(&scratch);
        let kept = view::unlanded::why_kept(&state, &status);
        if kept.is_none() && !is_dry_run {
            workspace.remove(&scratch)?;
        }
        drop(sandbox);
        let workspace = workspace.root.display().to_string();
        cleaned.push(Cleaned { workspace, session: state.session, bytes, kept });
    }
    if !is_dry_run {
        registry.installs().remove_unused(&registry.all())?;
    }
    Ok(cleaned)
}

fn disk_usage(folder: &Path) -> u64 {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|found| found.blocks() * 512).sum()
}
