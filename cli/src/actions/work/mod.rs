//! `lonca work`: a worker takes the tasks that are ready, and has an agent attempt each.
//!
//! All that matters is in the log, so a worker can be killed at any moment. Each attempt is a process
//! of its own, which ends its agent when the worker's end of its input closes.

pub mod attempt;
mod hand_in;
mod pacing;
mod process;
mod tidy;
mod watch;
mod worker;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use lonca_core::{Cost, Enrolment, Hash, Line, Millis, Name, Op, Outcome, Seq};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::Watch;
use lonca_daemon::random_bytes;
use serde::{Deserialize, Serialize};

use crate::actions::context::Context;
use crate::actions::run::{AgentCommand, CommandOptions};
use crate::actions::{checkout, task};
use crate::base::failure::{Exit, Result};
use crate::client::repo::Decided;
use crate::view::work::{Shift, Worked};

pub use process::read_orders;

/// How a worker goes about its list.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkTerms {
    pub jobs: NonZeroU32,
    pub attempts: NonZeroU32,
    /// How long a session lasts whose task does not say.
    pub ttl: Duration,
    /// How long an agent may print nothing.
    pub silence: Duration,
    pub time_budget: Option<Duration>,
    pub cost_budget: Option<Cost>,
    /// Whether it ends once no task can go on.
    pub wait: bool,
}

/// All that a worker's processes know. They get it on their input, so the token is never on disk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Orders {
    repo: Name,
    worker: Seq,
    token: String,
    command: AgentCommand,
    terms: WorkTerms,
}

impl Orders {
    fn identity(&self) -> Identity {
        Identity::Worker { worker: self.worker, token: self.token.clone() }
    }
}

/// Enrols a worker, and runs it here or leaves it running.
pub fn start(context: &mut Context, command: CommandOptions, terms: WorkTerms) -> Result<Worked> {
    let human = context.human()?;
    checkout::require_under_gate(context)?;
    let command = AgentCommand::find(context, command)?;
    if terms.cost_budget.is_some() && !command.adapter().is_some_and(|it| it.headless.reports_cost)
    {
        return Err(Exit::Usage
            .because(format!(
                "{} reports no cost, so --max-cost would never stop it",
                command.program_name()
            ))
            .hint("use --max-time; claude and opencode report a cost"));
    }
    let token = Hash(random_bytes()?).to_string();
    let enrolment = Enrolment {
        token_hash: Hash::of(token.as_bytes()),
        program: Line::flatten(&command.program_name()),
        harness: command.harness.clone(),
        isolates: command.is_isolated,
        attempts: terms.attempts,
    };
    let decided = context.ask(&human, Op::WorkerEnroll(enrolment))?;
    let (repo, worker) = (context.client.repo()?, decided.receipt.seq);
    match decided.receipt.decision.outcome {
        Outcome::Deny => return Ok(Worked::Refused(decided)),
        Outcome::Escalate => wait_for_approval(context, worker)?,
        Outcome::Allow => {}
    }
    let status = context.client.status()?;
    checkout::notice_own_commits(context, &status)?;
    let orders = Orders { repo, worker, token, command, terms };
    if orders.terms.wait {
        return serve(context, orders).map(|shift| Worked::Finished(decided, shift));
    }
    let pid = process::detach(&orders, &task::runs(context)?.of_worker(worker))?;
    Ok(Worked::Started { decided, pid })
}

/// Works through the list in this process.
pub fn serve(context: &mut Context, orders: Orders) -> Result<Shift> {
    context.client.use_repo(orders.repo.clone())?;
    worker::Worker::new(context, orders)?.run()
}

/// Retires every worker. Each then ends its agents, and their tasks are ready again.
pub fn stop_all(context: &mut Context) -> Result<Option<Decided>> {
    let human = context.human()?;
    let workers: BTreeSet<Seq> = context.client.tasks()?.workers.into_keys().collect();
    if workers.is_empty() {
        return Ok(None);
    }
    let cause = Line::flatten("`lonca work --stop` was run");
    context.ask(&human, Op::WorkerRetire { workers, cause }).map(Some)
}

fn wait_for_approval(context: &mut Context, request: Seq) -> Result<()> {
    let note = format!("the policy has this worker wait for a human: `lonca approve {request}`");
    context.reporter.notice("lonca", note);
    loop {
        let (repo, status) = (context.client.repo()?, context.client.status()?);
        if !status.requests.contains_key(&request) {
            let is_enrolled = context.client.tasks()?.workers.contains_key(&request);
            return is_enrolled.then_some(()).ok_or_else(|| {
                Exit::Denied.because("the worker was not approved").hint("`lonca log` says why")
            });
        }
        context.client.call(&Watch {
            repo,
            entries: status.entries,
            wait_ms: Millis::minutes(1),
        })?;
    }
}
