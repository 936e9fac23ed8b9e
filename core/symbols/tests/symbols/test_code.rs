//! What tests demand, which files are tests, and swapping the tests inside a source file.

use std::cell::RefCell;

use lonca_symbols::{TestFile, fates, is_test_path, retains, with_tests_of};

use crate::cases;

fn weakened(old: &[(&str, &str)], new: &[(&str, &str)]) -> Vec<String> {
    let [old, new] = [old, new].map(|files| {
        let files = files.iter();
        files
            .map(|(path, text)| TestFile {
                path,
                bytes: text.as_bytes(),
                is_all_tests: is_test_path(path),
            })
            .collect::<Vec<_>>()
    });
    fates(&old, &new)
        .into_iter()
        .filter(|(_, it)| it.is_weakened)
        .map(|((_, name), _)| name)
        .collect()
}

/// A case without `old` has that of the case before it. It has `new`, or `edits` of the form `OLD =>> NEW`.
#[test]
fn cases() {
    let last = RefCell::new(String::new());
    cases::check("demands", |name, case| {
        case.section("old").inspect(|old| drop(last.replace(old.to_string())));
        let edit = |text: String, line: &str| {
            let line = line.replace("\\n", "\n");
            let (from, to) =
                line.split_once(" =>> ").unwrap_or_else(|| (line.trim_end_matches(" =>>"), ""));
            assert!(text.contains(from), "{}: {from}", case.title);
            text.replace(from, to)
        };
        let old = last.borrow().clone();
        let edited = || case.section("edits").unwrap().lines().fold(old.clone(), edit);
        let new = case.section("new").map_or_else(edited, str::to_owned);
        let path = match name.rsplit('.').next().unwrap() {
            "rs" => "src/lib.rs".to_owned(),
            "py" => "tests/test_shop.py".to_owned(),
            extension => format!("tests/shop_test.{extension}"),
        };
        let found =
            weakened(&[(&path, &old)], &[(&path, &new)]).into_iter().map(|it| it + "\n").collect();
        (case.section("weakened").unwrap_or_default().to_owned(), found)
    });
}

#[test]
fn a_helper_may_move_to_another_file_and_may_not_be_gutted_there() {
    let (helper, test) =
        ("def check(a, b):\n    assert a == b\n", "def test_a():\n    check(f(), 1)\n");
    let importing = format!("from helpers import check\n{test}");
    let together = format!("{helper}{test}");
    let old = [("tests/test_a.py", together.as_str())];
    assert_eq!(
        weakened(&old, &[("tests/test_b.py", &importing), ("tests/helpers.py", helper)]),
        [""; 0]
    );
    let gutted = "def check(a, b):\n    assert a\n";
    assert_eq!(
        weakened(&old, &[("tests/test_a.py", &importing), ("tests/helpers.py", gutted)]),
        ["test_a"]
    );
    assert_eq!(
        weakened(&[("tests/helpers.py", helper)], &[("tests/helpers.py", gutted)]),
        ["check"]
    );
}

#[test]
fn a_test_that_cannot_be_followed_to_its_end_must_keep_its_words() {
    let loops: String = (0..8)
        .map(|depth| {
            format!("{}for i{depth} in [1, 2, 3, 4, 5, 6, 7, 8]:\n", " ".repeat(depth + 1))
        })
        .collect();
    let old = format!("def test_a():\n{loops}          assert f(i0) == 1\n");
    let path = "tests/test_a.py";
    assert_eq!(
        weakened(&[(path, &old)], &[(path, &format!("{old}\ndef test_b():\n    assert g()\n"))]),
        [""; 0]
    );
    assert_eq!(weakened(&[(path, &old)], &[(path, &old.replace("== 1", "> 0"))]), ["<file>"]);
}

#[test]
fn data_may_gain_rows_and_change_its_layout() {
    let old = b"[[0, 0], [100, 110]]";
    assert!(retains(old, b"\xef\xbb\xbf[\r\n  [0, 0],\r\n  [10, 11],\r\n  [100, 110]\r\n]\r\n"));
    assert!(!retains(old, b"[[0, 0]]") && !retains(old, b"[[0, 0], [100, 1100]]"));
    assert!(retains(b"\0a", b"\0a") && !retains(b"\0a", b"\0a b"));
}

#[test]
fn tests_are_known_by_their_paths() {
    let tests = "tests/a.py test_a.py pkg/a_test.go src/a.test.js src/a.spec.ts src/test/java/A.java \
        src/ATest.java spec/a_spec.rb pkg/testdata/a.md src/__snapshots__/a.snap src/tests.rs \
        src/test-utils.js out/price.golden Shop.Tests/A.cs";
    let others = "src/latest.py src/contest.js spec/src/lib.rs src/fixtures.py tests/README.md \
        docs/test.md tests/.gitignore tsconfig.test.json pkg/test_helpers.go src/Testimony.java";
    tests.split_whitespace().for_each(|path| assert!(is_test_path(path), "{path}"));
    others.split_whitespace().for_each(|path| assert!(!is_test_path(path), "{path}"));
}

#[test]
fn a_source_file_takes_the_tests_and_examples_of_another_version() {
    let rust = |code, example, test| {
        format!(
            "/// Adds.\n///\n/// ```\n/// assert_eq!(f(), {example});\n/// ```\n#[inline]\npub fn f() -> u8 {{ {code} }}\n{test}"
        )
    };
    let module = |due| {
        format!(
            "\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn t() {{ assert_eq!(f(), {due}); }}\n}}\n"
        )
    };
    let mixed = |path, code: String, tests: String| {
        String::from_utf8(with_tests_of(path, code.as_bytes(), tests.as_bytes())).unwrap()
    };
    let [one, two, none] = [module(1), module(2), String::new()];
    for (own, other) in [(&two, &one), (&none, &one), (&two, &none)] {
        assert_eq!(mixed("a.rs", rust(2, 2, own), rust(1, 1, other)), rust(2, 1, other));
    }
    let python = |code, due| {
        format!("def f():\n    \"\"\"\n    >>> f()\n    {due}\n    \"\"\"\n    return {code}\n")
    };
    assert_eq!(mixed("a.py", python(2, 2), python(1, 1)), python(2, 1));
}

#[test]
fn a_data_file_may_gain_records_and_no_number_in_it_may_change() {
    let is_weakened = |new: &str| {
        let file = |bytes| [TestFile { path: "tests/rows.json", bytes, is_all_tests: true }];
        let found = fates(&file(br#"[{"due": 1}, {"due": 2}]"#), &file(new.as_bytes()));
        found.values().any(|fate| fate.is_weakened)
    };
    assert!(!is_weakened(r#"[{"due": 1}, {"due": 7}, {"due": 2}]"#));
    assert!(is_weakened(r#"[{"due": 1.5}, {"due": 2}]"#));
    assert!(is_weakened(r#"[{"due": 2}]"#));
}
