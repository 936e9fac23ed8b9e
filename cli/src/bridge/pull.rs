//! `lonca pull`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lonca_core::{Line, ObjectId, Op, Outcome, Proposal, Reason, Seq, Work};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::{Fate, Receipt};
use lonca_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::exports::{Exports, commits_between};
use super::{claim_by_files, fetch_upstream, shared_tree, update};
use crate::app::App;
use crate::args::Pull;
use crate::commands::{change, check};
use crate::failure::{AtPath, Exit, Result};
use crate::output::{counted, joined, listed};
use crate::pack::pack_with_history;
use crate::remote::Remote;
use crate::workspace::{Marker, Register, Scratch, Workspace, working_tree};

const MERGE_FILE: &str = ".git/lonca-merge.json";
/// Agents may land something that conflicts while the merge waits in the queue.
const ATTEMPTS: usize = 3;

/// Trunk with a remote's commits.
#[derive(Serialize, Deserialize)]
struct Import {
    remote: Line,
    commit: ObjectId,
    returns: BTreeSet<Seq>,
    work: Work,
}

/// What became of the teammates' commits.
#[derive(Default)]
struct Intake {
    text: String,
    receipt: Option<Receipt>,
    fate: Option<Fate>,
    has_failed: bool,
}

impl Intake {
    /// Whether something landed meanwhile with which the merge conflicts.
    fn was_overtaken(&self) -> bool {
        let is_conflict = |it: &Reason| matches!(it, Reason::MergeConflict(_) | Reason::StaleBase);
        matches!(&self.fate, Some(Fate::Denied { reasons }) if reasons.iter().any(is_conflict))
    }
}

pub fn run(app: &mut App, Pull { remote, resume }: Pull) -> Result {
    app.refuse_in_workspace()?;
    let merging =
        std::env::current_dir().at(".".as_ref())?.ancestors().find_map(|it| read_merge(it).ok());
    if let Some((_, marker)) = merging {
        app.use_repo(marker.repo);
    }
    let (repo, checkout, branch) = (app.repo()?, app.checkout()?, app.status()?.branch);
    let folder = Register::of(&app.link.home, &repo).scratch_checkout("merge");
    let remote = Remote::find(checkout.as_ref(), remote.as_deref(), &branch)?.filter(|_| !resume);
    let upstream =
        remote.as_ref().map(|remote| fetch_upstream(&app.cache()?, remote)).transpose()?.flatten();
    let Intake { mut text, receipt, fate, mut has_failed } = match remote.as_ref().zip(upstream) {
        _ if resume => go_on(app, &folder)?,
        _ if folder.exists() => Intake {
            text: format!("an earlier merge is open\n{}", advice(&folder)),
            has_failed: true,
            ..Intake::default()
        },
        Some((remote, upstream)) => take_in(app, remote, upstream, &folder)?,
        None => Intake::default(),
    };

    let (trunk, cache) = (app.status()?.trunk, app.cache()?);
    cache.fetch(&mut app.link, trunk, &[])?;
    let mut is_updated = false;
    if let Some(checkout) = &checkout {
        if let (Some(Remote { name: Some(name), branch, .. }), Some(upstream)) = (&remote, upstream)
        {
            checkout.fetch(&cache.path, &format!("+{upstream}:refs/remotes/{name}/{branch}"))?;
        }
        match update::update(checkout, &cache.path, &branch, trunk) {
            Ok(has_moved) => {
                is_updated = true;
                text += &format!(
                    "your {branch} {} trunk, {trunk}\n",
                    if has_moved { "now has" } else { "already has" }
                );
                let current = checkout.ask(&["branch", "--show-current"]).unwrap_or_default();
                if !current.is_empty() && current != branch {
                    text += &format!("{current}, which you are on, is left as it is\n");
                }
            }
            Err(failure) => {
                has_failed = true;
                text += &format!(
                    "your {branch} stays as it is: {}\n{}",
                    failure.cause,
                    failure.hint.unwrap_or_default()
                );
            }
        }
    } else {
        text += &format!("trunk is at {trunk}, and has no checkout to update\n");
    }

    let more = json!({ "fate": fate, "trunk": trunk, "updated": is_updated, "workspace": folder.exists().then(|| folder.display().to_string()) });
    app.output.result(joined(more, receipt), text)?;
    Ok(if has_failed { Exit::Denied } else { Exit::Done })
}

