//! What a command runs in: a home, perhaps a workspace, a repository, and somebody who asks.

use std::env;
use std::io::{Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use lonca_core::policy::Config;
use lonca_core::{Entry, Name, ObjectId, Op, Outcome, Record, Seq, State, fold_record};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{
    Enter, Filter, GetLog, GetPolicy, GetStatus, Hello, PolicyInForce, Receipt, Status, Submit,
};
use lonca_daemon::{ErrorKind, Home};
use lonca_store::Store;
use serde_json::{Value, json};

use crate::advice::Adviser;
use crate::args::Global;
use crate::cache::Cache;
use crate::checkout::{self, Checkout};
use crate::commands::describe;
use crate::failure::{AtPath, Exit, Failure, Result};
use crate::hardened::{self, Installation};
use crate::humans::Humans;
use crate::link::Link;
use crate::output::{Output, joined, listed};
use crate::presence;
use crate::workspace::Workspace;

pub struct App {
    pub output: Output,
    pub link: Link,
    /// The workspace that the command was run in.
    pub workspace: Option<Workspace>,
    pub global: Global,
    /// The longest that a command may wait, when it runs as a tool.
    pub patience: Option<Duration>,
    /// The repository, once it has been worked out.
    repo: Option<Name>,
}

impl App {
    pub fn new(global: Global, output: Output) -> Result<Self> {
        let workspace = Workspace::enclosing()?;
        let marker = workspace.as_ref().map(|workspace| &workspace.marker);
        if let (Some(marker), Some(named)) = (marker, &global.repo)
            && marker.repo != *named
        {
            return Err(Exit::Usage
                .because(format!("this is a workspace of `{}`, not of `{named}`", marker.repo))
                .hint("leave out `--repo`, or run the command outside the workspace"));
        }
        let (root, mut socket) = (path_from("LONCA_HOME")?, path_from("LONCA_SOCKET")?);
        let is_inside = marker.is_some_and(|marker| marker.is_inside);
        let installation = if is_inside { None } else { Installation::find()? };
        if root.is_none()
            && marker.is_none()
            && installation.as_ref().is_some_and(Installation::serves_me)
        {
            socket.get_or_insert(hardened::SOCKET.into());
        }
        // A workspace that is told its own home also keeps its own daemon.
        if let Some(marker) = marker.filter(|it| root.as_ref().is_none_or(|root| *root == it.home))
        {
            socket.get_or_insert(marker.socket.clone());
        }
        // An agent's environment may be bare, so its workspace remembers the way to the daemon.
        let home = match (root, marker) {
            (Some(root), _) => Home::new(root, socket),
            (None, Some(marker)) => Home::new(marker.home.clone(), socket),
            (None, None) => {
                let user =
                    env::home_dir().ok_or(Exit::Trouble.because("set HOME or LONCA_HOME"))?;
                Home::new(user.join(".lonca"), socket)
            }
        }?;
        let repo = marker.map(|marker| marker.repo.clone()).or(global.repo.clone());
        let mut link = Link::new(home);
        link.session = marker.map(|it| Enter {
            repo: it.repo.clone(),
            session: it.session,
            token: Some(it.token.clone()),
        });
        link.daemon_uid = match installation {
            // There the socket is a door, and whoever keeps it has checked the daemon.
            _ if is_inside => None,
            Some(installation) if link.home.socket() == hardened::SOCKET => {
                Some(installation.daemon)
            }
            _ => link.daemon_uid,
        };
        link.may_start_daemon = !is_inside && link.home.socket() != hardened::SOCKET;
        Ok(Self { output, link, workspace, global, patience: None, repo })
    }

    /// The repository: the one named, the workspace's, the checkout's, or the only one.
    pub fn repo(&mut self) -> Result<Name> {
        let name = match self.repo.take().or_else(|| checkout::imported_as(".".as_ref())) {
            Some(name) => name,
            None => match self.link.call(&Hello { probe: false })?.repos.as_slice() {
                [only] => {
                    if checkout::is_foreign(".".as_ref(), &self.link.home) {
                        let note = format!(
                            "this checkout is not under the gate, so this is about `{only}`; \
                             `lonca init` puts it there"
                        );
                        self.output.aside("note", note);
                    }
                    only.clone()
                }
                [] => {
                    return Err(Exit::Trouble
                        .because(format!(
                            "there is no repository in {}",
                            self.link.home.root().display()
                        ))
                        .hint("run `lonca init` in a Git checkout"));
                }
                several => {
                    return Err(Exit::Usage
                        .because(format!("there are several repositories: {}", listed(several)))
                        .hint("name one with `--repo NAME`, or put this checkout under the gate with `lonca init`"));
                }
            },
        };
        Ok(self.repo.insert(name).clone())
    }

    /// The same surroundings, with a connection of their own.
    pub fn another(&self) -> Self {
        Self {
            output: self.output.clone(),
            link: self.link.another(),
            workspace: self.workspace.clone(),
            global: self.global.clone(),
            patience: self.patience,
            repo: self.repo.clone(),
        }
    }

    pub fn use_repo(&mut self, name: Name) {
        self.repo = Some(name);
    }

    pub fn cache(&mut self) -> Result<Cache> {
        let repo = self.repo()?;
        match &self.workspace {
            Some(workspace) if workspace.marker.is_inside => Cache::within(workspace),
            _ => Cache::open(&self.link.home, repo),
        }
    }

    /// The cache, with trunk in it. It is not locked, and what is written to it stays in memory.
    pub fn trunk_objects(&mut self, trunk: ObjectId) -> Result<Store> {
        let cache = self.cache()?;
        cache.fetch(&mut self.link, trunk, &[])?;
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
        self.link.call(&GetPolicy { repo })
    }

    pub fn config(&mut self) -> Result<Config> {
        Ok(self.policy_in_force()?.files.config()?)
    }

    pub fn in_workspace(&self) -> Result<Workspace> {
        self.workspace.clone().ok_or_else(|| {
            Exit::Trouble
                .because("this command acts as an agent, and this folder is not in a workspace")
                .hint("`lonca run COMMAND` works in a new one; `lonca session start --agent NAME` makes one to `cd` into")
        })
    }

    /// The human who signs. Refusing inside a workspace stops mistakes, and not malice.
    pub fn human(&self) -> Result<Identity> {
        self.refuse_in_workspace()?;
        let humans = Humans::find()?;
        let name = humans.choose(self.global.signer.as_ref())?;
        let key = humans.key(&name, || self.another().status().ok()?.humans.remove(&name))?;
        Ok(Identity::Human { name, key })
    }

    pub fn refuse_in_workspace(&self) -> Result<()> {
        self.workspace.as_ref().map_or(Ok(()), |_| {
            Err(Exit::Trouble
                .because("only a human may do this, and this folder is in an agent's workspace")
                .hint("a human runs it from outside the workspace"))
        })
    }

    /// The workspace's agent, or outside one the human.
    pub fn agent_or_human(&self) -> Result<Identity> {
        match &self.workspace {
            Some(workspace) if self.global.signer.is_none() => Ok(workspace.identity()),
            _ => self.human(),
        }
    }

    /// What is live.
    pub fn status(&mut self) -> Result<Status> {
        let repo = self.repo()?;
        self.link.call(&GetStatus { repo, all: false })
    }

    /// The same, with every session that is remembered.
    pub fn status_of_all(&mut self) -> Result<Status> {
        let repo = self.repo()?;
        self.link.call(&GetStatus { repo, all: true })
    }

    /// Keeps the workspace's leases while this command waits.
    pub fn stay_present(&self) {
        // A tool's process is present already, and outlives the command.
        if let Some(workspace) = self.workspace.as_ref().filter(|_| self.patience.is_none()) {
            presence::attend(&self.link, &workspace.marker, false);
        }
    }

    pub fn submit(&mut self, who: &Identity, op: &Op) -> Result<Receipt> {
        self.submit_with_pack(who, op, &mut std::io::empty())
    }

    /// If the daemon goes away before it answers, the same request is sent again, and done once.
    pub fn submit_with_pack(
        &mut self,
        who: &Identity,
        op: &Op,
        pack: &mut (impl std::io::Read + Seek),
    ) -> Result<Receipt> {
        self.submit_replacing(who, op, pack, None)
    }

    /// The same, but it fails if the change that it `replaces` has landed.
    pub fn submit_replacing(
        &mut self,
        who: &Identity,
        op: &Op,
        pack: &mut (impl std::io::Read + Seek),
        replaces: Option<Seq>,
    ) -> Result<Receipt> {
        let repo = match op {
            Op::RepoInit(genesis) => genesis.name.clone(),
            _ => self.repo()?,
        };
        if let Identity::Human { name, key } = who
            && key.may_ask()
        {
            let about = match op {
                Op::Approve { request, .. } | Op::Reject { request, .. } => {
                    let status = self.status()?;
                    status.requests.get_key_value(request).map(|it| describe::request(it, &status))
                }
                _ => None,
            };
            let text = format!(
                "{} in {repo}, as {name}: {}\n{}",
                op.name(),
                describe::op(op),
                about.unwrap_or_default()
            );
            self.output.aside("signing", text);
        }
        let mut request = None;
        self.link.retrying(|client| {
            pack.seek(SeekFrom::Start(0)).map_err(|error| ErrorKind::Failed.error(error))?;
            client.upload(&mut *pack)?;
            let signed =
                request.take().map_or_else(|| client.request(&repo, who, op.clone()), Ok)?;
            client.call(request.insert(Submit { replaces, ..signed }))
        })
    }

    /// Asks for `op`, and prints the decision.
    pub fn ask(&mut self, who: &Identity, op: &Op, done: &str) -> Result {
        let receipt = self.submit(who, op)?;
        self.report(op, &receipt, json!({}), done)
    }

    /// Prints a decision: `done` if it was allowed, and its reasons with what to do about each.
    pub fn report(&self, op: &Op, receipt: &Receipt, more: Value, done: &str) -> Result {
        let Receipt { seq, decision, .. } = receipt;
        let adviser = self.adviser(*seq, op);
        let text = match decision.outcome {
            Outcome::Allow => format!("#{seq} {done}"),
            Outcome::Escalate => {
                format!(
                    "#{seq} {} waits for a human\n{}",
                    op.name(),
                    adviser.explain(&decision.reasons)
                )
            }
            Outcome::Deny => {
                format!("#{seq} {} was denied\n{}", op.name(), adviser.explain(&decision.reasons))
            }
        };
        self.output.result(joined(more, receipt), text)?;
        Ok(decision.outcome.into())
    }

    pub fn adviser<'a>(&self, seq: Seq, op: &'a Op) -> Adviser<'a> {
        let repo = self.global.repo.as_ref().map(|name| format!(" --repo {name}"));
        let session = self.workspace.as_ref().map(|workspace| workspace.marker.session);
        Adviser { seq, op, session, lonca: format!("lonca{}", repo.unwrap_or_default()) }
    }

    /// Hands each record from `first` to `last` to `visit`.
    pub fn read_log(
        &mut self,
        first: Seq,
        last: Option<Seq>,
        visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let repo = self.repo()?;
        let call = GetLog { first, last, ..GetLog::matching(repo, Filter::default()) };
        self.link.client()?.stream::<_, Failure>(&call, visit)
    }

    /// The entries that match, or the last `tail` of them.
    pub fn entries(&mut self, filter: Filter, tail: Option<usize>) -> Result<Vec<Entry>> {
        let (call, mut entries) =
            (GetLog { tail, ..GetLog::matching(self.repo()?, filter) }, Vec::new());
        self.link.client()?.stream::<_, Failure>(&call, |record| {
            entries.push(record.entry().clone());
            Ok(())
        })?;
        Ok(entries)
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
}

fn no_entry(seq: Seq) -> Failure {
    Exit::Trouble.because(format!("there is no entry {seq}")).hint("`lonca log` lists them")
}

fn path_from(variable: &str) -> Result<Option<PathBuf>> {
    let path = env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    path.map(|path| std::path::absolute(&path).at(&path)).transpose()
}
