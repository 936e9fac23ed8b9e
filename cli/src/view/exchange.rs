//! Pulls, pushes, and leaving a checkout.

use std::collections::BTreeSet;
use std::path::PathBuf;

use lonca_core::{Hash, Line, ObjectId, Seq};
use lonca_daemon::protocol::{Change, Fate, Receipt, Run};
use lonca_store::{NAMESPACE, TreeMerge};
use serde_json::{Value, json};

use super::{change, check};
use crate::base::failure::{Exit, Failure};
use crate::base::rendered::Rendered;
use crate::base::text::{joined, listed};
use crate::client::repo::Decided;
use crate::git::forge::PullRequest;
use crate::view::advice::Audience;

pub struct Pulled {
    pub steps: Vec<PullStep>,
    pub receipt: Option<Receipt>,
    pub fate: Option<Fate>,
    /// Whether the remote's commits were kept out of trunk.
    pub has_failed: bool,
    pub branch: String,
    pub trunk: ObjectId,
    pub update: CheckoutUpdate,
    /// The folder of a merge that the user has yet to finish.
    pub open_merge: Option<PathBuf>,
}

pub enum PullStep {
    AlreadyOpen,
    NothingNew(Line),
    Conflict(Line, TreeMerge),
    /// What was proposed, in words, and what became of it.
    Proposed(String, Box<Change>),
    TrunkMoved,
    /// The user has to finish the merge in this folder.
    Settle(PathBuf),
}

pub enum CheckoutUpdate {
    NoCheckout,
    /// `current` is the branch that the user is on, if any.
    Done {
        has_moved: bool,
        current: String,
        /// The checkout, if the command was run outside it.
        elsewhere: Option<PathBuf>,
    },
    Failed(Failure),
}

/// The pull request if one was asked for, and whether it is new.
pub type Published = Option<(PullRequest, bool)>;

pub enum Pushed {
    Refused(Decided),
    NothingNew {
        remote: Line,
        branch: String,
        pull_request: Published,
    },
    /// The branch fails the checks, and was not pushed.
    Red {
        branch: String,
        runs: Vec<Run>,
        /// The earlier changes that it lacks.
        left_out: Vec<Seq>,
    },
    Log {
        decided: Decided,
        remote: Line,
        namespace: String,
        root: Hash,
        no_trunk: bool,
    },
    Branch {
        decided: Decided,
        remote: Line,
        branch: String,
        pull_request: Published,
        commit: ObjectId,
        changes: BTreeSet<Seq>,
        added: Vec<Seq>,
    },
}

pub struct Left {
    pub branch: String,
    /// Why the user's branch could not take trunk in.
    pub not_updated: Option<Failure>,
    /// The branches that were made.
    pub branches: Vec<String>,
    pub bundle: PathBuf,
    /// Each workspace that may still have work, and why.
    pub kept: Vec<(String, String)>,
}

pub fn pulled(audience: &Audience, pulled: &Pulled) -> Rendered {
    let Pulled { steps, receipt, fate, has_failed, branch, trunk, update, open_merge } = pulled;
    let mut text: String = steps.iter().map(|step| pull_step(audience, step)).collect();
    match update {
        CheckoutUpdate::NoCheckout => {
            text += &format!("trunk is at {trunk}, and has no checkout to update\n")
        }
        CheckoutUpdate::Done { has_moved, current, elsewhere } => {
            let has = if *has_moved { "now has" } else { "already has" };
            let place: String =
                elsewhere.iter().map(|it| format!(" in {}", it.display())).collect();
            text += &format!("your {branch}{place} {has} trunk, {trunk}\n");
            if !current.is_empty() && current != branch {
                text += &format!("{current}, which you are on, is left as it is\n");
            }
        }
        CheckoutUpdate::Failed(Failure { cause, hint, .. }) => {
            let hint = hint.as_deref().unwrap_or_default();
            text += &format!("your {branch} stays as it is: {cause}\n{hint}");
        }
    }
    let is_updated = matches!(update, CheckoutUpdate::Done { .. });
    let folder = open_merge.as_ref().map(|folder| folder.display().to_string());
    let more = json!({ "fate": fate, "trunk": trunk, "updated": is_updated, "workspace": folder });
    Rendered::new(joined(more, receipt), text)
        .denied_if(*has_failed || matches!(update, CheckoutUpdate::Failed(_)))
}