fn take_in(app: &mut App, remote: &Remote, commit: ObjectId, folder: &Path) -> Result<Intake> {
    let (label, mut intake) = (remote.label(), Intake::default());
    for _ in 0..ATTEMPTS {
        let status = app.status()?;
        let (trunk, store) = (status.trunk, app.trunk_objects(status.trunk)?);
        let waiting = status
            .requests
            .iter()
            .find(|(_, it)| it.op.proposal().is_some_and(|it| it.commit == Some(commit)));
        if let Some((seq, _)) = waiting {
            return follow(app, *seq, format!("{label}'s commits"));
        }
        if store.is_in_history(commit, trunk)? {
            return Ok(Intake { text: format!("{label} has nothing new\n"), ..Intake::default() });
        }
        // With trunk's own squashed work in the base, only what others did is merged.
        let exports = Exports::read(app, status.id)?;
        let returns = exports.returning(&store, trunk, commit)?;
        let base =
            exports.applied(&store, shared_tree(&store, trunk, commit)?, &returns, commit)?;
        let merged = store.merge(base, store.tree_of(trunk)?, store.tree_of(commit)?)?;
        let import = Import {
            remote: label.clone(),
            commit,
            returns,
            work: Work { base: trunk, tree: merged.tree },
        };
        if !merged.conflicts.is_empty() {
            open(app, &store, &import, folder)?;
            let mut text =
                format!("{label} conflicts with trunk in {}\n", listed(&merged.conflicts));
            text += &format!("Between markers, `ours` is trunk and `theirs` is {label}.\n");
            text.extend(
                merged
                    .unmarked
                    .iter()
                    .map(|it| format!("{it} takes no markers; trunk's is in HEAD.\n")),
            );
            return Ok(Intake {
                text: text + &advice(folder),
                has_failed: true,
                ..Intake::default()
            });
        }
        intake = propose(app, &store, &import)?;
        let Some(Fate::Denied { reasons }) = &intake.fate else { break };
        if reasons.iter().any(|it| {
            matches!(
                it,
                Reason::CheckFailed(_) | Reason::ConflictMarkers(_) | Reason::CaseCollision(_)
            )
        }) {
            open(app, &store, &import, folder)?;
            intake.text += &advice(folder);
        }
        if !intake.was_overtaken() {
            break;
        }
    }
    Ok(intake)
}

fn propose(
    app: &mut App,
    store: &Store,
    Import { remote, commit, returns, work }: &Import,
) -> Result<Intake> {
    let commits = counted(commits_between(store, work.base, *commit)?.len(), "commit");
    let claim = claim_by_files(&store.delta(store.tree_of(work.base)?, work.tree)?);
    let intent = Line::flatten(&format!("Merge {commits} of {remote}"));
    let proposal = Proposal { commit: Some(*commit), ..Proposal::new(*work, claim, intent) };
    let op = Op::ImportExternal { remote: remote.clone(), proposal, returns: returns.clone() };
    let receipt =
        app.submit_with_pack(&app.human()?, &op, &mut pack_with_history(store, *work, *commit)?)?;
    let mut what = format!("{commits} of {remote}");
    if !returns.is_empty() && receipt.decision.outcome != Outcome::Deny {
        what += &format!(", with your own change {}", listed(returns));
    }
    Ok(Intake { receipt: Some(receipt.clone()), ..follow(app, receipt.seq, what)? })
}

fn follow(app: &mut App, seq: Seq, what: String) -> Result<Intake> {
    let found = change::fetch(app, seq, true)?;
    let failure = check::describe(change::failed_runs(&found), check::EXCERPT_LINES);
    let text = format!("#{seq} {what}: {}{failure}", change::fate(app, &found));
    Ok(Intake {
        text,
        receipt: None,
        has_failed: change::exit(&found.fate) != Exit::Done,
        fate: Some(found.fate),
    })
}

/// Leaves the merge in `folder`, for the human to finish.
fn open(app: &mut App, store: &Store, import: &Import, folder: &Path) -> Result<()> {
    let scratch = Scratch::create(app, folder.to_owned(), import.work.base)?;
    scratch.receive(store, import.work)?;
    write_merge(folder, import, &scratch.show(app, import.work.tree)?.workspace.marker)
}

fn write_merge(folder: &Path, import: &Import, marker: &Marker) -> Result<()> {
    let file = folder.join(MERGE_FILE);
    fs::write(&file, json!((import, marker)).to_string()).at(&file)
}

fn read_merge(folder: &Path) -> Result<(Import, Marker)> {
    let bytes = fs::read(folder.join(MERGE_FILE)).unwrap_or_default();
    serde_json::from_slice(&bytes)
        .map_err(|_| Exit::Usage.because("no merge is open").hint("run `lonca pull`"))
}

fn go_on(app: &mut App, folder: &Path) -> Result<Intake> {
    let ((mut import, marker), store) = (read_merge(folder)?, Store::open_read_only(folder)?);
    let workspace = Workspace { root: PathBuf::from(folder), marker };
    let has_left_out;
    (import.work.tree, has_left_out) =
        working_tree(&workspace, &store, import.work.tree, &app.output)?;
    let mut intake = propose(app, &store, &import)?;
    if matches!(intake.fate, Some(Fate::Landed { .. })) && !has_left_out {
        // The user may be standing in it.
        std::env::set_current_dir("/").at(folder)?;
        return remove(folder).at(folder).map(|()| intake);
    }
    if intake.was_overtaken() {
        let (marker, merged) = Scratch::sync(app, workspace)?;
        import.work = Work { base: marker.base, tree: merged.tree };
        write_merge(folder, &import, &marker)?;
        intake.text +=
            "Trunk has moved meanwhile. The folder has that now, and what you settled.\n";
    }
    intake.text += &advice(folder);
    Ok(intake)
}

fn advice(folder: &Path) -> String {
    format!(
        "Settle it in {}, and run `lonca pull --continue`; or delete that folder to start again.\n",
        folder.display()
    )
}
