//! `lonca pull` and `lonca push`.

use crate::actions::context::Context;
use crate::actions::exchange;
use crate::actions::exchange::branch::BranchRequest;
use crate::base::failure::Result;
use crate::base::rendered::Rendered;
use crate::commands::args::{Pull, Push};
use crate::view;

pub fn pull(context: &mut Context, Pull { remote, resume }: Pull) -> Result<Rendered> {
    let pulled = exchange::pull::run(context, remote.as_deref(), resume)?;
    Ok(view::exchange::pulled(&context.audience(), &pulled))
}

pub fn push(context: &mut Context, arguments: Push) -> Result<Rendered> {
    let Push { remote, branch, change, session, no_trunk, yes, pr, forge, no_check } = arguments;
    let pushed = if branch.is_some() || pr {
        let request = BranchRequest {
            name: branch,
            changes: change,
            sessions: session,
            opens_pull_request: pr,
            forge,
            skips_checks: no_check,
        };
        exchange::branch::run(context, remote.as_deref(), &request)?
    } else {
        exchange::push::run(context, remote.as_deref(), no_trunk, yes)?
    };
    Ok(view::exchange::pushed(&context.audience(), &pushed))
}
