//! The end of a run.

use lonca_core::{Line, Millis, Op};
use lonca_daemon::event::Happening;
use lonca_daemon::protocol::GetEvents;

use super::AgentRun;
use crate::actions::context::Context;
use crate::actions::unlanded;
use crate::base::failure::Result;
use crate::client::repo::waiting_change;
use crate::view::run::RunSummary;

impl AgentRun {
    /// Ends the session, and returns what it leaves.
    pub(super) fn end(
        mut self,
        context: &mut Context,
        tainted_by: Option<Line>,
    ) -> Result<RunSummary> {
        // Even if the daemon is gone. If this fails, `work_in` tries again and says why.
        let _ = self.sandbox.copy_back(&mut self.workspace);
        let (session, mut status) = (self.grant.session, context.client.status_of_all()?);
        if status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms)) {
            context.submit(&self.workspace.identity(), &Op::SessionEnd { session })?;
            status = context.client.status_of_all()?;
        }
        let mut landed = Vec::new();
        let call = GetEvents {
            repo: context.client.repo()?,
            after: Some(0),
            wait_ms: Millis::default(),
            follow: false,
        };
        for event in context.client.items(&call)? {
            if let (Happening::Landed { change, .. }, true) =
                (&event.what, event.session == Some(session))
            {
                landed.push((*change, event));
            }
        }
        let last = status
            .sessions
            .get(&session)
            .and_then(|it| it.proposed)
            .filter(|it| landed.iter().all(|(change, _)| change != it));
        let last = last.map(|seq| context.change(seq, false)).transpose()?;
        let unlanded = unlanded::work_in(context, &self.sandbox, &mut self.workspace, &status);
        let program = self.command.program_name();
        let waiting = waiting_change(&status, session);
        Ok(RunSummary {
            session,
            workspace: self.workspace.root,
            program,
            has_harness: self.command.adapter().is_some(),
            landed,
            last,
            waiting,
            unlanded,
            tainted_by,
        })
    }
}
