//! What each method of the protocol does. All of it runs on the client's own thread.

mod reads;
mod sessions;
mod submit;

use std::fs::File;
use std::sync::Arc;

use lonca_core::Name;
use serde_json::{Value, json};

use crate::audience::{Audience, forbidden};
use crate::connection::Caller;
use crate::protocol::{
    Attend, CheckTrunk, Enter, Explain, GetChallenge, GetChange, GetChanged, GetDiff, GetEvents,
    GetLog, GetObjects, GetPolicy, GetStatus, Greeting, Hello, Method, Observe, PolicyInForce,
    PutObjects, Stop, Submit, Taint,
};
use crate::registry::Registry;
use crate::{Error, ErrorKind, Repo};

pub(crate) struct Service<'a> {
    registry: &'a Registry,
    audience: Audience,
    /// What `objects.put` has sent since the last `submit`.
    upload: Option<File>,
}

impl<'a> Service<'a> {
    pub(crate) fn new(registry: &'a Registry) -> Self {
        Self { registry, audience: Audience::default(), upload: None }
    }

    pub(crate) fn answer(
        &mut self,
        method: &str,
        params: Value,
        caller: &Caller,
    ) -> Result<Value, Error> {
        match method {
            Hello::NAME => run(params, |Hello {}| self.hello()),
            Stop::NAME => run(params, |Stop {}| {
                self.audience.require_outsider().map(|()| self.registry.close())
            }),
            GetChallenge::NAME => run(params, |call| self.challenge(call)),
            PutObjects::NAME => run(params, |call| self.put_objects(call)),
            Submit::NAME => {
                let pack = self.upload.take();
                run(params, |call| self.submit(call, pack))
            }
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
            GetLog::NAME => run(params, |call| self.log(call, caller)),
            GetChange::NAME => run(params, |call| self.change(call, caller)),
            GetDiff::NAME => run(params, |call| self.diff(call, caller)),
            GetChanged::NAME => run(params, |call| self.changed(call)),
            Explain::NAME => run(params, |call| self.explain(call)),
            CheckTrunk::NAME => run(params, |CheckTrunk { repo }| {
                self.audience.require_outsider()?;
                let repo = self.repo(&repo)?;
                repo.queue().check_trunk(&repo)
            }),
            _ => Err(ErrorKind::UnknownMethod.error(format!(
                "the daemon has no method {method:?}; if it is older than its client, run \
                 `lonca daemon stop` and try again"
            ))),
        }
    }

    fn hello(&self) -> Result<Greeting, Error> {
        let mut repos = self.registry.names()?;
        repos.retain(|name| self.audience.sees_repo(name));
        Ok(Greeting {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            repos,
        })
    }

    fn repo(&self, name: &Name) -> Result<Arc<Repo>, Error> {
        if !self.audience.sees_repo(name) {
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
