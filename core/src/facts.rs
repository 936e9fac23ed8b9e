//! What the daemon records beside a request, as far as the Git objects determine it.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::Display;

use crate::{
    Action, Claim, Format, IntegrationFactsV2, ObjectId, ProposalFactsV2, RemadeLockfile, RepoPath,
    Seq, SignedRun, SymbolId, Touch,
};

/// The facts of an entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", tag = "of", rename_all = "lowercase")]
pub enum Facts {
    /// Those of a `change.propose`.
    Proposal(Box<ProposalFacts>),
    /// Those of a `change.integrate`.
    Integration(IntegrationFacts),
    /// Those of a `change.hold`.
    Trunk {
        /// The version of the code that computed them.
        engine: u32,
        /// Trunk's tree.
        tree: ObjectId,
    },
    /// Those of a `redact`.
    Redaction {
        /// The version of the code that computed them.
        engine: u32,
        /// What the entry that it names is.
        target: Redactable,
    },
    /// Those of a `change.propose` in which engine 2 finds more than engine 1 can say. They are
    /// spelt as those of any proposal, with more keys.
    #[serde(rename(serialize = "proposal"), skip_deserializing)]
    ProposalV2 {
        /// What every engine finds.
        #[serde(flatten)]
        facts: Box<ProposalFacts>,
        /// The rest, which is not empty.
        #[serde(flatten)]
        later: ProposalFactsV2,
    },
    /// The same for a `change.integrate`.
    #[serde(rename(serialize = "integration"), skip_deserializing)]
    IntegrationV2 {
        /// What every engine finds.
        #[serde(flatten)]
        facts: IntegrationFacts,
        /// What its tests showed.
        #[serde(skip_serializing_if = "IntegrationFactsV2::is_empty")]
        tests: Box<IntegrationFactsV2>,
        /// The lockfiles that were made anew for it.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        remade: Vec<RemadeLockfile>,
        /// Those of its runs that runners have signed.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        signed: Vec<SignedRun>,
    },
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Spelt {
            #[serde(flatten)]
            later: ProposalFactsV2,
            #[serde(default)]
            tests: IntegrationFactsV2,
            #[serde(default)]
            remade: Vec<RemadeLockfile>,
            #[serde(default)]
            signed: Vec<SignedRun>,
            #[serde(flatten, with = "Facts")]
            facts: Facts,
        }

        Ok(match Spelt::deserialize(deserializer)? {
            Spelt { facts: Self::Proposal(facts), later, .. } => Self::of_proposal(facts, later),
            Spelt { facts: Self::Integration(facts), tests, remade, signed, .. } => {
                Self::of_integration(facts, tests).with_remade(remade).with_signed(signed)
            }
            Spelt { facts, .. } => facts,
        })
    }
}

impl Facts {
    /// Those of a proposal, in the earliest variant that can hold them.
    pub fn of_proposal(facts: Box<ProposalFacts>, later: ProposalFactsV2) -> Self {
        if later == ProposalFactsV2::default() {
            return Self::Proposal(facts);
        }
        Self::ProposalV2 { facts, later }
    }

    /// Those of an integration, in the earliest variant that can hold them.
    pub fn of_integration(facts: IntegrationFacts, tests: IntegrationFactsV2) -> Self {
        if tests.is_empty() {
            return Self::Integration(facts);
        }
        let (remade, signed) = Default::default();
        Self::IntegrationV2 { facts, tests: Box::new(tests), remade, signed }
    }

    /// An integration's, with the lockfiles that were made anew for it.
    #[must_use]
    pub fn with_remade(self, remade: Vec<RemadeLockfile>) -> Self {
        let signed = self.signed().to_vec();
        self.with_recorded(remade, signed)
    }

    /// An integration's, with the runs that runners have signed.
    #[must_use]
    pub fn with_signed(self, signed: Vec<SignedRun>) -> Self {
        let remade = self.remade().to_vec();
        self.with_recorded(remade, signed)
    }

