//! Backing a repository up, and restoring it.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use lonca_audit::{Expectations, Report};
use lonca_core::{Name, Op, Seq};
use lonca_daemon::protocol::{GetBackup, Restore};
use lonca_store::Store;
use tempfile::{NamedTempFile, TempDir};

use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::reporter::Reporter;
use crate::base::text::listed;
use crate::client::server::Route;
use crate::git::checkout::Checkout;
use crate::git::git;
use crate::view::backup::Restored;

pub fn backup(context: &mut Context, file: &Path) -> Result<Name> {
    context.refuse_in_workspace()?;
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
    write(context, file)?;
    context.client.repo()
}

/// Replaces `file` only by a whole bundle.
pub fn write(context: &mut Context, file: &Path) -> Result<()> {
    let (repo, file) = (context.client.repo()?, std::path::absolute(file).at(file)?);
    let mut bundle = NamedTempFile::new_in(file.parent().unwrap_or(&file)).at(&file)?;
    let progress = context.reporter.progress();
    progress.spin("writing the backup");
    context
        .client
        .connection
        .client()?
        .stream(&GetBackup { repo }, |chunk| bundle.write_all(&chunk.0).at(&file))?;
    bundle.as_file().sync_all().at(&file)?;
    bundle.persist(&file).map(drop).map_err(|failure| failure.error).at(&file)
}

pub fn restore(context: &mut Context, file: &Path) -> Result<Restored> {
    context.refuse_in_workspace()?;
    let copy = unbundle(file)?;
    let report = audit(&*context.reporter, copy.path())?;
    if !report.findings.is_empty() {
        let cause = format!("the backup fails its audit: {}", listed(&report.findings));
        return Err(Exit::Denied.because(cause).hint("restore an earlier one"));
    }
    let store = Store::open(copy.path())?;
    let first = store.records_from(store.log_head()?, Seq::default())?.next().transpose()?;
    let Some(Op::RepoInit(genesis)) = first.as_ref().map(|record| &record.entry().op) else {
        return Err(Exit::BadInput.because("the backup's log is empty"));
    };
    let repo = context.selection.repo.clone().unwrap_or(genesis.name.clone());
    if let Some(Route { server, .. }) = Route::find(context.home(), &repo)? {
        return Err(Exit::Usage.because(format!("`{repo}` is on {server}")).hint(format!(
            "restore it there; to work on it here again, first delete {}",
            Route::file(context.home(), &repo).display()
        )));
    }
    context.client.connection.use_server(None);
    let client = context.client.connection.client()?;
    client.upload(File::open(file).at(file)?)?;
    let entries = client.call(&Restore { repo: repo.clone() })?;
    context.client.use_repo(repo.clone())?;

    let mut attached = None;
    if let Ok(checkout) = Checkout::find(".".as_ref())
        && checkout.has(genesis.trunk)
        && context.client.cache()?.checkout().is_none()
    {
        context.client.cache()?.remember_checkout(&checkout.root)?;
        checkout.attach(&repo)?;
        attached = Some(checkout.root);
    }
    Ok(Restored { repo, entries, checkout: attached, has_key: context.client.status()?.has_key })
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

pub fn audit(reporter: &dyn Reporter, store: &Path) -> Result<Report> {
    let progress = reporter.progress();
    let on_progress = |done, all| progress.spin(&format!("auditing: {}%", 100 * done / all));
    Ok(lonca_audit::verify_with_progress(store, Expectations::default(), &on_progress)?)
}
