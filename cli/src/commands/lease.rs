//! `lonca lease`.

use std::collections::BTreeSet;
use std::time::Duration;

use lonca_core::{LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Op, Outcome, SymbolId};
use lonca_daemon::random_bytes;
use serde_json::json;

use super::describe;
use crate::app::App;
use crate::failure::{Exit, Result};
use crate::output::{listed, span};
use crate::workspace::{Workspace, typed_symbol};

/// How alike two names must be for one to be offered as the other's correction.
const LIKENESS_MIN: f64 = 0.75;

pub fn acquire(app: &mut App, symbols: &[String], intent: &str, ttl: Duration) -> Result {
    let workspace = app.in_workspace()?;
    let (mut items, mut notes) = (Vec::new(), Vec::new());
    for text in symbols {
        let symbol = typed_symbol(Some(&workspace), text)?;
        let note = note_if_new(&workspace, &symbol);
        let kind = if note.is_some() { LeaseKind::Insert } else { LeaseKind::Edit };
        items.push(LeaseItem { symbol, kind });
        notes.extend(note);
    }
    let done =
        format!("leased {} for {}", listed(items.iter().map(|it| &it.symbol)), span(ttl.into()));
    let set = LeaseSetId(random_bytes()?);
    let intent = Line::flatten(intent);
    let op = Op::LeaseAcquire(LeaseRequest {
        set,
        items,
        intent,
        ttl_ms: ttl.into(),
        until_landed: false,
    });
    let receipt = app.submit(&workspace.identity(), &op)?;
    for note in notes.iter().filter(|_| receipt.decision.outcome == Outcome::Allow) {
        app.output.aside("note", note);
    }
    app.report(&op, &receipt, json!({ "set": set }), &done)
}

/// A name that does not exist is reserved, and may also be a slip of the finger.
fn note_if_new(workspace: &Workspace, symbol: &SymbolId) -> Option<String> {
    let path = symbol.path();
    let file = workspace.file(path);
    // Only a plain file: reading a pipe or a device might never end.
    let Some(bytes) = file.is_file().then(|| std::fs::read(&file).ok()).flatten() else {
        return Some(format!("{path} does not exist yet, so {symbol} is reserved as new"));
    };
    let found = lonca_symbols::symbols(&path.unescaped(), &bytes);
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

pub fn release(app: &mut App, texts: &[String]) -> Result {
    let typed = texts.iter().map(|text| typed_symbol(app.workspace.as_ref(), text));
    let mut symbols = typed.collect::<Result<BTreeSet<_>>>()?;
    if symbols.is_empty() {
        let own = app.workspace.as_ref().map(|it| it.marker.session).ok_or_else(|| {
            Exit::Usage
                .because("outside a workspace, name the symbols to free")
                .hint("`lonca lease list` shows them")
        })?;
        let leases = app.status()?.leases.into_iter();
        symbols =
            leases.filter(|(_, lease)| lease.session == own).map(|(symbol, _)| symbol).collect();
    }
    if symbols.is_empty() {
        return app.output.result(json!({ "released": [] }), "this session holds no lease");
    }
    let done = format!("released {}", listed(&symbols));
    app.ask(&app.agent_or_human()?, &Op::LeaseRelease { symbols }, &done)
}

pub fn list(app: &mut App) -> Result {
    let status = app.status()?;
    let lines: String =
        status.leases.iter().map(|it| describe::lease(it, &status) + "\n").collect();
    let leases: Vec<_> = status.leases.iter().map(describe::lease_json).collect();
    app.output.result(leases, if lines.is_empty() { "no leases" } else { &lines })
}
