//! Makes a test of each file in `corpus/`, and holds the corpus and the docs to the reason codes.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Failed, Trial};
use lonca_core::{Format, Reason};
use lonca_scenarios::{Failure, Scenario};

/// Format 2 answers these otherwise: it has agents wait who revert each other's work, serves the line in
/// order, and turns no approved change away for a lease.
const OF_FORMAT_1: [&str; 4] = ["revert-loop", "reverts-by-hand", "a-place-in-line", "pins"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut trials = vec![
        Trial::test("every_reason_has_a_scenario", every_reason_has_a_scenario),
        Trial::test("every_reason_is_documented", every_reason_is_documented),
        Trial::test("a_wrong_expectation_fails", a_wrong_expectation_fails),
    ];
    for path in corpus()? {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        // A scenario holds in every format, unless it is about a word of a later one.
        let scenario = read(&path).map_err(|failed| format!("{name}: {failed:?}"))?;
        let formats = if name.starts_with("format-2-") {
            vec![scenario.first_format()]
        } else if OF_FORMAT_1.contains(&&*name) {
            vec![scenario.earliest_format()]
        } else {
            vec![Format::V1, Format::V2]
        };
        for format in formats {
            let (name, scenario) =
                (format!("corpus::{name}::format_{}", u64::from(format)), scenario.clone());
            trials.push(Trial::test(name, move || Ok(scenario.run_at(format).map(drop)?)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn corpus() -> std::io::Result<BTreeSet<PathBuf>> {
    fs::read_dir(project_file("scenarios/corpus"))?.map(|file| Ok(file?.path())).collect()
}

fn read(path: &Path) -> Result<Scenario, Failed> {
    Ok(Scenario::parse(&fs::read_to_string(path)?)?)
}

fn require_every_code(place: &str, is_there: impl Fn(&str) -> bool) -> Result<(), Failed> {
    let missing: Vec<_> = Reason::CODES.iter().filter(|code| !is_there(code)).collect();
    if missing.is_empty() { Ok(()) } else { Err(format!("{place} lacks {missing:?}").into()) }
}

fn every_reason_has_a_scenario() -> Result<(), Failed> {
    let mut expected = BTreeSet::new();
    for path in corpus()? {
        for reason in read(&path)?.steps.iter().flat_map(|step| &step.reasons) {
            expected.extend(reason.split([':', '=']).next().map(str::to_owned));
        }
    }
    require_every_code("the corpus", |code| expected.contains(code))
}

fn every_reason_is_documented() -> Result<(), Failed> {
    for (page, start) in [("docs/reasons.md", "\n| `"), ("spec/format-1.md spec/format-2.md", "`")]
    {
        let text = page
            .split(' ')
            .map(|it| fs::read_to_string(project_file(it)))
            .collect::<Result<String, _>>()?;
        let is_there = |code: &str| {
            ['`', ':', '='].iter().any(|end| text.contains(&format!("{start}{code}{end}")))
        };
        require_every_code(page, is_there)?;
    }
    Ok(())
}

fn a_wrong_expectation_fails() -> Result<(), Failed> {
    let step =
        r#"step = [{ who = "ayse", op = "repo.init", outcome = "deny", reasons = ["empty"] }]"#;
    match Scenario::parse(step)?.run() {
        Err(Failure::Unexpected(text))
            if text.contains(r#"decided  deny ["already_initialized"]"#) =>
        {
            Ok(())
        }
        other => Err(format!("{other:?}").into()),
    }
}
