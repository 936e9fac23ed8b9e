//! A pull's merge that a human has to finish, in a folder of its own.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lonca_core::{Line, ObjectId, Seq, Work};
use lonca_daemon::files::remove;
use lonca_store::Store;
use serde::{Deserialize, Serialize};

use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::json_file;
use crate::workspace::{Marker, Scratch, Workspace};

const MERGE_FILE: &str = ".git/lonca-merge.json";

/// Trunk with a remote's commits.
#[derive(Serialize, Deserialize)]
pub(super) struct Import {
    pub remote: Line,
    pub commit: ObjectId,
    pub returns: BTreeSet<Seq>,
    pub work: Work,
}

/// Leaves the merge in `folder`, for the human to finish.
pub(super) fn open(
    context: &mut Context,
    store: &Store,
    import: &Import,
    folder: &Path,
) -> Result<()> {
    let scratch = Scratch::create(&mut context.client, folder.to_owned(), import.work.base)?;
    scratch.receive(store, import.work)?;
    write(folder, import, &scratch.show(&mut context.client, import.work.tree)?.workspace.marker)
}

pub(super) fn write(folder: &Path, import: &Import, marker: &Marker) -> Result<()> {
    json_file::write(&folder.join(MERGE_FILE), &(import, marker))
}

pub(super) fn read(folder: &Path) -> Result<(Import, Marker)> {
    json_file::read(&folder.join(MERGE_FILE))
        .ok_or_else(|| Exit::Usage.because("no merge is open").hint("run `lonca pull`"))
}

pub(super) fn close(folder: &Path) -> Result<()> {
    // It may be the current folder.
    if std::env::current_dir().is_ok_and(|it| it.starts_with(folder)) {
        std::env::set_current_dir("/").at(folder)?;
    }
    // Without its file it is no merge, however much of the rest is left.
    remove(&folder.join(MERGE_FILE)).and_then(|()| remove(folder)).at(folder)
}

/// Gets a merge out of the way that there is no point in finishing, and returns whether it was one.
/// `upstream` is the remote's branch, if that has been fetched. The human's edits are never removed.
pub(super) fn close_if_moot(
    context: &mut Context,
    folder: &Path,
    upstream: Option<(Line, ObjectId)>,
) -> Result<bool> {
    if !folder.exists() {
        return Ok(false);
    }
    let Ok((import, marker)) = read(folder) else {
        return set_aside(context, folder).map(|()| true);
    };
    let trunk = context.client.status()?.trunk;
    let (store, own) = (context.client.trunk_objects(trunk)?, Store::open_read_only(folder)?);
    let files =
        Workspace { root: folder.to_owned(), marker }.working_tree(&own, import.work.tree)?;
    let is_untouched = files.tree == import.work.tree && files.nested.is_empty();
    let is_overtaken = match upstream.filter(|(remote, _)| *remote == import.remote) {
        Some((_, tip)) if tip != import.commit => {
            is_untouched || !store.is_in_history(import.commit, tip)?
        }
        _ => false,
    };
    if !is_overtaken && !store.is_in_history(import.commit, trunk)? {
        return Ok(false);
    }
    if is_untouched { close(folder) } else { set_aside(context, folder) }.map(|()| true)
}

fn set_aside(context: &Context, folder: &Path) -> Result<()> {
    let mut names = (1..).map(|it| PathBuf::from(format!("{}-{it}", folder.display())));
    let aside = names.find(|it| !it.exists()).unwrap_or_default();
    fs::rename(folder, &aside).at(folder)?;
    let note =
        format!("an earlier merge is no longer needed; its files are in {}", aside.display());
    context.reporter.notice("note", note);
    Ok(())
}
