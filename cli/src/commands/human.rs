//! `lonca human`.

use std::path::Path;

use lonca_core::{Name, Op};
use serde_json::json;

use super::ask;
use crate::actions::context::Context;
use crate::actions::human::{self, Replaced};
use crate::base::failure::Result;
use crate::base::rendered::Rendered;
use crate::client::human_keys::{KeyPair, read_public_key};
use crate::commands::args::Human;

pub fn run(context: &mut Context, command: Human) -> Result<Rendered> {
    context.refuse_in_workspace()?;

    match command {
        Human::Keygen { name } => first_key(&name, None),
        Human::Link { name, key } => first_key(&name, Some(&key)),
        Human::Enroll { name, key } => {
            let (done, key) = (format!("{name} is enrolled"), read_public_key(&key)?);
            ask(context, &context.human()?, Op::HumanEnroll { name, key }, &done)
        }
        Human::Revoke { name } => {
            let done = format!("{name} is revoked, and their waiting approvals do not count");
            ask(context, &context.human()?, Op::HumanRevoke { name }, &done)
        }
        Human::Rotate { key } => {
            human::rotate(context, key.as_deref()).map(|it| replaced(context, &it))
        }
        Human::RecoveryKey { key, create } => {
            let decided = human::set_recovery_key(context, &key, create)?;
            let done = "the recovery key is set; keep its private half off this machine";
            Ok(context.audience().decision(&decided, json!({}), done))
        }
        Human::Recover { with, key } => {
            human::recover(context, &with, key.as_deref()).map(|it| replaced(context, &it))
        }
    }
}

fn first_key(name: &Name, existing: Option<&Path>) -> Result<Rendered> {
    let KeyPair { private, public } = human::first_key(name, existing)?;
    let (private, public) = (private.to_string_lossy(), public.to_string_lossy());
    let verb = if existing.is_some() { "linked" } else { "made" };
    Ok(Rendered::new(
        json!({ "name": name, "private_key": private, "public_key": public }),
        format!("{verb} a key for {name}\n  private: {private}\n  public:  {public}"),
    ))
}

fn replaced(context: &Context, Replaced { name, pair, decided }: &Replaced) -> Rendered {
    context.audience().decision(
        decided,
        json!({}),
        &format!("{name} now signs with {}", pair.private.display()),
    )
}
