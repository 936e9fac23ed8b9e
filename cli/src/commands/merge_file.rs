//! `lonca merge-file`.

use serde_json::json;

use crate::actions;
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::base::text::listed;
use crate::commands::args::MergeFile;

pub fn run(output: &Output, arguments: &MergeFile) -> Result {
    let MergeFile { base, ours, theirs, path, in_place } = arguments;
    let (bytes, conflicts) =
        actions::files::merge([base, ours, theirs], path.as_ref().unwrap_or(ours), *in_place)?;
    if output.json {
        let (clean, text) = (conflicts.is_none(), str::from_utf8(&bytes).ok());
        let conflicts = conflicts.as_deref().unwrap_or_default();
        output.print(Rendered::new(
            json!({ "clean": clean, "conflicts": conflicts, "text": text }),
            "",
        ))?;
    } else if !in_place {
        output.bytes(&bytes)?;
    }
    Ok(conflicts.map_or(Exit::Done, |symbols| {
        output.notice("conflict", listed(symbols));
        Exit::Denied
    }))
}
