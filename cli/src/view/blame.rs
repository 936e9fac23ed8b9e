//! Who last changed each symbol of a file.

use lonca_core::{Line, SymbolId};
use serde_json::json;

use crate::base::rendered::Rendered;
use crate::base::text::listed;
use crate::client::landings::Landed;

pub struct Blamed {
    pub id: SymbolId,
    pub first_line: usize,
    pub last_line: usize,
    /// `None` if the symbol is as it was imported.
    pub last: Option<Landed>,
    pub task: Option<Line>,
}

pub fn render(symbols: &[Blamed]) -> Rendered {
    let (mut values, mut text) = (Vec::new(), String::new());
    for symbol in symbols {
        let (id, last, task) = (&symbol.id, symbol.last.as_ref(), symbol.task.as_ref());
        text += &format!(
            "{:>11}  {}\n",
            format!("{}-{}", symbol.first_line, symbol.last_line),
            id.name()
        );
        let lines = last.map_or(vec!["as it was imported".to_owned()], |it| attribution(it, task));
        text.extend(lines.iter().map(|line| format!("{:15}{line}\n", "")));
        let last = last.map(|it| {
            json!({
                "change": it.change, "integration": it.integration, "commit": it.commit,
                "actor": it.actor, "intent": it.intent, "task": task,
                "evidence": it.evidence, "approvers": it.approvers,
            })
        });
        values.push(json!({
            "id": id, "first_line": symbol.first_line, "last_line": symbol.last_line, "last": last,
        }));
    }
    Rendered::new(values, text)
}

fn attribution(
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
