//! Has the project's own tool make a lockfile anew, if nothing else keeps a change from merging.

use std::collections::BTreeSet;

use lonca_core::{Check, Format, Line, RemadeLockfile, RepoPath, Seq};
use lonca_store::{Lockfile, engine_of};

use super::batch::Batch;
use super::dispatch::Occasion;
use super::{Queue, Turn};
use crate::base::Error;
use crate::checks::{CheckResults, Outcome};
use crate::protocol::{Job, Purpose};

/// What came of that for one change on one trunk.
#[derive(Default)]
pub(super) struct Remade {
    /// None, if the tool has failed.
    pub(super) lockfiles: Vec<RemadeLockfile>,
    pub(super) results: CheckResults,
}

/// Each keeps the versions that the file has, and runs none of the project's code where it can do without.
fn command(kind: Lockfile) -> Option<&'static str> {
    Some(match kind {
        Lockfile::Cargo => "cargo update --workspace",
        Lockfile::Npm => "npm install --package-lock-only --ignore-scripts --no-audit --no-fund",
        Lockfile::Pnpm => "pnpm install --lockfile-only --ignore-scripts --no-frozen-lockfile",
        Lockfile::Uv => "uv lock",
        _ => return None,
    })
}

fn script(path: &RepoPath) -> Option<String> {
    let path = path.unescaped();
    let command = command(Lockfile::of(&path)?)?;
    Some(match path.rsplit_once('/') {
        Some((folder, _)) => {
            format!("cd {} && {command}", shlex::try_quote(&format!("./{folder}")).ok()?)
        }
        None => command.to_owned(),
    })
}

/// Whether it conflicts, and only in lockfiles that a tool can make.
pub(super) fn can_be_remade(batch: &Batch) -> bool {
    batch.conflicts().next().is_some() && batch.conflicts().all(|it| script(it.path()).is_some())
}

impl Queue {
    /// `None` unless the one change of `refused` is an agent's, and conflicts only in lockfiles.
    pub(super) fn remake_lockfiles(
        &mut self,
        turn: &Turn,
        refused: &Batch,
        change: Seq,
    ) -> Result<Option<Remade>, Error> {
        let Turn { state, store, .. } = turn;
        let paths: BTreeSet<&RepoPath> = refused.conflicts().map(|it| it.path()).collect();
        let scripts: Vec<String> = paths.iter().filter_map(|path| script(path)).collect();
        let request = state.requests().get(&change).filter(|it| it.actor.session().is_some());
        let Some(proposal) = request.and_then(|it| it.op.proposal()) else { return Ok(None) };
        if !can_be_remade(refused) || state.format() < Format::V2 {
            return Ok(None);
        }
        // The tool starts from trunk's lockfiles, and the merged manifests.
        let (engine, trunk) = (engine_of(state.format()), store.tree_of(state.trunk())?);
        let merged =
            store.merge_with(engine, store.tree_of(proposal.base)?, trunk, proposal.tree)?;
        let on_trunk = paths.iter().map(|path| Ok(((*path).clone(), store.file_at(trunk, path)?)));
        let tree =
            store.write_tree(Some(merged.tree), on_trunk.collect::<Result<Vec<_>, Error>>()?)?.0;
        let commit =
            store.write_commit(tree, Some(state.trunk()), "lonca", state.time_ms(), "Lock anew")?;
        let checks = scripts.iter().map(|script| (Check::Prepare, script.as_str())).collect();
        let job = Job {
            purpose: Purpose::Repeat,
            collect: paths.iter().copied().cloned().collect(),
            ..Job::verdict((commit, tree), checks, 1)
        };
        let Outcome { results, files, .. } =
            self.run_for(turn, refused, (Occasion::First, &job))?;

        let mut lockfiles = Vec::new();
        for (path, script) in paths.into_iter().zip(&scripts) {
            if let Some(bytes) = files.get(path) {
                let (command, blob) = (Line::flatten(script), store.write_blob(bytes)?);
                lockfiles.push(RemadeLockfile::new(change, path.clone(), command, blob));
            }
        }
        Ok(Some(Remade { lockfiles, results }))
    }
}
