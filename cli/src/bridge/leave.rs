//! `lonca leave`. It deletes nothing but its own lines of the checkout's settings.

use lonca_daemon::protocol::GetObjects;
use lonca_store::{Store, oid};
use serde_json::json;

use super::update::update;
use crate::app::App;
use crate::cache::download;
use crate::commands::{backup, clean};
use crate::failure::{Exit, Result};
use crate::workspace::Register;

pub fn run(app: &mut App) -> Result {
    app.refuse_in_workspace()?;
    let checkout = app.checkout()?.ok_or_else(|| {
        Exit::Usage
            .because("the repository has no checkout")
            .hint("`git clone lonca::NAME` makes one, and `lonca backup` saves the log")
    })?;
    let (repo, status) = (app.repo()?, app.status_of_all()?);
    let running = status.sessions.values().filter(|it| it.is_live(status.time_ms));
    if let Some(session) = running.map(|it| it.grant.session).next() {
        return Err(Exit::Denied
            .because(format!("{session} still runs"))
            .hint("`lonca session list` shows all that do, and `lonca session end` ends one"));
    }
    let (store, cache) = (Store::open(&checkout.root)?, app.cache()?);
    cache.fetch(&mut app.link, status.trunk, &[])?;
    let mut branches = Vec::new();
    let mut text = match update(&checkout, &cache.path, &status.branch, status.trunk) {
        Ok(_) => format!("your {} has all of trunk\n", status.branch),
        Err(failure) => {
            branches.push(("lonca/trunk".to_owned(), status.trunk));
            format!("your {} stays as it is: {}\n", status.branch, failure.cause)
        }
    };
    drop(cache);
    for (seq, request) in &status.requests {
        let Some((proposal, _)) = request.change() else { continue };
        let want = vec![proposal.commit.unwrap_or(proposal.tree), proposal.tree];
        download(
            &mut app.link,
            &store,
            &GetObjects { repo: repo.clone(), want, have: vec![proposal.base] },
        )?;
        let (parents, intent) =
            ([proposal.base].into_iter().chain(proposal.commit), proposal.intent.as_str());
        let commit =
            store.write_commit(proposal.tree, parents, "lonca", request.since_ms, intent)?;
        branches.push((format!("lonca/change-{seq}"), commit));
    }
    for (name, commit) in &branches {
        store.git().reference(&format!("refs/heads/{name}"), oid(*commit), false, "lonca leave")?;
        text += &format!("made the branch {name}\n");
    }
    let bundle = store.git().commondir().join(format!("lonca-{repo}.bundle"));
    backup::write(app, &bundle)?;
    text += &format!("the log is in {}\n", bundle.display());

    let mut kept = Vec::new();
    for mut workspace in Register::of(&app.link.home, &repo).all() {
        if let Some(why) =
            clean::why_kept(app, &mut workspace, &status).unwrap_or_else(|it| Some(it.cause))
        {
            text += &format!("look at {}: {why}\n", workspace.root.display());
            kept.push(workspace.root.display().to_string());
        }
    }
    checkout.detach();
    let branches: Vec<_> = branches.into_iter().map(|(name, _)| name).collect();
    let value =
        json!({ "branches": branches, "bundle": bundle.display().to_string(), "workspaces": kept });
    app.output.result(value, text + "Lonca is out of this checkout; its own home is untouched")
}
