//! Paths inside a repository, and sets of them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use globset::{GlobBuilder, GlobSet};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::text::percent_escape;
use crate::{Invalid, Line};

/// A path from the repository's root. `%`, unprintable characters and bytes that are not UTF-8
/// are percent-escaped.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct RepoPath(String);

impl RepoPath {
    /// The path that Git stores as `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(percent_escape(bytes, &['%']))
    }

    /// The bytes that Git stores.
    pub fn to_bytes(&self) -> Vec<u8> {
        percent_decode_str(&self.0).collect()
    }

    /// The path as a person writes it in a glob or a rule.
    pub fn unescaped(&self) -> String {
        percent_decode_str(&self.0).decode_utf8_lossy().into_owned()
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for RepoPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.is_empty() {
            return Err(Invalid::new(text, "a path"));
        }
        Ok(Self::from_bytes(&percent_decode_str(text).collect::<Vec<u8>>()))
    }
}

serde_as_text!(RepoPath);

/// The paths that match a list of globs.
///
/// `*` stops at a `/` and `**` does not. A glob that ends in `/`, or has no wildcard, also matches
/// everything inside the folder that it names.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct PathSet {
    globs: Vec<String>,
    exact: Arc<GlobSet>,
    caseless: Arc<GlobSet>,
}

impl PathSet {
    /// The set that holds no path.
    pub fn empty() -> Self {
        let nothing = Arc::new(GlobSet::empty());
        Self { globs: Vec::new(), exact: Arc::clone(&nothing), caseless: nothing }
    }

    /// Whether any of the globs matches `path`.
    pub fn contains(&self, path: &RepoPath) -> bool {
        self.exact.is_match(path.unescaped())
    }

    /// Whether a checkout could take `path` for one of these: on a file system that ignores case,
    /// or because it is a link that stands in for one of their folders.
    pub fn guards(&self, path: &RepoPath) -> bool {
        let path = path.unescaped();
        self.caseless.is_match(&path) || self.caseless.is_match(path + "/\0")
    }

    /// Whether each glob of `other` looks like a part of this set. It can say yes wrongly, so a
    /// path must still be held to both.
    pub fn seems_to_hold(&self, other: &Self) -> bool {
        let is_inside = |glob: &String| patterns(glob).iter().any(|it| self.exact.is_match(it));
        other.globs.iter().all(|glob| self.globs.contains(glob) || is_inside(glob))
    }

    /// The globs as they were written.
    pub fn globs(&self) -> &[String] {
        &self.globs
    }
}

impl TryFrom<Vec<String>> for PathSet {
    type Error = Invalid;

    fn try_from(globs: Vec<String>) -> Result<Self, Invalid> {
        let (exact, caseless) = (compile(&globs, false)?, compile(&globs, true)?);
        Ok(Self { globs, exact, caseless })
    }
}

fn compile(globs: &[String], ignores_case: bool) -> Result<Arc<GlobSet>, Invalid> {
    let invalid = |glob: &str| Invalid::new(glob, "a glob such as `src/**` or `**/*.md`");
    let mut set = GlobSet::builder();
    for glob in globs {
        glob.parse::<Line>().map_err(|_| invalid(glob))?;
        for pattern in patterns(glob) {
            let mut pattern = GlobBuilder::new(&pattern);
            pattern.literal_separator(true).case_insensitive(ignores_case);
            set.add(pattern.build().map_err(|_| invalid(glob))?);
        }
    }
    set.build().map(Arc::new).map_err(|_| invalid(&globs.join(" ")))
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

impl From<PathSet> for Vec<String> {
    fn from(set: PathSet) -> Self {
        set.globs
    }
}

impl PartialEq for PathSet {
    fn eq(&self, other: &Self) -> bool {
        self.globs == other.globs
    }
}

impl Eq for PathSet {}

impl Encode for PathSet {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.globs.encode(encoder)
    }
}

impl<Context> Decode<Context> for PathSet {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Self::try_from(Vec::<String>::decode(decoder)?)
            .map_err(|error| DecodeError::OtherString(error.to_string()))
    }
}

bincode::impl_borrow_decode!(PathSet);
