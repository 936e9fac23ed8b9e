//! `lonca lease` and `lonca negotiate`.

use lonca_core::Step;

use crate::actions;
use crate::actions::context::Context;
use crate::actions::lease::{self, WantedLeases};
use crate::base::failure::Result;
use crate::base::rendered::Rendered;
use crate::commands::args::{Answer, Lease, Negotiate, Wanted, Words};
use crate::view;

pub fn run(context: &mut Context, command: Lease) -> Result<Rendered> {
    let audience = context.audience();
    Ok(match command {
        Lease::Acquire { wanted, wait } => {
            view::lease::acquired(&audience, &lease::acquire(context, &wanted.into(), wait)?)
        }
        Lease::Interest(wanted) => {
            view::lease::decision(&audience, &lease::interest(context, &wanted.into())?)
        }
        Lease::Renew => view::lease::decision(&audience, &lease::renew(context)?),
        Lease::Release { symbols } => {
            view::lease::released(&audience, lease::release(context, &symbols)?.as_ref())
        }
        Lease::List => view::lease::list(&context.client.status()?),
    })
}

pub fn negotiate(context: &mut Context, command: Negotiate) -> Result<Rendered> {
    let (step, Words { symbols, message }, to) = match command {
        Negotiate::Ask(words) => (Step::Ask, words, None),
        Negotiate::Give(Answer { words, to }) => (Step::Give, words, to),
        Negotiate::Decline(Answer { words, to }) => (Step::Decline, words, to),
    };
    let decided = actions::negotiate::run(context, step, &symbols, &message, to)?;
    Ok(view::lease::decision(&context.audience(), &decided))
}

impl From<Wanted> for WantedLeases {
    fn from(Wanted { symbols, intent, ttl }: Wanted) -> Self {
        Self { symbols, intent, ttl }
    }
}
