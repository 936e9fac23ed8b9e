//! A store as one Git bundle, and back.

use std::collections::BTreeSet;
use std::fs::{self, File};

use git2::{Repository, RepositoryInitOptions};
use lonca_core::{Name, ObjectId, Seq};
use lonca_store::{Store, kept_objects};

use crate::base::{AtPath, Error, ErrorKind, Faults};
use crate::repo::Repo;
use crate::repo::registry::Registry;
use crate::repo::writer::place_refs;
use crate::storage::{packs, recovery, redact};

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
/// bundle is whole and has all of its log. Returns how many entries the repository then has.
pub(crate) fn restore(registry: &Registry, name: &Name, mut bundle: File) -> Result<Seq, Error> {
    let home = &registry.home;
    let scratch = tempfile::tempdir_in(home.scratch()?).at(home.root())?;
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
    let (ledger, redacted) = (new.tally.ledger, new.tally.unpurged);
    (place_refs(&store, &ledger, &Faults::default()))
        .and_then(|()| require_whole(&store, &redacted))
        .map_err(|error| {
            ErrorKind::Invalid.error(format!("the backup is not whole: {error}; restore another"))
        })?;
    store.git().set_head(&format!("refs/heads/{}", ledger.state.branch()))?;

    // The daemon knows where the log ends even if somebody has moved its ref. It may not open at all.
    drop(registry.get(name));
    registry.while_closed(name, |old| {
        let target = home.store(name);
        if target.exists() {
            let known = old.filter(|old| old.require_own_store().is_ok()).map(|old| old.view().log);
            require_extension(Store::open(&target).ok(), known, &store, name)?;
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
    Ok(ledger.state.next_seq())
}

/// Each object that an entry names must have its ref, and each ref all that it reaches. With the whole
/// of an older log, such a store holds all that the older store did.
fn require_whole(store: &Store, redacted: &BTreeSet<Seq>) -> Result<(), Error> {
    for record in store.records_from(store.log_head()?, Seq::default())? {
        let record = record?;
        for (name, id) in kept_objects(record.entry()) {
            if store.read_ref(&name)? != Some(id)
                && !redact::takes_away(redacted, record.entry(), &name)
            {
                return Err(ErrorKind::Invalid.error(format!("it lacks {name}")));
            }
        }
    }
    packs::ask(store.git().path(), &["rev-list", "--objects", "--quiet", "--all"], "").map(drop)
}

/// The new log must have the last entry of the old one. One that cannot be read any more is no loss.
fn require_extension(
    old: Option<Store>,
    known_head: Option<ObjectId>,
    new: &Store,
    name: &Name,
) -> Result<(), Error> {
    let last_of = |old: Store| old.records(known_head.or(old.log_head().ok())?).ok()?.pop()?.ok();
    let Some(last) = old.and_then(last_of) else { return Ok(()) };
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
