//! Checking a waiting change out, so that a human can run it before approving.

use std::path::PathBuf;

use lonca_core::Seq;
use lonca_daemon::protocol::GetObjects;
use lonca_store::Store;

use super::open_session::free_folder;
use crate::actions::context::Context;
use crate::agent::sandbox::{Sandbox, fallback};
use crate::base::failure::{Exit, Result};
use crate::client::cache::download;
use crate::view::review::TriedChange;
use crate::workspace::{Registry, Scratch};

pub fn run(
    context: &mut Context,
    seq: Seq,
    into: Option<PathBuf>,
    script: Option<String>,
) -> Result<TriedChange> {
    context.refuse_in_workspace()?;
    let (repo, status, config) =
        (context.client.repo()?, context.client.status()?, context.client.config()?);
    let Some((proposal, _)) = status.requests.get(&seq).and_then(|request| request.change()) else {
        return Err(Exit::Denied
            .because(format!("no change {seq} waits"))
            .hint("`lonca pending` lists them"));
    };
    // An earlier folder may have the human's own edits, so it is never used again.
    let registry = Registry::of(context.home(), &repo);
    let mut free = (1..)
        .map(|it| registry.scratch_checkout(&format!("try-{seq}-{it}")))
        .filter(|it| !it.exists());
    let root = free_folder(&into.or_else(|| free.next()).unwrap_or_default())?;

    let scratch = Scratch::create(&mut context.client, root.clone(), status.trunk)?;
    // Into its own objects and not the cache, which every agent can read.
    let store = Store::open(&root)?;
    download(
        &mut context.client.connection,
        &store,
        &GetObjects { repo, want: vec![proposal.tree], have: vec![proposal.base] },
    )?;
    let merged = store.merge_with(
        context.client.engine()?,
        store.tree_of(proposal.base)?,
        store.tree_of(status.trunk)?,
        proposal.tree,
    )?;
    let mut scratch = scratch.show(&mut context.client, merged.tree)?;

    let mut runs = Vec::new();
    let setup = Some(config.workspace.setup.trim()).filter(|setup| !setup.is_empty());
    for script in setup.into_iter().chain(script.as_deref()) {
        fallback::cause().map(fallback::require_consent).transpose()?;
        let sandbox = Sandbox::of(context.home(), &scratch.workspace)?;
        let ended =
            sandbox.run_script(&mut context.client, &mut scratch.workspace, &config, script)?;
        runs.push((script.to_owned(), ended));
    }
    Ok(TriedChange { change: seq, root, merged, runs, has_command: script.is_some() })
}
