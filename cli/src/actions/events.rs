//! What has happened to a session, or to all of them.

use std::time::Duration;

use lonca_core::Millis;
use lonca_daemon::event::{Event, Happening};
use lonca_daemon::protocol::GetEvents;
use lonca_daemon::{Error, ErrorKind};

use crate::actions::context::Context;
use crate::base::failure::Result;
use crate::view;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

/// Hands `visit` each event after `after`. With `follow`, it goes on as new ones happen.
pub fn stream(
    context: &mut Context,
    mut after: u64,
    follow: bool,
    mut visit: impl FnMut(&Event) -> Result<()>,
) -> Result<()> {
    let repo = context.client.repo()?;
    context.client.connection.is_patient = follow;
    loop {
        let call = GetEvents {
            repo: repo.clone(),
            after: Some(after),
            wait_ms: Millis::default(),
            follow,
        };
        let sent = context.client.connection.client().map(|client| {
            client.stream(&call, |event| {
                after = event.id;
                visit(&event).map_err(|it| ErrorKind::Failed.error(it.cause))
            })
        });
        match sent {
            // Following survives a restart of the daemon, but never starts one.
            Err(failure) if context.client.connection.server().is_some() => return Err(failure),
            Ok(Err(Error { kind: ErrorKind::Unavailable, .. })) | Err(_)
                if follow && !context.client.connection.may_start_daemon => {}
            Ok(Err(Error { kind: ErrorKind::Unavailable, .. })) if follow => {
                context.client.connection.may_start_daemon = false
            }
            sent => {
                sent??;
                // Mark them as read, so that they are not shown again as news.
                news(context);
                return Ok(());
            }
        }
        context.client.connection = context.client.connection.another();
        std::thread::sleep(RECONNECT_INTERVAL);
    }
}

/// The unread events that an agent should see at once. Errors are ignored, so that they cannot fail
/// the command that ran before.
pub fn news(context: &mut Context) -> Vec<String> {
    let events = context.client.unread_events(Duration::ZERO).unwrap_or_default();
    let own = context.workspace.as_ref().map(|it| it.marker.session);
    // A resumed agent would take the end of the earlier session for its own.
    let is_stale =
        |it: &&Event| matches!(it.what, Happening::SessionEnded { .. }) && it.session != own;
    events
        .iter()
        .filter(|it| it.what.is_news() && !is_stale(it))
        .map(view::events::describe)
        .collect()
}

/// After a command in a workspace that reached the daemon, passes on the session's news.
pub fn report_news(context: &mut Context) {
    if context.workspace.is_some() && context.client.connection.is_connected() {
        for news in news(context) {
            context.reporter.notice("news", news);
        }
    }
}
