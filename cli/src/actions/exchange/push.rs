//! Pushing trunk, the log, and all that an audit needs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::IsTerminal;
use std::path::Path;

use git2::Repository;
use lonca_core::{Hash, ObjectId, Op, Outcome};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::{GetObjects, GetRefs};
use lonca_store::{LOG_REF, NAMESPACE, OTHER_LOGS, Store, oid};

use super::exports::short_id;
use super::large_files;
use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::client::cache::download;
use crate::client::repo::Decided;
use crate::git;
use crate::git::remote::{Remote, mirror_path};
use crate::view::exchange::Pushed;

/// Keeps trunk's commits on a remote whose own branch does not have them.
const TRUNK_REF: &str = "refs/lonca/trunk";
/// Where the mirror has a log that was fetched to be looked at.
const THEIRS: &str = "refs/theirs/";

pub fn run(
    context: &mut Context,
    remote: Option<&str>,
    no_trunk: bool,
    is_confirmed: bool,
) -> Result<Pushed> {
    let (human, repo, status) =
        (context.human()?, context.client.repo()?, context.client.status()?);
    let remote = Remote::require(context.client.checkout()?.as_ref(), remote, &status.branch)?;
    let (label, path) = (remote.label(), mirror_path(context.home(), &repo));
    let (store, refs) = mirror(context, &path)?;
    let theirs = remote.list(&path, &[&remote.trunk_ref(), "refs/lonca/*oplog"])?;
    let namespace = choose_namespace(&remote, &store, &theirs, status.id)?;
    let trunk = refs.get(TRUNK_REF).copied().unwrap_or_default();
    if let Some(upstream) = theirs.get(&remote.trunk_ref()).filter(|_| !no_trunk)
        && !store.is_in_history(*upstream, trunk)?
    {
        return Err(Exit::Denied
            .because(format!("{label} has commits that trunk lacks"))
            .hint("run `lonca pull` first"));
    }
    if !theirs.contains_key(&format!("{namespace}oplog")) {
        let notice = format!(
            "whoever can read {label} will get the whole log: denied and rejected proposals with their \
             files, tasks, intents, and the output of checks. `lonca redact` removes a secret first"
        );
        context.reporter.notice("note", notice);
        context.reporter.require_consent(is_confirmed || !std::io::stdin().is_terminal())?;
    }

    let op = Op::BridgePush { remote: label.clone(), branch: None };
    let receipt = context.submit(&human, &op)?;
    if receipt.decision.outcome != Outcome::Allow {
        return Ok(Pushed::Refused(Decided { op, receipt }));
    }
    // Update the mirror again, so that the push includes its own log entry.
    let trunk = mirror(context, &path)?.1.get(TRUNK_REF).copied().unwrap_or(trunk);
    let known = theirs.get(&remote.trunk_ref()).copied();
    large_files::push(&mut context.client, &remote, &Store::open(&path)?, trunk, known)?;
    let mut refspecs = vec![format!("{NAMESPACE}*:{namespace}*")];
    refspecs.extend((!no_trunk).then(|| format!("{trunk}:{}", remote.trunk_ref())));
    remote.push(&path, &refspecs).map_err(|failure| {
        Exit::Denied.because(format!("nothing was pushed; {}", failure.cause)).hint(
            "if the branch is protected, --no-trunk sends only the log, \
             and --branch sends work for a pull request",
        )
    })?;
    if !no_trunk {
        super::note_push(context, &remote, &path, &remote.branch, trunk);
    }
    Ok(Pushed::Log {
        decided: Decided { op, receipt },
        remote: label,
        namespace,
        root: status.id,
        no_trunk,
    })
}

/// Brings the mirror up to the store, and returns it with its refs.
fn mirror(context: &mut Context, path: &Path) -> Result<(Store, BTreeMap<String, ObjectId>)> {
    let _lock = lock_mirror(path)?;
    if !path.join("HEAD").exists() {
        Repository::init_bare(path)?;
    }
    let (repo, store) = (context.client.repo()?, Store::open(path)?);
    let refs = context.client.call(&GetRefs { repo: repo.clone() })?.into_iter();
    let refs: BTreeMap<_, _> = refs
        .map(|(name, id)| {
            (if name.starts_with(NAMESPACE) { name } else { TRUNK_REF.to_owned() }, id)
        })
        .collect();
    let want: Vec<_> =
        refs.values().copied().filter(|id| !store.has(*id).unwrap_or(false)).collect();
    if !want.is_empty() {
        let have =
            [store.read_ref(LOG_REF)?, store.read_ref(TRUNK_REF)?].into_iter().flatten().collect();
        download(&mut context.client.connection, &store, &GetObjects { repo, want, have })?;
    }
    let old = git::ask(path, &["for-each-ref", "--format=%(refname)", NAMESPACE])?;
    let gone =
        old.lines().filter(|name| !refs.contains_key(*name)).map(|name| format!("delete {name}\n"));
    let script: String =
        gone.chain(refs.iter().map(|(name, id)| format!("update {name} {id}\n"))).collect();
    git::printed(git::command(path).args(["update-ref", "--stdin"]).stdin(git::input(&script)?))?;
    Ok((store, refs))
}

/// Keeps other commands from writing the mirror's refs, and clears what a dead one has left.
fn lock_mirror(path: &Path) -> Result<File> {
    let lock = fs::create_dir_all(path).and_then(|()| File::open(path)).at(path)?;
    lock.lock().and_then(|()| remove(&path.join("config.lock"))).at(path)?;
    git::remove_ref_locks(path).map(|()| lock)
}

/// Where this log is on the remote, or where it goes if another was there first.
fn choose_namespace(
    remote: &Remote,
    store: &Store,
    theirs: &BTreeMap<String, ObjectId>,
    id: Hash,
) -> Result<String> {
    let own = format!("{OTHER_LOGS}{}/", short_id(id));
    let namespace = if theirs.contains_key(&format!("{own}oplog")) { &own } else { NAMESPACE };
    let name = format!("{namespace}oplog");
    match theirs.get(&name) {
        Some(head) if !store.is_in_history(*head, store.log_head()?)? => {}
        _ => return Ok(namespace.to_owned()),
    }
    let path = store.git().path();
    let (head, _lock) = (remote.fetch(path, &name)?.unwrap_or_default(), lock_mirror(path)?);
    store.git().reference(&format!("{THEIRS}oplog"), oid(head), true, "")?;
    if namespace == NAMESPACE && lonca_audit::root_of(&Store::open(path)?.under(THEIRS)) != Some(id)
    {
        return Ok(own);
    }
    Err(Exit::Denied
        .because(format!(
            "this log does not extend the copy on {}, so one was cut or forked",
            remote.label()
        ))
        .hint(
            "audit both; `git clone --mirror`, \
            `git bundle create FILE --all` and `lonca restore` take the remote's",
        ))
}
