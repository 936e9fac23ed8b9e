//! Taking Lonca out of a checkout. Nothing is deleted but its own lines in the Git settings.

use lonca_daemon::protocol::GetObjects;
use lonca_store::{Store, oid};

use super::update::update;
use super::{gate, large_files};
use crate::actions::context::Context;
use crate::actions::{backup, unlanded};
use crate::base::failure::{Exit, Result};
use crate::client::cache::download;
use crate::view;
use crate::view::exchange::Left;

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
    gate::fetch(context, &checkout, status.trunk)?;
    let (store, mut branches) = (Store::open(&checkout.root)?, Vec::new());
    let not_updated =
        update(&checkout, &status.branch, status.trunk, context.client.engine()?).err();
    if not_updated.is_some() {
        branches.push(("lonca/trunk".to_owned(), status.trunk));
    }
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
    let tips: Vec<_> = branches.iter().map(|(_, tip)| (*tip, Some(status.trunk))).collect();
    for (tip, known) in [(status.trunk, None)].into_iter().chain(tips) {
        large_files::give_history(&mut context.client, &checkout, &store, tip, known)?;
    }
    let bundle = store.git().commondir().join(format!("lonca-{repo}.bundle"));
    backup::write(context, &bundle)?;

    let mut kept = Vec::new();
    for workspace in unlanded::workspaces(context)? {
        let root = workspace.root.display().to_string();
        let surveyed = unlanded::survey(context, workspace, &status);
        kept.extend(view::unlanded::why_kept(&surveyed.state, &status).map(|why| (root, why)));
    }
    checkout.detach();
    let branches: Vec<_> = branches.into_iter().map(|(name, _)| name).collect();
    Ok(Left { branch: status.branch, not_updated, branches, bundle, kept })
}
