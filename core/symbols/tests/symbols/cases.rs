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

/// Runs every case before it fails, and shows each whose outcome is not the expected one.
pub fn check(file: &'static str, expected_and_actual: impl Fn(&Case) -> (String, String)) {
    let cases = parse(file);
    assert!(!cases.is_empty());
    let failure = |case: &Case| {
        let (expected, actual) = expected_and_actual(case);
        (expected != actual).then(|| {
            format!("=== {}\n--- expected\n{expected}\n--- actual\n{actual}\n", case.title)
        })
    };
    let failures: String = cases.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "\n{failures}");
}
