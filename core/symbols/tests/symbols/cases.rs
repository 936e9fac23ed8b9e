//! Case files. `=== title` starts a case, and `--- name` one of its sections.

use std::collections::BTreeMap;

pub struct Case {
    pub title: &'static str,
    sections: BTreeMap<&'static str, String>,
}

impl Case {
    pub fn section(&self, name: &str) -> Option<&str> {
        self.sections.get(name).map(String::as_str)
    }
}

/// Each `cases/KIND.EXTENSION.txt`, with a path that has its extension.
#[expect(clippy::disallowed_methods, clippy::unwrap_used, reason = "a test reads its own cases")]
pub fn files(kind: &str) -> Vec<(&'static str, &'static str)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/symbols/cases");
    let mut files = Vec::new();
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if let Some(path) = name.strip_suffix(".txt").filter(|path| path.starts_with(kind)) {
            let text = std::fs::read_to_string(file.path()).unwrap();
            files.push((&*path.to_owned().leak(), &*text.leak()));
        }
    }
    files.sort();
    files
}

pub fn parse(file: &'static str) -> Vec<Case> {
    let mut cases = Vec::<Case>::new();
    let mut section = "";
    for line in file.lines() {
        if let Some(title) = line.strip_prefix("=== ") {
            cases.push(Case { title, sections: BTreeMap::new() });
        } else if let Some(case) = cases.last_mut() {
            let header = line.strip_prefix("--- ");
            section = header.unwrap_or(section);
            let text = case.sections.entry(section).or_default();
            if header.is_none() {
                text.extend([line, "\n"]);
            }
        }
    }
    cases
}

/// Runs every case of a kind before it fails, and shows each whose outcome is not the expected one.
pub fn check(kind: &str, expected_and_actual: impl Fn(&str, &Case) -> (String, String)) {
    let mut failures = String::new();
    for (path, file) in files(kind) {
        let cases = parse(file);
        assert!(!cases.is_empty());
        for case in cases {
            let (title, (expected, actual)) = (case.title, expected_and_actual(path, &case));
            if expected != actual {
                failures += &format!(
                    "=== {path}: {title}\n--- expected\n{expected}\n--- actual\n{actual}\n"
                );
            }
        }
    }
    assert!(failures.is_empty(), "\n{failures}");
}
