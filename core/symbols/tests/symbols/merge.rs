use std::collections::BTreeSet;

use lonca_symbols::{Merged, compare, merge};

use crate::cases::{self, Case};

fn versions(case: &Case) -> [&str; 3] {
    ["base", "ours", "theirs"].map(|name| case.section(name).unwrap_or_default())
}

fn merge_texts(path: &str, [base, ours, theirs]: [&str; 3]) -> Merged {
    merge(path, base.as_bytes(), ours.as_bytes(), theirs.as_bytes())
}

fn conflict(marked: &str, symbol: &str) -> Merged {
    Merged::Conflict { marked: marked.into(), symbols: BTreeSet::from([symbol.to_owned()]) }
}

/// Checks every case with `convert` applied to its texts.
fn check_converted(convert: impl Fn(&str) -> String) {
    cases::check("merge", |path, case| {
        let expected = match case.section("conflict") {
            Some(symbols) => format!("conflict {}", symbols.trim()),
            None => convert(case.section("merged").unwrap_or_default()),
        };
        let texts = versions(case).map(&convert);
        let actual = match merge_texts(path, texts.each_ref().map(String::as_str)) {
            Merged::Clean(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Merged::Conflict { symbols, .. } => {
                format!("conflict {}", Vec::from_iter(symbols).join(" "))
            }
        };
        (expected, actual)
    });
}

#[test]
fn cases_merge_as_written() {
    check_converted(str::to_owned);
}

#[test]
fn crlf_survives() {
    check_converted(|text| text.replace('\n', "\r\n"));
}

#[test]
fn a_missing_last_newline_survives() {
    check_converted(|text| text.trim_end().to_owned());
}

#[test]
fn a_byte_order_mark_survives() {
    check_converted(|text| format!("\u{feff}{text}"));
}

#[test]
fn conflicts_have_markers_and_every_line_that_a_side_added() {
    for (path, file) in &cases::files("merge") {
        for case in cases::parse(file) {
            let [base, ours, theirs] = versions(&case);
            let Merged::Conflict { marked, .. } = merge_texts(path, [base, ours, theirs]) else {
                continue;
            };
            assert!(compare(path, None, Some(&marked)).adds_conflict_markers, "{}", case.title);
            let marked = String::from_utf8(marked).unwrap();
            // A separator belongs to the list, and goes where the merged list needs one.
            let lines = ours.lines().chain(theirs.lines()).map(|line| line.trim_end_matches(','));
            for line in lines.filter(|line| !base.contains(line)) {
                assert!(marked.contains(line), "{}: lost {line:?} in\n{marked}", case.title);
            }
        }
    }
}

#[test]
fn markers_surround_only_what_collides() {
    let file = |a, b, c| {
        format!("mod m {{\n  fn a() {{ {a} }}\n  fn b() {{ {b} }}\n  fn c() {{ {c} }}\n}}\n")
    };
    assert_eq!(
        merge_texts("a.rs", [&file(0, 0, 0), &file(1, 1, 0), &file(0, 2, 2)]),
        conflict(
            "mod m {\n  fn a() { 1 }\n<<<<<<< ours\n  fn b() { 1 }\n=======\n  fn b() { 2 }\n\
             >>>>>>> theirs\n  fn c() { 2 }\n}\n",
            "m.b"
        )
    );
}

#[test]
fn a_refused_merge_marks_only_the_symbols_in_doubt() {
    let base = "fn a() {}\nfn b() {}\nfn c() {}\n";
    let ours = "use x::N;\nfn a() {}\nfn b() { 3 }\nfn c() {}\n";
    let Merged::Conflict { marked, .. } =
        merge_texts("a.rs", [base, ours, &format!("{base}struct N;\n")])
    else {
        panic!("N is declared twice");
    };
    assert_eq!(
        String::from_utf8(marked).unwrap(),
        "<<<<<<< ours\nuse x::N;\n=======\n>>>>>>> theirs\nfn a() {}\nfn b() { 3 }\n\
         fn c() {}\n<<<<<<< ours\n=======\nstruct N;\n>>>>>>> theirs\n",
    );
}

#[test]
fn a_conversion_of_line_endings_covers_the_other_sides_additions() {
    assert_eq!(
        merge_texts("a.rs", ["fn a() {}\n", "fn a() {}\r\n", "fn a() {}\nfn b() {\n}\n"]),
        Merged::Clean("fn a() {}\r\nfn b() {\r\n}\r\n".into())
    );
}

#[test]
fn other_files_merge_by_lines() {
    assert_eq!(
        merge("notes", b"a\nb\n\xff\n", b"A\nb\n\xff\n", b"a\nb\n\xfe\n"),
        Merged::Clean(b"A\nb\n\xfe\n".to_vec())
    );
    assert_eq!(
        merge_texts("notes", ["a\nb", "a\nc", "a\nd"]),
        conflict("a\n<<<<<<< ours\nc\n=======\nd\n>>>>>>> theirs\n", "<file>")
    );
}

#[test]
fn a_binary_conflict_keeps_ours() {
    let texts = ["\0\na\nb\nc\n", "\0\nA\nb\nc\n", "\0\na\nb\nC\n"];
    assert_eq!(merge_texts("a.rs", texts), conflict("\0\nA\nb\nc\n", "<file>"));
}
