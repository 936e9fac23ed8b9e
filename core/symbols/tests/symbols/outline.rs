use lonca_symbols::{references, symbols};

const SOURCE: &str = r#"//! Billing.

use std::fmt;

/// A client.
struct Client<T>(T);

impl<T> Client<T> {
    #[inline]
    fn charge(&self) -> Receipt {
        send(self.card)
    }
}

impl<T> fmt::Debug for Client<T> { fn fmt() {} }
impl<T> fmt::Display for Client<T> { fn fmt() {} }
impl From<u8> for (A, B) { fn from() {} }

#[cfg(feature = "v1.2")]
fn r#open() {}
#[cfg(unix)]
fn r#open() {}
extern "C" { fn abs(); }
"#;

fn listing(path: &str, text: &str) -> Vec<String> {
    let symbols = symbols(path, text.as_bytes()).into_iter();
    symbols.map(|s| format!("{} {} {}-{}", s.name, s.kind, s.first_line, s.last_line)).collect()
}

#[test]
fn symbols_are_listed_in_source_order() {
    assert_eq!(
        listing("a.rs", SOURCE),
        [
            "<top> top 1-23",
            "<imports> imports 3-3",
            "Client struct 5-16",
            "Client.charge function 9-12",
            "Client.fmt(Debug) function 15-15",
            "Client.fmt(Display) function 16-16",
            "%28A,B%29 impl 17-17",
            "%28A,B%29.from function 17-17",
            "r%23open(cfg:feature=v1%2E2) function 19-20",
            "r%23open(cfg:unix) function 21-22",
            "abs function 23-23",
        ]
    );
}

#[test]
fn a_file_without_definitions_is_one_symbol() {
    assert_eq!(listing("a.rs", ""), ["<file> file 1-1"]);
    assert_eq!(listing("a.rs", "use a::B;\nrun!();\n"), ["<file> file 1-2"]);
    assert_eq!(listing("a.txt", "fn a() {}\n"), ["<file> file 1-1"]);
}

#[test]
fn what_does_not_parse_falls_to_the_top() {
    assert_eq!(
        listing("a.rs", "fn a() {}\n@@@\nfn b() {}\n"),
        ["a function 1-1", "<top> top 2-2", "b function 3-3"]
    );
}

#[test]
fn references_are_those_of_a_symbols_own_text() {
    let references = references("a.rs", SOURCE.as_bytes());
    assert_eq!(Vec::from_iter(&references["Client.charge"]), ["Receipt", "card", "inline", "send"]);
    assert!(!references["Client"].contains("send"));
}

#[test]
fn blocks_nested_past_a_lexers_buffer_leave_the_file_whole() {
    let stairs = |step: &str| -> String { (0..600).map(|n| " ".repeat(n) + step).collect() };
    for (path, text) in [
        ("a.md", format!("# A\n{}", ">".repeat(600))),
        ("a.md", format!("# A\n{}a", "- ".repeat(600))),
        ("a.yaml", stairs("a:\n")),
        ("a.py", stairs("def a():\n")),
    ] {
        assert_eq!(symbols(path, text.as_bytes())[0].name, "<file>");
    }
}

#[test]
fn here_documents_past_a_lexers_buffer_leave_the_file_whole() {
    let long_word = format!("<<{0}\ntext\n{0}\n", "A".repeat(256));
    let many_open = format!("f(<<AAAA,{})\n", "<<B,".repeat(210));
    let deep_in_strings = format!("{}<<AAAA\n", "\"#{".repeat(203));
    for value in [long_word, many_open, deep_in_strings] {
        assert_eq!(symbols("a.rb", format!("X = {value}").as_bytes())[0].name, "<file>");
    }
    assert_eq!(listing("a.rb", "X = <<A\n#{text}\nA\n"), ["X const 1-3"]);
}

#[test]
fn long_chains_of_owners_conditions_or_comments_leave_the_file_whole() {
    for (path, text) in [
        ("a.swift", format!("func a() {{}}\n{}", "/*".repeat(100))),
        ("a.cpp", format!("int {}f() {{}}", "a::".repeat(100))),
        ("a.cs", format!("{}class C {{}}\n", "#if DEBUG\n".repeat(100))),
    ] {
        assert_eq!(symbols(path, text.as_bytes())[0].name, "<file>");
    }
}
