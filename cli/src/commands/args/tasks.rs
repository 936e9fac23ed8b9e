//! The commands on tasks and workers.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use lonca_core::{Cost, Name, TaskId};

use super::{AgentFlags, LimitFlags};
use crate::agent::headless::from_dollars;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Task {
    /// Add a task; in a workspace, suggest one to the humans
    Add {
        /// What the agent is to do; its first line is the title, and `-` reads it from stdin
        text: String,
        #[command(flatten)]
        flags: Box<TaskFlags>,
    },
    /// Add the items of a Markdown list, or the issues that `gh issue list --json` has printed
    Import {
        /// The file, or `-` for stdin; what it added before is left out
        file: PathBuf,
        /// You have read the issues and vouch for their text, so it taints no session
        #[arg(long)]
        vouch: bool,
        #[command(flatten)]
        flags: Box<TaskFlags>,
    },
    /// Show the state of each task, and why it has failed or waits
    List,
    /// Show a task's text and its attempts
    Show {
        /// The task, as `lonca task list` shows it
        id: TaskId,
    },
    /// Give a task that has failed or was cancelled new attempts, in the workspace that it had
    Retry {
        /// The task, as `lonca task list` shows it
        id: TaskId,
    },
    /// Call a task off, end its agent and drop its waiting change; its workspace keeps its work
    Cancel {
        /// The task, as `lonca task list` shows it
        id: TaskId,
        /// Let the tasks that come after it go on without it
        #[arg(long)]
        skip: bool,
    },
}

#[derive(Args)]
pub struct TaskFlags {
    /// A task that must have landed first; repeat for more
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub after: Vec<TaskId>,
    /// The agent's name, as rules and commits show it [default: the worker's choice]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<Name>,
    #[command(flatten)]
    pub limits: LimitFlags,
}

#[derive(Args)]
pub struct Work {
    /// How many agents run at once
    #[arg(short, long, value_name = "N", default_value = "1")]
    pub jobs: NonZeroU32,
    /// How often a task may fail before it is given up
    #[arg(long, value_name = "N", default_value = "3")]
    pub attempts: NonZeroU32,
    /// Stay in the foreground, and end once no task can go on
    #[arg(long)]
    pub wait: bool,
    /// How long an attempt may take, if its task has no --ttl
    #[arg(long, default_value = "2h", value_parser = duration)]
    pub ttl: Duration,
    /// End an agent that prints nothing for this long
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration)]
    pub silence: Duration,
    /// Start no more agents after this long
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub max_time: Option<Duration>,
    /// Start no more agents once those that have ended have cost this many US dollars
    #[arg(long, value_name = "DOLLARS", value_parser = cost)]
    pub max_cost: Option<Cost>,
    #[command(flatten)]
    pub agent: AgentFlags,
    /// Stop the repository's workers; their agents' work is kept for the next one
    #[arg(long, conflicts_with = "command")]
    pub stop: bool,
    /// The agent; a harness gets the task as its prompt, and any other command in LONCA_TASK
    #[arg(required_unless_present = "stop", trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    Some(duration).filter(|it| !it.is_zero()).ok_or_else(|| "it must be above zero".to_owned())
}

fn cost(text: &str) -> Result<Cost, &'static str> {
    let dollars = text.trim().trim_start_matches('$').parse::<f64>().ok();
    dollars.filter(|it| *it > 0.0).map(from_dollars).ok_or("give an amount such as 20 or 7.50")
}
