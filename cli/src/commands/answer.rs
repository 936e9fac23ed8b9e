//! `lonca approve` and `lonca reject`.

use lonca_core::{Reason, Seq};
use serde_json::json;

use crate::actions::context::Context;
use crate::actions::review::Approval;
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::{actions, view};

pub fn approve(context: &mut Context, output: &Output, seqs: &[Seq], wait: bool) -> Result {
    let ((approvals, asked), audience) =
        (actions::review::approve(context, seqs)?, context.audience());
    let mut exit = Exit::Done;
    for Approval { request, is_change, decided } in approvals {
        let approved = |done: String| audience.decision(&decided, json!({}), &done);
        let rendered = match decided.receipt.decision.reasons.as_slice() {
            [Reason::Released] if is_change => view::change::submitted(
                &audience,
                &actions::change::follow(context, decided, request, wait)?,
            ),
            [Reason::ApprovalsLeft(left)] => {
                approved(format!("approved {request}; {left} more to go"))
            }
            _ => approved(format!("approved {request}, and it has taken effect")),
        };
        exit = exit.max(output.print(rendered)?);
    }
    asked.map(|()| exit)
}

pub fn reject(context: &mut Context, seq: Seq, message: &str) -> Result<Rendered> {
    let decided = actions::review::reject(context, seq, message)?;
    Ok(context.audience().decision(&decided, json!({}), &format!("rejected {seq}")))
}
