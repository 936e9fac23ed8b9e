//! What each method of the protocol does. All of it runs on the client's own thread.

mod access;
mod admin;
mod challenge;
mod intake;
mod large_files;
mod methods;
mod names;
mod reads;
mod remote;
mod runners;
mod sessions;
mod submit;
mod upgrade;

use std::sync::Arc;

use lonca_core::{Name, SessionId};
use serde_json::Value;
use serde_json::value::RawValue;

use self::access::{Access, forbidden};
use self::intake::Upload;
use self::runners::Runner;
use crate::base::{Error, ErrorKind, unless_panic};
use crate::protocol::{CheckCommit, Enter, EnterLink, FinishJob, Method, PutLfs, Restore, Submit};
use crate::repo::Repo;
use crate::repo::admitted::Admission;
use crate::repo::registry::Registry;
use crate::transport::quota::{Permit, Resource};
use crate::transport::{Caller, Principal};

pub(crate) struct Service<'a> {
    registry: &'a Registry,
    access: Access,
    /// What `objects.put` has sent, and no call has used up.
    upload: Option<Upload>,
    /// Its place among the connections of the session that it has entered.
    permits: Vec<Permit>,
    /// Whether its client is on another machine.
    is_remote: bool,
    /// The keys by which it has come in.
    admissions: Vec<Admission>,
    runner: Option<Runner>,
    /// The last event that was sent to its session as news, until the client shows that it has come.
    unconfirmed: Option<u64>,
    /// Whether the connection ends once the last call is answered.
    pub(crate) must_end: bool,
}

impl<'a> Service<'a> {
    pub(crate) fn new(registry: &'a Registry, principal: Principal) -> Self {
        let (upload, permits, is_remote, admissions, runner, unconfirmed, must_end) =
            Default::default();
        let access = Access::of(principal);
        Self {
            registry,
            access,
            upload,
            permits,
            is_remote,
            admissions,
            runner,
            unconfirmed,
            must_end,
        }
    }

    pub(crate) fn answer(
        &mut self,
        method: &str,
        params: Value,
        caller: &Caller,
    ) -> Result<Box<RawValue>, Error> {
        self.confirm_news();
        let (ranks, handler) = methods::find(method).ok_or_else(|| {
            ErrorKind::UnknownMethod.error(format!(
                "the daemon has no method {method:?}; if it is older than its client, run \
                 `lonca daemon stop` and try again"
            ))
        })?;
        let answer = self.access.require(ranks).and_then(|()| self.require_admissions());
        let answer = answer.and_then(|()| unless_panic(|| handler(self, params, caller)));
        // A client sends on without waiting for these, and must not keep what it was to give up.
        let lowers = method == EnterLink::NAME || (method == Enter::NAME && self.is_remote);
        self.must_end |= lowers && answer.is_err();
        // Whatever became of the call.
        if [Submit::NAME, PutLfs::NAME, Restore::NAME, CheckCommit::NAME, FinishJob::NAME]
            .contains(&method)
        {
            self.upload = None;
        }
        answer.map_err(|error| match error.kind {
            // Stopping ends the parsers, and the next daemon will do better.
            ErrorKind::Failed => self.registry.require_running().err().unwrap_or(error),
            _ => error,
        })
    }

    fn repo(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        self.require_sight(name).and_then(|()| self.registry.get(name))
    }

    fn require_sight(&self, repo: &Name) -> Result<(), Error> {
        let why = "a session or a key sees only its own repository";
        self.access.sees_repo(repo).then_some(()).ok_or_else(|| forbidden(why))
    }

    /// Does `work`, which holds files in memory, once few enough others do. A family of sessions has
    /// one turn at a time, so that none keeps the rest waiting.
    fn in_turn<T>(&self, repo: &Repo, session: Option<SessionId>, work: impl FnOnce() -> T) -> T {
        let family = session.map(|session| repo.view().state.family_of(session));
        let _own =
            family.map(|family| self.registry.quota.wait_for(Resource::ReadingOf { family }));
        let _any = self.registry.quota.wait_for(Resource::Reading);
        work()
    }
}
