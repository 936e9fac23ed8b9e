//! What an action runs in: a home, perhaps a workspace, a repository, and whoever asks.

use std::env;
use std::io::Seek;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use lonca_core::{Name, Op, Seq};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{Change, Enter, GetChange, Receipt};
use lonca_daemon::{Home, HumanSigner};

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::reporter::Reporter;
use crate::client::cache::SandboxCache;
use crate::client::connection::Connection;
use crate::client::hardened::{self, Installation};
use crate::client::human_keys::HumanKeys;
use crate::client::keepalive;
use crate::client::repo::{Decided, RepoClient};
use crate::view::advice::Audience;
use crate::view::describe;
use crate::workspace::Workspace;

pub struct Context {
    pub client: RepoClient,
    pub reporter: Rc<dyn Reporter>,
    /// The workspace that the command was run in.
    pub workspace: Option<Workspace>,
    pub selection: Selection,
    /// The longest that an action may wait. MCP tools set it, since a harness times their calls
    /// out.
    pub wait_max: Option<Duration>,
}

/// The repository and the signer, where the user has named them.
#[derive(Clone, Default)]
pub struct Selection {
    pub repo: Option<Name>,
    pub signer: Option<Name>,
}

impl Context {
    /// Finds the workspace, the home and the daemon's socket. It does not connect yet.
    pub fn new(selection: Selection, reporter: Rc<dyn Reporter>) -> Result<Self> {
        Self::of(Workspace::enclosing()?, selection, reporter)
    }

    /// The same, where the workspace has been looked for.
    pub fn of(
        workspace: Option<Workspace>,
        selection: Selection,
        reporter: Rc<dyn Reporter>,
    ) -> Result<Self> {
        let marker = workspace.as_ref().map(|workspace| &workspace.marker);
        if let (Some(marker), Some(named)) = (marker, &selection.repo)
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
        // A workspace uses the socket in its marker, unless LONCA_HOME names another home.
        if let Some(marker) = marker.filter(|it| root.as_ref().is_none_or(|root| *root == it.home))
        {
            socket.get_or_insert(marker.socket.clone());
        }
        // An agent's environment may be bare, so its workspace records the daemon's home.
        let home = match (root, marker) {
            (Some(root), _) => Home::new(root, socket),
            (None, Some(marker)) => Home::new(marker.home.clone(), socket),
            (None, None) => {
                let user = env::home_dir().ok_or(Exit::Failed.because("set HOME or LONCA_HOME"))?;
                Home::new(user.join(".lonca"), socket)
            }
        }?;
        let repo = marker.map(|marker| marker.repo.clone()).or(selection.repo.clone());
        let mut connection = Connection::new(home);
        connection.session = marker.map(|it| Enter {
            repo: it.repo.clone(),
            session: it.session,
            token: Some(it.token.clone()),
        });
        connection.daemon_uid = match installation {
            // In a sandbox, `lonca run` proxies the socket and has checked the daemon's uid.
            _ if is_inside => None,
            Some(installation) if connection.home.socket() == hardened::SOCKET => {
                Some(installation.daemon)
            }
            _ => connection.daemon_uid,
        };
        connection.may_start_daemon = !is_inside && connection.home.socket() != hardened::SOCKET;
        let sandbox_cache = workspace.as_ref().filter(|_| is_inside).map(|it| SandboxCache {
            git_folder: it.root.join(".git"),
            repo: it.marker.repo.clone(),
            base: it.marker.last_trunk,
        });
        connection.is_forwarded_far = marker.is_some_and(|it| it.is_inside && it.has_server);
        let mut client = RepoClient::new(connection, None, sandbox_cache, reporter.clone());
        repo.map(|repo| client.use_repo(repo)).transpose()?;
        Ok(Self { client, reporter, workspace, selection, wait_max: None })
    }

    /// One that acts as the agent of `workspace`, wherever this process is.
    pub fn acting_in(&self, workspace: &Workspace) -> Result<Self> {
        Self::of(Some(workspace.clone()), self.selection.clone(), Rc::clone(&self.reporter))
    }

    pub fn home(&self) -> &Home {
        &self.client.connection.home
    }

    /// Whom advice is worded for.
    pub fn audience(&self) -> Audience {
        Audience {
            repo: self.selection.repo.clone(),
            session: self.workspace.as_ref().map(|it| it.marker.session),
        }
    }

