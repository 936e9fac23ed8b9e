//! The daemon's calls about one repository.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, SeekFrom};
use std::rc::Rc;
use std::time::Duration;

use lonca_core::policy::{Config, ConfigV2, PolicyFiles, Taint};
use lonca_core::{
    Entry, Format, Name, NewTask, ObjectId, Op, Outcome, Policy, Reason, Record, RepoPath, Request,
    Seq, SessionId, State, TaskId, fold_record,
};
use lonca_daemon::ErrorKind;
use lonca_daemon::client::Identity;
use lonca_daemon::event::Event;
use lonca_daemon::protocol::{
    Filter, Formats, GetBlob, GetDiff, GetEvents, GetFiles, GetFormat, GetLine, GetLog, GetPolicy,
    GetSessionStatus, GetShared, GetStatus, GetTaintPolicy, GetTasks, GetTests, GetUnchecked,
    Hello, Method, PolicyInForce, Receipt, Status, Submit, Tasks, Tests,
};
use lonca_store::{ChangedFile, FileDiff, Store, engine_of};
use lonca_symbols::Engine;

use crate::base::failure::{Exit, Failure, Result};
use crate::base::reporter::Reporter;
use crate::base::text::listed;
use crate::client::cache::{Cache, SandboxCache};
use crate::client::connection::Connection;
use crate::client::server::Route;
use crate::git::checkout::{self, Checkout};

pub struct RepoClient {
    pub connection: Connection,
    pub reporter: Rc<dyn Reporter>,
    /// Set in a sandbox, where the shared cache is read-only.
    sandbox_cache: Option<SandboxCache>,
    /// The repository, once it is known.
    repo: Option<Name>,
    /// What [`Self::call_and_fetch_events`] brought, until it is asked for.
    fetched_events: Option<Vec<Event>>,
}

/// A request, and the daemon's decision on it.
pub struct Decided {
    pub op: Op,
    pub receipt: Receipt,
}

impl Decided {
    pub fn is_allowed(&self) -> bool {
        self.receipt.decision.outcome == Outcome::Allow
    }
}

impl RepoClient {
    pub fn new(
        connection: Connection,
        repo: Option<Name>,
        sandbox_cache: Option<SandboxCache>,
        reporter: Rc<dyn Reporter>,
    ) -> Self {
        Self { connection, reporter, sandbox_cache, repo, fetched_events: None }
    }

