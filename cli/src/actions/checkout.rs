//! Where the user stands: their checkout, its folder and its commits.

use std::path::{Path, PathBuf};

use lonca_daemon::protocol::Status;
use lonca_store::{Store, object_id};

use crate::actions::check;
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::git::checkout::{Checkout, imported_as, is_foreign};

/// An agent that is started in another project must not work on the only one that Lonca knows.
pub fn require_under_gate(context: &Context) -> Result<()> {
    if context.selection.repo.is_none() && is_foreign(".".as_ref(), context.home()) {
        return Err(Exit::Usage
            .because("this checkout is not under the gate")
            .hint("`lonca init` puts it there; `--repo NAME` works on another project"));
    }
    Ok(())
}

/// If the imported checkout is gone and the command runs in one of the same repository, that one
/// takes its place.
pub fn notice_move(context: &mut Context) -> Result<()> {
    let (repo, cache) = (context.client.repo()?, context.client.cache()?);
    let is_own = |folder: &Path| imported_as(folder).as_ref() == Some(&repo);
    let Some(old) = cache.checkout().filter(|it| !is_own(it)) else { return Ok(()) };
    if !is_own(".".as_ref()) {
        let warning = format!(
            "the checkout is no longer at {}, so workspaces get none of its ignored files; \
             run `lonca status` in it",
            old.display()
        );
        // After `lonca leave`, it is still there.
        if !old.join(".git").exists() {
            context.reporter.notice("warning", warning);
        }
        return Ok(());
    }
    let new = Checkout::find(".".as_ref())?.root;
    cache.remember_checkout(&new)?;
    drop(cache);
    let note = format!("the checkout has moved from {} to {}", old.display(), new.display());
    context.reporter.notice("note", note);
    let policy = lonca_core::Policy::parse(&context.client.policy_in_force()?.files)?;
    check::save_toolchains(context, &policy).map(drop)
}

/// Says so if the checkout has commits that an agent would not find on trunk.
pub fn notice_own_commits(context: &mut Context, status: &Status) -> Result<()> {
    let Some(Ok(own)) = context.client.checkout()?.map(|it| Store::open(&it.root)) else {
        return Ok(());
    };
    let Ok(head) = own.git().head() else { return Ok(()) };
    let Some(commit) = head.target().map(object_id) else { return Ok(()) };
    if context.client.trunk_objects(status.trunk)?.is_in_history(commit, status.trunk)? {
        return Ok(());
    }
    let name = String::from_utf8_lossy(head.shorthand_bytes()).into_owned();
    let upstream = git2::Branch::wrap(head).upstream().ok().and_then(|it| it.get().target());
    let is_pushed =
        upstream.is_some_and(|it| own.is_in_history(commit, object_id(it)).unwrap_or(false));
    let command = match name == status.branch {
        true if is_pushed => "`lonca pull` brings them in".to_owned(),
        true => "`git push lonca` proposes them".to_owned(),
        false => format!("`git push lonca HEAD:{}` proposes them", status.branch),
    };
    let note =
        format!("your {name} has commits that trunk lacks, and agents start from trunk; {command}");
    context.reporter.notice("note", note);
    Ok(())
}

/// The folder of the workspace at `root` that goes with the user's current one.
pub fn same_subfolder(context: &mut Context, root: &Path) -> Result<PathBuf> {
    let repo = context.client.repo()?;
    let subfolder = || {
        let git = git2::Repository::discover(".").ok()?;
        let top = git.workdir()?.canonicalize().ok().filter(|it| imported_as(it) == Some(repo))?;
        Some(std::env::current_dir().ok()?.strip_prefix(top).ok()?.to_owned())
    };
    let Some(subfolder) = subfolder().filter(|it| it.parent().is_some()) else {
        return Ok(root.to_owned());
    };
    // An earlier agent may have left a link there.
    let folder = root.join(&subfolder);
    if folder.is_dir() && folder.canonicalize().is_ok_and(|it| it.starts_with(root)) {
        return Ok(folder);
    }
    let note =
        format!("the workspace has no {}, so the agent starts at its top", subfolder.display());
    context.reporter.notice("note", note);
    Ok(root.to_owned())
}
