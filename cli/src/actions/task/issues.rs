//! Tasks as the JSON of `gh issue list`.

use std::collections::BTreeMap;

use lonca_core::{Line, TaskId};
use regex::Regex;
use serde::Deserialize;

use super::import::Item;
use crate::base::failure::{Exit, Result};

const WAITS_FOR: &str = r"(?im)^\W*(?:depends on|blocked by|after)\W*?((?:#\d+(?:,|\s|and)*)+)";

#[derive(Deserialize)]
struct Issue {
    number: u64,
    title: String,
    body: Option<String>,
    url: Option<String>,
    state: Option<String>,
}

/// A list in Markdown may start with a link, but not with these.
pub(super) fn is_json(text: &str) -> bool {
    let mut signs = text.chars().filter(|it| !it.is_whitespace());
    matches!((signs.next(), signs.next()), (Some('['), Some('{' | ']') | None) | (Some('{'), _))
}

pub(super) fn read(text: &str) -> Result<Vec<Item>> {
    let issues: Vec<Issue> = serde_json::from_str(text).map_err(|error| {
        Exit::BadInput
            .because(format!("it is not a list of issues: {error}"))
            .hint("make it with `gh issue list --json number,title,body,url`")
    })?;
    let waits_for = Regex::new(WAITS_FOR).map_err(|error| Exit::Failed.because(error))?;
    let item = |Issue { number, title, body, url, state }: Issue| {
        let (body, url) = (body.unwrap_or_default(), url.unwrap_or_default());
        let address = url.split_once("://").map_or("", |(_, address)| address);
        let tracker = address.rsplit_once("/issues/").map(|(tracker, _)| tracker);
        let lists = waits_for.captures_iter(&body).map(|found| found.extract::<1>().1);
        let numbers = lists.flat_map(|[list]| list.split(|it: char| !it.is_ascii_digit()));
        Item {
            after: numbers.filter(|it| !it.is_empty()).map(str::to_owned).collect(),
            text: format!("{} (#{number})\n\n{body}", Line::flatten(&title)),
            name: Some(number.to_string()),
            key: Line::flatten(&format!("{}#{number}", tracker.unwrap_or_default())),
            source: Some(Line::flatten(&format!("issues:{}", tracker.unwrap_or("unknown")))),
            is_done: state.is_some_and(|it| it.eq_ignore_ascii_case("closed")),
        }
    };
    Ok(issues.into_iter().map(item).collect())
}

/// Whether two keys are of one task. A list that was made without `url` does not name its tracker.
pub(super) fn is_same(a: &Line, b: &Line) -> bool {
    let [(a_tracker, a), (b_tracker, b)] =
        [a, b].map(|key| key.as_str().rsplit_once('#').unwrap_or(("", key.as_str())));
    a == b && (a_tracker == b_tracker || a_tracker.is_empty() || b_tracker.is_empty())
}

/// The task that an earlier import made of the issue `number` of `item`'s tracker.
pub(super) fn among(known: &BTreeMap<Line, TaskId>, number: &str, item: &Item) -> Option<TaskId> {
    let (tracker, _) = item.key.as_str().rsplit_once('#')?;
    let wanted = Line::flatten(&format!("{tracker}#{number}"));
    known.iter().find(|(key, _)| is_same(key, &wanted)).map(|(_, id)| *id)
}
