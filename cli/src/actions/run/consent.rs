//! Running without a sandbox, which needs the user's consent once.

use std::fs;
use std::io::IsTerminal;

use crate::actions::context::Context;
use crate::agent::sandbox::fallback;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::preferences::config_folder;

/// Whether there is a sandbox. Running without one needs the user's consent, which is remembered.
pub(super) fn has_sandbox(context: &Context, is_agreed: bool) -> Result<bool> {
    let Some(cause) = fallback::cause() else { return Ok(true) };
    let (folder, file) = (config_folder()?, fallback::consent_file()?);
    if !file.exists() {
        let question = format!(
            "Lonca has no sandbox here: {cause}.\nWithout one, an agent can reach \
             everything that you can, including your key, unless its harness prevents that."
        );
        let is_terminal = std::io::stdin().is_terminal();
        if !(is_agreed
            || is_terminal
                && context.reporter.confirm(
                    &format!("{question}\nRun without a sandbox, and remember this choice?"),
                    false,
                )?)
        {
            return Err(Exit::Failed
                .because(question)
                .hint("`lonca run --without-sandbox` accepts that, and remembers your choice"));
        }
        let text = "`lonca run` may run without a sandbox. Delete this file to be asked again.\n";
        fs::create_dir_all(&folder).and_then(|()| fs::write(&file, text)).at(&file)?;
    }
    Ok(false)
}
