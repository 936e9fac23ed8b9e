//! The Test Anything Protocol, with subtests as Node's runner indents them.

use std::sync::LazyLock;

use lonca_store::Ending;
use regex::Regex;

use super::{Incomplete, Tests, failure, pattern};

/// A test or a suite.
pub(super) struct Point<'a> {
    pub(super) indent: usize,
    pub(super) name: &'a str,
    pub(super) ending: Ending,
}

pub(super) fn read(output: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    static POINT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^( *)(not ok|ok)(?: [0-9]+)?(?: -)?(?: (.*?))??( # (?:[Ss][Kk][Ii][Pp]|[Tt][Oo][Dd][Oo]).*| # time=.*)?$",
        )
    });
    let (mut points, mut planned, mut has_started) = (Vec::new(), None, false);
    let mut lines = output.lines().peekable();
    while let Some(line) = lines.next() {
        has_started |= line.starts_with("TAP version ");
        if let Some(count) =
            line.strip_prefix("1..").and_then(|it| it.split(' ').next()?.parse::<usize>().ok())
        {
            planned = Some(count.saturating_add(planned.unwrap_or(0)));
        }
        // Go's line for a package starts with `ok` too.
        let is_point = ["ok", "not ok"].iter().any(|it| line.trim_start().starts_with(it))
            && !line.starts_with("ok  \t");
        let Some(found) = is_point.then(|| POINT.captures(line)).flatten() else { continue };
        let [indent, word, name, note] =
            [1, 2, 3, 4].map(|it| found.get(it).map_or("", |it| it.as_str()));
        let mut details = Vec::new();
        if lines.next_if(|line| line.trim() == "---").is_some() {
            details.extend(lines.by_ref().map(str::trim).take_while(|line| *line != "..."));
        }
        let message = details
            .into_iter()
            .skip_while(|line| !line.starts_with("error:") && !line.starts_with("message:"));
        let ending = match word {
            _ if !note.is_empty() && !note.contains("time=") => Ending::Skipped,
            "ok" => Ending::Passed,
            _ => failure(
                message
                    .take_while(|line| !line.starts_with("code:") && !line.starts_with("stack:")),
            ),
        };
        points.push(Point {
            indent: indent.len(),
            name: if name.is_empty() { "(unnamed)" } else { name },
            ending,
        });
    }
    match planned {
        Some(count) if count == points.iter().filter(|it| it.indent == 0).count() => {
            add(&points, tests)
        }
        None if !has_started => {}
        _ if has_started || !points.is_empty() => return Err(Incomplete),
        _ => {}
    }
    Ok(())
}

/// Adds points of which each comes after those inside it.
pub(super) fn add(points: &[Point<'_>], tests: &mut Tests) {
    let (mut around, mut named) = (Vec::<&Point>::new(), Vec::new());
    for (index, point) in points.iter().enumerate().rev() {
        around.retain(|outer| outer.indent < point.indent);
        around.push(point);
        let mut inside =
            points.iter().take(index).rev().take_while(|it| it.indent > point.indent).peekable();
        let has_failed = |point: &Point| matches!(point.ending, Ending::Failed(_));
        // Node lists a file without tests as if it were one.
        let is_file = !point.name.contains(' ')
            && [".js", ".cjs", ".mjs", ".ts"].iter().any(|it| point.name.ends_with(it));
        if (inside.peek().is_none() && !is_file) || (has_failed(point) && !inside.any(has_failed)) {
            named.push((around.iter().map(|it| it.name).collect::<Vec<_>>(), point.ending.clone()));
        }
    }
    named.into_iter().rev().for_each(|(path, ending)| tests.add(path, ending));
}
