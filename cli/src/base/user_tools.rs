//! The user's own editor and pager.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::output_of;

pub fn edit(files: &[PathBuf]) -> Result<()> {
    let mut settings = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor =
        settings.find(|editor| !editor.trim().is_empty()).unwrap_or_else(|| "vi".to_owned());
    let script = format!("{editor} \"$@\"");
    let status =
        Command::new("sh").args(["-c", &script, "editor"]).args(files).status().at("sh".as_ref())?;
    let failure = || {
        Exit::Failed
            .because(format!("the editor `{editor}` ended with {status}"))
            .hint("set EDITOR")
    };
    status.success().then_some(()).ok_or_else(failure)
}

/// Shows `text` in the pager that Git would use. Returns false if that did not work.
pub fn page(text: &str) -> Result<bool> {
    let Some(pager) = output_of(Path::new("git"), &["var", "GIT_PAGER"]) else { return Ok(false) };
    let mut command = Command::new("sh");
    command.args(["-c", &pager]).stdin(Stdio::piped());
    // As Git has it: colours pass, and a short text needs no key.
    command.env("LESS", std::env::var_os("LESS").unwrap_or_else(|| "FRX".into()));
    let mut child = command.spawn().at("sh".as_ref())?;
    // This fails if the user leaves the pager before the end.
    drop(child.stdin.take().map(|mut input| input.write_all(text.as_bytes())));
    Ok(child.wait().at("sh".as_ref())?.success())
}
