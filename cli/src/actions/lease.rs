//! Taking, waiting for and releasing leases.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use lonca_core::{
    Format, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Op, Outcome, Reason, SymbolId,
};
use lonca_daemon::protocol::{GetChanged, GetEvents, Receipt, Submit};
use lonca_daemon::random_bytes;
use lonca_store::engine_of;

use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::client::repo::Decided;
use crate::view::lease::Acquired;
use crate::workspace::{Marker, Workspace, typed_symbol};

/// How alike two names must be for one to be offered as the other's correction.
const LIKENESS_MIN: f64 = 0.75;
/// How often a waiter makes sure that it is still in line.
const LINE_CHECK_INTERVAL: Duration = Duration::from_secs(30);

pub struct WantedLeases {
    pub symbols: Vec<String>,
    pub intent: String,
    pub ttl: Duration,
}

pub fn acquire(context: &mut Context, wanted: &WantedLeases, wait: bool) -> Result<Acquired> {
    let workspace = context.in_workspace()?;
    context.client.connection.connect_ahead()?;
    let (request, notes) = request(context, &workspace, wanted)?;
    let submit = send(context, &workspace, &request)?;
    let receipt = match wait {
        true => context.client.call(&submit)?,
        // Every command and tool ends with the session's news.
        false => context.client.call_and_fetch_events(&submit)?,
    };
    let (op, receipt) = match wait && is_contended(&receipt) {
        true => wait_in_line(context, &workspace, &request, receipt)?,
        false => (Op::LeaseAcquire(request.clone()), receipt),
    };
    let mut stale = BTreeSet::new();
    if receipt.decision.outcome == Outcome::Allow {
        notes.iter().for_each(|note| context.reporter.notice("note", note));
        stale = changed_on_trunk(context, &workspace, &request)?;
    } else if wait && is_contended(&receipt) {
        context
            .reporter
            .notice("note", "this session keeps its place in line; ask again to keep waiting");
    }

    Ok(Acquired { decided: Decided { op, receipt }, request, stale })
}

pub fn interest(context: &mut Context, wanted: &WantedLeases) -> Result<Decided> {
    let workspace = context.in_workspace()?;
    let (request, _) = request(context, &workspace, wanted)?;
    context.ask(&workspace.identity(), Op::LeaseInterest(request))
}

/// The request, and a note for each name in it that does not exist.
fn request(
    context: &mut Context,
    workspace: &Workspace,
    WantedLeases { symbols, intent, ttl }: &WantedLeases,
) -> Result<(LeaseRequest, Vec<String>)> {
    let (mut items, mut notes) = (Vec::new(), Vec::new());
    for text in symbols {
        let symbol = symbol_or_name(context, workspace, text)?;
        let note = match symbol.is_name() {
            true => Some(format!("{} is leased as a name, and no file with it", symbol.path())),
            false => note_if_new(workspace, &symbol),
        };
        let kind = if note.is_some() { LeaseKind::Insert } else { LeaseKind::Edit };
        items.push(LeaseItem { symbol, kind });
        notes.extend(note);
    }
    let (set, intent) = (LeaseSetId(random_bytes()?), Line::flatten(intent));
    Ok((LeaseRequest { set, items, intent, ttl_ms: (*ttl).into(), until_landed: false }, notes))
}

/// A word that names no file is a name, such as that of a test database. Where it could also be a new
/// file of the session's, that file is leased, which keeps others off the name too.
pub fn symbol_or_name(
    context: &mut Context,
    workspace: &Workspace,
    text: &str,
) -> Result<SymbolId> {
    let (word, symbol) = (text.trim(), typed_symbol(Some(workspace), text));
    if word.contains(['/', '#'])
        || symbol.as_ref().is_ok_and(|it| workspace.file(it.path()).is_file())
    {
        return symbol;
    }
    let (name, status) = (SymbolId::of_name(word.parse()?), context.client.status()?);
    let limits = status.sessions.get(&workspace.marker.session).map(|it| &it.grant.limits);
    let is_out_of_scope = limits.is_some_and(|it| {
        it.symbols.is_some() || it.paths.as_ref().is_some_and(|it| !it.contains(name.path()))
    });
    let is_name = !word.contains('.') && (symbol.is_err() || is_out_of_scope);
    if is_name && Format::V2 <= context.client.format()? { Ok(name) } else { symbol }
}

/// Sends a request for leases, and returns the call that gets its answer. The question of
/// [`changed_on_trunk`] is sent right behind, and so costs no round trip of its own.
pub fn send(
    context: &mut Context,
    workspace: &Workspace,
    request: &LeaseRequest,
) -> Result<Submit> {
    let Marker { repo, last_trunk, .. } = &workspace.marker;
    let (op, symbols) = (Op::LeaseAcquire(request.clone()), request.symbols().cloned().collect());
    let client = context.client.connection.connect_ahead()?;
    let submit = client.request(repo, &workspace.identity(), op)?;
    client.foresee(&submit);
    client.foresee(&GetChanged { repo: repo.clone(), since: *last_trunk, symbols });
    Ok(submit)
}

