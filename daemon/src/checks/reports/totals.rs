//! The totals that runners print last. They are all there is when a script replaces the variables
//! that ask for a report.

use super::{Tests, count_of};

pub(super) fn read(output: &str, tests: &mut Tests) {
    let (mut ran, mut mocha) = (None, [0; 3]);
    for line in output.lines().map(|line| line.trim_matches([' ', '='])) {
        let counts = |words: [&str; 3]| words.map(|word| count_of(word, line));
        let is_pytest = line.starts_with(|it: char| it.is_ascii_digit()) && line.contains(" in ");
        if line.starts_with("Ran ") {
            ran = Some(count_of("tests", line) + count_of("test", line));
        } else if let Some(ran) =
            ran.take_if(|_| line.starts_with("OK") || line.starts_with("FAILED"))
        {
            let reversed: Vec<&str> =
                line.split(|it: char| !it.is_ascii_alphanumeric()).rev().collect();
            let [failures, errors, skipped] =
                ["failures", "errors", "skipped"].map(|it| count_of(it, &reversed.join(" ")));
            let failed = failures.saturating_add(errors);
            tests.add_unnamed(
                "unittest",
                [ran.saturating_sub(failed).saturating_sub(skipped), failed, skipped],
            );
        } else if is_pytest || line.starts_with("Tests:  ") || line.starts_with("Tests  ") {
            tests.add_unnamed(
                if is_pytest { "pytest" } else { "jest" },
                counts(["passed", "failed", "skipped"]),
            );
        } else if matches!(line.split(' ').nth(1), Some("passing" | "failing" | "pending")) {
            let counts = counts(["passing", "failing", "pending"]);
            mocha.iter_mut().zip(counts).for_each(|(sum, count)| *sum = count.saturating_add(*sum));
        }
    }
    tests.add_unnamed("mocha", mocha);
}
