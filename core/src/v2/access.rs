//! The keys that a server lets in, each with its role.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::steps::Case;
use crate::{Findings, HumanKey, Name, Reason, State};

/// What the holder of a key may do on a server.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, Serialize, Deserialize, Encode, Decode,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Read the repository and its log.
    Reader,
    /// Also send requests, each of which needs its own credential.
    Member,
    /// Run checks, and sign what they did.
    Runner,
}

/// A key that a human has authorised.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[non_exhaustive]
pub struct AuthorizedKey {
    /// The key.
    pub key: HumanKey,
    /// What it is for.
    pub role: Role,
}

impl State {
    /// The authorised keys, by the name that each was given.
    pub fn authorized_keys(&self) -> &BTreeMap<Name, AuthorizedKey> {
        &self.authorized_keys
    }

    /// The name and the role of `key`, if it is authorised.
    pub fn role_of(&self, key: &HumanKey) -> Option<(&Name, Role)> {
        let found = self.authorized_keys.iter().find(|(_, it)| it.key == *key);
        found.map(|(name, it)| (name, it.role))
    }
}

/// A key under two names would keep its access when one of them is revoked.
pub(super) fn check_authorize(case: &Case, name: &Name, key: &HumanKey, found: &mut Findings) {
    if let Some((holder, _)) = case.state.role_of(key) {
        found.deny_if(holder != name, Reason::KeyInUse(holder.clone()));
    }
}

pub(super) fn check_revoke(case: &Case, name: &Name, found: &mut Findings) {
    found.deny_if(!case.state.authorized_keys.contains_key(name), Reason::NoSuchKey(name.clone()));
}

pub(super) fn authorize(state: &mut State, name: &Name, key: &HumanKey, role: Role) {
    state.authorized_keys.insert(name.clone(), AuthorizedKey { key: key.clone(), role });
}
