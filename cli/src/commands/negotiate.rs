//! `lonca negotiate`.

use std::collections::BTreeSet;

use lonca_core::{Line, Negotiation, Op, Step, SymbolId};

use crate::app::App;
use crate::args::{Answer, Negotiate, Words};
use crate::failure::Result;
use crate::output::listed;
use crate::workspace::typed_symbol;

pub fn run(app: &mut App, what: Negotiate) -> Result {
    let workspace = app.in_workspace()?;
    let (step, Words { symbols, message }, mut to) = match what {
        Negotiate::Ask(words) => (Step::Ask, words, None),
        Negotiate::Give(Answer { words, to }) => (Step::Give, words, to),
        Negotiate::Decline(Answer { words, to }) => (Step::Decline, words, to),
    };
    let symbols: BTreeSet<SymbolId> =
        symbols.iter().map(|it| typed_symbol(Some(&workspace), it)).collect::<Result<_>>()?;
    if step != Step::Ask && to.is_none() {
        let mut line =
            app.status()?.interests.into_iter().filter(|it| it.session != workspace.marker.session);
        to = line
            .find(|it| symbols.iter().any(|symbol| it.request.wants(symbol)))
            .map(|it| it.session);
    }
    let (these, whom) = (listed(&symbols), listed(to));
    let done = match step {
        Step::Ask => format!("asked for {these}; `lonca events --follow` brings the answer"),
        Step::Give => format!("handed {these} to {whom}"),
        Step::Decline => format!("told {whom} that {these} stays here"),
    };
    let op = Op::Negotiate(Negotiation { step, symbols, to, message: Line::flatten(&message) });
    app.ask(&workspace.identity(), &op, &done)
}
