//! The gate as a Git remote. The protocol is that of gitremote-helpers(7), on stdin and stdout.

use std::io::BufRead;
use std::path::PathBuf;

use lonca_core::{Line, Name, ObjectId, Op, Proposal, Work};
use lonca_daemon::protocol::{Fate, Status};
use lonca_store::{Store, oid};

use super::exports::commits_between;
use super::{claim_by_files, merge_base};
use crate::app::App;
use crate::checkout::Checkout;
use crate::commands::{change, check};
use crate::failure::{AtPath, Exit, Result};
use crate::output::{counted, listed};

pub fn run(app: &mut App, repo: Name) -> Result {
    app.use_repo(repo);
    let folder = PathBuf::from(std::env::var_os("GIT_DIR").unwrap_or(".".into()));
    let checkout = Checkout { root: std::path::absolute(&folder).at(&folder)? };
    let (status, mut batch) = (app.status()?, Vec::new());
    let (trunk, name) = (status.trunk, format!("refs/heads/{}", status.branch));
    for line in std::io::stdin().lock().lines() {
        let line = line.at("git".as_ref())?;
        let answer = match line.as_str() {
            "capabilities" => "fetch\npush\noption\n\n".to_owned(),
            "list" => format!("{trunk} {name}\n@{name} HEAD\n\n"),
            // The gate merges, so a push need not be on top of trunk. Git is shown the last commit
            // that both have, or it would refuse by itself.
            "list for-push" => {
                fetch(app, &checkout, trunk)?;
                let own = checkout.commit(&name).or_else(|| checkout.commit("HEAD"));
                let store = Store::open(&checkout.root)?;
                format!(
                    "{} {name}\n\n",
                    own.and_then(|own| merge_base(&store, own, trunk)).unwrap_or(trunk)
                )
            }
            "" if batch.is_empty() => break,
            "" => {
                let answers = batch
                    .drain(..)
                    .map(|request: String| answer(app, &checkout, &status, &request));
                answers.collect::<Result<String>>()? + "\n"
            }
            // Git then refuses `--dry-run`, and does without the other options.
            option if option.starts_with("option ") => "unsupported\n".to_owned(),
            _ => {
                batch.push(line);
                continue;
            }
        };
        app.output.bytes(answer.as_bytes())?;
    }
    Ok(Exit::Done)
}

fn answer(app: &mut App, checkout: &Checkout, status: &Status, request: &str) -> Result<String> {
    let Some((source, target)) = request.strip_prefix("push ").and_then(|it| it.rsplit_once(':'))
    else {
        return fetch(app, checkout, status.trunk).map(|()| String::new());
    };
    let refusal = match checkout.commit(source.trim_start_matches('+')) {
        _ if target.strip_prefix("refs/heads/") != Some(&status.branch) => {
            Some(format!("Lonca has only trunk: git push lonca HEAD:{}", status.branch))
        }
        None => Some("trunk cannot be deleted".to_owned()),
        Some(commit) => propose(app, checkout, status.trunk, commit)?,
    };
    Ok(refusal.map_or(format!("ok {target}\n"), |why| {
        format!("error {target} {}\n", Line::flatten(&why))
    }))
}

fn fetch(app: &mut App, checkout: &Checkout, trunk: ObjectId) -> Result<()> {
    let cache = app.cache()?;
    cache.fetch(&mut app.link, trunk, &[])?;
    checkout.fetch(&cache.path, &trunk.to_string())
}

/// Returns why the commits were refused, if they were.
fn propose(
    app: &mut App,
    checkout: &Checkout,
    trunk: ObjectId,
    commit: ObjectId,
) -> Result<Option<String>> {
    let store = Store::open(&checkout.root)?;
    let Some(base) = merge_base(&store, commit, trunk) else {
        return Ok(Some("it shares no history with trunk".to_owned()));
    };
    let work = Work { base, tree: store.tree_of(commit)? };
    let claim = claim_by_files(&store.delta(store.tree_of(base)?, work.tree)?);
    let tip = store.git().find_commit(oid(commit))?;
    let mut intent = String::from_utf8_lossy(tip.summary_bytes().unwrap_or_default()).into_owned();
    match commits_between(&store, trunk, commit)?.len() {
        0 => {
            return Ok(Some(
                "trunk has that already, and never moves back; see `lonca undo`".to_owned(),
            ));
        }
        1 => {}
        count => intent += &format!(", and {}", counted(count - 1, "earlier commit")),
    }
    let op = Op::ChangePropose(Proposal {
        commit: Some(commit),
        ..Proposal::new(work, claim, Line::flatten(&intent))
    });
    let seq =
        app.submit_with_pack(&app.human()?, &op, &mut checkout.pack(commit, Some(base))?)?.seq;
    let found = change::fetch(app, seq, true)?;
    let failure = check::describe(change::failed_runs(&found), check::EXCERPT_LINES);
    app.output.aside("lonca", format!("change {seq}: {}{failure}", change::fate(app, &found)));
    Ok(match &found.fate {
        Fate::Denied { reasons } => Some(listed(reasons)),
        fate => (change::exit(fate) != Exit::Done).then(|| format!("see `lonca change {seq}`")),
    })
}
