//! Glob lists.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use super::Path;
use crate::memo::Memo;

thread_local! {
    static COMPILED: RefCell<Memo<Vec<String>, Result<Globs, globset::Error>>> =
        const { RefCell::new(Memo::new()) };
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Globs(Arc<Compiled>);

#[derive(Default)]
struct Compiled {
    written: Vec<String>,
    with_case: GlobSet,
    without_case: GlobSet,
}

impl Globs {
    pub fn is_empty(&self) -> bool {
        self.0.written.is_empty()
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.with_case.is_match(path.plain())
    }

    pub fn guards(&self, path: &Path) -> bool {
        let plain = path.plain();
        self.0.without_case.is_match(&plain) || self.0.without_case.is_match(format!("{plain}/\0"))
    }

    /// The list, less each glob that is spelt exactly as one of `others` is.
    pub fn without(&self, others: &[&str]) -> Self {
        let kept = self.0.written.iter().filter(|glob| !others.contains(&glob.as_str()));
        // Each of them has compiled before.
        Self::try_from(kept.cloned().collect::<Vec<_>>()).unwrap_or_default()
    }

    /// Whether a child session with these paths stays within a parent with those.
    pub fn is_within(&self, parent: &Self) -> bool {
        let written: BTreeSet<_> = parent.0.written.iter().collect();
        self.0.written.iter().all(|glob| {
            written.contains(glob)
                || patterns(glob).iter().any(|pattern| parent.0.with_case.is_match(pattern))
        })
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(written: Vec<String>) -> Result<Self, Self::Error> {
        let bytes = written.iter().map(String::len).sum();
        COMPILED.with_borrow_mut(|memo| {
            memo.get(written, bytes, |written| {
                let with_case = compile(written, false)?;
                let without_case = compile(written, true)?;
                Ok(Self(Arc::new(Compiled { written: written.clone(), with_case, without_case })))
            })
        })
    }
}

fn compile(globs: &[String], ignores_case: bool) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in globs.iter().flat_map(|glob| patterns(glob)) {
        let mut glob = GlobBuilder::new(&pattern);
        glob.literal_separator(true).backslash_escape(true).case_insensitive(ignores_case);
        set.add(glob.build()?);
    }
    set.build()
}

fn patterns(glob: &str) -> Vec<String> {
    let glob = glob.trim_start_matches("./").trim_start_matches('/');
    let folder = glob.trim_end_matches('/');
    if matches!(folder, "" | ".") {
        vec!["**".to_owned()]
    } else if glob.ends_with('/') || !glob.contains(['*', '?', '[', '{']) {
        vec![folder.to_owned(), format!("{folder}/**")]
    } else {
        vec![glob.to_owned()]
    }
}
