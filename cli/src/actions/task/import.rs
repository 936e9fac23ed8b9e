//! A whole list of tasks under one signature.

use std::collections::BTreeMap;
use std::path::Path;

use lonca_core::{Action, Line, NewTask, Op, Outcome, Reason, Seq, TaskId};
use lonca_daemon::protocol::Filter;

use super::{TaskTerms, issues, markdown};
use crate::actions::checkout;
use crate::actions::context::Context;
use crate::base::failure::{Exit, Failure, Result};
use crate::base::input::read_text_or_stdin;
use crate::view::task::Imported;

/// One item of a list, in whichever format.
pub(super) struct Item {
    pub(super) text: String,
    /// What other items call it.
    pub(super) name: Option<String>,
    /// By this a later import knows it again.
    pub(super) key: Line,
    pub(super) source: Option<Line>,
    pub(super) after: Vec<String>,
    pub(super) is_done: bool,
}

/// With `is_vouched`, text from a tracker taints nothing.
pub fn run(
    context: &mut Context,
    file: &Path,
    is_vouched: bool,
    terms: &TaskTerms,
) -> Result<Imported> {
    let human = context.human()?;
    checkout::require_under_gate(context)?;
    let text = read_text_or_stdin(file)?;
    let in_file =
        |it: Failure| Failure { cause: format!("{}: {}", file.display(), it.cause), ..it };
    let is_json = issues::is_json(&text);
    let items =
        if is_json { issues::read(&text) } else { markdown::read(&text) }.map_err(in_file)?;
    let waiting: Vec<Seq> = context.client.status()?.requests.into_keys().collect();
    let (known, current) = (known_keys(context, &waiting)?, context.client.tasks()?);
    let earlier = |item: &Item| {
        known.iter().find(|(key, _)| issues::is_same(key, &item.key)).map(|(_, id)| *id)
    };
    let mut new: Vec<&Item> = Vec::new();
    for item in items.iter().filter(|it| !it.is_done && earlier(it).is_none()) {
        new.extend(new.iter().all(|it| it.key != item.key).then_some(item));
    }

    let mut tasks: Vec<NewTask> = Vec::new();
    for item in &new {
        let mut task = terms.new_task(&item.text).map_err(in_file)?;
        task.key = Some(item.key.clone());
        task.source = item.source.clone().filter(|_| !is_vouched);
        for name in &item.after {
            let named = items.iter().find(|it| it.name.as_ref() == Some(name));
            let place =
                (1..).zip(&new).find(|(_, it)| named.is_some_and(|named| it.key == named.key));
            task.after_items.extend(place.map(|(place, _)| place));
            let id = match named {
                Some(named) => earlier(named).filter(|_| !named.is_done),
                None if is_json => issues::among(&known, name, item).or_else(|| {
                    let note = format!(
                        "`{}` waits for #{name}, which is not in the list, and is taken as closed",
                        task.title
                    );
                    context.reporter.notice("note", note);
                    None
                }),
                None => {
                    let id = name.parse().ok().filter(|id| current.get(*id).is_some());
                    Some(id.ok_or_else(|| in_file(unknown(&task, name)))?)
                }
            };
            // One that the rules have forgotten finished long ago.
            task.after.extend(
                id.filter(|id| current.get(*id).is_some() || waiting.contains(&id.entry())),
            );
        }
        tasks.push(task);
    }
    let done = items.iter().filter(|it| it.is_done).count();
    let known = items.len() - done - tasks.len();
    let decided = (!tasks.is_empty()).then(|| context.ask(&human, Op::TaskAdd { tasks }));
    Ok(Imported { decided: decided.transpose()?, known, done })
}

fn unknown(task: &NewTask, name: &str) -> Failure {
    Exit::BadInput
        .because(format!("`{}` comes after `{name}`, which is no task", task.title))
        .hint(format!("give that item a line `id: {name}`, or name an id from `lonca task list`"))
}

/// The keys of all tasks that were ever added, or wait to be. The state forgets old ones.
fn known_keys(context: &mut Context, waiting: &[Seq]) -> Result<BTreeMap<Line, TaskId>> {
    let entries = context.client.entries(Filter::ops([Action::TaskAdd, Action::Approve]), None)?;
    let released: Vec<Seq> = (entries.iter())
        .filter(|entry| entry.decision.reasons.contains(&Reason::Released))
        .filter_map(|entry| match entry.op {
            Op::Approve { request, .. } => Some(request),
            _ => None,
        })
        .collect();
    let mut keys = BTreeMap::new();
    for entry in &entries {
        let tasks = entry.op.new_tasks();
        if entry.decision.outcome == Outcome::Allow
            || released.contains(&entry.seq)
            || waiting.contains(&entry.seq)
        {
            let id = |place| TaskId::new(entry.seq, place, tasks.len());
            keys.extend((1..).zip(tasks).filter_map(|(at, it)| Some((it.key.clone()?, id(at)))));
        }
    }
    Ok(keys)
}
