//! The human's own settings. Unlike the policy they are not signed, and no decision reads them.

use std::env;
use std::path::PathBuf;

use lonca_core::with_visible_spaces;
use serde::Deserialize;

use crate::base::failure::{Exit, Result};
use crate::base::input::read_text;

/// `$XDG_CONFIG_HOME/lonca`.
pub fn config_folder() -> Result<PathBuf> {
    (env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty()).map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".config")))
        .map(|config| config.join("lonca"))
        .ok_or_else(|| Exit::Failed.because("neither XDG_CONFIG_HOME nor HOME is set"))
}

/// `config.toml` in that folder.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preferences {
    /// A shell command to run when something needs the human.
    pub notify: Option<String>,
    pub advisor: Option<Advisor>,
}

/// An OpenAI-compatible endpoint.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advisor {
    /// What comes before `/chat/completions`.
    pub url: String,
    pub model: String,
    /// The environment variable that holds its API key.
    pub key_env: Option<String>,
}

impl Preferences {
    pub fn path() -> Result<PathBuf> {
        Ok(config_folder()?.join("config.toml"))
    }

    pub fn load() -> Result<Self> {
        let path = Self::path()?;
        if !path.exists() {
            return Ok(Self::default());
        }
        toml::from_str(&read_text(&path)?).map_err(|error| {
            Exit::BadInput.because(with_visible_spaces(&format!("{}: {error}", path.display())))
        })
    }
}
