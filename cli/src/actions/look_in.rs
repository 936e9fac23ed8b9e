//! Looking in on an agent: its output, its terminal, and ending it.

use std::io::{self, IsTerminal};

use lonca_core::{SessionId, TaskId};

use crate::actions::context::Context;
use crate::actions::task;
use crate::agent::console;
use crate::agent::runs::RunFolder;
use crate::base::failure::{Exit, Failure, Result};
use crate::client::repo::no_task;

/// Hands `visit` each line that the agents of `target` have printed, or else the last worker.
pub fn logs(
    context: &mut Context,
    target: Option<&str>,
    follow: bool,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    context.refuse_in_workspace()?;
    let folders = match target {
        Some(target) => runs_of(context, target)?,
        None => vec![task::runs(context)?.of_last_worker().ok_or_else(|| {
            Exit::Usage.because("no worker has run here").hint("name a task or a session")
        })?],
    };
    for folder in folders {
        folder.transcript().read(|| follow && folder.is_live(), &mut visit)?;
    }
    Ok(())
}

/// Returns whether the agent still runs.
pub fn attach(context: &mut Context, target: &str) -> Result<bool> {
    let folder = running(context, target)?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Exit::Usage
            .because("`lonca attach` needs a terminal")
            .hint(format!("`lonca logs --follow {target}` needs none")));
    }
    context
        .reporter
        .notice("lonca", format!("{} leaves the agent running", console::DETACH_KEY_NAME));
    console::attach(&folder).map_err(|error| not_answering(target, &error))
}

pub fn stop(context: &mut Context, target: &str) -> Result<()> {
    console::stop(&running(context, target)?).map_err(|error| not_answering(target, &error))
}

fn not_answering(target: &str, error: &io::Error) -> Failure {
    Exit::Failed
        .because(format!("the run of {target} does not answer: {error}"))
        .hint("it may be just starting or ending; try again")
}

fn running(context: &mut Context, target: &str) -> Result<RunFolder> {
    context.refuse_in_workspace()?;
    runs_of(context, target)?.pop().filter(RunFolder::is_live).ok_or_else(|| {
        Exit::Denied
            .because(format!("the agent of {target} is not running"))
            .hint(format!("`lonca logs {target}` shows what it printed"))
    })
}

/// The runs of a task or a session, oldest first.
fn runs_of(context: &mut Context, target: &str) -> Result<Vec<RunFolder>> {
    let (runs, target) = (task::runs(context)?, target.trim());
    let session = target.rsplit('/').next().and_then(|id| id.parse::<SessionId>().ok());
    let folders: Vec<RunFolder> = match (session, target.parse::<TaskId>()) {
        (Some(session), _) => {
            Vec::from_iter(Some(runs.of_session(session)).filter(RunFolder::exists))
        }
        (_, Ok(id)) => {
            context.client.tasks()?.get(id).ok_or_else(|| no_task(id))?;
            let records = runs.records().into_iter().filter(|record| record.task == Some(id));
            records.map(|record| runs.of_session(record.session)).collect()
        }
        _ => {
            return Err(Exit::Usage
                .because(format!("`{target}` is neither a task nor a session"))
                .hint("`lonca task list` and `lonca session list` show them"));
        }
    };
    Some(folders).filter(|it| !it.is_empty()).ok_or_else(|| {
        Exit::Denied
            .because(format!("no agent of {target} has run here in the last 14 days"))
            .hint("only `lonca run` and `lonca work` keep an agent's output; `lonca task cancel` calls a task off")
    })
}