    fn with_recorded(self, remade: Vec<RemadeLockfile>, signed: Vec<SignedRun>) -> Self {
        match self {
            _ if remade.is_empty() && signed.is_empty() => self,
            Self::Integration(facts) => {
                Self::IntegrationV2 { facts, tests: Box::default(), remade, signed }
            }
            Self::IntegrationV2 { facts, tests, .. } => {
                Self::IntegrationV2 { facts, tests, remade, signed }
            }
            other => other,
        }
    }

    /// The lockfiles that were made anew.
    pub fn remade(&self) -> &[RemadeLockfile] {
        if let Self::IntegrationV2 { remade, .. } = self { remade } else { &[] }
    }

    /// The runs that runners have signed.
    pub fn signed(&self) -> &[SignedRun] {
        if let Self::IntegrationV2 { signed, .. } = self { signed } else { &[] }
    }

    /// The earliest format that can hold them.
    pub fn since(&self) -> Format {
        match self {
            Self::ProposalV2 { .. } | Self::IntegrationV2 { .. } => Format::V2,
            _ => Format::V1,
        }
    }

    /// The version of the code that computed them.
    pub fn engine(&self) -> u32 {
        match self {
            Self::Proposal(facts) | Self::ProposalV2 { facts, .. } => facts.engine,
            Self::Integration(facts) | Self::IntegrationV2 { facts, .. } => facts.engine,
            Self::Trunk { engine, .. } | Self::Redaction { engine, .. } => *engine,
        }
    }

    /// The proposal's facts, if that is what these are.
    pub fn proposal(&self) -> Option<&ProposalFacts> {
        match self {
            Self::Proposal(facts) | Self::ProposalV2 { facts, .. } => Some(facts),
            _ => None,
        }
    }

    /// The integration's facts, if that is what these are.
    pub fn integration(&self) -> Option<&IntegrationFacts> {
        match self {
            Self::Integration(facts) | Self::IntegrationV2 { facts, .. } => Some(facts),
            _ => None,
        }
    }

    /// What engine 2 has found in an integration beside those, if anything.
    pub fn integration_v2(&self) -> Option<&IntegrationFactsV2> {
        match self {
            Self::IntegrationV2 { tests, .. } if !tests.is_empty() => Some(tests),
            _ => None,
        }
    }
}

/// What an entry has that could be removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Redactable {
    /// Nothing, or there is no such entry.
    Nothing,
    /// It is a proposal that has not landed.
    Proposal,
    /// It is a proposal that has landed.
    Landed,
    /// It has the outputs of checks.
    Outputs,
}

/// What a proposal really does.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct ProposalFacts {
    /// The version of the code that computed them.
    pub engine: u32,
    /// Whether the base is trunk or an ancestor of it. If not, the rest is empty.
    pub base_on_trunk: bool,
    /// From the base's tree to the proposed one.
    pub delta: Delta,
    /// Whether it has a `commit` that the base's history lacks.
    pub brings_commits: bool,
    /// The changes that landed lately, and that it takes back whole.
    pub undoes: BTreeSet<Seq>,
    /// Symbols that other sessions lease, and that use a name whose signature it changes or
    /// that it deletes.
    pub affected: BTreeSet<SymbolId>,
}

/// How the changes of an integration merge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IntegrationFacts {
    /// The version of the code that computed them.
    pub engine: u32,
    /// One for each change, up to the first that conflicts or is not waiting.
    pub merges: Vec<Merge>,
}

impl IntegrationFacts {
    /// The paths that the merges change.
    pub fn paths(&self) -> Vec<&RepoPath> {
        let deltas = self.merges.iter().filter_map(|merge| match merge {
            Merge::Clean { delta, .. } => Some(delta),
            Merge::Conflict { .. } => None,
        });
        deltas.flat_map(|delta| delta.paths()).collect()
    }
}

