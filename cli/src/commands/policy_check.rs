//! Tries a policy out on the log.

use std::fmt;

use lonca_core::policy::Problem;
use lonca_core::{Actor, Decision, Lockout, Policy, Seq, decide, lockouts};
use serde::Serialize;

use crate::app::App;
use crate::failure::Result;
use crate::output::listed;

/// What a policy would have decided differently, and what is doubtful about it.
#[derive(Serialize)]
pub struct Trial {
    entries: u64,
    differences: Vec<Difference>,
    lockouts: Vec<Lockout>,
    warnings: Vec<Problem>,
}

#[derive(Serialize)]
struct Difference {
    seq: Seq,
    op: String,
    actor: Actor,
    was: Decision,
    would: Decision,
}

impl Trial {
    /// Decides each entry alone, on the state that the log really had before it.
    pub fn run(app: &mut App, policy: &Policy) -> Result<Self> {
        let mut differences = Vec::new();
        let state = app.replay(None, |state, record| {
            let entry = record.entry();
            let would =
                decide(state, &entry.actor, &entry.op, entry.human.as_ref(), &entry.ctx(policy));
            if would != entry.decision {
                let (actor, was) = (entry.actor.clone(), entry.decision.clone());
                differences.push(Difference {
                    seq: entry.seq,
                    op: entry.op.name(),
                    actor,
                    was,
                    would,
                });
            }
        })?;
        Ok(Self {
            entries: state.next_seq().get(),
            differences,
            lockouts: lockouts(&state, policy),
            warnings: policy.lint(lonca_spec::CEDAR_SCHEMA),
        })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Difference { seq, op, actor, was, would } in &self.differences {
            writeln!(f, "{seq} {op} {actor}\n  was {was}\n  would {would}")?;
        }
        writeln!(
            f,
            "{} of {} entries would be decided differently",
            self.differences.len(),
            self.entries
        )?;
        for Lockout { human, action, reasons } in &self.lockouts {
            writeln!(
                f,
                "warning: human:{human} could no longer request {action} ({})",
                listed(reasons)
            )?;
        }
        self.warnings.iter().try_for_each(|problem| writeln!(f, "warning: {problem}"))
    }
}
