//! "Facts", which are taken as recorded.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{Concerns, Remade, SignedRun, TestFacts};
use crate::values::{Format, Path, Relation, Symbol};

const SINCE_FORMAT_2: [&str; 6] = ["takes_back", "concerns", "unions", "tests", "remade", "signed"];

/// The first format whose facts have the field.
pub fn since(field: &str) -> Format {
    if SINCE_FORMAT_2.contains(&field) { Format::Two } else { Format::One }
}

#[derive(Clone, Deserialize)]
#[serde(tag = "of", rename_all = "lowercase")]
pub enum Facts {
    Proposal(Box<ProposalFacts>),
    Integration {
        merges: Vec<Merge>,
        #[serde(default)]
        tests: TestFacts,
        #[serde(default)]
        remade: Vec<Remade>,
        #[serde(default)]
        signed: Vec<SignedRun>,
    },
    Trunk {
        tree: String,
    },
    Redaction {
        target: Target,
    },
}

impl Facts {
    pub fn of_proposal(&self) -> Option<&ProposalFacts> {
        match self {
            Self::Proposal(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn merges(&self) -> &[Merge] {
        match self {
            Self::Integration { merges, .. } => merges,
            _ => &[],
        }
    }

    pub fn tests(&self) -> Option<&TestFacts> {
        match self {
            Self::Integration { tests, .. } => Some(tests),
            _ => None,
        }
    }

    pub fn remade(&self) -> &[Remade] {
        match self {
            Self::Integration { remade, .. } => remade,
            _ => &[],
        }
    }

    pub fn signed(&self) -> &[SignedRun] {
        match self {
            Self::Integration { signed, .. } => signed,
            _ => &[],
        }
    }

    /// What a waiting request keeps of them.
    pub fn kept(&self) -> Self {
        let mut kept = self.clone();
        if let Self::Proposal(facts) = &mut kept {
            facts.takes_back.clear();
        }
        kept
    }
}

#[derive(Clone, Deserialize)]
pub struct ProposalFacts {
    pub engine: u64,
    pub base_on_trunk: bool,
    pub delta: Delta,
    pub brings_commits: bool,
    pub undoes: BTreeSet<u64>,
    #[serde(default)]
    pub takes_back: BTreeSet<u64>,
    #[serde(default)]
    pub concerns: Concerns,
    #[serde(default)]
    pub unions: BTreeSet<Path>,
    pub affected: Vec<Symbol>,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum Merge {
    Clean { change: u64, tree: String, commit: String, delta: Box<Delta>, follows_rename: bool },
    Conflict { change: u64, symbols: Vec<Symbol> },
}

/// What a `redact` names.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Landed,
    Proposal,
    Outputs,
    Nothing,
}

#[derive(Clone, Deserialize)]
pub struct Delta {
    pub files: BTreeSet<(Path, FileChange)>,
    lines_added: u64,
    lines_removed: u64,
    pub edits: Vec<Symbol>,
    pub adds: Vec<Symbol>,
    pub deletes: Vec<Symbol>,
    pub signature_changes: Vec<Symbol>,
    pub tests_deleted: Vec<Symbol>,
    pub tests_skipped: Vec<Symbol>,
    pub conflict_markers: Vec<Path>,
    pub case_collisions: Vec<Path>,
}

impl Delta {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path)
    }

    pub fn lines(&self) -> u64 {
        self.lines_added.saturating_add(self.lines_removed)
    }

    /// Each symbol of `edits`, `adds` and `deletes`.
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> + Clone {
        self.edits.iter().chain(&self.adds).chain(&self.deletes)
    }

    pub fn footprint(&self) -> Vec<&Symbol> {
        let mut footprint: BTreeSet<_> = self.symbols().collect();
        for (inner, outer) in Relation::CoveredBy.blocks(footprint.clone(), footprint.clone()) {
            for symbol in inner.into_iter().filter(|it| outer.iter().any(|other| other != it)) {
                footprint.remove(symbol);
            }
        }
        footprint.into_iter().filter(|symbol| !symbol.is_imports()).collect()
    }

    /// Whether this merge does only what `proposed` was judged for. In a shared path, it may
    /// touch any symbol.
    pub fn is_within(&self, proposed: &Self, is_shared: impl Fn(&Path) -> bool) -> bool {
        let unproposed = unlike(self.symbols(), proposed.symbols());
        self.case_collisions.is_empty()
            && self.files.is_subset(&proposed.files)
            && unproposed.iter().all(|symbol| is_shared(&symbol.path))
            && unlike(self.tests_deleted.iter(), proposed.tests_deleted.iter()).is_empty()
            && unlike(self.tests_skipped.iter(), proposed.tests_skipped.iter()).is_empty()
    }
}

/// Those of `merged` that are alike to none of `judged`.
fn unlike<'a>(
    merged: impl Iterator<Item = &'a Symbol>,
    judged: impl Iterator<Item = &'a Symbol> + Clone,
) -> Vec<&'a Symbol> {
    let mut rest: Vec<_> = merged.collect();
    for relation in [Relation::Names, Relation::NamedBy] {
        let alike = relation.select(rest.iter().copied(), judged.clone());
        rest.retain(|symbol| !alike.contains(symbol));
    }
    rest
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileChange {
    Add,
    Modify,
    Delete,
}

impl FileChange {
    pub fn action(self) -> &'static str {
        match self {
            Self::Add => "file.add",
            Self::Modify => "file.modify",
            Self::Delete => "file.delete",
        }
    }
}
