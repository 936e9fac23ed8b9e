//! A store as one Git bundle, and back.

use std::fs::{self, File};

use git2::{Repository, RepositoryInitOptions};
use lonca_core::{Name, Seq};
use lonca_store::Store;

use crate::base::{AtPath, Error, ErrorKind, Faults};
use crate::repo::Repo;
use crate::repo::registry::Registry;
use crate::repo::writer::place_refs;
use crate::storage::{packs, recovery};

pub(crate) fn send(
    repo: &Repo,
    on_chunk: impl FnMut(Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    // The log is named first, so that every ref which it needs is there by the time they are read.
    packs::stream(
        repo.path(),
        &["bundle", "create", "--quiet", "-", lonca_store::LOG_REF, "--all"],
        "",
        on_chunk,
    )
}

/// Makes the bundle the repository `name`. A store that is there is set aside, and only if the
/// bundle has all of its log. Returns how many entries the repository then has.
pub(crate) fn restore(registry: &Registry, name: &Name, mut bundle: File) -> Result<Seq, Error> {
    let home = &registry.home;
    let scratch = tempfile::tempdir_in(home.scratch()).at(&home.scratch())?;
    let (file, path) = (scratch.path().join("bundle"), scratch.path().join("store"));
    File::create(&file).and_then(|mut copy| std::io::copy(&mut bundle, &mut copy)).at(&file)?;
    Repository::init_opts(&path, RepositoryInitOptions::new().bare(true).external_template(false))?;
    let unusable = |error: Error| {
        ErrorKind::Invalid.error(format!("that is not a backup of Lonca's: {error}"))
    };
    packs::ask(
        &path,
        &[
            "fetch",
            "--quiet",
            "--no-write-fetch-head",
            "--no-auto-gc",
            &file.to_string_lossy(),
            "refs/*:refs/*",
        ],
        "",
    )
    .map_err(unusable)?;
    let store = Store::open(&path)?;
    let new = store
        .log_head()
        .map_err(Error::from)
        .and_then(|head| Ok(recovery::replay(&store, None, head, None, &Faults::default())?))
        .map_err(unusable)?;
    place_refs(&store, &new.ledger, &Faults::default())?;
    store.git().set_head(&format!("refs/heads/{}", new.ledger.state.branch()))?;

    registry.while_closed(name, || {
        let target = home.store(name);
        if target.exists() {
            require_extension(Store::open(&target).ok(), &store, name)?;
            let aside = (1..)
                .map(|it| target.with_extension(format!("git.replaced-{it}")))
                .find(|it| !it.exists());
            let aside = aside.unwrap_or_default();
            fs::rename(&target, &aside).at(&target)?;
            registry.install(name, &path)?;
            // A bundle has no large files.
            let lfs = aside.join("lfs");
            return lfs
                .exists()
                .then(|| fs::rename(&lfs, target.join("lfs")))
                .transpose()
                .map(drop)
                .at(&lfs);
        }
        registry.install(name, &path)
    })?;
    Ok(new.ledger.state.next_seq())
}

/// A log that cannot be read any more is no loss.
fn require_extension(old: Option<Store>, new: &Store, name: &Name) -> Result<(), Error> {
    let last = old.as_ref().and_then(|old| old.records(old.log_head().ok()?).ok()?.pop()?.ok());
    let Some(last) = last else { return Ok(()) };
    let seq = last.entry().seq;
    let cause = match new.records_from(new.log_head()?, seq)?.next().transpose()? {
        Some(same) if same.hash() == last.hash() => return Ok(()),
        Some(_) => "has another entry",
        None => "ends before its entry",
    };
    Err(ErrorKind::Taken.error(format!(
        "`{name}` is there, and the backup {cause} {seq}; restore it under another name with --repo"
    )))
}
