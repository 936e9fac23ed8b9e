//! What `cargo test` prints, for each test program and for doc tests.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use lonca_store::Ending;
use regex::Regex;

use super::{Incomplete, Tests, count_of, failure, pattern};

/// One test program's output so far.
#[derive(Default)]
struct Program<'a> {
    /// Each test, with how its line ended.
    tests: Vec<(&'a str, &'a str)>,
    /// What each test that failed has printed.
    messages: BTreeMap<&'a str, Vec<&'a str>>,
    failing: Option<&'a str>,
}

pub(super) fn read(output: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^ +(?:Running .*/([^/]+)-[0-9a-f]{16}\)?|Doc-tests (\S+))$"));
    static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running [0-9]+ tests?$"));
    let (mut name, mut running) = ("", None::<Program>);
    for line in output.lines() {
        if line.starts_with("running ") && START.is_match(line) && running.is_none() {
            running = Some(Program::default());
        } else if line.starts_with("   ")
            && let Some(found) = NAME.captures(line)
        {
            // The last program ended before its tests did.
            running.take().map_or(Ok(()), |_| Err(Incomplete))?;
            name = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
        } else if let Some(totals) = line.strip_prefix("test result: ") {
            running.take().into_iter().for_each(|program| program.finish(name, totals, tests));
        } else if let Some(program) = &mut running {
            program.read(line);
        }
    }
    running
        .filter(|it| !name.is_empty() || !it.tests.is_empty())
        .map_or(Ok(()), |_| Err(Incomplete))
}

impl<'a> Program<'a> {
    fn read(&mut self, line: &'a str) {
        if let Some(name) =
            line.strip_prefix("---- ").and_then(|it| it.strip_suffix(" stdout ----"))
        {
            self.failing = Some(name);
        } else if line == "failures:" || line.starts_with("note: ") || line == "stack backtrace:" {
            self.failing = None;
        } else if let Some(name) = self.failing {
            self.messages.entry(name).or_default().push(line);
        } else {
            self.tests.extend(line.strip_prefix("test ").and_then(|it| it.split_once(" ... ")));
        }
    }

    fn finish(self, program: &str, totals: &str, tests: &mut Tests) {
        static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?: -)? \(line [0-9]+\)"));
        let totals = ["passed", "failed", "ignored"].map(|word| count_of(word, totals));
        let count = |word| self.tests.iter().filter(|(_, end)| end.starts_with(word)).count();
        let has_failures = count("FAILED") == totals[1];
        // With `--quiet` it prints dots, and what tests print can come between a name and its ending.
        if self.tests.len() != totals.iter().sum::<usize>() || !has_failures {
            return tests.add_unnamed("cargo", totals);
        }
        for (name, end) in &self.tests {
            let name = name.trim_end_matches(" - should panic");
            let ending = match *end {
                end if end.starts_with("FAILED") => {
                    failure(self.messages.get(name).into_iter().flatten().copied())
                }
                end if end.starts_with("ignored") => Ending::Skipped,
                _ => Ending::Passed,
            };
            tests.add([program, &LINE_NUMBER.replace(name, "").replacen(" - ", "::", 1)], ending);
        }
    }
}
