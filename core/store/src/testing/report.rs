//! How each test of one run ended, and the blob that records it.

use std::collections::BTreeMap;

use lonca_core::{Line, ObjectId};

use crate::{Store, StoreError};

/// How a test ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// It passed.
    Passed,
    /// It failed, with this message.
    Failed(Line),
    /// It did not run, or was expected to fail.
    Skipped,
}

/// Each test of a run. A name goes from the outermost suite to the test, joined by `::`.
pub type Report = BTreeMap<Line, Ending>;

impl Store {
    /// Writes a report's blob.
    pub fn write_report(&self, report: &Report) -> Result<ObjectId, StoreError> {
        self.write_blob(spell_report(report).as_bytes())
    }

    /// Reads such a blob. A line of any other form is left out.
    pub fn read_report(&self, id: ObjectId) -> Result<Report, StoreError> {
        Ok(parse_report(&self.read_blob(id)?))
    }
}

/// A line for each test: `pass`, `fail` or `skip`, its name, and a failure's message, with tabs
/// between them.
pub fn spell_report(report: &Report) -> String {
    let line = |(name, ending): (&Line, &Ending)| match ending {
        Ending::Passed => format!("pass\t{name}\n"),
        Ending::Failed(message) => format!("fail\t{name}\t{message}\n"),
        Ending::Skipped => format!("skip\t{name}\n"),
    };
    report.iter().map(line).collect()
}

/// The report that a blob holds.
pub fn parse_report(blob: &[u8]) -> Report {
    let test = |line: &str| {
        let mut fields = line.split('\t');
        let (word, name) = (fields.next()?, fields.next()?.parse().ok()?);
        match word {
            "pass" => Some((name, Ending::Passed)),
            "fail" => Some((name, Ending::Failed(fields.next()?.parse().ok()?))),
            "skip" => Some((name, Ending::Skipped)),
            _ => None,
        }
    };
    String::from_utf8_lossy(blob).lines().filter_map(test).collect()
}
