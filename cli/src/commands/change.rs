//! The commands that make, show and take back changes.

use lonca_core::Seq;

use crate::actions::context::Context;
use crate::actions::propose::ProposalRequest;
use crate::base::failure::{Exit, Result};
use crate::base::rendered::Rendered;
use crate::commands::args::{Propose, Revert};
use crate::{actions, view};

pub fn show(context: &mut Context, id: Seq, wait: bool) -> Result<Rendered> {
    let (change, diff) = (context.change(id, wait)?, context.client.diff(id)?);
    let exit = if wait { view::change::exit(&change.fate) } else { Exit::Done };
    Ok(view::change::full(&context.audience(), id, &change, &diff).with_exit(exit))
}

pub fn withdraw(context: &mut Context, change: Option<Seq>) -> Result<Rendered> {
    let (change, decided) = actions::change::withdraw(context, change)?;
    Ok(view::change::withdrawn(&context.audience(), change, &decided))
}

pub fn propose(
    context: &mut Context,
    Propose { intent, edits, adds, deletes, auto, wait }: Propose,
) -> Result<Rendered> {
    let request = ProposalRequest { intent, edits, adds, deletes, auto, wait };
    let proposed = actions::propose::run(context, &request)?;
    Ok(view::workspace::proposed(&context.audience(), &proposed))
}

pub fn undo(context: &mut Context, seq: Seq, wait: bool) -> Result<Rendered> {
    let undone = actions::undo::run(context, seq, wait)?;
    Ok(view::undo::render(&context.audience(), &undone))
}

pub fn revert(
    context: &mut Context,
    Revert { session, agent, yes, wait }: Revert,
) -> Result<Rendered> {
    let undone = actions::undo::revert(context, session, agent.as_ref(), yes, wait)?;
    Ok(view::undo::render(&context.audience(), &undone))
}
