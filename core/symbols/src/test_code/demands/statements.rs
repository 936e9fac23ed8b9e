//! What one statement of a test claims, in a form that does not depend on how a framework spells it.

use super::terms::{Hash, Term, combined, hash, is_constant, items};

/// Parts of the words with which a statement checks something.
const CHECKS: &[&str] = &["assert", "expect", "should", "verify", "raises", "throws"];
const CHECKERS: &[&str] = &["require", "t", "is", "chai"];
#[rustfmt::skip]
const FAILURES: &[&str] = &[
    "Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow", "fail", "panic", "unreachable",
];
#[rustfmt::skip]
const IDLE: &[&str] = &[
    "pass", "...", "print", "println", "eprintln", "dbg", "console", "Println", "Printf", "Log",
    "Logf", "Helper", "Parallel",
];
const TRUTHS: &[&str] = &["assert", "assertTrue", "assert_true", "ok"];
#[rustfmt::skip]
const EQUALITIES: &[&str] = &[
    "assert_eq", "assertEqual", "assertEquals", "assert_equal", "strictEqual", "deepStrictEqual",
    "toBe", "toEqual", "toStrictEqual",
];
const COMPARISONS: &[&str] =
    &["<", ">", "<=", ">=", "!=", "!==", "==", "is", "not", "in", "is not"];
const STAND_INS: &[&str] = &["mock", "patch", "stub", "spy", "setattr"];

/// One thing that a statement does.
pub(super) struct Claim {
    pub hash: Hash,
    /// Whether it checks something, as opposed to setting the stage.
    pub is_check: bool,
    pub subject: Subject,
}

/// The one computed value that a check is about.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    None,
    /// It must equal a literal.
    Pinned(Hash),
    /// Several values would do.
    Bounded(Hash),
}

pub(super) fn claims(statement: &[Term]) -> Vec<Claim> {
    let is_call = |term: &Term| term.inside("(").is_some();
    let callee = statement.split(is_call).next().unwrap_or_default();
    let name = callee.iter().rev().find(|it| !it.is("!"));
    let is_named = |list| callee.len() <= 3 && name.is_some_and(|it| it.is_among(list));
    let arguments = statement.get(callee.len()).and_then(|it| it.inside("(")).map(items);
    let check = |hash, subject| vec![Claim { hash, is_check: true, subject }];
    match (statement, arguments.as_deref()) {
        ([], _) => Vec::new(),
        ([only], _) if only.as_text().is_some() => Vec::new(),
        ([first, ..], _) if first.is_among(IDLE) || is_named(IDLE) => Vec::new(),
        // When it is reached says all, and the message nothing.
        ([first, ..], _) if first.is_among(&["raise", "throw"]) || is_named(FAILURES) => {
            check(Term::word("fail").hash, Subject::None)
        }
        ([.., last], Some([condition, ..]))
            if is_named(TRUTHS) && statement.len() == callee.len() + 1 && is_call(last) =>
        {
            conditions(condition)
        }
        ([first, rest @ ..], _)
            if first.is("assert") && rest.first().is_some_and(|it| !it.is_among(&[".", "!"])) =>
        {
            conditions(items(rest).first().copied().unwrap_or_default())
        }
        (_, Some([a, b])) if is_named(EQUALITIES) => vec![equality(a, b)],
        // JUnit 4 has the message first.
        (_, Some([a, b, [message, ..], ..]))
            if is_named(EQUALITIES)
                && !is_named(&["assertEquals"])
                && message.as_text().is_some() =>
        {
            vec![equality(a, b)]
        }
        ([_, _, _, matcher, expected], Some([actual, ..])) if matcher.is_among(EQUALITIES) => {
            vec![equality(actual, expected.inside("(").unwrap_or_default())]
        }
        _ if is_check(statement) => {
            let arguments = statement.iter().filter_map(|it| it.inside("(")).flat_map(items);
            check(hash(statement), subject_among(arguments))
        }
        _ => vec![Claim { hash: hash(statement), is_check: false, subject: Subject::None }],
    }
}

fn is_check(statement: &[Term]) -> bool {
    statement.first().is_some_and(|it| it.is_among(CHECKERS)) || has_part(statement, CHECKS)
}

/// Whether a module of this name is one of checks.
pub(super) fn is_checker(module: &Term) -> bool {
    is_check(std::slice::from_ref(module))
}

fn has_part(statement: &[Term], parts: &[&str]) -> bool {
    let mut words = statement.iter().filter_map(Term::as_word).map(str::to_ascii_lowercase);
    words.any(|word| parts.iter().any(|part| word.contains(part)))
}

fn conditions(all: &[Term]) -> Vec<Claim> {
    let has = |words| all.iter().any(|term| term.is_among(words));
    let is_plain = !has(&["or", "||", "if", "?", "lambda"]);
    let one = |condition: &[Term]| {
        let operands =
            |marks: &'static [&str]| condition.split(|it| it.is_among(marks)).collect::<Vec<_>>();
        match operands(&["==", "==="]).as_slice() {
            [a, b] if is_plain && !condition.iter().any(|it| it.is("not")) => equality(a, b),
            _ => Claim {
                hash: hash(condition),
                is_check: true,
                subject: subject_among(operands(COMPARISONS)),
            },
        }
    };
    all.split(|term| is_plain && term.is_among(&["and", "&&"])).map(one).collect()
}

fn equality(a: &[Term], b: &[Term]) -> Claim {
    let mut sides = [hash(a), hash(b)];
    sides.sort_unstable();
    let subject = match subject_among([a, b]) {
        Subject::Bounded(subject) => Subject::Pinned(subject),
        _ => Subject::None,
    };
    Claim { hash: combined(sides), is_check: true, subject }
}

fn subject_among<'v>(operands: impl IntoIterator<Item = &'v [Term]>) -> Subject {
    match operands.into_iter().filter(|it| !is_constant(it)).collect::<Vec<_>>().as_slice() {
        [only] => Subject::Bounded(hash(only)),
        _ => Subject::None,
    }
}

/// Whether it ends the process.
pub(super) fn exits(statement: &[Term]) -> bool {
    matches!(statement, [.., name, _] if name.is_among(&["exit", "_exit", "Exit"]))
}

/// The names whose meaning it replaces, if it sets up a mock, as a filter of words.
pub(super) fn replaced_words(statement: &[Term]) -> u128 {
    let callee = statement.split(|it| it.inside("(").is_some()).next().unwrap_or_default();
    let arguments = statement.get(callee.len()).and_then(|it| it.inside("("));
    let Some(arguments) = arguments.filter(|_| has_part(callee, STAND_INS) && !is_check(callee))
    else {
        return 0;
    };
    let target = arguments.iter().find_map(Term::as_text).and_then(|it| it.rsplit('.').next());
    target.map_or(0, |name| Term::word(name).words)
}
