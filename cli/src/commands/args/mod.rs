//! The command line. Its comments are the help text. `defer` builds only the command that was typed.

mod agents;
mod help;
mod history;
mod keys;
mod read;
mod server;
mod tasks;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand};
use lonca_core::policy::Profile;
use lonca_core::{Invalid, Name, Seq, SessionId, TaskId};

use crate::actions::context::Selection;

pub use agents::*;
pub use history::*;
pub use keys::*;
pub use server::*;
pub use tasks::*;

/// A deterministic gatekeeper for AI coding agents.
#[derive(Parser)]
#[command(name = "lonca", version, max_term_width = 100)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The repository; needed only outside a workspace or checkout, when there are several
    #[arg(long, global = true, value_name = "NAME")]
    pub repo: Option<Name>,
    /// The human who signs; needed only when there are several keys
    #[arg(long = "as", global = true, value_name = "NAME")]
    pub signer: Option<Name>,
    /// Run as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn selection(&self) -> Selection {
        Selection { repo: self.repo.clone(), signer: self.signer.clone() }
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Set Lonca up for a Git checkout: import it, make the keys and start the daemon
    Init(Init),
    /// Make a checkout of a repository that is on a team's server, and work through that server
    Clone {
        /// The server and the repository's name there
        #[arg(value_name = "ssh://HOST/NAME")]
        server: crate::client::server::Server,
        /// The new folder [default: NAME]
        #[arg(id = "into", value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Serve a team over SSH: give keys their roles, move a repository, and see how it is doing
    #[command(subcommand)]
    Server(Server),
    /// Check trees for a daemon on another machine, one at a time, and sign each run
    Runner(Runner),
    /// Run an agent, or any command, in a session, a workspace and a sandbox of its own
    Run(Box<Run>),
    /// Add, list, retry and cancel the tasks that `lonca work` takes
    #[command(subcommand)]
    Task(Task),
    /// Work through the tasks unattended, with an agent for each, until each has landed or failed
    Work(Box<Work>),
    /// Show what an agent has printed
    Logs {
        /// A task or a session [default: the last worker's own messages]
        #[arg(value_name = "TASK|SESSION")]
        target: Option<String>,
        /// Go on until it ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Join a running agent's terminal; Ctrl-] leaves it again
    Attach {
        /// The agent's task or session, as `lonca status` shows it
        #[arg(value_name = "TASK|SESSION")]
        target: String,
    },
    /// End a running agent, and keep its work; its task has then failed
    Stop {
        /// The agent's task or session, as `lonca status` shows it
        #[arg(value_name = "TASK|SESSION")]
        target: String,
    },
    /// A worker in the background, whose orders are on stdin
    #[command(hide = true)]
    Worker,
    /// A worker's attempt at one task
    #[command(hide = true)]
    Attempt { task: TaskId, session: SessionId },
    /// Approve, reject or skip each request that is waiting for you
    Review,
    /// Bring teammates' commits into trunk, and trunk into your checkout
    Pull(Pull),
    /// Send trunk and the log to a remote, or some changes to a branch of it
    Push(Push),
    /// Serve a local web page for reviewing changes and watching agents
    Ui {
        /// The port [default: the repository's usual one, or else a free one]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Show what has happened since you last looked, what waits for you, and who is at work
    Status,
    /// Start, list and end agents' sessions
    #[command(subcommand)]
    Session(Session),
    /// Make sessions for sub-agents, and revoke sessions
    #[command(subcommand)]
    Cap(Cap),
    /// Remove the workspaces whose session is over and whose work has all landed
    Clean {
        /// Only show what would be removed, and why the others stay
        #[arg(short = 'n', long)]
        dry_run: bool,
    },
    /// Drop a failed change, or a workspace with all its work, after showing what would go
    Discard {
        /// A failed change's number, a session, or a workspace's folder
        #[arg(value_name = "SEQ|SESSION")]
        target: String,
        /// Do not ask; it asks only on a terminal
        #[arg(short, long)]
        yes: bool,
    },
    /// List the symbols of a file
    Symbols {
        /// A source file
        file: PathBuf,
    },
    /// Acquire, release and list leases on symbols
    #[command(subcommand)]
    Lease(Lease),
    /// Ask another agent for a lease, or answer it
    #[command(subcommand)]
    Negotiate(Negotiate),
    /// Show the events of this workspace's session, or of all sessions outside a workspace
    Events {
        /// Keep showing events as they happen
        #[arg(short, long)]
        follow: bool,
        /// Only those after the event with this id
        #[arg(long, value_name = "ID", default_value_t = 0, hide_default_value = true)]
        after: u64,
    },
    /// Answer one call of a harness's hook, given on stdin; exit 2 blocks the call
    Hook(Hook),
    /// Serve this workspace's commands as MCP tools, on stdin and stdout
    Mcp,
    /// Show which files and symbols this workspace has changed
    Diff {
        /// Show the changed lines too
        #[arg(short, long)]
        patch: bool,
    },
    /// Propose this workspace's change for trunk
    Propose(Propose),
    /// Withdraw a change that has not landed yet
    Withdraw {
        /// The change [default: this workspace's waiting change]
        #[arg(value_parser = change_number)]
        change: Option<Seq>,
    },
    /// Queue a change again that has failed its checks, with the approvals that it had
    Retry {
        /// The number of its proposal
        #[arg(value_parser = change_number)]
        change: Seq,
        /// Wait until it lands, waits for a human or fails
        #[arg(long)]
        wait: bool,
    },
    /// Excuse a flaky test, so that changes land although it fails
    Quarantine {
        /// Its name, as `lonca status` or a failed check gives it
        test: String,
        /// Have it count again, and take it off the list of flaky tests
        #[arg(long)]
        lift: bool,
    },
    /// Bring trunk into this workspace, and keep the local edits
    Sync {
        /// Settle a conflict that has no markers in favour of this workspace's file
        #[arg(long, value_name = "FILE")]
        keep: Vec<String>,
    },
    /// Show a change: its status, the symbols that it touches, its checks and its diff
    Change {
        /// The number of its proposal
        #[arg(value_parser = change_number)]
        id: Seq,
        /// First wait until it is out of the queue
        #[arg(long)]
        wait: bool,
    },
    /// List the requests that wait for a human
    Pending,
    /// Check out a waiting change on top of trunk, so that you can run it before approving
    Try {
        /// The number of its proposal
        #[arg(value_parser = change_number)]
        seq: Seq,
        /// The folder to check it out in [default: under LONCA_HOME]
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
        /// A shell command to run there, in a sandbox
        #[arg(long, value_name = "COMMAND")]
        run: Option<String>,
    },
    /// Ask the model that you configured to summarise a change; this affects no decision
    Advise {
        /// The number of its proposal
        #[arg(value_parser = change_number)]
        seq: Seq,
    },
    /// Run your `notify` command as things happen; a cooperative daemon does this by itself
    Notify,
    /// Approve pending requests
    Approve {
        /// Their numbers, as `lonca pending` shows them
        #[arg(required = true, value_parser = change_number)]
        seq: Vec<Seq>,
        /// Wait until each change lands, waits for another human, or fails
        #[arg(long)]
        wait: bool,
    },
    /// Reject a pending request
    Reject {
        /// Its number, as `lonca pending` shows it
        #[arg(value_parser = change_number)]
        seq: Seq,
        /// The reason, which is shown to whoever made the request
        #[arg(short, long, value_name = "TEXT")]
        message: String,
    },
    /// Undo a landed change by proposing its reverse, or undo a policy update
    Undo {
        /// The change's proposal or integration, or the policy update
        #[arg(value_parser = change_number)]
        seq: Seq,
        /// Wait until the new change lands, waits for a human, or fails
        #[arg(long)]
        wait: bool,
    },
    /// Undo everything that a session or an agent landed, after showing a preview
    Revert(Revert),
    /// Run the checks on trunk now, with this shell's toolchains
    Check {
        /// If this machine has no sandbox, let checks run agents' code without one from now on
        #[arg(long)]
        without_sandbox: bool,
    },
    /// Print the log
    Log(Log),
    /// Show one entry of the log in full
    Show {
        /// The entry's number, as `lonca log` shows it
        seq: Seq,
    },
    /// Show who last changed each symbol of a file, for what task, and who approved it
    Blame {
        /// A file on trunk
        file: PathBuf,
    },
    /// Show why an entry was decided as it was
    Explain {
        /// The entry's number, as `lonca log` shows it
        seq: Seq,
    },
    /// Show, test and change the policy
    #[command(subcommand)]
    Policy(Policy),
    /// Make, enrol, replace and revoke humans' keys
    #[command(subcommand)]
    Human(Human),
    /// Stop all work in the repository, except what is needed to handle an incident
    Freeze {
        /// The reason, which is recorded in the log
        #[arg(short, long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        message: String,
    },
    /// Resume work after a freeze, and reset every ref to what the log records
    Unfreeze,
    /// Remove from the store a proposal that never landed, or the output of an entry's checks
    Redact {
        /// The entry's number, as `lonca log` shows it
        seq: Seq,
        /// The reason; it stays in the log, so leave the secret out
        #[arg(short, long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        message: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Write the repository, without its key, to a Git bundle
    Backup {
        /// Where to write the bundle
        file: PathBuf,
    },
    /// Audit a backup, and make it a repository; it never replaces a longer log
    Restore {
        /// A bundle that `lonca backup` wrote
        file: PathBuf,
    },
    /// Check the daemon, the sandbox, your key and each log, and say how to fix each problem
    Doctor,
    /// Move the repository to the latest log format, after showing what will change
    Upgrade {
        /// Do not add the new format's settings to lonca.toml; they then have their defaults
        #[arg(long)]
        keep_policy: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Copy trunk, the waiting changes and the log into your checkout, and remove Lonca from it
    Leave,
    /// Print completions for a shell
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command into a folder
    #[command(hide = true)]
    ManualPages { into: PathBuf },
    /// What `git-remote-lonca` runs
    #[command(hide = true)]
    RemoteHelper { remote: String, name: Name },
    /// Merge three versions of a file by their symbols, and print the result
    MergeFile(MergeFile),
    /// The first program of an agent
    #[command(hide = true)]
    Inside {
        #[arg(long)]
        port: Vec<u16>,
        #[arg(long)]
        publish: Vec<u16>,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Parse files for the daemon that has started it
    #[command(hide = true)]
    Parser,
    /// In a sandbox, call a credential helper that runs outside it
    #[command(hide = true)]
    Helper { socket: PathBuf },
    /// Renew the harness's sign-in that stdin describes
    #[command(hide = true)]
    RenewSignIn,
    /// Run the daemon in the foreground; other commands start it when they need it
    Daemon {
        #[command(subcommand)]
        command: Option<Daemon>,
    },
}

#[derive(Args)]
pub struct Init {
    /// What to call the repository [default: the checkout's folder]
    pub name: Option<Name>,
    /// The checkout whose current branch becomes trunk [default: the one you are in]
    #[arg(long, value_name = "DIR")]
    pub import: Option<PathBuf>,
    /// The first policy: cooperative, solo or hardened
    #[arg(long, default_value_t, value_parser = profile)]
    pub profile: Profile,
    /// Use the checks that the project's files suggest, without asking
    #[arg(long)]
    pub checks: bool,
    /// The build command, which must pass on each merged tree before the tests run
    #[arg(long, value_name = "COMMAND")]
    pub build: Option<String>,
    /// The test command, which must pass on each merged tree
    #[arg(long, value_name = "COMMAND")]
    pub test: Option<String>,
    /// If this machine has no sandbox, let checks run agents' code without one from now on
    #[arg(long)]
    pub without_sandbox: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("whose").args(["session", "agent"]).required(true)))]
pub struct Revert {
    /// Every change of this session
    #[arg(long, value_name = "ID")]
    pub session: Option<SessionId>,
    /// Every change of this agent's sessions
    #[arg(long, value_name = "NAME")]
    pub agent: Option<Name>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Wait until the new change lands, waits for a human, or fails
    #[arg(long)]
    pub wait: bool,
}

fn profile(name: &str) -> Result<Profile, &'static str> {
    name.parse().map_err(|_| "the profiles are cooperative, solo and hardened")
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Policy {
    /// Print the current lonca.toml and policy.cedar
    Show,
    /// List the past decisions that other policy files would have changed; this writes nothing
    #[command(group(ArgGroup::new("files").args(["config", "policy"]).required(true).multiple(true)))]
    Check(PolicyPaths),
    /// Replace the policy with new files
    #[command(group(ArgGroup::new("files").args(["config", "policy"]).required(true).multiple(true)))]
    Set {
        #[command(flatten)]
        paths: PolicyPaths,
        /// Go ahead even if no human could ever change the policy again
        #[arg(long)]
        force: bool,
    },
    /// Edit both files in $EDITOR, check them, confirm, and set them
    Edit {
        /// Do not ask before setting them
        #[arg(short, long)]
        yes: bool,
    },
    /// Add a source to `[taint] trusted`, so that it taints no session from now on
    Trust {
        /// The source, as a tainted session names it, such as web:docs.rs
        source: String,
    },
    /// Run scenarios in a throw-away daemon
    ///
    /// Each policy file comes from its flag, or else from the scenario itself, or else from the
    /// current folder, or else from the scenario's profile.
    Test {
        /// A scenario
        #[arg(required = true, value_name = "FILE")]
        scenarios: Vec<PathBuf>,
        #[command(flatten)]
        paths: PolicyPaths,
    },
    /// Print the Cedar schema that rules are written against
    Schema,
}

#[derive(Args)]
pub struct PolicyPaths {
    /// A lonca.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A policy.cedar
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
}

#[derive(Args)]
pub struct MergeFile {
    /// The version that both sides started from
    pub base: PathBuf,
    /// This side's version
    pub ours: PathBuf,
    /// The other side's version
    pub theirs: PathBuf,
    /// The file's name in the project, which chooses the language [default: OURS]
    #[arg(long, value_name = "NAME")]
    pub path: Option<PathBuf>,
    /// Write the result to OURS, as a Git merge driver must
    #[arg(long)]
    pub in_place: bool,
}

/// Whoever works from a list of tasks has those ids before their eyes.
fn change_number(text: &str) -> Result<Seq, String> {
    text.parse().map_err(|error: Invalid| match text.parse::<TaskId>() {
        Ok(task) => format!("that is a task; `lonca task show {task}` names its change"),
        Err(_) => error.to_string(),
    })
}
