//! Finding what is wrong with the daemon, the harnesses and each repository.

mod harnesses;
mod repository;

use lonca_daemon::protocol::{Greeting, Hello};

use crate::actions::context::Context;
use crate::agent::sandbox::fallback;
use crate::base::failure::Result;
use crate::base::preferences::Preferences;
use crate::client::hardened;
use crate::git::checkout::imported_as;
use crate::view::doctor::{Finding, Level};

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, topic: &str, level: Level, text: impl ToString, remedy: &str) {
        let remedy = (level != Level::Ok).then(|| remedy.to_owned());
        self.0.push(Finding { topic: topic.to_owned(), level, text: text.to_string(), remedy });
    }
}

pub fn run(context: &mut Context) -> Result<Vec<Finding>> {
    context.refuse_in_workspace()?;
    let mut found = Findings::default();
    let greeted = context.client.names().and_then(|names| {
        // The daemon that is described is the one that commands here would talk to.
        let here = imported_as(".".as_ref()).or(names.first().cloned());
        here.map(|repo| context.client.use_repo(repo)).transpose()?;
        Ok((names, context.client.call(&Hello { probe: true })?))
    });
    match greeted {
        Ok((names, greeting)) => {
            daemon(&greeting, &mut found);
            for repo in &names {
                repository::examine(context, repo, &mut found);
            }
        }
        Err(failure) => {
            let remedy =
                failure.hint.unwrap_or("`lonca daemon` runs it in the foreground".to_owned());
            found.add("daemon", Level::Failure, failure.cause, &remedy);
        }
    }
    harnesses::examine(context, &mut found);
    if let Err(failure) = Preferences::load() {
        found.add("settings", Level::Failure, failure.cause.trim_end(), "correct that line");
    }

    Ok(found.0)
}

fn daemon(Greeting { version, pid, is_hardened, no_sandbox, .. }: &Greeting, found: &mut Findings) {
    found.add("daemon", Level::Ok, format!("version {version}, process {pid}"), "");
    let (name, meaning) = hardened::mode(*is_hardened);
    let level = if *is_hardened { Level::Ok } else { Level::Warning };
    let remedy = "start agents with `lonca run`, or harden it with `sudo lonca daemon install`";
    found.add("mode", level, format!("{name}: {meaning}"), remedy);
    for (whose, cause) in [("checks", no_sandbox.as_deref()), ("agents", fallback::cause())] {
        match cause {
            None => found.add("sandbox", Level::Ok, format!("bubblewrap works for {whose}"), ""),
            Some(cause) => {
                found.add("sandbox", Level::Failure, format!("{whose} have none"), cause)
            }
        }
    }
}
