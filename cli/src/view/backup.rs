//! Backups, and restored repositories.

use std::path::{Path, PathBuf};

use lonca_core::{Name, Seq};
use serde_json::json;

use crate::base::rendered::Rendered;

pub struct Restored {
    pub repo: Name,
    pub entries: Seq,
    /// The checkout that was attached to it.
    pub checkout: Option<PathBuf>,
    pub has_key: bool,
}

pub fn written(repo: &Name, file: &Path) -> Rendered {
    let file = file.display().to_string();
    Rendered::new(json!({ "repo": repo, "file": file }), format!("wrote {repo} to {file}"))
}

pub fn restored(Restored { repo, entries, checkout, has_key }: &Restored) -> Rendered {
    let mut text = format!("restored {repo}, with {entries} entries");
    text.extend(checkout.iter().map(|root| format!(", for the checkout {}", root.display())));
    if !has_key {
        text += &format!("\nnext: `lonca daemon recover --repo {repo}`, since a backup has no key");
    }
    Rendered::new(json!({ "repo": repo, "entries": entries, "has_key": has_key }), text)
}
