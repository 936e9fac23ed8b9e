//! Opening or updating the pull request of a branch, with what the log knows of its changes.

use std::collections::BTreeSet;

use lonca_core::Seq;

use super::exports::Exports;
use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::base::text::listed;
use crate::client::landings::Landed;
use crate::git::forge::{Forge, PullRequest};
use crate::view::review::Background;
use crate::view::{check, tests};

/// Only what stands between these is ever replaced, so what people write around it stays.
const START: &str = "<!-- lonca -->";
const END: &str = "<!-- /lonca -->";
/// GitHub takes 65,536 characters in all.
const SECTIONS_BYTES_MAX: usize = 50_000;
const TASK_CHARS_MAX: usize = 4000;

/// Also says whether the pull request is new.
pub(super) fn publish(
    context: &mut Context,
    forge: &Forge,
    exports: &Exports,
    branches: [&str; 2],
    changes: &BTreeSet<Seq>,
) -> Result<(PullRequest, bool)> {
    let landed: Vec<_> = exports.landed.iter().filter(|it| changes.contains(&it.change)).collect();
    let (own, [head, _]) = (body(context, &landed)?, branches);
    let Some(open) = forge.find(head)? else {
        let title = landed.first().map(|it| it.intent.as_str()).filter(|it| !it.is_empty());
        return Ok((forge.open(branches, title.unwrap_or(head), &own)?, true));
    };
    let around = open
        .body
        .split_once(START)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let body = match around {
        Some((before, after)) => format!("{before}{own}{after}"),
        None => format!("{}\n\n{own}", open.body.trim_end()),
    };
    Ok((forge.set_body(&open, &body)?, false))
}

fn body(context: &mut Context, landed: &[&Landed]) -> Result<String> {
    let (status, mut sections) = (context.client.status()?, String::new());
    for (index, change) in landed.iter().enumerate() {
        let found = context.change(change.change, false)?;
        let task = Background::of(context, &status, found.proposal.entry())?.task;
        let mut text = format!("{}\n\nby {}\n", change.intent, change.actor);
        if !change.approvers.is_empty() {
            text += &format!("approved by {}\n", listed(&change.approvers));
        }
        if let Some(task) = task {
            let whole = if task.body.is_empty() { task.title.as_str() } else { &task.body };
            text += &format!("task: {}\n", console::truncate_str(whole, TASK_CHARS_MAX, "…"));
        }
        text += if change.evidence.is_empty() { "\nno check ran\n" } else { "\n" };
        text.extend(change.evidence.iter().map(check::line));
        text += &tests::findings(&found, 0);
        let section = format!("### Change {}\n\n{}\n", change.change, fenced(&text));
        if sections.len() + section.len() > SECTIONS_BYTES_MAX {
            let rest = listed(landed.iter().skip(index).map(|it| it.change));
            sections += &format!("The branch also has the changes {rest}.\n\n");
            break;
        }
        sections += &section;
    }
    Ok(format!(
        "{START}\n{sections}These changes landed through Lonca. The root of its log is `{}`.\n{END}",
        status.id
    ))
}

/// In a fence, an agent's words can mention nobody, close no issue and give the forge no command.
fn fenced(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    let text = lonca_core::printable(text.trim_end()).replace("<!--", "<!- -");
    format!("{fence}text\n{text}\n{fence}\n")
}
