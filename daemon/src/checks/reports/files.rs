//! Report files: JUnit XML, Jest's JSON, and TAP.

use lonca_store::Ending;
use serde::Deserialize;

use super::{Incomplete, Tests, failure, tap};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestRun {
    test_results: Vec<JestFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestFile {
    name: Option<String>,
    status: Option<String>,
    message: Option<String>,
    assertion_results: Vec<JestTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestTest {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
}

pub(super) fn read(text: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    match text.trim_start().chars().next() {
        None => Err(Incomplete),
        Some('<') => junit(text.trim_start(), tests),
        Some('{') => jest(text, tests),
        Some(_) => tap::read(text, tests),
    }
}

/// Whether its first element is a suite.
pub(super) fn is_junit(text: &str) -> bool {
    let mut tags = text.split('<').skip(1);
    tags.find(|tag| !tag.starts_with(['?', '!'])).is_some_and(|tag| tag.starts_with("testsuite"))
}

fn junit(text: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    let document = roxmltree::Document::parse(text).map_err(|_| Incomplete)?;
    for case in document.descendants().filter(|it| it.has_tag_name("testcase")) {
        let child = |name: &str| case.children().find(|it| it.has_tag_name(name));
        let ending = match child("failure").or(child("error")) {
            Some(it) => failure(it.attribute("message").or(it.text()).unwrap_or_default().lines()),
            None if child("skipped").is_some()
                || matches!(case.attribute("status"), Some("notrun" | "disabled")) =>
            {
                Ending::Skipped
            }
            None => Ending::Passed,
        };
        let suite =
            case.attribute("classname").or(case.parent().and_then(|it| it.attribute("name")));
        tests.add(suite.into_iter().chain(case.attribute("name")), ending);
    }
    Ok(())
}

fn jest(text: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    for file in serde_json::from_str::<JestRun>(text).map_err(|_| Incomplete)?.test_results {
        // Its folders depend on where the checkout is.
        let name = file.name.as_deref().and_then(|path| path.rsplit('/').next());
        let has_failure = file.assertion_results.iter().any(|test| test.status == "failed");
        if file.status.as_deref() == Some("failed") && !has_failure {
            tests.add(name, failure(file.message.iter().flat_map(|it| it.lines())));
        }
        for JestTest { ancestor_titles, title, status, failure_messages } in &file.assertion_results
        {
            let lines = failure_messages.iter().flatten().flat_map(|it| it.lines());
            let ending = match status.as_str() {
                "passed" => Ending::Passed,
                "failed" => failure(lines.filter(|line| !line.trim_start().starts_with("at "))),
                _ => Ending::Skipped,
            };
            tests.add(
                name.into_iter().chain(ancestor_titles.iter().chain([title]).map(String::as_str)),
                ending,
            );
        }
    }
    Ok(())
}