/// After the denial in `receipt`, asks again each time that the session's turn comes. Returns the last
/// operation asked for.
fn wait_in_line(
    context: &mut Context,
    workspace: &Workspace,
    request: &LeaseRequest,
    mut receipt: Receipt,
) -> Result<(Op, Receipt)> {
    let started = Instant::now();
    context.keep_leases_alive();
    let progress = context.reporter.progress();
    progress.say(&format!("in line behind {}", listed(&receipt.decision.reasons)));
    let mut events = GetEvents {
        repo: context.client.repo()?,
        after: Some(u64::MAX),
        wait_ms: Duration::ZERO.into(),
        follow: false,
    };
    while is_contended(&receipt) {
        // Read the event position before the status, so that no event is missed in between.
        events.after = Some(context.client.call(&events)?);
        events.wait_ms = Duration::ZERO.into();
        let left =
            context.wait_max.map_or(LINE_CHECK_INTERVAL, |it| it.saturating_sub(started.elapsed()));
        let status = context.client.status()?;
        let own = workspace.marker.session;
        let has_lease = |wanted| {
            status.leases.iter().any(|(leased, it)| it.session == own && leased.covers(wanted))
        };
        let place = status.interests.iter().find(|it| {
            it.session == own
                && request
                    .symbols()
                    .all(|wanted| has_lease(wanted) || it.request.symbols().any(|it| it == wanted))
        });
        let is_turn = place.is_some_and(|it| it.turn_ms <= status.time_ms);
        match place {
            _ if is_turn || request.symbols().all(has_lease) => {
                let submit = send(context, workspace, request)?;
                receipt = context.client.call(&submit)?;
            }
            _ if left.is_zero() => break,
            Some(_) => events.wait_ms = left.into(),
            None => {
                let interest = Op::LeaseInterest(request.clone());
                let in_line = context.submit(&workspace.identity(), &interest)?;
                if in_line.decision.outcome != Outcome::Allow {
                    return Ok((interest, in_line));
                }
            }
        }
    }
    Ok((Op::LeaseAcquire(request.clone()), receipt))
}

/// Whether the request was denied only because of other sessions' leases.
pub fn is_contended(receipt: &Receipt) -> bool {
    let passes = |it: &Reason| {
        matches!(it, Reason::LeaseHeld(_) | Reason::LeaseReserved(_) | Reason::Omitted(_))
    };
    receipt.decision.outcome == Outcome::Deny && receipt.decision.reasons.iter().all(passes)
}

/// The symbols of which the workspace has an older version than trunk.
pub fn changed_on_trunk(
    context: &mut Context,
    workspace: &Workspace,
    request: &LeaseRequest,
) -> Result<BTreeSet<SymbolId>> {
    let marker = &workspace.marker;
    let changed = |since, symbols| GetChanged { repo: marker.repo.clone(), since, symbols };
    let base = if workspace.is_surely_at_last_trunk() {
        marker.last_trunk
    } else {
        let status = context.client.status()?;
        workspace.base(&mut context.client, &status).map_or(marker.last_trunk, |it| it.0.shared)
    };
    let symbols = context.client.call(&changed(base, request.symbols().cloned().collect()))?;
    if symbols.is_empty() {
        return Ok(symbols);
    }
    // What this workspace landed itself differs from its base, but it has that work already.
    match context.client.status()?.sessions.get(&marker.session).and_then(|it| it.landed) {
        Some(landed) => context.client.call(&changed(landed.work.tree, symbols)),
        None => Ok(symbols),
    }
}

/// A name that does not exist is reserved, but it may also be a typing mistake.
fn note_if_new(workspace: &Workspace, symbol: &SymbolId) -> Option<String> {
    let path = symbol.path();
    let file = workspace.file(path);
    // Only a plain file: reading a pipe or a device might never end.
    let Some(bytes) = file.is_file().then(|| std::fs::read(&file).ok()).flatten() else {
        let is_bare_name = symbol.is_file() && !path.unescaped().contains(['/', '.']);
        let hint =
            if is_bare_name { ", and that name with it; a function goes by FILE#NAME" } else { "" };
        return Some(format!("there is no file {path} yet, so {symbol} is reserved as new{hint}"));
    };
    let found = engine_of(Format::LATEST).symbols(&path.unescaped(), &bytes);
    let found: Vec<SymbolId> =
        found.iter().map(|it| SymbolId::new(path.clone(), &it.name)).collect();
    if symbol.name().starts_with('<') || found.iter().any(|it| symbol.covers(it)) {
        return None;
    }
    let likeness = |it: &SymbolId| strsim::jaro_winkler(it.own_name(), symbol.own_name());
    let nearest = (found.iter().filter(|it| it.is_file() || likeness(it) >= LIKENESS_MIN))
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let guess = nearest.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
    Some(format!("{symbol} does not exist yet, so it is reserved as a new name{guess}"))
}

/// With no `texts`, releases all that the session has or waits for. `None` if there is nothing.
pub fn release(context: &mut Context, texts: &[String]) -> Result<Option<Decided>> {
    let workspace = context.workspace.clone();
    let typed = texts.iter().map(|text| match &workspace {
        Some(workspace) => symbol_or_name(context, workspace, text),
        None => typed_symbol(None, text),
    });
    let mut symbols = typed.collect::<Result<BTreeSet<_>>>()?;
    if symbols.is_empty() {
        let own = context.workspace.as_ref().map(|it| it.marker.session).ok_or_else(|| {
            Exit::Usage
                .because("outside a workspace, name the symbols to free")
                .hint("`lonca lease list` shows them")
        })?;
        let status = context.client.status()?;
        let leased =
            status.leases.iter().filter(|(_, it)| it.session == own).map(|(symbol, _)| symbol);
        let awaited = status
            .interests
            .iter()
            .filter(|it| it.session == own)
            .flat_map(|it| it.request.symbols());
        symbols = leased.chain(awaited.filter(|it| !it.is_imports())).cloned().collect();
    }
    if symbols.is_empty() {
        return Ok(None);
    }
    context.ask(&context.agent_or_human()?, Op::LeaseRelease { symbols }).map(Some)
}

pub fn renew(context: &mut Context) -> Result<Decided> {
    context.ask(&context.in_workspace()?.identity(), Op::LeaseRenew {})
}
