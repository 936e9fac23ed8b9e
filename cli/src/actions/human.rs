//! Making and replacing humans' keys.

use std::path::Path;

use lonca_core::{Name, Op};
use lonca_daemon::client::Identity;
use lonca_daemon::{HumanSigner, KeyFile};

use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::client::human_keys::{HumanKeys, KeyPair, read_public_key};
use crate::client::repo::Decided;

/// Makes a key, or links to the SSH key at `existing`.
pub fn first_key(name: &Name, existing: Option<&Path>) -> Result<KeyPair> {
    let humans = HumanKeys::find()?;
    if humans.names().contains(name) {
        return Err(Exit::Failed
            .because(format!("{name} already has a key"))
            .hint("choose another name, or change keys with `lonca human rotate`"));
    }
    humans.add(name, existing)
}

/// A new key of a human's, and the decision on enrolling it.
pub struct Replaced {
    pub name: Name,
    pub pair: KeyPair,
    pub decided: Decided,
}

pub fn rotate(context: &mut Context, key: Option<&Path>) -> Result<Replaced> {
    let humans = HumanKeys::find()?;
    let (old, name) = (context.human()?, humans.choose(context.selection.signer.as_ref())?);
    let pair = humans.add(&name, key)?;
    let decided = context.ask(&old, Op::HumanRotate { key: pair.public_key()? })?;
    Ok(Replaced { name, pair, decided })
}

pub fn recover(context: &mut Context, with: &Path, key: Option<&Path>) -> Result<Replaced> {
    let humans = HumanKeys::find()?;
    let name = humans
        .choose(context.selection.signer.as_ref())
        .map_err(|it| it.hint("say whose key is lost with `--as NAME`"))?;
    let recovery = Identity::Human { name: name.clone(), key: KeyPair::at(with)?.signer()? };
    let pair = humans.add(&name, key)?;
    let decided = context.ask(&recovery, Op::HumanRecover { key: pair.public_key()? })?;
    Ok(Replaced { name, pair, decided })
}

pub fn set_recovery_key(context: &mut Context, file: &Path, create: bool) -> Result<Decided> {
    let human = context.human()?;
    let key = if create { KeyFile::create(file)?.public()? } else { read_public_key(file)? };
    context.ask(&human, Op::HumanRecoveryKey { key })
}
