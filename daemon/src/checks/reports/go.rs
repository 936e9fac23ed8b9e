//! What `go test -v` prints, plain or wrapped in JSON.

use std::collections::BTreeMap;

use lonca_store::Ending;
use serde::Deserialize;

use super::{Incomplete, Tests, failure};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    package: String,
    output: String,
}

pub(super) fn read(output: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    // In JSON the packages take turns.
    let mut unwrapped = BTreeMap::<String, String>::new();
    let events = output.lines().filter(|line| line.starts_with(r#"{"Time":"#));
    for Event { package, output } in events.flat_map(serde_json::from_str) {
        *unwrapped.entry(package).or_default() += &output;
    }
    unwrapped.values().map(String::as_str).chain([output]).try_for_each(|it| read_plain(it, tests))
}

fn read_plain(output: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    let (mut ended, mut printed) = (Vec::new(), BTreeMap::<&str, Vec<&str>>::new());
    let mut running = None;
    for line in output.lines() {
        let result = line.split_once("--- ").and_then(|(_, it)| it.split_once(": "));
        if let Some((word @ ("PASS" | "FAIL" | "SKIP"), rest)) =
            result.filter(|_| line.ends_with("s)"))
        {
            ended.extend(rest.split(' ').next().map(|name| (name, word)));
        } else if let Some(rest) =
            ["=== RUN ", "=== CONT ", "=== NAME "].iter().find_map(|it| line.strip_prefix(it))
        {
            running = Some(rest.trim());
        } else if let Some(rest) = line.strip_prefix("ok  \t").or(line.strip_prefix("FAIL\t")) {
            let package = rest.split_whitespace().next().unwrap_or_default();
            for (index, (name, word)) in ended.iter().enumerate() {
                // Subtests are listed after their test, and speak for it.
                let inner = |(it, _): &&(&str, &str)| {
                    it.strip_prefix(name).is_some_and(|it| it.starts_with('/'))
                };
                let mut subtests = ended.iter().skip(index + 1).take_while(inner).peekable();
                let ending = match *word {
                    _ if subtests.peek().is_some()
                        && (*word != "FAIL" || subtests.any(|it| it.1 == "FAIL")) =>
                    {
                        continue;
                    }
                    "PASS" => Ending::Passed,
                    "FAIL" => failure(printed.remove(name).unwrap_or_default()),
                    _ => Ending::Skipped,
                };
                tests.add([package].into_iter().chain(name.splitn(2, '/')), ending);
            }
            (ended, printed, running) = Default::default();
        } else if let Some(name) = running.filter(|_| line.starts_with(' ')) {
            printed.entry(name).or_default().push(line);
        }
    }
    running.map_or(Ok(()), |_| Err(Incomplete))
}
