use std::collections::BTreeSet;

use lonca_symbols::{FileDelta, Test, compare, unified_diff};

use crate::cases;

fn facts(delta: FileDelta) -> String {
    let symbols = |tests: Vec<Test>| tests.into_iter().map(|test| test.symbol).collect();
    let rows: [(&str, BTreeSet<String>); 7] = [
        ("edited", delta.edited),
        ("added", delta.added),
        ("deleted", delta.deleted),
        ("signature", delta.signatures_changed),
        ("test removed", symbols(delta.tests_removed)),
        ("test added", symbols(delta.tests_added)),
        ("test skipped", delta.tests_skipped),
    ];
    let rows = rows.into_iter().filter(|(_, names)| !names.is_empty());
    rows.map(|(label, names)| format!("{label} {}\n", Vec::from_iter(names).join(" "))).collect()
}

#[test]
fn cases_give_their_facts() {
    cases::check("compare", |path, case| {
        let [old, new] = ["old", "new"].map(|name| case.section(name).map(str::as_bytes));
        (case.section("facts").unwrap().to_owned(), facts(compare(path, old, new)))
    });
}

#[test]
fn an_unreadable_file_loses_its_symbols_and_tests() {
    let old = b"#[test]\nfn t() {}\n".as_slice();
    let deep = format!("const A: u8 = {}1{};", "(".repeat(5000), ")".repeat(5000));
    let nested = "mod m {".repeat(40) + &"}".repeat(40);
    let long_names = format!("mod {} {{ {} }}", "m".repeat(100_000), "fn f() {}".repeat(200));
    let large = " ".repeat(2 << 20);
    let unclosed = "r#\" ".repeat(5000);
    let texts = [&unclosed, &deep, &nested, &long_names, &large].map(String::as_bytes);
    for suffix in texts.into_iter().chain([&b"\0"[..], b"\xff"]) {
        let delta = compare("a.rs", Some(old), Some(&[old, suffix].concat()));
        assert_eq!(facts(delta), "edited <file>\ndeleted t\ntest removed t\n");
    }
}

#[test]
fn a_fingerprint_sees_the_body_and_not_its_name_or_layout() {
    let fingerprint =
        |text: &str| compare("a.rs", None, Some(text.as_bytes())).tests_added.remove(0).fingerprint;
    let original = fingerprint("#[test] fn a() { check(1, \"x\"); }");
    assert_eq!(original, fingerprint("mod m { #[test] fn b() {\ncheck(\n1,\n\"x\",\n);\n} }"));
    assert_ne!(original, fingerprint("#[test] fn a() { check(1, \"y\"); }"));
}

#[test]
fn a_fingerprint_sees_whatever_can_keep_a_moved_test_from_running() {
    let fingerprint = |path, text: &str| {
        compare(path, None, Some(text.as_bytes())).tests_added.remove(0).fingerprint
    };
    let test = "def test_a():\n    assert f('a\\n')\n";
    let original = fingerprint("test_a.py", test);
    assert_eq!(original, fingerprint("more/test_b.py", test));
    assert_ne!(original, fingerprint("helpers.py", test));
    assert_ne!(original, fingerprint("test_a.py", &format!("@skipIf(CI, 'slow')\n{test}")));
    assert_ne!(original, fingerprint("test_a.py", &test.replace("'a", "'b")));
    assert_ne!(original, fingerprint("test_a.py", "def test_a():\n    pass\n"));
}

#[test]
fn a_nul_byte_hides_no_lines() {
    let delta = compare("a.rs", Some(b"a\nb\n"), Some(b"a\n// \0\nc\nd\n"));
    assert_eq!((delta.lines_added, delta.lines_removed), (3, 1));
}

#[test]
fn lines_are_counted() {
    let delta = compare("notes", Some(b"a\nb\nc\n"), Some(b"a\nB\nc\nd\n"));
    assert_eq!((delta.lines_added, delta.lines_removed), (2, 1));
    assert_eq!(facts(delta), "edited <file>\n");
}

#[test]
fn only_a_new_and_whole_conflict_block_counts() {
    let adds = |old: &str, new: &str| {
        compare("notes", Some(old.as_bytes()), Some(new.as_bytes())).adds_conflict_markers
    };
    let block = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n";
    assert!(adds("", block));
    assert!(adds(block, &block.repeat(2)));
    assert!(!adds(block, &format!("{block}more\n")));
    assert!(!adds("", "Title\n=======\n>>>>>>> quoted\n"));
}

#[test]
fn a_unified_diff_has_context_and_notes_a_missing_newline() {
    assert_eq!(
        unified_diff(b"1\n2\n3\n4\n5\n", b"1\n2\n3\n4\nfive").unwrap(),
        "@@ -2,4 +2,4 @@\n 2\n 3\n 4\n-5\n+five\n\\ No newline at end of file\n"
    );
    assert_eq!(unified_diff(b"", b"a\n").unwrap(), "@@ -0,0 +1 @@\n+a\n");
    assert_eq!(unified_diff(b"a", b"\0"), None);
}
