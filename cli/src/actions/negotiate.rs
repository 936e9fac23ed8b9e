//! Asking another agent for its leases, and answering one that asks.

use std::collections::BTreeSet;

use lonca_core::{Line, Negotiation, Op, SessionId, Step, SymbolId};

use crate::actions::context::Context;
use crate::actions::lease::symbol_or_name;
use crate::base::failure::Result;
use crate::client::repo::Decided;

/// An answer without `to` goes to the first session in line.
pub fn run(
    context: &mut Context,
    step: Step,
    symbols: &[String],
    message: &str,
    mut to: Option<SessionId>,
) -> Result<Decided> {
    let workspace = context.in_workspace()?;
    let symbols: BTreeSet<SymbolId> =
        symbols.iter().map(|it| symbol_or_name(context, &workspace, it)).collect::<Result<_>>()?;
    if step != Step::Ask && to.is_none() {
        let mut line = context
            .client
            .status()?
            .interests
            .into_iter()
            .filter(|it| it.session != workspace.marker.session);
        to = line
            .find(|it| symbols.iter().any(|symbol| it.request.wants(symbol)))
            .map(|it| it.session);
    }

    let op = Op::Negotiate(Negotiation { step, symbols, to, message: Line::flatten(message) });
    context.ask(&workspace.identity(), op)
}
