//! Symbols, and the relations between them.

use std::fmt;

use serde::Deserialize;

use super::Path;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Symbol {
    pub path: Path,
    name: String,
}

impl Symbol {
    /// A bound that sorts before every symbol of the path.
    pub fn before(path: &Path) -> Self {
        Self { path: path.clone(), name: String::new() }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub fn is_file(&self) -> bool {
        self.name == "<file>"
    }

    pub fn is_imports(&self) -> bool {
        self.name == "<imports>"
    }

    pub fn is_name(&self) -> bool {
        self.name == "<name>"
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.path == other.path
            && (self.is_file()
                || (self.segments().count() <= other.segments().count()
                    && self.segments().zip(other.segments()).all(|(a, b)| segment_covers(a, b))))
    }

    pub fn names(&self, other: &Self) -> bool {
        self.covers(other)
            && self.segments().count() == other.segments().count()
            && self.is_file() == other.is_file()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let either_covers = |(a, b)| segment_covers(a, b) || segment_covers(b, a);
        self.path == other.path
            && (self.is_file()
                || other.is_file()
                || self.segments().zip(other.segments()).all(either_covers))
    }

    pub fn competes(&self, other: &Self) -> bool {
        self.overlaps(other) && !self.is_imports() && !other.is_imports()
    }

    pub fn bare(&self) -> String {
        let stems: Vec<&str> = self.segments().map(|segment| stem_and_key(segment).0).collect();
        format!("{}#{}", self.path, stems.join("."))
    }

    fn segments(&self) -> impl Iterator<Item = &str> {
        self.name.split('.')
    }
}

impl TryFrom<String> for Symbol {
    type Error = String;

    fn try_from(spelling: String) -> Result<Self, String> {
        match spelling.rsplit_once('#') {
            Some((path, name)) if !path.is_empty() && !name.is_empty() => {
                Ok(Self { path: Path(path.to_owned()), name: name.to_owned() })
            }
            _ => Err(format!("{spelling:?} is not a symbol")),
        }
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}#{}", self.path, self.name)
    }
}

fn segment_covers(a: &str, b: &str) -> bool {
    let ((a_stem, a_key), (b_stem, b_key)) = (stem_and_key(a), stem_and_key(b));
    a_stem == b_stem && (a_key.is_none() || a_key == b_key)
}

pub(super) fn stem_and_key(segment: &str) -> (&str, Option<&str>) {
    segment.split_once('(').map_or((segment, None), |(stem, key)| (stem, Some(key)))
}
