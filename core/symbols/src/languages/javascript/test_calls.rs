//! Suites and tests as Jest, Vitest, Mocha, Jasmine, Playwright, Deno and `node:test` write them.

use tree_sitter::Node;

use super::FUNCTIONS;
use crate::languages::site::{contains, last_segment, parts};
use crate::languages::{Described, Members, Order, Shape, Site};

const SUITES: &[&str] = &["describe", "suite", "context", "xdescribe", "fdescribe", "xcontext"];
const TESTS: &[&str] = &["it", "test", "specify", "xit", "fit", "xtest", "xspecify"];
/// Modifiers, as in `it.skip`, and options, as in `{ skip: true }`, that excuse a test.
const SKIPS: &[&str] = &["skip", "todo", "fixme", "ignore", "fail", "fails", "failing"];
const CONDITIONALS: &[&str] = &["skipIf", "runIf", "todoIf", "if"];
const NEUTRAL: &[&str] = &["only", "each", "for", "concurrent", "sequential", "serial", "parallel"];

/// A call such as `describe.skip.each(rows)("title", callback)`.
struct TestCall<'a, 'tree> {
    is_suite: bool,
    /// The words of the callee, each with the arguments that it is called with.
    words: Vec<(&'a str, Option<Node<'tree>>)>,
    arguments: Vec<Node<'tree>>,
}

impl<'a, 'tree> TestCall<'a, 'tree> {
    fn of(site: &Site<'a, 'tree>, call: Node<'tree>) -> Option<Self> {
        let mut callee = call.child_by_field_name("function")?;
        let (mut words, mut given) = (Vec::new(), None);
        while callee.kind() != "identifier" {
            match callee.child_by_field_name("property") {
                Some(word) => words.push((site.text(word), given.take())),
                None => given = callee.child_by_field_name("arguments"),
            }
            callee =
                callee.child_by_field_name("object").or(callee.child_by_field_name("function"))?;
        }
        words.extend(Some((site.text(callee), None)).filter(|(word, _)| *word != "Deno"));
        let is_in = |list: &[&str]| words.iter().any(|(word, _)| list.contains(word));
        let lists = [SUITES, TESTS, SKIPS, CONDITIONALS, NEUTRAL];
        let is_known = words.iter().all(|(word, _)| lists.iter().any(|list| list.contains(word)));
        let is_suite = is_in(SUITES);
        if !is_known || !(is_suite || is_in(TESTS)) {
            return None;
        }
        let arguments = parts(call.child_by_field_name("arguments")?);
        let is_titled = arguments.first()?.kind().ends_with("string");
        (is_titled || arguments.iter().any(is_function)).then_some(Self {
            is_suite,
            words,
            arguments,
        })
    }
}

fn is_function(node: &Node<'_>) -> bool {
    FUNCTIONS.contains(&node.kind())
}

pub(super) fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let mut node = site.node.child(0).filter(|_| site.node.kind() == "expression_statement")?;
    // `await test(…)` and `it(…).timeout(500)`.
    if node.kind() == "await_expression" {
        node = node.named_child(0)?;
    }
    let call = TestCall::of(site, node).or_else(|| {
        TestCall::of(site, node.child_by_field_name("function")?.child_by_field_name("object")?)
    })?;
    let first =
        call.arguments.first().filter(|first| !is_function(first) && first.kind() != "object")?;
    let mut shape = Shape::titled(call.is_suite, site.unquoted(*first));
    read_modifiers(site, &call, &mut shape);

    let callback = call.arguments.iter().copied().rfind(is_function);
    let body = callback.and_then(|callback| callback.child_by_field_name("body"));
    let block = body.filter(|body| call.is_suite && body.kind() == "statement_block");
    if block.is_none() {
        // A test without a callback is pending.
        shape.testing.skips |= call.arguments.len() == 1;
        shape.testing.body = Some(body.or(call.arguments.last().copied())?.byte_range());
        shape.testing.conditions.extend(body.into_iter().flat_map(|body| skips(site, body)));
    }
    Some((shape, block.and_then(|block| Members::bracketed(block, None, Order::Open))))
}

fn read_modifiers(site: &Site<'_, '_>, call: &TestCall<'_, '_>, shape: &mut Shape) {
    let testing = &mut shape.testing;
    for (word, given) in &call.words {
        testing.skips |= SKIPS.contains(word) || word.starts_with('x');
        testing.focuses |= matches!(*word, "only" | "fit" | "fdescribe");
        let condition = given.filter(|_| CONDITIONALS.contains(word));
        testing.conditions.extend(condition.map(|given| format!("{word}{}", site.compact(given))));
    }
    let options = call.arguments.iter().filter(|argument| argument.kind() == "object");
    for option in options.flat_map(|options| parts(*options)) {
        let text = site.compact(option);
        match text.split_once(':').unwrap_or((&text, "")) {
            (_, "false") => {}
            ("only", _) => testing.focuses = true,
            (key, _) if SKIPS.contains(&key) => testing.conditions.push(text.clone()),
            _ => {}
        }
    }
}

/// Calls such as `this.skip()`, `t.skip()` and `pending()`, and nested tests that are skipped.
fn skips<'tree>(site: &Site<'_, 'tree>, code: Node<'tree>) -> Vec<String> {
    site.skips_in(code, |node| {
        let callee = site.text(node.child_by_field_name("function")?);
        let (receiver, word) = (callee.split('.').next()?, last_segment(callee));
        let is_runner = ["this", "t", "ctx", word].contains(&receiver)
            || [TESTS, SUITES].iter().any(|list| list.contains(&receiver));
        let is_skip =
            ["skip", "todo", "fixme", "pending", "xit", "xtest", "xdescribe"].contains(&word);
        let arguments = parts(node.child_by_field_name("arguments")?);
        let condition = arguments.first().filter(|first| !first.kind().ends_with("string"));
        (is_runner && is_skip)
            .then(|| format!("skip:{}", condition.map(|c| site.compact(*c)).unwrap_or_default()))
    })
}

/// A statement may skip the tests around it, or make tests in a loop, which then count as one.
pub(super) fn statement(site: &Site<'_, '_>) -> Shape {
    let node = site.node;
    let mut shape = Shape { evaluated: node.byte_range(), ..Shape::default() };
    let is_test = |inner: Node<'_>| {
        inner.kind() == "call_expression"
            && TestCall::of(site, inner).is_some_and(|c| c.arguments.iter().any(is_function))
    };
    shape.testing.body = contains(node, is_test).then(|| node.byte_range());
    shape.testing.governs_siblings = shape.testing.body.is_none();
    shape.testing.conditions = skips(site, node);
    shape
}
