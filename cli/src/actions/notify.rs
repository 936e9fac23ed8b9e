//! Runs the human's `notify` command. What agents wrote reaches it in its environment and on its
//! input, and never in the command's own text.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use lonca_core::{Line, Millis, Name, printable_json};
use lonca_daemon::event::{Event, Happening};
use lonca_daemon::protocol::{GetEvents, Hello};
use serde_json::{Value, json};

use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::preferences::Preferences;
use crate::client::connection::Connection;
use crate::view;

/// Between looks for a new repository, or for a daemon that has gone.
const INTERVAL: Duration = Duration::from_millis(500);

/// Follows every repository's events from `since_ms` on. `on_failure` hears of a command that
/// failed.
pub fn watch(mut connection: Connection, since_ms: Millis, on_failure: fn(Failure)) -> ! {
    connection.may_start_daemon = false;
    let mut followed = BTreeSet::new();
    loop {
        let repos = connection.call(&Hello { probe: false }).map(|it| it.repos).unwrap_or_default();
        for repo in repos.into_iter().filter(|repo| followed.insert(repo.clone())) {
            let connection = connection.another();
            thread::spawn(move || follow(&connection, &repo, since_ms, on_failure));
        }
        thread::sleep(INTERVAL);
    }
}

fn follow(connection: &Connection, repo: &Name, since_ms: Millis, on_failure: fn(Failure)) -> ! {
    let mut after = 0;
    loop {
        let call = GetEvents {
            repo: repo.clone(),
            after: Some(after),
            wait_ms: Millis::default(),
            follow: true,
        };
        // After any error, the next round resumes from the last event.
        let _ = connection.connect().and_then(|mut client| {
            client.stream::<_, Failure>(&call, |event| {
                after = event.id;
                if event.time_ms >= since_ms && needs_a_human(&event.what) {
                    let repo = repo.clone();
                    // A command that waits for a click must not delay the next one.
                    thread::spawn(move || {
                        tell(&repo, &event).unwrap_or_else(on_failure);
                    });
                }
                Ok(())
            })
        });
        thread::sleep(INTERVAL);
    }
}

fn needs_a_human(what: &Happening) -> bool {
    matches!(
        what,
        Happening::Pending { .. }
            | Happening::Failed { .. }
            | Happening::Held { .. }
            | Happening::LeaseWanted { .. }
            | Happening::Unmediated { .. }
    )
}

fn tell(repo: &Name, event: &Event) -> Result<()> {
    run_command(repo, &json!(event), &view::events::describe(event))
}

/// Runs the command, if one is set, about the event `value`.
pub fn run_command(repo: &Name, value: &Value, message: &str) -> Result<()> {
    let Some(command) = Preferences::load()?.notify else { return Ok(()) };
    let mut child = Command::new("/bin/sh")
        .args(["-c", &command])
        .env("LONCA_REPO", repo.as_str())
        .env("LONCA_EVENT", value.get("event").and_then(|it| it.as_str()).unwrap_or_default())
        .env("LONCA_MESSAGE", Line::flatten(message.lines().next().unwrap_or_default()).as_str())
        .stdin(Stdio::piped())
        .spawn()
        .at("sh".as_ref())?;
    // A command need not read it.
    let _ = child.stdin.take().map(|mut input| writeln!(input, "{}", printable_json(value)));
    let status = child.wait().at("sh".as_ref())?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| Exit::Failed.because(format!("it ended with {status}")))
}
