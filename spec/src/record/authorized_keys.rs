//! The fields of the operations of "Authorised keys".

use serde::Deserialize;

use super::{HumanKey, fields};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Authorization {
    #[serde(deserialize_with = "fields::name")]
    pub name: String,
    pub key: HumanKey,
    pub role: Role,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    #[serde(deserialize_with = "fields::name")]
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Reader,
    Member,
    Runner,
}
