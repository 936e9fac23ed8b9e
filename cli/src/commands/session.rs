//! `lonca session` and `lonca cap`.

use lonca_core::{Op, SessionId};

use super::ask;
use crate::actions::context::Context;
use crate::actions::open_session::SessionTerms;
use crate::base::failure::{Exit, Result};
use crate::base::rendered::Rendered;
use crate::commands::args::{Cap, LimitFlags, Session, StartSession, Terms};
use crate::{actions, view};

pub fn run(context: &mut Context, command: Session) -> Result<Rendered> {
    let audience = context.audience();
    match command {
        Session::Start(arguments) => {
            let StartSession { agent, harness, harness_sandbox, resume, terms } = *arguments;
            let opened = actions::session::start(
                context,
                agent,
                harness,
                harness_sandbox,
                resume.as_deref(),
                terms.into(),
            )?;
            Ok(view::session::opened(&audience, &opened))
        }
        Session::List => Ok(view::session::list(&context.client.status()?)),
        Session::Show { session } => {
            Ok(view::session::history(&audience, &actions::history::session(context, session)?))
        }
        Session::End { session } => end(context, session),
    }
}

pub fn cap(context: &mut Context, command: Cap) -> Result<Rendered> {
    match command {
        Cap::Attenuate(terms) => {
            let opened = actions::session::attenuate(context, (*terms).into())?;
            Ok(view::session::opened(&context.audience(), &opened))
        }
        Cap::Revoke { session } => {
            let done = format!("revoked {session} and its descendants; their workspaces are kept");
            ask(context, &context.agent_or_human()?, Op::CapRevoke { session }, &done)
        }
    }
}

fn end(context: &mut Context, session: Option<SessionId>) -> Result<Rendered> {
    let own = context.workspace.as_ref().map(|workspace| workspace.marker.session);
    let session = session.or(own).ok_or_else(|| {
        Exit::Usage
            .because("outside a workspace, name the session to end")
            .hint("`lonca session list` shows them")
    })?;
    ask(
        context,
        &context.agent_or_human()?,
        Op::SessionEnd { session },
        &format!("ended {session}"),
    )
}

impl From<Terms> for SessionTerms {
    fn from(Terms { task, limits, workspace }: Terms) -> Self {
        Self { task, workspace, ..limits.into() }
    }
}

impl From<LimitFlags> for SessionTerms {
    fn from(flags: LimitFlags) -> Self {
        let LimitFlags { paths, symbols, ops, max_files, max_lines, rate, hold, ttl } = flags;
        Self { paths, symbols, ops, max_files, max_lines, rate, hold, ttl, ..Self::default() }
    }
}
