//! The fact of "Concerns", which a proposal or a merge can have.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::values::{Path, Secret, Symbol};

/// The default stands for facts that have none.
#[derive(Clone, Default, Deserialize)]
pub struct Concerns {
    pub check_files: BTreeSet<Path>,
    pub descriptions: BTreeSet<Path>,
    pub tests_weakened: Vec<Symbol>,
    pub support_weakened: Vec<Symbol>,
    pub secrets: Vec<Secret>,
}
