//! `lonca try`.

use std::path::PathBuf;

use lonca_core::Seq;
use lonca_daemon::protocol::GetObjects;
use lonca_store::Store;
use serde_json::json;

use super::opening::free_folder;
use crate::agent::sandbox::Enclosure;
use crate::app::App;
use crate::cache::download;
use crate::failure::{Exit, Result};
use crate::output::{listed, quoted};
use crate::workspace::{Register, Scratch};

pub fn run(app: &mut App, seq: Seq, into: Option<PathBuf>, script: Option<String>) -> Result {
    app.refuse_in_workspace()?;
    let (repo, status, config) = (app.repo()?, app.status()?, app.config()?);
    let Some((proposal, _)) = status.requests.get(&seq).and_then(|request| request.change()) else {
        return Err(Exit::Denied
            .because(format!("no change {seq} waits"))
            .hint("`lonca pending` lists them"));
    };
    // An earlier one may hold the human's own edits, so it is never used again.
    let register = Register::of(&app.link.home, &repo);
    let mut free = (1..)
        .map(|it| register.scratch_checkout(&format!("try-{seq}-{it}")))
        .filter(|it| !it.exists());
    let root = free_folder(&into.or_else(|| free.next()).unwrap_or_default())?;

    let scratch = Scratch::create(app, root.clone(), status.trunk)?;
    // Into its own objects and not the cache, which every agent can read.
    let store = Store::open(&root)?;
    download(
        &mut app.link,
        &store,
        &GetObjects { repo, want: vec![proposal.tree], have: vec![proposal.base] },
    )?;
    let merged =
        store.merge(store.tree_of(proposal.base)?, store.tree_of(status.trunk)?, proposal.tree)?;
    let mut scratch = scratch.show(app, merged.tree)?;

    let mut text = format!("change {seq} is on top of trunk in {}\n", root.display());
    let mut has_failed = !merged.conflicts.is_empty();
    if has_failed {
        text +=
            &format!("it conflicts in {}, and cannot land as it is\n", listed(&merged.conflicts));
    }
    let setup = Some(config.workspace.setup.trim()).filter(|setup| !setup.is_empty());
    for script in setup.into_iter().chain(script.as_deref()) {
        let enclosure = Enclosure::of(&app.link.home, &scratch.workspace)?;
        let ended = enclosure.run_script(app, &mut scratch.workspace, &config, script)?;
        has_failed |= !ended.success();
        text += &format!("{} ended with {ended}\n", quoted(script));
    }
    if script.is_none() {
        text += "What you run there is unreviewed code, outside any sandbox; --run COMMAND gives it one.\n";
    }
    let value = json!({ "change": seq, "folder": root.display().to_string(), "tree": merged.tree, "conflicts": merged.conflicts });
    app.output.result(value, text + "Delete the folder when you are done.")?;
    Ok(if has_failed { Exit::Denied } else { Exit::Done })
}
