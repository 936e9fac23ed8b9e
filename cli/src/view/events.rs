//! Events, in words.

use lonca_core::Line;
use lonca_daemon::event::{Event, Happening, Loss};

use crate::base::rendered::Rendered;
use crate::base::text::{indented, listed, words};

/// An event with its id, and with its session if `shows_session`.
pub fn numbered(event: &Event, shows_session: bool) -> Rendered {
    let whom = event.session.filter(|_| shows_session).map(|it| format!("{it}: "));
    Rendered::new(event, format!("{} {}{}", event.id, whom.unwrap_or_default(), describe(event)))
}

pub fn list(events: &[Event]) -> Rendered {
    let text: String = events.iter().map(|event| describe(event) + "\n").collect();
    Rendered::new((), if text.is_empty() { "nothing new" } else { &text })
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
                indented(&console::strip_ansi_codes(output.as_deref().unwrap_or_default()), 4)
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
