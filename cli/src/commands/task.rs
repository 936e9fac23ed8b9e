//! `lonca task` and `lonca work`, and the commands that look in on an agent.

use lonca_core::Op;
use serde_json::json;

use super::ask;
use super::run::command_options;
use crate::actions::context::Context;
use crate::actions::task::TaskTerms;
use crate::actions::work::WorkTerms;
use crate::base::failure::{Exit, Result};
use crate::base::input::read_text_or_stdin;
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::commands::args::{Task, TaskFlags, Work};
use crate::{actions, view};

pub fn run(context: &mut Context, command: Task) -> Result<Rendered> {
    let audience = context.audience();
    match command {
        Task::Add { text, flags } => {
            let text = if text == "-" { read_text_or_stdin(text.as_ref())? } else { text };
            Ok(view::task::added(&audience, &actions::task::add(context, &text, &(*flags).into())?))
        }
        Task::Import { file, vouch, flags } => {
            let imported = actions::task::import::run(context, &file, vouch, &(*flags).into())?;
            Ok(view::task::imported(&audience, &imported))
        }
        Task::List => Ok(view::task::list(&actions::task::list(context)?)),
        Task::Show { id } => Ok(view::task::show(&actions::task::show(context, id)?)),
        Task::Retry { id } => {
            let done = format!("task {id} has all its attempts again");
            ask(context, &context.human()?, Op::TaskRetry { task: id }, &done)
        }
        Task::Cancel { id, skip } => {
            let later = if skip {
                "go on without it"
            } else {
                "are blocked, unless it is cancelled with --skip"
            };
            let done = format!("cancelled task {id}; any that come after it {later}");
            ask(context, &context.human()?, Op::TaskCancel { task: id, skip }, &done)
        }
    }
}

pub fn work(context: &mut Context, arguments: Work) -> Result<Rendered> {
    let Work { jobs, attempts, wait, ttl, silence, max_time, max_cost, agent, stop, command } =
        arguments;
    if stop {
        let done = "stopped the workers; `lonca work` resumes their tasks";
        return Ok(match actions::work::stop_all(context)? {
            Some(decided) => context.audience().decision(&decided, json!({}), done),
            None => Rendered::new(json!({}), "no worker runs"),
        });
    }
    let terms = WorkTerms {
        jobs,
        attempts,
        ttl,
        silence,
        time_budget: max_time,
        cost_budget: max_cost,
        wait,
    };
    let worked = actions::work::start(context, command_options("work", agent, command), terms)?;
    Ok(view::work::worked(&context.audience(), &worked))
}

pub fn logs(context: &mut Context, output: &Output, target: Option<&str>, follow: bool) -> Result {
    let print = |line: &str| match line.is_empty() && !output.json {
        true => output.bytes(b"\n").map(drop),
        false => output.print(Rendered::new(json!({ "line": line }), line)).map(drop),
    };
    actions::look_in::logs(context, target, follow, print).map(|()| Exit::Done)
}

pub fn attach(context: &mut Context, target: &str) -> Result<Rendered> {
    let is_running = actions::look_in::attach(context, target)?;
    let text = if is_running { "left the agent running" } else { "the agent has ended" };
    Ok(Rendered::new(json!({ "running": is_running }), text))
}

pub fn stop(context: &mut Context, target: &str) -> Result<Rendered> {
    actions::look_in::stop(context, target)?;
    Ok(Rendered::new(
        json!({ "stopped": target }),
        "stopped the agent; its workspace keeps its work",
    ))
}

impl From<TaskFlags> for TaskTerms {
    fn from(TaskFlags { after, agent, limits }: TaskFlags) -> Self {
        Self { agent, after: after.into_iter().collect(), session: limits.into() }
    }
}
