//! Taking Lonca out of a checkout. Nothing is deleted but its own lines in the Git settings.

use lonca_daemon::protocol::GetObjects;
use lonca_store::{Store, oid};

use super::update::update;
use crate::actions::context::Context;
use crate::actions::{backup, clean};
use crate::base::failure::{Exit, Result};
use crate::client::cache::download;
use crate::view::exchange::Left;
use crate::workspace::Registry;

pub fn run(context: &mut Context) -> Result<Left> {
    context.refuse_in_workspace()?;
    let checkout = context.client.checkout()?.ok_or_else(|| {
        Exit::Usage
            .because("the repository has no checkout")
            .hint("`git clone lonca::NAME` makes one, and `lonca backup` saves the log")
    })?;
    let (repo, status) = (context.client.repo()?, context.client.status_of_all()?);
    let running = status.sessions.values().filter(|it| it.is_live(status.time_ms));
    if let Some(session) = running.map(|it| it.grant.session).next() {
        return Err(Exit::Denied
            .because(format!("{session} still runs"))
            .hint("`lonca session list` shows all that do, and `lonca session end` ends one"));
    }
    let (store, cache) = (Store::open(&checkout.root)?, context.client.cache()?);
    cache.fetch(&mut context.client.connection, status.trunk, &[])?;
    let mut branches = Vec::new();
    let not_updated =
        update(&checkout, &cache.path, &status.branch, status.trunk, context.client.engine()?)
            .err();
    if not_updated.is_some() {
        branches.push(("lonca/trunk".to_owned(), status.trunk));
    }
    drop(cache);
    for (seq, request) in &status.requests {
        let Some((proposal, _)) = request.change() else { continue };
        let want = vec![proposal.commit.unwrap_or(proposal.tree), proposal.tree];
        download(
            &mut context.client.connection,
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
    }
    let bundle = store.git().commondir().join(format!("lonca-{repo}.bundle"));
    backup::write(context, &bundle)?;

    let mut kept = Vec::new();
    for mut workspace in Registry::of(context.home(), &repo).all() {
        if let Some(why) =
            clean::why_kept(context, &mut workspace, &status).unwrap_or_else(|it| Some(it.cause))
        {
            kept.push((workspace.root.display().to_string(), why));
        }
    }
    checkout.detach();
    let branches: Vec<_> = branches.into_iter().map(|(name, _)| name).collect();
    Ok(Left { branch: status.branch, not_updated, branches, bundle, kept })
}
