//! Reading the log: by path, by symbol and by session.

use std::collections::BTreeMap;
use std::path::Path;

use lonca_core::{Action, Entry, Line, Outcome, PathSet, SessionId, SymbolId};
use lonca_daemon::protocol::Filter;

use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::client::landings::{Landed, landings};
use crate::view::blame::Blamed;
use crate::view::session::SessionHistory;
use crate::workspace::path_in_repository;

/// The files that typed globs stand for. A folder stands for all that is in it.
pub fn path_filter(typed: &[String]) -> Result<Option<PathSet>> {
    let globs = typed.iter().map(|it| it.trim_start_matches("./").trim_end_matches('/'));
    let globs: Vec<String> = globs.flat_map(|it| [it.to_owned(), format!("{it}/**")]).collect();
    Ok((!globs.is_empty()).then(|| PathSet::try_from(globs)).transpose()?)
}

/// The last change to each symbol of trunk's `file`.
pub fn blame(context: &mut Context, file: &Path) -> Result<Vec<Blamed>> {
    let (path, trunk) = (path_in_repository(file)?, context.client.status()?.trunk);
    let store = context.client.trunk_objects(trunk)?;
    let found = store.file_at(store.tree_of(trunk)?, &path)?.ok_or_else(|| {
        Exit::Failed
            .because(format!("trunk has no file {path}"))
            .hint("give its path from the repository's root")
    })?;
    let (bytes, landed, tasks) = (
        store.content(found)?.unwrap_or_default(),
        landings(&mut context.client)?,
        tasks(context)?,
    );

    let mut blamed = Vec::new();
    for symbol in lonca_symbols::symbols(&path.unescaped(), &bytes) {
        let id = SymbolId::new(path.clone(), &symbol.name);
        let touches = |it: &&Landed| id.kin_in(&it.symbols).any(|it| it.names(&id) || id.names(it));
        let last = landed.iter().rfind(touches);
        let task = last.and_then(|it| tasks.get(&it.actor.session()?));
        let (first_line, last_line) = (symbol.first_line, symbol.last_line);
        blamed.push(Blamed { id, first_line, last_line, last: last.cloned(), task: task.cloned() });
    }
    Ok(blamed)
}

fn tasks(context: &mut Context) -> Result<BTreeMap<SessionId, Line>> {
    let starts = context.client.entries(
        Filter::ops([Action::SessionStart, Action::CapAttenuate, Action::TaskStart]),
        None,
    )?;
    let starts = starts.into_iter().filter(|entry| entry.decision.outcome != Outcome::Deny);
    Ok(starts
        .filter_map(|entry| entry.op.grant().and_then(|it| Some((it.session, it.task.clone()?))))
        .collect())
}

/// What a session was allowed to do, what it tried, and what landed.
pub fn session(context: &mut Context, id: SessionId) -> Result<SessionHistory> {
    let entries =
        context.client.entries(Filter { session: Some(id), ..Filter::default() }, None)?;
    let start = entries.iter().find_map(|entry| {
        let grant = entry.op.grant().filter(|grant| grant.session == id)?;
        (entry.decision.outcome != Outcome::Deny).then_some((entry, grant))
    });
    let (start, grant) = start.ok_or_else(|| {
        Exit::Failed
            .because(format!("there is no session {id}"))
            .hint("`lonca session list` has the recent ones, and `lonca log` names them all")
    })?;
    let status = context.client.status_of_all()?;
    let (start, grant) = (start.clone(), grant.clone());
    let own: Vec<Entry> =
        entries.into_iter().filter(|entry| entry.actor.session() == Some(id)).collect();
    let proposals = own.iter().filter(|entry| entry.op.proposal().is_some());
    let changes = proposals.map(|entry| context.change(entry.seq, false)).collect::<Result<_>>()?;
    Ok(SessionHistory { start, grant, status, own, changes })
}
