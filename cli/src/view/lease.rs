//! Leases, and negotiations over them.

use std::collections::BTreeSet;

use lonca_core::{LeaseRequest, Negotiation, Op, Step, SymbolId};
use lonca_daemon::protocol::Status;
use serde_json::json;

use super::describe;
use crate::base::rendered::Rendered;
use crate::base::text::{listed, span};
use crate::client::repo::Decided;
use crate::view::advice::Audience;

pub struct Acquired {
    pub decided: Decided,
    pub request: LeaseRequest,
    /// The symbols of which trunk has a newer version than the workspace.
    pub stale: BTreeSet<SymbolId>,
}

pub fn acquired(audience: &Audience, Acquired { decided, request, stale }: &Acquired) -> Rendered {
    let mut done = format!("leased {} for {}", listed(request.symbols()), span(request.ttl_ms));
    if !stale.is_empty() {
        done += &format!(
            "\ntrunk has changed {} since this workspace's base; run `lonca sync` before editing",
            listed(stale)
        );
    }
    audience.decision(decided, json!({ "set": request.set, "stale": stale }), &done)
}

pub fn released(audience: &Audience, decided: Option<&Decided>) -> Rendered {
    match decided {
        Some(decided) => decision(audience, decided),
        None => Rendered::new(json!({ "released": [] }), "this session has no lease"),
    }
}

/// The decision on getting in line, renewing, releasing or negotiating.
pub fn decision(audience: &Audience, decided: &Decided) -> Rendered {
    let done = match &decided.op {
        Op::LeaseInterest(request) => format!("in line for {}", listed(request.symbols())),
        Op::LeaseRenew {} => "renewed this session's leases".to_owned(),
        Op::LeaseRelease { symbols } => format!("released {}", listed(symbols)),
        Op::Negotiate(Negotiation { step, symbols, to, .. }) => {
            let (these, whom) = (listed(symbols), listed(to));
            match step {
                Step::Ask => {
                    format!("asked for {these}; `lonca events --follow` brings the answer")
                }
                Step::Give => format!("handed {these} to {whom}"),
                Step::Decline => format!("told {whom} that {these} stays here"),
            }
        }
        other => describe::op(other),
    };
    audience.decision(decided, json!({}), &done)
}

pub fn list(status: &Status) -> Rendered {
    let lines = describe::leases(status);
    Rendered::new(
        describe::leases_json(status),
        if lines.is_empty() { "no leases" } else { &lines },
    )
}
