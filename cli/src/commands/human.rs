//! `lonca human`.

use std::path::Path;

use lonca_core::{Name, Op};
use lonca_daemon::client::Identity;
use lonca_daemon::{HumanSigner, KeyFile};
use serde_json::json;

use crate::app::App;
use crate::args::Human;
use crate::failure::{Exit, Result};
use crate::humans::{Humans, KeyPair, read_public_key};

pub fn run(app: &mut App, command: Human) -> Result {
    app.refuse_in_workspace()?;
    let humans = Humans::find()?;
    match command {
        Human::Keygen { name } => first_key(app, &name, None),
        Human::Link { name, key } => first_key(app, &name, Some(&key)),
        Human::Enroll { name, key } => {
            let (done, key) = (format!("{name} is enrolled"), read_public_key(&key)?);
            app.ask(&app.human()?, &Op::HumanEnroll { name, key }, &done)
        }
        Human::Revoke { name } => {
            let done = format!("{name} is revoked, and their waiting approvals do not count");
            app.ask(&app.human()?, &Op::HumanRevoke { name }, &done)
        }
        Human::Rotate { key } => {
            let (old, name) = (app.human()?, humans.choose(app.global.signer.as_ref())?);
            let pair = humans.add(&name, key.as_deref())?;
            let done = format!("{name} now signs with {}", pair.private.display());
            app.ask(&old, &Op::HumanRotate { key: pair.public_key()? }, &done)
        }
        Human::RecoveryKey { key, create } => {
            let human = app.human()?;
            let public =
                if create { KeyFile::create(&key)?.public()? } else { read_public_key(&key)? };
            let done = "the recovery key is set; keep its private half off this machine";
            app.ask(&human, &Op::HumanRecoveryKey { key: public }, done)
        }
        Human::Recover { with, key } => {
            let name = humans
                .choose(app.global.signer.as_ref())
                .map_err(|it| it.hint("say whose key is lost with `--as NAME`"))?;
            let recovery =
                Identity::Human { name: name.clone(), key: KeyPair::at(&with)?.signer()? };
            let pair = humans.add(&name, key.as_deref())?;
            let done = format!("{name} now signs with {}", pair.private.display());
            app.ask(&recovery, &Op::HumanRecover { key: pair.public_key()? }, &done)
        }
    }
}

fn first_key(app: &App, name: &Name, existing: Option<&Path>) -> Result {
    let humans = Humans::find()?;
    if humans.names().contains(name) {
        return Err(Exit::Trouble
            .because(format!("{name} already has a key"))
            .hint("choose another name, or change keys with `lonca human rotate`"));
    }
    let KeyPair { private, public } = humans.add(name, existing)?;
    let (private, public) = (private.to_string_lossy(), public.to_string_lossy());
    let verb = if existing.is_some() { "linked" } else { "made" };
    app.output.result(
        json!({ "name": name, "private_key": private, "public_key": public }),
        format!("{verb} a key for {name}\n  private: {private}\n  public:  {public}"),
    )
}