    /// The same client, with a connection of its own.
    pub fn another(&self) -> Self {
        Self::new(
            self.connection.another(),
            self.repo.clone(),
            self.sandbox_cache.clone(),
            self.reporter.clone(),
        )
    }

    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        self.connection.call(params)
    }

    /// The repository: the one named, the workspace's, the checkout's, or the only one.
    pub fn repo(&mut self) -> Result<Name> {
        if let Some(name) = &self.repo {
            return Ok(name.clone());
        }
        let name = match checkout::imported_as(".".as_ref()) {
            Some(name) => name,
            None => match self.names()?.as_slice() {
                [only] => {
                    if checkout::is_foreign(".".as_ref(), &self.connection.home) {
                        let note = format!(
                            "this checkout is not under the gate, so this is about `{only}`; \
                             `lonca init` puts it there"
                        );
                        self.reporter.notice("note", note);
                    }
                    only.clone()
                }
                [] => {
                    return Err(Exit::Failed
                        .because(format!(
                            "there is no repository in {}",
                            self.connection.home.root().display()
                        ))
                        .hint("run `lonca init` in a Git checkout"));
                }
                several => {
                    return Err(Exit::Usage
                        .because(format!("there are several repositories: {}", listed(several)))
                        .hint(
                            "name one with `--repo NAME`, \
                            or put this checkout under the gate with `lonca init`",
                        ));
                }
            },
        };
        self.use_repo(name.clone()).map(|()| name)
    }

    /// The repositories of this home, here and on servers.
    pub fn names(&mut self) -> Result<Vec<Name>> {
        let mut names = BTreeSet::from_iter(Route::names(&self.connection.home));
        // Somebody who only works on servers needs no daemon.
        let has_stores = self.connection.is_hardened() || self.connection.home.has_stores();
        if names.is_empty() || has_stores {
            self.connection.use_server(None);
            names.extend(self.connection.call(&Hello { probe: false })?.repos);
        }
        Ok(names.into_iter().collect())
    }

    /// Has all calls be about `name`, and go where that is.
    pub fn use_repo(&mut self, name: Name) -> Result<()> {
        let route = Route::find(&self.connection.home, &name)?;
        self.connection.use_server(route.map(|it| it.server));
        self.repo = Some(name);
        Ok(())
    }

    pub fn cache(&mut self) -> Result<Cache> {
        let repo = self.repo()?;
        match &self.sandbox_cache {
            Some(cache) => Cache::within(cache.clone()),
            None => Cache::open(&self.connection.home, repo),
        }
    }

    /// The cache, with trunk in it. It is not locked, and what is written to it stays in memory.
    pub fn trunk_objects(&mut self, trunk: ObjectId) -> Result<Store> {
        let cache = self.cache()?;
        cache.fetch(&mut self.connection, trunk, &[])?;
        Ok(Store::open_read_only(&cache.path)?)
    }

    /// The user's checkout of the repository: the one around here, or the one that was imported.
    pub fn checkout(&mut self) -> Result<Option<Checkout>> {
        if checkout::imported_as(".".as_ref()) == Some(self.repo()?) {
            return Checkout::find(".".as_ref()).map(Some);
        }
        Ok(self.cache()?.checkout().filter(|root| root.exists()).map(|root| Checkout { root }))
    }

    pub fn policy_in_force(&mut self) -> Result<PolicyInForce> {
        let repo = self.repo()?;
        self.connection.call(&GetPolicy { repo })
    }

    pub fn formats(&mut self) -> Result<Formats> {
        let repo = self.repo()?;
        self.connection.call(&GetFormat { repo })
    }

    /// The format of the repository's log.
    pub fn format(&mut self) -> Result<Format> {
        let repo = self.repo()?;
        // The first release has only one.
        Ok(self.call_new(&GetFormat { repo })?.map_or(Format::V1, |it| it.log))
    }

    pub fn tests(&mut self) -> Result<Tests> {
        let repo = self.repo()?;
        self.call_if_known(&GetTests { repo })
    }

    pub fn tasks(&mut self) -> Result<Tasks> {
        let repo = self.repo()?;
        self.call_if_known(&GetTasks { repo })
    }

    /// A task as it was asked for, with its text.
    pub fn task_as_asked(&mut self, id: TaskId) -> Result<NewTask> {
        let record = self.record(id.entry())?;
        record.entry().op.new_tasks().get(id.index()).cloned().ok_or_else(|| no_task(id))
    }

    /// The queued changes that wait for other sessions, each with who those are.
    pub fn line(&mut self) -> Result<BTreeMap<Seq, Vec<Reason>>> {
        let repo = self.repo()?;
        self.call_if_known(&GetLine { repo })
    }

    /// Those of `paths` that need no lease, for a change to `base` or to trunk.
    pub fn shared(
        &mut self,
        base: Option<ObjectId>,
        paths: BTreeSet<RepoPath>,
    ) -> Result<BTreeSet<RepoPath>> {
        let repo = self.repo()?;
        self.call_if_known(&GetShared { repo, base, paths })
    }

    /// A daemon of the first release lacks the method, and has nothing that it asks about.
    pub fn call_if_known<M: Method<Reply: Default>>(&mut self, call: &M) -> Result<M::Reply> {
        self.call_new(call).map(Option::unwrap_or_default)
    }

    /// `None` from a daemon of the first release, which lacks the method. Agents go on with such a one.
    fn call_new<M: Method>(&mut self, call: &M) -> Result<Option<M::Reply>> {
        self.connection.retrying(|client| match client.call(call) {
            Err(error) if error.kind == ErrorKind::UnknownMethod => Ok(None),
            reply => reply.map(Some),
        })
    }

    /// The engine of the repository's facts and merges.
    pub fn engine(&mut self) -> Result<Engine> {
        self.format().map(engine_of)
    }

    /// Parses `files` as the repository would if they were set now.
    pub fn parse_policy(&mut self, files: &PolicyFiles) -> Result<Policy> {
        Ok(Policy::parse_as(files, self.formats()?.log)?)
    }

    pub fn config(&mut self) -> Result<Config> {
        Ok(self.policy_in_force()?.files.config()?)
    }

    pub fn config_v2(&mut self) -> Result<ConfigV2> {
        Ok(self.policy_in_force()?.files.config_v2()?)
    }

    pub fn taint_policy(&mut self) -> Result<Taint> {
        let repo = self.repo()?;
        self.call_new(&GetTaintPolicy { repo })?.map_or_else(|| Ok(self.config()?.taint), Ok)
    }

    /// The repository's status, with its current sessions.
    pub fn status(&mut self) -> Result<Status> {
        let repo = self.repo()?;
        self.connection.call(&GetStatus { repo, all: false })
    }

    /// The status as far as it is about `session`, which does not grow with the team.
    pub fn session_status(&mut self, session: SessionId) -> Result<Status> {
        let repo = self.repo()?;
        self.call_new(&GetSessionStatus { repo, session })?.map_or_else(|| self.status(), Ok)
    }

    /// The status, with every session that the daemon still remembers.
    pub fn status_of_all(&mut self) -> Result<Status> {
        let repo = self.repo()?;
        self.connection.call(&GetStatus { repo, all: true })
    }

    /// Hands each record from `first` to `last` to `visit`.
    pub fn read_log(
        &mut self,
        first: Seq,
        last: Option<Seq>,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let mut call = GetLog { first, last, ..GetLog::matching(self.repo()?, Filter::default()) };
        let mut failure = None;
        // After a cut it goes on where it was.
        let read = self.connection.retrying(|client| {
            client.stream(&call.clone(), |record| {
                call.first = record.entry().seq.next();
                visit(record).map_err(|it| ErrorKind::Failed.error(&failure.insert(it).cause))
            })
        });
        failure.map_or(read, Err)
    }

    /// The entries that match, or the last `tail` of them.
    pub fn entries(&mut self, filter: Filter, tail: Option<usize>) -> Result<Vec<Entry>> {
        let call = GetLog { tail, ..GetLog::matching(self.repo()?, filter) };
        Ok(self.items(&call)?.iter().map(|record| record.entry().clone()).collect())
    }

    pub fn record(&mut self, seq: Seq) -> Result<Record> {
        let mut found = None;
        self.read_log(seq, Some(seq), |record| {
            found = Some(record);
            Ok(())
        })?;
        found.ok_or_else(|| no_entry(seq))
    }

    /// Folds the log up to `last`, and shows `visit` each record with the state before it.
    pub fn replay(
        &mut self,
        last: Option<Seq>,
        mut visit: impl FnMut(&State, &Record),
    ) -> Result<State> {
        let mut state = State::default();
        self.read_log(Seq::default(), last, |record| {
            visit(&state, &record);
            state = fold_record(std::mem::take(&mut state), &record);
            Ok(())
        })?;
        match last {
            Some(last) if state.next_seq() <= last => Err(no_entry(last)),
            _ => Ok(state),
        }
    }

    /// If the daemon goes away before it answers, the same request is sent again, and done once.
    pub fn submit(
        &mut self,
        repo: &Name,
        who: &Identity,
        op: &Op,
        pack: &mut (impl std::io::Read + Seek),
        replaces: Option<Seq>,
    ) -> Result<Receipt> {
        let mut request = None;
        self.connection.retrying(|client| {
            pack.seek(SeekFrom::Start(0)).map_err(|error| ErrorKind::Failed.error(error))?;
            client.upload(&mut *pack)?;
            let signed =
                request.take().map_or_else(|| client.request(repo, who, op.clone()), Ok)?;
            client.call(request.insert(Submit { replaces, ..signed }))
        })
    }

    pub fn diff(&mut self, change: Seq) -> Result<Vec<FileDiff>> {
        let repo = self.repo()?;
        self.items(&GetDiff { repo, change })
    }

    /// A change's files, or with `since` those in which it differs from that earlier change.
    pub fn files(&mut self, change: Seq, since: Option<Seq>) -> Result<Vec<ChangedFile>> {
        let repo = self.repo()?;
        self.items(&GetFiles { repo, change, since })
    }

    pub fn blob(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        let repo = self.repo()?;
        Ok(self.items(&GetBlob { repo, id })?.into_iter().flat_map(|chunk| chunk.0).collect())
    }

    /// The pending changes that have yet to be checked.
    pub fn unchecked(&mut self) -> Result<BTreeSet<Seq>> {
        let repo = self.repo()?;
        self.call_if_known(&GetUnchecked { repo })
    }

    pub fn items<M: Method>(&mut self, call: &M) -> Result<Vec<M::Item>> {
        self.connection.retrying(|client| {
            let mut items = Vec::new();
            let sent = client.stream(call, |item| {
                items.push(item);
                Ok(())
            });
            sent.map(|_| items)
        })
    }

    /// The events that the session has not been handed yet; if there are none, the first to come in
    /// `wait_max`.
    pub fn unread_events(&mut self, wait_max: Duration) -> Result<Vec<Event>> {
        if let Some(events) = self.fetched_events.take() {
            return Ok(events);
        }
        let (call, mut events) = (self.call_for_unread(wait_max)?, Vec::new());
        self.connection.retrying(|client| {
            client.stream(&call, |event| {
                events.push(event);
                Ok(())
            })
        })?;
        Ok(events)
    }

    /// Makes a call that has been foreseen, and in the same round trip that of the next
    /// [`Self::unread_events`], which then does not wait.
    pub fn call_and_fetch_events<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        let unread = self.call_for_unread(Duration::ZERO)?;
        let events = self.fetched_events.get_or_insert_default();
        self.connection.retrying(|client| {
            client.foresee(&unread);
            let reply = client.call(params);
            // They count as read now, even if the call has failed and is made again.
            let _ = client.stream(&unread, |event| {
                // A server sends again what went into a link that was cut.
                if events.iter().all(|it| it.id != event.id) {
                    events.push(event);
                }
                Ok::<_, lonca_daemon::Error>(())
            });
            reply
        })
    }

    fn call_for_unread(&mut self, wait_max: Duration) -> Result<GetEvents> {
        Ok(GetEvents { repo: self.repo()?, after: None, wait_ms: wait_max.into(), follow: false })
    }
}

/// The change that waits from a session's workspace.
pub fn waiting_change(status: &Status, session: SessionId) -> Option<Seq> {
    let workspace = |id| status.sessions.get(&id).map_or(id, |session| session.workspace);
    let is_own = |it: &Request| {
        it.change().is_some() && it.actor.session().map(workspace) == Some(workspace(session))
    };
    status.requests.iter().find(|(_, request)| is_own(request)).map(|(seq, _)| *seq)
}

pub fn no_task(id: TaskId) -> Failure {
    Exit::Failed.because(format!("there is no task {id}")).hint("`lonca task list` shows them")
}

fn no_entry(seq: Seq) -> Failure {
    Exit::Failed.because(format!("there is no entry {seq}")).hint("`lonca log` lists them")
}
