//! `lonca events`.

use std::time::Duration;

use lonca_core::{Line, Millis};
use lonca_daemon::event::{Event, Happening, Loss};
use lonca_daemon::protocol::GetEvents;
use lonca_daemon::{Error, ErrorKind};

use crate::app::App;
use crate::failure::{Exit, Result};
use crate::output::{indented, listed, words};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

pub fn run(app: &mut App, mut after: u64, follow: bool) -> Result {
    let (repo, output, shows_whom) = (app.repo()?, app.output.clone(), app.workspace.is_none());
    loop {
        let call = GetEvents {
            repo: repo.clone(),
            after: Some(after),
            wait_ms: Millis::default(),
            follow,
        };
        let sent = app.link.client().map(|client| {
            client.stream(&call, |event| {
                after = event.id;
                let whom = event.session.filter(|_| shows_whom).map(|it| format!("{it}: "));
                let text = format!("{} {}{}", event.id, whom.unwrap_or_default(), describe(&event));
                output
                    .result(&event, text)
                    .map(drop)
                    .map_err(|it| ErrorKind::Failed.error(it.cause))
            })
        });
        match sent {
            // It outlasts a restart of the daemon, but does not bring one about.
            Ok(Err(Error { kind: ErrorKind::Unavailable, .. })) | Err(_)
                if follow && !app.link.may_start_daemon => {}
            Ok(Err(Error { kind: ErrorKind::Unavailable, .. })) if follow => {
                app.link.may_start_daemon = false
            }
            sent => {
                sent??;
                // They have been shown.
                news(app);
                return Ok(Exit::Done);
            }
        }
        app.link = app.link.another();
        std::thread::sleep(RECONNECT_INTERVAL);
    }
}

/// The events that the session has not been handed yet; if there are none, the first to come in `patience`.
pub fn unread(app: &mut App, patience: Duration) -> Result<Vec<Event>> {
    let (call, mut events) = (
        GetEvents { repo: app.repo()?, after: None, wait_ms: patience.into(), follow: false },
        Vec::new(),
    );
    app.link.retrying(|client| {
        client.stream(&call, |event| {
            events.push(event);
            Ok(())
        })
    })?;
    Ok(events)
}

/// What an agent should hear of at once. A failure to ask must not spoil the command that it rides on.
pub fn news(app: &mut App) -> Vec<String> {
    let events = unread(app, Duration::ZERO).unwrap_or_default();
    events.iter().filter(|event| event.what.is_news()).map(describe).collect()
}

pub fn describe(event: &Event) -> String {
    let saying = |message: &Line| {
        if message.as_str().is_empty() { String::new() } else { format!(" ({message})") }
    };
    match &event.what {
        Happening::Pending { request, reasons } => {
            format!("#{request} waits for a human: {}", listed(reasons))
        }
        Happening::Approved { request } => format!("#{request} was approved, and has taken effect"),
        Happening::Rejected { request, message } => format!("#{request} was rejected: {message}"),
        Happening::Landed { change, commit, checked } => {
            format!(
                "change {change} landed as {commit}, {}",
                if *checked { "green" } else { "unchecked" }
            )
        }
        Happening::Failed { request, reasons, output, .. } => {
            format!(
                "#{request} failed: {}\n{}",
                listed(reasons),
                indented(output.as_deref().unwrap_or_default(), 4)
            )
        }
        Happening::Held { change } => format!("change {change} is held until trunk is green"),
        Happening::Withdrawn { change } => format!("a human withdrew change {change}"),
        Happening::LeaseFree { symbols } => {
            format!("it is this session's turn for {}", listed(symbols))
        }
        Happening::LeaseLost { symbols, cause } => {
            let cause = match cause {
                Loss::Expired => "the session was silent for too long",
                Loss::Contended => "another session had waited long enough",
                Loss::Released => "a human freed it",
            };
            format!("lost the lease on {}: {cause}. The edits are kept", listed(symbols))
        }
        Happening::LeaseWanted { symbols, by, message } => format!(
            "{by} waits for {}{}. Finish, or answer with `lonca negotiate give {0}` or `decline`",
            words(symbols),
            saying(message)
        ),
        Happening::LeaseGiven { symbols, by, message } => {
            format!("{by} handed over {}{}", listed(symbols), saying(message))
        }
        Happening::LeaseDeclined { symbols, by, message } => {
            format!("{by} keeps {} for now{}", listed(symbols), saying(message))
        }
        Happening::SignatureChanged { change, changed, symbols } => format!(
            "change {change} altered or deleted {}, which {} may use; `lonca sync` brings it in",
            listed(changed),
            listed(symbols)
        ),
        Happening::Unmediated { name, frozen } => format!(
            "somebody else moved {name}, and {}",
            if *frozen { "the repository is frozen" } else { "it was put back" }
        ),
        Happening::SessionEnded { revoked: true } => "the session was revoked".to_owned(),
        Happening::SessionEnded { revoked: false } => "the session was ended".to_owned(),
    }
}
