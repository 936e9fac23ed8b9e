//! A team's server: its keys and slots, and joining it.

use std::path::{Path, PathBuf};

use lonca_core::{Name, ObjectId};
use lonca_daemon::protocol::ServerStatus;
use serde_json::json;

use super::advice::Audience;
use crate::base::rendered::Rendered;
use crate::base::text::indented;
use crate::client::repo::Decided;
use crate::client::server::Server;

pub struct Joined {
    pub server: Server,
    pub trunk: ObjectId,
    pub checkout: Option<PathBuf>,
    /// The enrolled human whose key is on this machine.
    pub signs_as: Option<Name>,
}

pub enum Moved {
    Done {
        server: Server,
        entries: u64,
    },
    /// A step was denied, or waits for a human.
    Unfinished(Box<Decided>),
}

pub fn initialised(file: &Path) -> Rendered {
    let file = file.display().to_string();
    let text = format!(
        "the daemon now keeps a line in {file} for each key that has a role\n\
         next: `lonca server authorize NAME --key FILE.pub`"
    );
    Rendered::new(json!({ "authorized_keys": file }), text)
}

pub fn joined(Joined { server, trunk, checkout, signs_as }: &Joined) -> Rendered {
    let mut text = format!("{} is on {server}, with trunk at {trunk}\n", server.repo);
    text.extend(checkout.iter().map(|root| format!("your checkout is {}\n", root.display())));
    text += &match signs_as {
        Some(name) => format!("you sign as {name}"),
        None => "next: to start agents and to review, run `lonca human keygen NAME`, and have a \
                 teammate run `lonca human enroll` with its public key"
            .to_owned(),
    };
    let checkout = checkout.as_ref().map(|root| root.to_string_lossy());
    let repo = &server.repo;
    let value = json!({ "repo": repo, "server": server, "trunk": trunk, "checkout": checkout, "signs_as": signs_as });
    Rendered::new(value, text)
}

pub fn moved(audience: &Audience, moved: &Moved) -> Rendered {
    match moved {
        Moved::Done { server, entries } => Rendered::new(
            json!({ "server": server, "entries": entries }),
            format!(
                "{} is now on {server}, with {entries} entries; a frozen copy stays here\n\
                 next: `lonca check` tries the checks there, and `lonca server authorize` lets \
                 teammates in",
                server.repo
            ),
        ),
        Moved::Unfinished(decided) => {
            let mut refusal = audience.refusal(decided);
            refusal.text = format!("{}\nthen run this command again", refusal.text.trim_end());
            refusal
        }
    }
}

pub fn status(status: &ServerStatus, entries: u64) -> Rendered {
    let ServerStatus { keys, takes_ssh, slots, replicated, problems, .. } = status;
    let mut text = match takes_ssh {
        true => "ssh:     `sshd` lets these keys in\n",
        false if problems.contains_key("server.toml") => "",
        false => "ssh:     off, until `lonca server init` is run on the daemon's machine\n",
    }
    .to_owned();
    for (name, it) in keys {
        text += &format!("key:     {name}, a {}: {}\n", it.role, it.key);
    }
    for slot in slots {
        let place = slot.runner.as_ref().map(|name| format!("the runner {name}"));
        let (place, work) = (
            place.unwrap_or("the daemon's machine".to_owned()),
            if slot.is_busy { "checking" } else { "idle" },
        );
        text += &format!("slot:    {place}, {work}\n");
    }
    text.extend(slots.is_empty().then_some("slot:    none, so changes wait for a runner\n"));
    text.extend(replicated.map(|count| format!("replica: has {count} of {entries} entries\n")));
    for (subject, problem) in problems {
        text += &format!("problem: {subject}:\n{}\n", indented(problem.trim_end(), 2).trim_end());
    }
    Rendered::new(status, text).denied_if(!problems.is_empty())
}
