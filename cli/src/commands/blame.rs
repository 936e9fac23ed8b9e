//! `lonca blame`.

use std::collections::BTreeMap;
use std::path::Path;

use lonca_core::{Action, Line, Op, Outcome, SessionId, SymbolId};
use lonca_daemon::protocol::Filter;
use serde_json::json;

use super::files::path_in_repository;
use crate::app::App;
use crate::failure::{Exit, Result};
use crate::landings::{Landed, landings};
use crate::output::listed;

pub fn run(app: &mut App, file: &Path) -> Result {
    let (path, trunk) = (path_in_repository(file)?, app.status()?.trunk);
    let store = app.trunk_objects(trunk)?;
    let found = store.file_at(store.tree_of(trunk)?, &path)?.ok_or_else(|| {
        Exit::Trouble
            .because(format!("trunk has no file {path}"))
            .hint("give its path from the repository's root")
    })?;
    let (bytes, landed, tasks) =
        (store.content(found)?.unwrap_or_default(), landings(app)?, tasks(app)?);

    let (mut values, mut text) = (Vec::new(), String::new());
    for symbol in lonca_symbols::symbols(&path.unescaped(), &bytes) {
        let id = SymbolId::new(path.clone(), &symbol.name);
        let touches = |it: &&Landed| id.kin_in(&it.symbols).any(|it| it.names(&id) || id.names(it));
        let last = landed.iter().rfind(touches);
        let task = last.and_then(|it| tasks.get(&it.actor.session()?));
        text += &format!(
            "{:>11}  {}\n",
            format!("{}-{}", symbol.first_line, symbol.last_line),
            id.name()
        );
        let lines = last.map_or(vec!["as it was imported".to_owned()], |it| story(it, task));
        text.extend(lines.iter().map(|line| format!("{:15}{line}\n", "")));
        let last = last.map(|it| {
            json!({
                "change": it.change, "integration": it.integration, "commit": it.commit, "actor": it.actor,
                "intent": it.intent, "task": task, "evidence": it.evidence, "approvers": it.approvers,
            })
        });
        values.push(json!({ "id": id, "first_line": symbol.first_line, "last_line": symbol.last_line, "last": last }));
    }
    app.output.result(values, text)
}

fn story(
    Landed { change, actor, intent, approvers, evidence, .. }: &Landed,
    task: Option<&Line>,
) -> Vec<String> {
    let passed = evidence.iter().filter(|run| run.passed()).map(|run| format!("`{}`", run.command));
    let checks = if evidence.is_empty() {
        "unchecked".to_owned()
    } else {
        format!("passed {}", listed(passed))
    };
    let review = if approvers.is_empty() {
        "needed no approval".to_owned()
    } else {
        format!("approved by {}", listed(approvers))
    };
    let lines = [
        Some(format!("#{change} {actor}: {intent}")),
        task.map(|task| format!("task: {task}")),
        Some(format!("{checks}; {review}")),
    ];
    lines.into_iter().flatten().collect()
}

fn tasks(app: &mut App) -> Result<BTreeMap<SessionId, Line>> {
    let starts = app.entries(Filter::ops([Action::SessionStart, Action::CapAttenuate]), None)?;
    let starts = starts.into_iter().filter(|entry| entry.decision.outcome != Outcome::Deny);
    Ok(starts
        .filter_map(|entry| match entry.op {
            Op::SessionStart(grant) | Op::CapAttenuate(grant) => Some((grant.session, grant.task?)),
            _ => None,
        })
        .collect())
}
