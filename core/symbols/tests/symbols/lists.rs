//! Engine 2's merges of lists, lockfiles and unions. A case's `path` section names its file.

use lonca_symbols::{Engine, Merged};

use crate::cases;

fn check_converted(kind: &str, convert: impl Fn(&str) -> String) {
    cases::check(kind, |name, case| {
        let path = case.section("path").map_or(name, str::trim);
        let [base, ours, theirs] =
            ["base", "ours", "theirs"].map(|it| convert(case.section(it).unwrap_or_default()));
        let merge =
            if case.section("union").is_some() { Engine::merge_by_union } else { Engine::merge };
        let actual =
            match merge(Engine::V2, path, base.as_bytes(), ours.as_bytes(), theirs.as_bytes()) {
                Merged::Clean(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
                Merged::Conflict { .. } => "conflict".to_owned(),
            };
        (case.section("merged").map_or("conflict".to_owned(), &convert), actual)
    });
}

#[test]
fn lists_merge_however_the_file_is_saved() {
    check_converted("lists", str::to_owned);
    check_converted("lists", |text| text.replace('\n', "\r\n"));
    check_converted("lists", |text| text.trim_end().to_owned());
    check_converted("lists", |text| format!("\u{feff}{text}"));
}

#[test]
fn packages_merge_where_that_is_exact() {
    check_converted("packages", str::to_owned);
    check_converted("packages", |text| text.replace('\n', "\r\n"));
}

#[test]
fn more_code_merges_than_in_engine_1() {
    check_converted("engine-2", str::to_owned);
    check_converted("engine-2", |text| text.replace('\n', "\r\n"));
}
