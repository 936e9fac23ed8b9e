//! `lonca review`: each pending request in turn, and the human's answer to exactly what was shown.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use lonca_core::{Op, Reason, Seq, SessionId, Stage};
use lonca_daemon::files::remove;
use serde_json::json;

use crate::actions::context::Context;
use crate::actions::review::{self, Objection};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::input::read_text;
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::base::text::counted;
use crate::base::{terminal, user_tools};
use crate::view;
use crate::view::review::ReviewItem;

enum Choice {
    Answer(Box<Op>),
    Skip,
    Quit,
}

pub fn run(context: &mut Context, output: &Output) -> Result {
    let (human, mut seen, mut exit) = (context.human()?, BTreeSet::new(), Exit::Done);
    // The version of each workspace's change that the human has been shown.
    let mut read = BTreeMap::<SessionId, Seq>::new();
    loop {
        // Asked for anew each time, since agents go on while the human reads.
        let (status, unchecked) = (context.client.status()?, context.client.unchecked()?);
        let pending = status.requests.iter().filter(|(_, it)| it.stage == Stage::Pending);
        let unseen: Vec<_> = pending.filter(|(_, it)| !seen.contains(&it.entry)).collect();
        let next = unseen.iter().min_by_key(|(seq, _)| unchecked.contains(seq));
        let Some(&(&seq, request)) = next else { break };
        seen.insert(request.entry);
        let mut item = review::item(context, &status, seq, request)?;
        let earlier = item.background.workspace.and_then(|workspace| read.insert(workspace, seq));
        if let Some(earlier) = earlier.filter(|earlier| *earlier != seq) {
            item.since = Some((earlier, context.client.files(seq, Some(earlier))?));
        }
        output.page(Rendered::new(&item, item.text()).with_diff())?;
        let draft = draft_path(context, &item)?;
        let op = match choose(context, output, (&item, &draft), unseen.len() - 1)? {
            Choice::Answer(op) => op,
            Choice::Skip => continue,
            Choice::Quit => break,
        };
        if let Some(news) = news(context, &item)? {
            let kept = if draft.exists() { "; your text is kept for its next version" } else { "" };
            output.notice("note", format!("nothing was signed{kept}. {news}"));
            continue;
        }
        let decided = context.ask(&human, *op)?;
        if decided.is_allowed() {
            remove(&draft).at(&draft)?;
        }
        let done = match decided.receipt.decision.reasons.as_slice() {
            _ if decided.op.refusal().is_some() => format!("rejected {seq}"),
            [Reason::ApprovalsLeft(left)] => format!("approved {seq}; {left} more to go"),
            _ if request.change().is_some() => {
                format!("approved {seq}; `lonca change {seq} --wait` follows it through the queue")
            }
            _ => format!("approved {seq}"),
        };
        exit = exit.max(output.print(context.audience().decision(&decided, json!({}), &done))?);
    }
    let left =
        context.client.status()?.requests.values().filter(|it| it.stage == Stage::Pending).count();
    let text = if left == 0 {
        "nothing waits for a human".to_owned()
    } else {
        format!("still waiting: {}", counted(left, "request"))
    };
    output.print(Rendered::new(json!({ "pending": left }), text).with_exit(exit))
}

/// What has become of the request, if it is no longer what was shown.
fn news(context: &mut Context, item: &ReviewItem) -> Result<Option<String>> {
    let (seq, status) = (item.seq, context.client.status()?);
    Ok(match status.requests.get(&seq).filter(|it| it.stage == Stage::Pending) {
        Some(request) if request.entry == item.waiting.hash => None,
        Some(_) => Some(format!("#{seq} has got new reasons to wait, and is shown again")),
        None if item.is_change => {
            let fate = view::change::fate(&context.audience(), &context.change(seq, false)?);
            Some(format!("While you read it, change {seq} was {fate}"))
        }
        None => Some(format!("#{seq} does not wait any more")),
    })
}

/// Where typed text stays until it has been sent. It outlasts a new version of the change.
fn draft_path(context: &mut Context, item: &ReviewItem) -> Result<PathBuf> {
    let name = item.background.workspace.map_or(item.seq.to_string(), |it| it.to_string());
    let repo = context.client.repo()?;
    Ok(context.home().root().join("drafts").join(format!("{repo}-{name}.diff")))
}

fn choose(
    context: &mut Context,
    output: &Output,
    (item, draft): (&ReviewItem, &Path),
    more: usize,
) -> Result<Choice> {
    let ReviewItem { seq, title, waiting, .. } = item;
    let question = format!(
        "\n#{seq} {title} ({more} more)\n[a]pprove, [r]eject, [c]omment on lines, [s]kip or [q]uit?"
    );
    loop {
        terminal::discard_typed_keys();
        let refusal = match output.prompt(&question)?.map(|it| it.to_lowercase()).as_deref() {
            Some("a" | "approve") => Ok(None),
            Some("r" | "reject") => {
                match output.prompt("Why? The agent is told, and a task gets another attempt.")? {
                    Some(message) if !message.is_empty() => {
                        write_draft(item, draft, &message).map(Some)
                    }
                    _ => continue,
                }
            }
            Some("c" | "comment") => match comment(output, item, draft).transpose() {
                Some(text) => text.map(Some),
                None => continue,
            },
            Some("s" | "skip") => return Ok(Choice::Skip),
            Some("q" | "quit") | None => return Ok(Choice::Quit),
            Some(_) => continue,
        };
        match refusal.and_then(|text| review::answer(context, *seq, waiting.hash, text.as_deref()))
        {
            Ok(op) => return Ok(Choice::Answer(op.into())),
            Err(failure) => output.notice("error", failure.cause),
        }
    }
}

/// Has the human write in their editor, and gives the text if they want it sent.
fn comment(output: &Output, item: &ReviewItem, draft: &Path) -> Result<Option<String>> {
    write_draft(item, draft, "")?;
    user_tools::edit(&[draft.to_owned()])?;
    let text = Objection::from_draft(&read_text(draft)?).to_string();
    if text.is_empty() {
        return remove(draft).at(draft).map(|()| None);
    }
    terminal::discard_typed_keys();
    let answer = output.prompt(&format!("{text}\n\nSend this, and request changes? [y/N]"))?;
    Ok(answer.is_some_and(|it| matches!(it.to_lowercase().as_str(), "y" | "yes")).then_some(text))
}

/// Brings the draft up to this version of the change, adds `message`, and gives all that it says.
fn write_draft(item: &ReviewItem, path: &Path, message: &str) -> Result<String> {
    let title = format!("#{} {}", item.seq, item.title);
    let old = path.exists().then(|| read_text(path)).transpose()?.unwrap_or_default();
    let text = match old.strip_prefix(&Objection::heading(&title)) {
        Some(_) if message.is_empty() => old,
        Some(rest) => format!("{}{message}\n{rest}", Objection::heading(&title)),
        None => {
            let earlier = format!("{message}\n\n{}", Objection::from_draft(&old));
            Objection::draft(&title, earlier.trim(), &item.diff)
        }
    };
    path.parent()
        .map(fs::create_dir_all)
        .transpose()
        .and_then(|_| fs::write(path, &text))
        .at(path)?;
    Ok(Objection::from_draft(&text).to_string())
}