fn pull_step(audience: &Audience, step: &PullStep) -> String {
    match step {
        PullStep::AlreadyOpen => "an earlier merge is open\n".to_owned(),
        PullStep::NothingNew(remote) => format!("{remote} has nothing new\n"),
        PullStep::Conflict(remote, TreeMerge { conflicts, unmarked, .. }) => {
            let mut text = format!("{remote} conflicts with trunk in {}\n", listed(conflicts));
            text += &format!("Between markers, `ours` is trunk and `theirs` is {remote}.\n");
            text.extend(
                unmarked.iter().map(|it| format!("{it} takes no markers; trunk's is in HEAD.\n")),
            );
            text
        }
        PullStep::Proposed(what, found) => {
            let fate = change::fate_and_failure(audience, found, check::EXCERPT_LINES);
            format!("#{} {what}: {fate}", found.proposal.entry().seq)
        }
        PullStep::TrunkMoved => {
            "Trunk has moved meanwhile. The folder has that now, and what you settled.\n".to_owned()
        }
        PullStep::Settle(folder) => format!(
            "Settle it in {}, and run `lonca pull --continue`; \
             or delete that folder to start again.\n",
            folder.display()
        ),
    }
}

pub fn pushed(audience: &Audience, pushed: &Pushed) -> Rendered {
    match pushed {
        Pushed::Refused(decided) => audience.refusal(decided).with_exit(Exit::Denied),
        Pushed::NothingNew { remote, branch, pull_request } => {
            let (more, line) = published(pull_request);
            Rendered::new(
                joined(json!({ "branch": branch, "added": [] }), more),
                format!("{remote} has all of that already{line}"),
            )
        }
        Pushed::Red { branch, runs, left_out } => {
            let advice = match &left_out[..] {
                [] => "the remote may have changed what it needs: `lonca pull`".to_owned(),
                _ => format!(
                    "it may need earlier work that you left out: add --change {}",
                    listed(left_out).replace(' ', "")
                ),
            };
            let text = format!(
                "{}nothing was pushed, since the branch {branch} fails the checks by itself\n  \
                 {advice}\n  --no-check pushes it anyway",
                check::describe(runs, check::EXCERPT_LINES)
            );
            let value =
                json!({ "branch": branch, "added": [], "runs": runs, "left_out": left_out });
            Rendered::new(value, text).with_exit(Exit::Denied)
        }
        Pushed::Log { decided, remote, namespace, root, no_trunk } => {
            let what = if *no_trunk { "the log" } else { "trunk and the log" };
            let place =
                if namespace == NAMESPACE { String::new() } else { format!(", under {namespace}") };
            let done = format!("pushed {what} to {remote}{place}\n  root: {root}");
            audience.decision(
                decided,
                json!({ "remote": remote, "namespace": namespace, "root": root }),
                &done,
            )
        }
        Pushed::Branch { decided, remote, branch, commit, changes, added, pull_request } => {
            let (of_request, line) = published(pull_request);
            let more = json!({
                "remote": remote, "branch": branch, "commit": commit,
                "changes": changes, "added": added,
            });
            let done =
                format!("pushed change {} to the branch {branch} of {remote}{line}", listed(added));
            audience.decision(decided, joined(more, of_request), &done)
        }
    }
}

/// What the JSON and the text gain.
fn published(pull_request: &Published) -> (Value, String) {
    let Some((request, is_new)) = pull_request else { return (json!({}), String::new()) };
    let done = if *is_new { "opened" } else { "updated" };
    (json!({ "pull_request": request }), format!("\n{done} the pull request {}", request.url))
}

pub fn left(Left { branch, not_updated, branches, bundle, kept }: &Left) -> Rendered {
    let mut text = match not_updated {
        None => format!("your {branch} has all of trunk\n"),
        Some(failure) => format!("your {branch} stays as it is: {}\n", failure.cause),
    };
    let bundle = bundle.display().to_string();
    text.extend(branches.iter().map(|name| format!("made the branch {name}\n")));
    text += &format!("the log is in {bundle}\n");
    text.extend(kept.iter().map(|(root, why)| format!("look at {root}: {why}\n")));
    let workspaces: Vec<_> = kept.iter().map(|(root, _)| root).collect();
    Rendered::new(
        json!({ "branches": branches, "bundle": bundle, "workspaces": workspaces }),
        text + "Lonca is out of this checkout; its own home is untouched",
    )
}
