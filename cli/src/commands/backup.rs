//! `lonca backup` and `lonca restore`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use lonca_audit::{Expectations, Report};
use lonca_core::{Op, Seq};
use lonca_daemon::protocol::{GetBackup, Restore};
use lonca_store::Store;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::app::App;
use crate::checkout::Checkout;
use crate::failure::{AtPath, Exit, Result};
use crate::git::git;
use crate::output::{Output, listed};

pub fn backup(app: &mut App, file: &Path) -> Result {
    app.refuse_in_workspace()?;
    if file.exists()
        && git(
            ".".as_ref(),
            &["ls-remote", "--exit-code", "--", &file.to_string_lossy(), lonca_store::LOG_REF],
        )
        .is_err()
    {
        return Err(Exit::Usage
            .because(format!("{} is there, and is not a backup", file.display()))
            .hint("name another file"));
    }
    write(app, file)?;
    let (repo, shown) = (app.repo()?, file.display().to_string());
    app.output.result(json!({ "repo": repo, "file": shown }), format!("wrote {repo} to {shown}"))
}

/// Replaces `file` only by a whole bundle.
pub fn write(app: &mut App, file: &Path) -> Result<()> {
    let (repo, file) = (app.repo()?, std::path::absolute(file).at(file)?);
    let mut bundle = NamedTempFile::new_in(file.parent().unwrap_or(&file)).at(&file)?;
    let progress = app.output.progress();
    progress.spin("writing the backup");
    app.link.client()?.stream(&GetBackup { repo }, |chunk| bundle.write_all(&chunk.0).at(&file))?;
    bundle.as_file().sync_all().at(&file)?;
    bundle.persist(&file).map(drop).map_err(|failure| failure.error).at(&file)
}

pub fn restore(app: &mut App, file: &Path) -> Result {
    app.refuse_in_workspace()?;
    let copy = unbundle(file)?;
    let report = audit(&app.output, copy.path())?;
    if !report.findings.is_empty() {
        let cause = format!("the backup fails its audit: {}", listed(&report.findings));
        return Err(Exit::Denied.because(cause).hint("restore an earlier one"));
    }
    let store = Store::open(copy.path())?;
    let first = store.records_from(store.log_head()?, Seq::default())?.next().transpose()?;
    let Some(Op::RepoInit(genesis)) = first.as_ref().map(|record| &record.entry().op) else {
        return Err(Exit::BadInput.because("the backup's log is empty"));
    };
    let repo = app.global.repo.clone().unwrap_or(genesis.name.clone());
    let client = app.link.client()?;
    client.upload(File::open(file).at(file)?)?;
    let entries = client.call(&Restore { repo: repo.clone() })?;
    app.use_repo(repo.clone());

    let mut text = format!("restored {repo}, with {entries} entries");
    if let Ok(checkout) = Checkout::find(".".as_ref())
        && checkout.has(genesis.trunk)
        && app.cache()?.checkout().is_none()
    {
        app.cache()?.remember_checkout(&checkout.root)?;
        checkout.attach(&repo)?;
        text += &format!(", for the checkout {}", checkout.root.display());
    }
    let has_key = app.status()?.has_key;
    if !has_key {
        text +=
            &format!("\nnext: `lonca daemon recover --repo {repo}`, since a backup holds no key");
    }
    app.output.result(json!({ "repo": repo, "entries": entries, "has_key": has_key }), text)
}

/// A bundle as a bare repository.
pub fn unbundle(file: &Path) -> Result<TempDir> {
    let (copy, file) =
        (tempfile::tempdir().at(&std::env::temp_dir())?, file.canonicalize().at(file)?);
    git(copy.path(), &["clone", "--quiet", "--mirror", &file.to_string_lossy(), "."]).map_err(
        |it| {
            let cause = it.cause.lines().next().unwrap_or_default();
            Exit::BadInput
                .because(format!("{} is not a whole Git bundle; {cause}", file.display()))
                .hint("give a file that `lonca backup` wrote")
        },
    )?;
    Ok(copy)
}

pub fn audit(output: &Output, store: &Path) -> Result<Report> {
    let progress = output.progress();
    let on_progress = |done, all| progress.spin(&format!("auditing: {}%", 100 * done / all));
    Ok(lonca_audit::verify_with_progress(store, Expectations::default(), &on_progress)?)
}
