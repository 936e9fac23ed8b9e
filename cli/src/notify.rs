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
use lonca_daemon::{Clock, SystemClock};
use serde_json::{Value, json};

use crate::app::App;
use crate::commands::events;
use crate::failure::{AtPath, Exit, Failure, Result};
use crate::link::Link;
use crate::output::Output;
use crate::preferences::Preferences;

/// Between looks for a new repository, or for a daemon that has gone.
const INTERVAL: Duration = Duration::from_millis(500);

/// `lonca notify`.
pub fn run(app: &App) -> Result {
    app.refuse_in_workspace()?;
    if Preferences::load()?.notify.is_none() {
        let path = Preferences::path()?;
        return Err(Exit::Usage
            .because("no command is set")
            .hint(format!("put `notify = 'COMMAND'` in {}", path.display())));
    }
    if !app.link.is_hardened() {
        let text = "the daemon runs your `notify` command by itself, so this is not needed";
        return app.output.result(json!({ "watching": false }), text);
    }
    watch(app.link.another(), SystemClock::default().wall())
}

/// Follows every repository's events from `since_ms` on.
pub fn watch(mut link: Link, since_ms: Millis) -> ! {
    link.may_start_daemon = false;
    let mut followed = BTreeSet::new();
    loop {
        let repos = link.call(&Hello { probe: false }).map(|it| it.repos).unwrap_or_default();
        for repo in repos.into_iter().filter(|repo| followed.insert(repo.clone())) {
            let link = link.another();
            thread::spawn(move || follow(&link, &repo, since_ms));
        }
        thread::sleep(INTERVAL);
    }
}

fn follow(link: &Link, repo: &Name, since_ms: Millis) -> ! {
    let mut after = 0;
    loop {
        let call = GetEvents {
            repo: repo.clone(),
            after: Some(after),
            wait_ms: Millis::default(),
            follow: true,
        };
        // Whatever cuts this short, it goes on where it was.
        let _ = link.connect().and_then(|mut client| {
            client.stream::<_, Failure>(&call, |event| {
                after = event.id;
                if event.time_ms >= since_ms && needs_a_human(&event.what) {
                    let repo = repo.clone();
                    // A command that waits for a click must not hold the next one up.
                    thread::spawn(move || {
                        tell(&repo, &event)
                            .unwrap_or_else(|it| Output::default().aside("notify", it.cause));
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
    run_command(repo, &json!(event), &events::describe(event))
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
        .ok_or_else(|| Exit::Trouble.because(format!("it ended with {status}")))
}
