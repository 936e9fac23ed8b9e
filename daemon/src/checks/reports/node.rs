//! What Node's runner prints with its `spec` reporter, which is the default since Node 23.

use std::sync::LazyLock;

use lonca_store::Ending;
use regex::Regex;

use super::tap::{self, Point};
use super::{Incomplete, Tests, failure, pattern};

pub(super) fn read(output: &str, tests: &mut Tests) -> Result<(), Incomplete> {
    static POINT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^( *)([✔✖﹣▶⚠]) (.*) \([0-9.]+ms\)( # .*)?$"));
    let (mut points, mut is_repeating) = (Vec::new(), false);
    for line in output.lines().filter(|line| !line.is_ascii()) {
        if line.starts_with("ℹ tests ") {
            tap::add(&std::mem::take(&mut points), tests);
        }
        // It lists the failures once more at its end.
        is_repeating =
            line == "✖ failing tests:" || (is_repeating && line.trim_start().starts_with('✖'));
        let Some(found) = POINT.captures(line).filter(|_| !is_repeating) else { continue };
        let [indent, mark, name, note] =
            [1, 2, 3, 4].map(|it| found.get(it).map_or("", |it| it.as_str()));
        let ending = match mark {
            _ if !note.is_empty() => Ending::Skipped,
            "✖" => failure([]),
            "﹣" => Ending::Skipped,
            _ => Ending::Passed,
        };
        points.push(Point { indent: indent.len(), name, ending });
    }
    Ok(())
}