/// One change merged onto its new parent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum Merge {
    /// It merges.
    Clean {
        /// The proposal's entry.
        change: Seq,
        /// The commit that it becomes.
        commit: ObjectId,
        /// That commit's tree.
        tree: ObjectId,
        /// From the parent's tree to this one.
        delta: Box<Delta>,
        /// Whether one side renamed a file that the other edited.
        follows_rename: bool,
    },
    /// It does not.
    Conflict {
        /// The proposal's entry.
        change: Seq,
        /// Where the two sides disagree.
        symbols: BTreeSet<SymbolId>,
    },
}

/// The difference between two trees.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Delta {
    /// Every file that differs. A rename is a delete and an add.
    pub files: BTreeSet<(RepoPath, FileChange)>,
    /// Lines that only the new tree has.
    pub lines_added: u64,
    /// Lines that only the old tree has.
    pub lines_removed: u64,
    /// Symbols whose own text differs.
    pub edits: BTreeSet<SymbolId>,
    /// Symbols that only the new tree has.
    pub adds: BTreeSet<SymbolId>,
    /// Symbols that only the old tree has.
    pub deletes: BTreeSet<SymbolId>,
    /// Edited symbols whose signature differs.
    pub signature_changes: BTreeSet<SymbolId>,
    /// Tests that are gone, and did not just move.
    pub tests_deleted: BTreeSet<SymbolId>,
    /// Tests that ran, and are now switched off.
    pub tests_skipped: BTreeSet<SymbolId>,
    /// Files that gained conflict markers.
    pub conflict_markers: BTreeSet<RepoPath>,
    /// New files whose path, or a new folder of it, differs from a neighbour only in case.
    pub case_collisions: BTreeSet<RepoPath>,
}

impl Delta {
    /// The symbols touched in one way.
    pub fn of(&self, touch: Touch) -> &BTreeSet<SymbolId> {
        match touch {
            Touch::Edits => &self.edits,
            Touch::Adds => &self.adds,
            Touch::Deletes => &self.deletes,
        }
    }

    /// The path of every file that differs.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.files.iter().map(|(path, _)| path)
    }

    /// Every symbol that is edited, added or deleted.
    pub fn symbols(&self) -> impl Iterator<Item = &SymbolId> {
        self.edits.iter().chain(&self.adds).chain(&self.deletes)
    }

    /// The touched symbols that may overlap `symbol`.
    pub fn symbols_near<'a>(&'a self, symbol: &SymbolId) -> impl Iterator<Item = &'a SymbolId> {
        Touch::ALL.map(|touch| symbol.kin_in(self.of(touch))).into_iter().flatten()
    }

    /// The fewest touched symbols that cover all that needs a lease.
    pub fn footprint(&self) -> BTreeSet<SymbolId> {
        outermost(&self.symbols().cloned().collect())
    }

    /// The shortest claim that matches.
    pub fn claim(&self) -> Claim {
        Claim {
            edits: self.edits.iter().filter(|symbol| !symbol.is_imports()).cloned().collect(),
            adds: outermost(&self.adds),
            deletes: outermost(&self.deletes),
        }
    }
}

fn outermost(symbols: &BTreeSet<SymbolId>) -> BTreeSet<SymbolId> {
    let is_covered = |symbol: &SymbolId| {
        symbol.kin_in(symbols).any(|other| other != symbol && other.covers(symbol))
    };
    symbols.iter().filter(|symbol| !symbol.is_imports() && !is_covered(symbol)).cloned().collect()
}

/// What happened to one file.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    Serialize,
    Deserialize,
    Encode,
    Decode,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FileChange {
    /// It is new.
    Add,
    /// Its content, mode or kind differs.
    Modify,
    /// It is gone.
    Delete,
}

impl FileChange {
    /// The action under which rules see it.
    pub fn action(self) -> Action {
        match self {
            Self::Add => Action::FileAdd,
            Self::Modify => Action::FileModify,
            Self::Delete => Action::FileDelete,
        }
    }
}
