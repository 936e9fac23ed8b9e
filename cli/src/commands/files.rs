//! `lonca symbols` and `lonca merge-file`, which need no daemon.

use std::fs;
use std::path::Path;

use lonca_core::{RepoPath, SymbolId};
use lonca_symbols::Merged;
use serde_json::json;

use crate::args::MergeFile;
use crate::failure::{AtPath, Exit, Result};
use crate::output::{Output, listed};
use crate::workspace::{path_within, plain_path};

/// A typed path, from the root of the checkout around here if the file is in that.
pub fn path_in_repository(file: &Path) -> Result<RepoPath> {
    let here = std::env::current_dir().at(file)?;
    let root = here.ancestors().find(|folder| folder.join(".git").exists());
    Ok(root.and_then(|root| path_within(root, file)).unwrap_or_else(|| plain_path(file)))
}

pub fn symbols(output: &Output, file: &Path) -> Result {
    let bytes = fs::read(file).at(file)?;
    let path = path_in_repository(file)?;

    let (mut values, mut text) = (Vec::new(), String::new());
    for symbol in lonca_symbols::symbols(&path.unescaped(), &bytes) {
        let id = SymbolId::new(path.clone(), &symbol.name);
        let (kind, first, last) = (symbol.kind, symbol.first_line, symbol.last_line);
        text += &format!("{:>11}  {kind:<10} {id}\n", format!("{first}-{last}"));
        values.push(json!({ "id": id, "kind": kind, "first_line": first, "last_line": last }));
    }
    output.result(values, text)
}

pub fn merge(output: &Output, arguments: &MergeFile) -> Result {
    let MergeFile { base, ours, theirs, path, in_place } = arguments;
    let read = |path: &Path| fs::read(path).at(path);
    let path = plain_path(path.as_ref().unwrap_or(ours));
    let (bytes, conflicts) =
        match lonca_symbols::merge(&path.unescaped(), &read(base)?, &read(ours)?, &read(theirs)?) {
            Merged::Clean(bytes) => (bytes, None),
            Merged::Conflict { marked, symbols } => (
                marked,
                Some(
                    symbols
                        .iter()
                        .map(|name| SymbolId::new(path.clone(), name))
                        .collect::<Vec<_>>(),
                ),
            ),
        };
    if *in_place {
        fs::write(ours, &bytes).at(ours)?;
    }
    if output.json {
        let (clean, text) = (conflicts.is_none(), str::from_utf8(&bytes).ok());
        output.result(json!({ "clean": clean, "conflicts": conflicts.as_deref().unwrap_or_default(), "text": text }), "")?;
    } else if !in_place {
        output.bytes(&bytes)?;
    }
    Ok(conflicts.map_or(Exit::Done, |symbols| {
        output.aside("conflict", listed(symbols));
        Exit::Denied
    }))
}
