//! The commands on sessions, leases and changes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use lonca_core::{Action, Name, SessionId};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Session {
    /// Start a session for an agent, with a workspace of its own
    Start(Box<StartSession>),
    /// List the sessions that run, and those that ended in the last day
    List,
    /// Show what a session was allowed to do, what it tried, and what landed
    Show {
        /// The session, as `lonca session list` shows it
        session: SessionId,
    },
    /// End a session and its children, and free their leases; workspaces and waiting changes stay
    End {
        /// The session [default: this workspace's]
        session: Option<SessionId>,
    },
}

#[derive(Args)]
pub struct StartSession {
    /// The agent's name, as rules and commits show it
    #[arg(long, value_name = "NAME", required_unless_present = "resume")]
    pub agent: Option<Name>,
    /// The program that runs the agent; claude, codex, copilot, gemini and opencode get hooks
    #[arg(long, value_name = "NAME")]
    pub harness: Option<Name>,
    /// Make that harness use its own sandbox
    #[arg(long, requires = "harness")]
    pub harness_sandbox: bool,
    /// Take over a workspace with its edits, and its limits unless others are given
    #[arg(long, value_name = "SESSION|CHANGE|DIR", conflicts_with = "workspace")]
    pub resume: Option<String>,
    #[command(flatten)]
    pub terms: Terms,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub agent: AgentFlags,
    /// Continue in an earlier workspace; the output of a failed change is added to the prompt
    #[arg(long, value_name = "SESSION|CHANGE|DIR", conflicts_with = "workspace")]
    pub resume: Option<String>,
    /// Forward a free loopback port of this machine to this port in the sandbox
    #[arg(long, value_name = "PORT")]
    pub publish: Vec<u16>,
    #[command(flatten)]
    pub terms: Terms,
    /// The command; its first prompt is the --task
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct AgentFlags {
    /// The agent's name, as rules and commits show it [default: the command's]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<Name>,
    /// The harness that the command starts: claude, codex, copilot, gemini or opencode [default: by
    /// its name]
    #[arg(long, value_name = "NAME")]
    pub harness: Option<Name>,
    /// If Lonca has no working sandbox here, run without one, and remember this choice
    #[arg(long)]
    pub without_sandbox: bool,
    /// Without Lonca's sandbox, make the harness use its own [default: on macOS]
    #[arg(long)]
    pub harness_sandbox: bool,
}

#[derive(Args)]
pub struct Terms {
    /// The agent's task
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    #[command(flatten)]
    pub limits: LimitFlags,
    /// Where to put the workspace [default: under LONCA_HOME]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

#[derive(Args)]
pub struct LimitFlags {
    /// The files that it may change; repeat for more [default: all]
    #[arg(long, value_name = "GLOB")]
    pub paths: Vec<String>,
    /// The symbols that it may change; repeat for more [default: all]
    #[arg(long, value_name = "SYMBOL")]
    pub symbols: Vec<String>,
    /// The operations that it may ask for, such as lease.acquire [default: all]
    #[arg(long, value_name = "OP", value_delimiter = ',', value_parser = action)]
    pub ops: Vec<Action>,
    /// The most files in one change
    #[arg(long, value_name = "N")]
    pub max_files: Option<u32>,
    /// The most lines, added and removed, in one change
    #[arg(long, value_name = "N")]
    pub max_lines: Option<u32>,
    /// The most requests in any minute
    #[arg(long, value_name = "N")]
    pub rate: Option<u32>,
    /// Every change waits for review
    #[arg(long)]
    pub hold: bool,
    /// How long the session lasts [default: 2h, or as long as `lonca run` does]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub ttl: Option<Duration>,
}

pub(super) fn action(name: &str) -> Result<Action, &'static str> {
    name.trim().parse().map_err(|_| "it is no operation; `lonca policy schema` lists them")
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Cap {
    /// Start a session for a sub-agent, with this workspace's limits or narrower ones
    Attenuate(Box<Terms>),
    /// End a session and its descendants, and drop their waiting changes
    Revoke {
        /// The session, as `lonca session list` shows it
        session: SessionId,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Lease {
    /// Lease symbols; either all of them are granted, or none
    Acquire {
        #[command(flatten)]
        wanted: Wanted,
        /// If they are taken, get in line and wait for them
        #[arg(long)]
        wait: bool,
    },
    /// Get in line for symbols; `lonca events` tells when it is this session's turn
    Interest(Wanted),
    /// Renew this session's leases (usually automatic)
    Renew,
    /// Release leases, or leave the line for them; only a human may release another session's
    Release {
        /// The symbols [default: all that this workspace's session has or waits for]
        #[arg(value_name = "SYMBOL")]
        symbols: Vec<String>,
    },
    /// Show who has each lease, why and for how long, and who is waiting for it
    List,
}

#[derive(Args)]
pub struct Wanted {
    /// Ids as `lonca symbols` prints them; a path alone is the whole file, and any other word a name
    #[arg(required = true, value_name = "SYMBOL")]
    pub symbols: Vec<String>,
    /// What the leases are for; an agent that is refused them sees this
    #[arg(short, long)]
    pub intent: String,
    /// How long the leases last after the session's last activity
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    pub ttl: Duration,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Negotiate {
    /// Ask the holders for symbols, and get in line for them
    Ask(Words),
    /// Hand leases over to a session that waits for them
    Give(Answer),
    /// Tell a waiting session that this one keeps its leases for now
    Decline(Answer),
}

#[derive(Args)]
pub struct Words {
    /// A leased symbol, such as src/billing.rs#Client.charge
    #[arg(required = true, value_name = "SYMBOL")]
    pub symbols: Vec<String>,
    /// The reason, which is shown to the other agent
    #[arg(short, long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub message: String,
}

#[derive(Args)]
pub struct Answer {
    #[command(flatten)]
    pub words: Words,
    /// The session that waits [default: the first in line]
    #[arg(long, value_name = "SESSION")]
    pub to: Option<SessionId>,
}

#[derive(Args)]
pub struct Propose {
    /// What the change does; the subject of its commit
    #[arg(short, long)]
    pub intent: String,
    /// A symbol that it changes
    #[arg(long, value_name = "SYMBOL", num_args = 1..)]
    pub edits: Vec<String>,
    /// A symbol that it creates
    #[arg(long, value_name = "SYMBOL", num_args = 1..)]
    pub adds: Vec<String>,
    /// A symbol that it removes
    #[arg(long, value_name = "SYMBOL", num_args = 1..)]
    pub deletes: Vec<String>,
    /// Claim what `lonca diff` shows, and first take the leases that are missing
    #[arg(long, conflicts_with_all = ["edits", "adds", "deletes"])]
    pub auto: bool,
    /// Wait until it lands, waits for a human, or fails
    #[arg(long)]
    pub wait: bool,
}

#[derive(Args)]
pub struct Hook {
    /// claude, codex, copilot, gemini or opencode
    pub harness: String,
    /// An MCP server of the user's, where the harness does not say which server a tool is from
    #[arg(long, value_name = "NAME")]
    pub mcp_server: Vec<String>,
}
