//! What each method of the protocol does. All of it runs on the client's own thread.

mod access;
mod admin;
mod challenge;
mod large_files;
mod names;
mod reads;
mod sessions;
mod submit;
mod upgrade;

use std::fs::File;
use std::sync::Arc;

use lonca_core::Name;
use serde_json::{Value, json};

use self::access::{Access, forbidden};
use crate::base::{Error, ErrorKind};
use crate::protocol::{
    Attend, CheckCommit, CheckTrunk, Enter, Explain, GetBackup, GetBlob, GetChallenge, GetChange,
    GetChanged, GetCopies, GetDiff, GetEvents, GetFiles, GetFormat, GetLfs, GetLine, GetLog,
    GetMissingLfs, GetNextKey, GetObjects, GetOutput, GetPolicy, GetRefs, GetShared, GetStatus,
    GetTasks, GetTests, GetUnchecked, Greeting, Hello, KeepUpgrade, Method, Observe, PolicyInForce,
    PutLfs, PutObjects, RehearseUpgrade, Restore, Stop, Submit, Taint, Tasks, Watch,
};
use crate::repo::Repo;
use crate::repo::registry::Registry;
use crate::sandbox;
use crate::transport::quota::Permit;
use crate::transport::{Caller, Peers};

pub(crate) struct Service<'a> {
    registry: &'a Registry,
    access: Access,
    /// What `objects.put` has sent since the last `submit`.
    upload: Option<File>,
    /// Its place among the connections of the session that it has entered.
    permit: Option<Permit>,
}

impl<'a> Service<'a> {
    pub(crate) fn new(registry: &'a Registry) -> Self {
        Self { registry, access: Access::default(), upload: None, permit: None }
    }

    pub(crate) fn answer(
        &mut self,
        method: &str,
        params: Value,
        caller: &Caller,
    ) -> Result<Value, Error> {
        match method {
            Hello::NAME => run(params, |Hello { probe }| self.hello(probe)),
            Stop::NAME => run(params, |Stop {}| self.stop(caller)),
            GetChallenge::NAME => run(params, |call| self.challenge(call)),
            PutObjects::NAME => run(params, |call| self.put_objects(call)),
            Submit::NAME => {
                let pack = self.upload.take();
                run(params, |call| self.submit(call, pack))
            }
            Restore::NAME => {
                let bundle = self.upload.take();
                run(params, |call| self.restore(call, bundle))
            }
            PutLfs::NAME => {
                let file = self.upload.take();
                run(params, |call| self.put_lfs(call, file))
            }
            GetMissingLfs::NAME => run(params, |call| self.missing_lfs(call)),
            GetLfs::NAME => run(params, |call| self.get_lfs(call, caller)),
            GetBackup::NAME => run(params, |call| self.backup(call, caller)),
            GetRefs::NAME => run(params, |call| self.refs(call)),
            GetCopies::NAME => run(params, |call| self.copies(call)),
            GetNextKey::NAME => run(params, |GetNextKey { repo }| {
                Ok(self.repo_for_human(&repo)?.keyring.next()?.public())
            }),
            Enter::NAME => run(params, |call| self.enter(call)),
            Attend::NAME => run(params, |call| self.attend(call, caller)),
            Taint::NAME => run(params, |call| self.taint(call)),
            Observe::NAME => run(params, |call| self.observe(call)),
            GetEvents::NAME => run(params, |call| self.events(call, caller)),
            GetObjects::NAME => run(params, |call| self.objects(call, caller)),
            GetStatus::NAME => run(params, |call| self.status(call)),
            GetPolicy::NAME => run(params, |GetPolicy { repo }| {
                Ok(PolicyInForce::of(&self.repo(&repo)?.view().state))
            }),
            Watch::NAME => run(params, |call| self.watch(call)),
            GetLog::NAME => run(params, |call| self.log(call, caller)),
            GetChange::NAME => run(params, |call| self.change(call, caller)),
            GetDiff::NAME => run(params, |call| self.diff(call, caller)),
            GetFiles::NAME => run(params, |call| self.files(call, caller)),
            GetBlob::NAME => run(params, |call| self.blob(call, caller)),
            GetUnchecked::NAME => run(params, |GetUnchecked { repo }| {
                Ok(self.repo(&repo)?.view().state.unchecked().clone())
            }),
            GetOutput::NAME => run(params, |GetOutput { repo }| {
                Ok(self.repo_for_human(&repo)?.running_output.text())
            }),
            CheckCommit::NAME => {
                let pack = self.upload.take();
                run(params, |call| self.check_commit(call, pack))
            }
            GetChanged::NAME => run(params, |call| self.changed(call)),
            Explain::NAME => run(params, |call| self.explain(call)),
            GetFormat::NAME => run(params, |call| self.formats(call)),
            GetLine::NAME => run(params, |call| self.line(call)),
            GetShared::NAME => run(params, |call| self.shared(call)),
            GetTests::NAME => run(params, |GetTests { repo }| Ok(self.repo(&repo)?.tests())),
            GetTasks::NAME => run(params, |GetTasks { repo }| {
                let repo = self.repo_for_human(&repo)?;
                Ok(Tasks::of(&repo.view().state, repo.timeline.now()))
            }),
            RehearseUpgrade::NAME => run(params, |call| self.rehearse_upgrade(call)),
            KeepUpgrade::NAME => run(params, |call| self.keep_upgrade(call)),
            CheckTrunk::NAME => run(params, |CheckTrunk { repo }| {
                let repo = self.repo_for_human(&repo)?;
                repo.queue().check_trunk(&repo)
            }),
            _ => Err(ErrorKind::UnknownMethod.error(format!(
                "the daemon has no method {method:?}; if it is older than its client, run \
                 `lonca daemon stop` and try again"
            ))),
        }
    }

    fn hello(&self, probe: bool) -> Result<Greeting, Error> {
        let mut repos = self.registry.names()?;
        repos.retain(|name| self.access.sees_repo(name));
        Ok(Greeting {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            repos,
            home: self.registry.home.root().to_owned(),
            is_hardened: self.registry.options.peers != Peers::Owner,
            no_sandbox: probe.then(sandbox::probe).and_then(Result::err).map(|it| it.to_string()),
        })
    }

    fn stop(&self, caller: &Caller) -> Result<(), Error> {
        self.access.require_outsider()?;
        if !caller.is_owner() {
            return Err(forbidden("a hardened daemon is stopped by root: `systemctl stop lonca`"));
        }
        self.registry.close();
        Ok(())
    }

    fn repo_for_human(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        self.access.require_outsider().and_then(|()| self.repo(name))
    }

    fn repo(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        if !self.access.sees_repo(name) {
            return Err(forbidden("a session sees only its own repository"));
        }
        self.registry.get(name)
    }
}

fn run<M: Method>(
    params: Value,
    work: impl FnOnce(M) -> Result<M::Reply, Error>,
) -> Result<Value, Error> {
    let params = serde_json::from_value(params).map_err(|error| ErrorKind::Invalid.error(error))?;
    Ok(json!(work(params)?))
}
