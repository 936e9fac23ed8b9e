//! What a reason says of a credential that a change adds.

use std::fmt;

use serde::Deserialize;

use super::{Path, is_name};

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Secret {
    pub path: Path,
    kind: String,
}

impl TryFrom<String> for Secret {
    type Error = String;

    fn try_from(spelling: String) -> Result<Self, String> {
        match spelling.rsplit_once(':') {
            Some((path, kind)) if !path.is_empty() && is_name(kind) => {
                Ok(Self { path: Path(path.to_owned()), kind: kind.to_owned() })
            }
            _ => Err(format!("{spelling:?} is not a path and a kind of credential")),
        }
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.path, self.kind)
    }
}
