//! `lonca undo`.

use lonca_core::{Op, PolicyUpdate, Seq};

use super::policy;
use crate::app::App;
use crate::failure::{Exit, Result};

pub fn run(app: &mut App, seq: Seq) -> Result {
    app.refuse_in_workspace()?;
    let (mut op, mut replaced) = (None, None);
    let state = app.replay(None, |state, record| {
        if record.entry().seq == seq {
            op = Some(record.entry().op.clone());
            replaced = Some(state.policy().files().clone());
        }
    })?;
    match (op, replaced) {
        // An update takes effect only if it names the policy in force, so that is the one it replaced.
        (Some(Op::PolicyUpdate(_)), Some(files)) if state.policy_seq() == seq => {
            policy::update(app, PolicyUpdate { files, replaces: seq, force: false })
        }
        (Some(Op::PolicyUpdate(_)), _) => Err(Exit::Denied
            .because(format!(
                "the policy in force is that of entry {}, not of {seq}",
                state.policy_seq()
            ))
            .hint("only the last update can be undone; `lonca policy edit` changes anything else")),
        (Some(other), _) => Err(Exit::Usage
            .because(format!("entry {seq} is a {}, which cannot be undone", other.name()))),
        (None, _) => Err(Exit::Trouble
            .because(format!("there is no entry {seq}"))
            .hint("`lonca log` lists them")),
    }
}
