//! The few names that histories are about, so that requests often meet.

use std::sync::LazyLock;

use lonca_core::{
    Check, HumanKey, Line, Millis, Name, ObjectId, PathSet, RepoPath, Seq, State, SymbolId,
};
use lonca_daemon::HumanSigner;
use lonca_scenarios::key_of;

use super::dice::Dice;

const PATHS: &[&str] = &["src/a.rs", "src/b.rs", "ci/run", "CHANGELOG.md", "tests/t.py", "db"];
const ODD_PATHS: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "opencode.json",
    "web/tsconfig.json",
    "SRC/a.rs",
    "news.RST",
    ".git/config",
    "a/GIT~1./b",
    "a%FFb",
];
const NAMES: &[&str] = &["f", "f", "g", "<file>", "A", "A.m", "A.m(int)", "A.m(long)"];
const ODD_NAMES: &[&str] = &["<imports>", "<top>", "<name>", "A(x).m", "A(x)", "A.m.deep", "fg"];
pub(super) const GLOBS: &[&[&str]] =
    &[&["src/**"], &["src/a.rs"], &["**"], &["ci/", "*.md"], &["src/*.rs", "db"], &["tests"], &[]];
/// Rules change their answers at these ages, and a millisecond to either side.
const SPANS_MS: &[u64] = &[600_000, 1, 1000, 30_000, 60_000, 120_000, 1_800_000, 3_600_000];
const DAYS: &[u64] = &[1, 7, 14];

/// A key of a human's, which signs as touched or not.
pub(super) struct Key {
    pub(super) public: HumanKey,
    pub(super) signers: [Box<dyn HumanSigner>; 2],
}

pub(super) static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
    let key = |name: &str| {
        let signers = [true, false].map(|is_touched| key_of(&name.parse().unwrap(), is_touched));
        Key { public: signers[0].public().unwrap(), signers }
    };
    ["fido0", "fido1", "fido2", "plain0", "plain1", "plain2"].map(key).into()
});

/// Compiling globs would take most of a history's time.
static PATH_SETS: LazyLock<Vec<PathSet>> = LazyLock::new(|| {
    let set = |globs: &&[&str]| Vec::from_iter(globs.iter().map(|it| it.to_string())).try_into();
    GLOBS.iter().map(set).map(Result::unwrap).collect()
});

impl Dice<'_> {
    pub(super) fn path(&mut self) -> RepoPath {
        let paths = self.pick(&[&PATHS[..2], &PATHS[..2], &PATHS[..1], PATHS, PATHS, ODD_PATHS]);
        self.word(paths)
    }

    pub(super) fn symbol(&mut self) -> SymbolId {
        let names = if self.one_in(8) { ODD_NAMES } else { NAMES };
        SymbolId::new(self.path(), self.pick(names))
    }

    pub(super) fn paths(&mut self) -> PathSet {
        self.pick(&PATH_SETS)
    }

    pub(super) fn line(&mut self) -> Line {
        self.word(&["work", "", "web:x", "a: b", "ü \"c\""])
    }

    pub(super) fn test(&mut self) -> Line {
        self.word(&["t", "u"])
    }

    pub(super) fn check(&mut self) -> Check {
        self.word(&["test", "test", "build", "prepare", "lint"])
    }

    pub(super) fn human(&mut self) -> Name {
        self.word(&["ayse", "bora", "cem"])
    }

    pub(super) fn agent(&mut self) -> Name {
        self.word(&["bot", "bot", "claude"])
    }

    pub(super) fn key(&mut self) -> HumanKey {
        KEYS[self.below(KEYS.len())].public.clone()
    }

    pub(super) fn object(&mut self) -> ObjectId {
        ObjectId([self.up_to(255) as u8; 20])
    }

    /// The number of any entry, or of one that is yet to come.
    pub(super) fn seq(&mut self, state: &State) -> Seq {
        Seq::new((state.next_seq().get() + 1).saturating_sub(self.up_to(40).into()))
    }

    pub(super) fn span(&mut self) -> Millis {
        let span = if self.one_in(24) { self.pick(DAYS) * 86_400_000 } else { self.pick(SPANS_MS) };
        Millis::new(span + self.pick(&[1, 1, 0, 2]) - 1)
    }
}
