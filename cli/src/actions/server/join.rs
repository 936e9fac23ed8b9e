//! Working on a repository that is on a server.

use std::path::PathBuf;

use lonca_core::Hash;
use lonca_daemon::protocol::{GetStatus, Status};

use crate::actions::context::Context;
use crate::actions::exchange::gate;
use crate::base::failure::{AtPath, Exit, Result};
use crate::client::human_keys::HumanKeys;
use crate::client::server::{Route, Server};
use crate::git::checkout::Checkout;
use crate::git::git;
use crate::view::server::Joined;

/// Makes a checkout of trunk in a new folder.
pub fn clone(context: &mut Context, server: Server, folder: Option<PathBuf>) -> Result<Joined> {
    let folder = folder.unwrap_or_else(|| server.repo.as_str().into());
    if folder.exists() && !folder.read_dir().is_ok_and(|mut it| it.next().is_none()) {
        return Err(Exit::Usage.because(format!("{} is there already", folder.display())).hint(
            format!("name another folder, or run `lonca server use {server}` in your checkout"),
        ));
    }
    let status = follow(context, &server)?;
    let progress = context.reporter.progress();
    progress.spin("cloning");
    context.client.trunk_objects(status.trunk)?;
    std::fs::create_dir_all(&folder).at(&folder)?;
    git(&folder, &["init", "--quiet", "--initial-branch", &status.branch])?;
    let checkout = Checkout::find(&folder)?;
    gate::fetch(context, &checkout, status.trunk)?;
    checkout.ask(&["reset", "--quiet", "--hard", &status.trunk.to_string()])?;
    drop(progress);
    joined(context, server, &status, Some(checkout))
}

/// The same for the checkout around here, if that is of the same project.
pub fn use_here(context: &mut Context, server: Server) -> Result<Joined> {
    let status = follow(context, &server)?;
    let (history, checkout) =
        (context.client.trunk_objects(status.trunk)?, Checkout::find(".".as_ref()));
    let is_related = |checkout: &Checkout| {
        let roots = checkout.ask(&["rev-list", "--max-parents=0", "HEAD"]).unwrap_or_default();
        roots.lines().filter_map(|it| it.parse().ok()).any(|it| history.has(it).unwrap_or(false))
    };
    joined(context, server, &status, checkout.ok().filter(is_related))
}

/// Has every command about the server's repository go there from now on.
fn follow(context: &mut Context, server: &Server) -> Result<Status> {
    context.refuse_in_workspace()?;
    let (repo, home) = (server.repo.clone(), context.home().clone());
    let ask = |context: &mut Context, server| {
        context.client.connection.use_server(server);
        context.client.call(&GetStatus { repo: repo.clone(), all: false })
    };
    let known: Option<Hash> = match Route::find(&home, &repo)? {
        Some(route) => Some(route.id),
        None => home.store(&repo).exists().then(|| ask(context, None)).transpose()?.map(|it| it.id),
    };
    let status = ask(context, Some(server.clone()))?;
    if known.is_some_and(|id| id != status.id) {
        return Err(Exit::Usage
            .because(format!("you have another repository that is called `{repo}`"))
            .hint("set LONCA_HOME to a folder of its own for this one"));
    }
    Route { server: server.clone(), id: status.id }.save(&home)?;
    context.client.use_repo(repo)?;
    Ok(status)
}

fn joined(
    context: &mut Context,
    server: Server,
    status: &Status,
    checkout: Option<Checkout>,
) -> Result<Joined> {
    if let Some(checkout) = &checkout {
        checkout.attach(&server.repo)?;
        let cache = context.client.cache()?;
        if !cache.checkout().is_some_and(|known| known.exists()) {
            cache.remember_checkout(&checkout.root)?;
        }
    }
    let keys = HumanKeys::find()?;
    let signs_as = status.humans.iter().find(|(name, enrolled)| {
        let key = keys.key(name, || Some((*enrolled).clone()));
        key.is_ok_and(|key| key.public().as_ref() == Ok(enrolled))
    });
    Ok(Joined {
        server,
        trunk: status.trunk,
        checkout: checkout.map(|it| it.root),
        signs_as: signs_as.map(|(name, _)| name.clone()),
    })
}