    /// Keeps the workspace's leases alive while this command waits.
    pub fn keep_leases_alive(&self) {
        // The MCP server does so already, and outlives the call.
        if let Some(workspace) = self.workspace.as_ref().filter(|_| self.wait_max.is_none()) {
            keepalive::start(&self.client.connection, workspace.marker.attendance(false));
        }
    }

    /// What became of a change. With `wait`, first reports progress until it has left the queue.
    pub fn change(&mut self, change: Seq, wait: bool) -> Result<Change> {
        let call = GetChange {
            repo: self.client.repo()?,
            change,
            wait,
            timeout_ms: self.wait_max.map(Into::into),
        };
        let progress = self.reporter.progress();
        if wait {
            self.keep_leases_alive();
        }
        self.client.connection.retrying(|client| {
            client.stream(&call, |queue| {
                describe::queue(&queue).lines().take(1).for_each(|step| progress.say(step));
                Ok(())
            })
        })
    }

    /// Submits `op`, and returns it with its decision.
    pub fn ask(&mut self, who: &Identity, op: Op) -> Result<Decided> {
        Ok(Decided { receipt: self.submit(who, &op)?, op })
    }

    pub fn in_workspace(&self) -> Result<Workspace> {
        self.workspace.clone().ok_or_else(|| {
            Exit::Failed
                .because("this command acts as an agent, and this folder is not in a workspace")
                .hint(
                    "`lonca run COMMAND` works in a new one; \
                    `lonca session start --agent NAME` makes one to `cd` into",
                )
        })
    }

    /// The human who signs. Refusing inside a workspace prevents mistakes; it is no security
    /// boundary.
    pub fn human(&self) -> Result<Identity> {
        self.human_key().map(|(name, key)| Identity::Human { name, key })
    }

    pub fn human_key(&self) -> Result<(Name, Box<dyn HumanSigner>)> {
        self.refuse_in_workspace()?;
        let humans = HumanKeys::find()?;
        let name = humans.choose(self.selection.signer.as_ref())?;
        let key =
            humans.key(&name, || self.client.another().status().ok()?.humans.remove(&name))?;
        Ok((name, key))
    }

    pub fn refuse_in_workspace(&self) -> Result<()> {
        self.workspace.as_ref().map_or(Ok(()), |_| {
            Err(Exit::Failed
                .because("only a human may do this, and this folder is in an agent's workspace")
                .hint("a human runs it from outside the workspace"))
        })
    }

    /// The workspace's agent, or the human when outside a workspace.
    pub fn agent_or_human(&self) -> Result<Identity> {
        match &self.workspace {
            Some(workspace) if self.selection.signer.is_none() => Ok(workspace.identity()),
            _ => self.human(),
        }
    }

    pub fn submit(&mut self, who: &Identity, op: &Op) -> Result<Receipt> {
        self.submit_with_pack(who, op, &mut std::io::empty())
    }

    /// Submits `op` with the objects that the operation names.
    pub fn submit_with_pack(
        &mut self,
        who: &Identity,
        op: &Op,
        pack: &mut (impl std::io::Read + Seek),
    ) -> Result<Receipt> {
        self.submit_replacing(who, op, pack, None)
    }

    /// Like `submit_with_pack`, but it fails if the change that it `replaces` has landed.
    pub fn submit_replacing(
        &mut self,
        who: &Identity,
        op: &Op,
        pack: &mut (impl std::io::Read + Seek),
        replaces: Option<Seq>,
    ) -> Result<Receipt> {
        let repo = match op {
            Op::RepoInit(genesis) => genesis.name.clone(),
            _ => self.client.repo()?,
        };
        if let Identity::Human { name, key } = who
            && key.may_ask()
        {
            let about = match op.answers() {
                Some(request) => {
                    let status = self.client.status()?;
                    status.requests.get_key_value(&request).map(|it| describe::request(it, &status))
                }
                _ => None,
            };
            let text = format!(
                "{} in {repo}, as {name}: {}\n{}",
                op.name(),
                describe::op(op),
                about.unwrap_or_default()
            );
            self.reporter.notice("signing", text);
        }
        self.client.submit(&repo, who, op, pack, replaces)
    }
}

fn path_from(variable: &str) -> Result<Option<PathBuf>> {
    let path = env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    path.map(|path| std::path::absolute(&path).at(&path)).transpose()
}
