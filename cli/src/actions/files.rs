//! Reading and merging single files, which needs no daemon.

use std::fs;
use std::path::Path;

use lonca_core::{Format, SymbolId};
use lonca_store::engine_of;
use lonca_symbols::Merged;

use crate::base::failure::{AtPath, Result};
use crate::view::symbols::ListedSymbol;
use crate::workspace::{path_in_repository, plain_path};

pub fn symbols(file: &Path) -> Result<Vec<ListedSymbol>> {
    let (bytes, path) = (fs::read(file).at(file)?, path_in_repository(file)?);
    let found = engine_of(Format::LATEST).symbols(&path.unescaped(), &bytes).into_iter();
    Ok(found
        .map(|symbol| ListedSymbol { id: SymbolId::new(path.clone(), &symbol.name), symbol })
        .collect())
}

/// The merged bytes, and the symbols that conflict unless the merge is clean. `path` chooses the
/// language.
pub fn merge(
    [base, ours, theirs]: [&Path; 3],
    path: &Path,
    in_place: bool,
) -> Result<(Vec<u8>, Option<Vec<SymbolId>>)> {
    let read = |path: &Path| fs::read(path).at(path);
    let path = plain_path(path);
    let (bytes, conflicts) = match engine_of(Format::LATEST).merge(
        &path.unescaped(),
        &read(base)?,
        &read(ours)?,
        &read(theirs)?,
    ) {
        Merged::Clean(bytes) => (bytes, None),
        Merged::Conflict { marked, symbols } => (
            marked,
            Some(symbols.iter().map(|name| SymbolId::new(path.clone(), name)).collect::<Vec<_>>()),
        ),
    };
    if in_place {
        fs::write(ours, &bytes).at(ours)?;
    }
    Ok((bytes, conflicts))
}
