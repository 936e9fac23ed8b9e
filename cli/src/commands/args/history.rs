//! The commands that read the log, and those that exchange commits with a remote.

use clap::{ArgGroup, Args};
use lonca_core::{Action, Outcome, Seq, SessionId};

use super::agents::action;

#[derive(Args)]
pub struct Log {
    /// Show only the last N entries
    #[arg(short = 'n', long, value_name = "N")]
    pub last: Option<usize>,
    /// Only those of this actor: a name, or human, agent or daemon
    #[arg(long, value_name = "WHO")]
    pub actor: Option<String>,
    /// Only those by or about this session
    #[arg(long, value_name = "ID")]
    pub session: Option<SessionId>,
    /// Only these operations, such as change.propose
    #[arg(long, value_name = "OP", value_delimiter = ',', value_parser = action)]
    pub op: Vec<Action>,
    /// Only allow, escalate or deny
    #[arg(long, value_parser = outcome)]
    pub outcome: Option<Outcome>,
    /// Only those that lease, propose or land a file, from the repository's root; repeat for more
    #[arg(long, value_name = "GLOB")]
    pub path: Vec<String>,
}

fn outcome(name: &str) -> Result<Outcome, &'static str> {
    serde_json::from_value(name.into()).map_err(|_| "the outcomes are allow, escalate and deny")
}

#[derive(Args)]
pub struct Pull {
    /// A remote's name, URL or path [default: the upstream of trunk's branch, or origin]
    pub remote: Option<String>,
    /// Propose the merge after you have resolved its conflicts
    #[arg(long = "continue", conflicts_with = "remote")]
    pub resume: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("work").args(["change", "session"]).multiple(true).requires("review")))]
#[command(group(ArgGroup::new("review").args(["branch", "pr"]).multiple(true).requires("work")))]
pub struct Push {
    /// A remote's name, URL or path [default: the upstream of trunk's branch, or origin]
    pub remote: Option<String>,
    /// Put only some landed work on this branch, for a pull request; the log is not pushed
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Also open or update the branch's pull request; without --branch, it is named after the work
    #[arg(long)]
    pub pr: bool,
    /// The forge's program [default: by the remote's host, or the only one that is installed]
    #[arg(long, value_name = "PROGRAM", requires = "pr")]
    pub forge: Option<crate::git::forge::Program>,
    /// Push the branch without running the checks on its own tree
    #[arg(long, requires = "review")]
    pub no_check: bool,
    /// A change for the branch; repeat for more
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub change: Vec<Seq>,
    /// All the changes of a session; repeat for more
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub session: Vec<SessionId>,
    /// Send the log, and leave the remote's protected branch alone
    #[arg(long, conflicts_with = "review")]
    pub no_trunk: bool,
    /// Do not ask before the first push of the log; it asks only on a terminal
    #[arg(short, long)]
    pub yes: bool,
}
