//! Ruby, with Minitest, Test::Unit, Rails' tests and RSpec.

mod lexer_state;

use tree_sitter::Node;

use super::site::{contains, parts};
use super::{
    Described, Language, Layout, Marker, Members, Order, Role, Shape, Site, Trivia, children,
};

pub(super) const RUBY: Language = Language {
    identifiers: &["identifier", "constant"],
    trivia,
    layout: Layout::Free,
    is_hazardous: lexer_state::may_overrun,
    runs_tests_in: |path| {
        let file = path.rsplit('/').next().unwrap_or_default();
        file.trim_end_matches(".rb").split('_').any(|word| matches!(word, "test" | "spec"))
    },
    ..Language::new(&["rb", "rake", "gemspec"], || tree_sitter_ruby::LANGUAGE.into(), describe)
};

const SUITES: &[&str] =
    &["describe", "context", "feature", "shared_examples", "shared_examples_for", "shared_context"];
const TESTS: &[&str] = &["it", "specify", "example", "scenario", "test", "should", "its"];
const SKIPS: &[&str] = &["skip", "pending", "pend", "omit", "omit_if", "omit_unless"];
const LABELS: &[&str] = &["private", "protected", "module_function"];
/// Comments that the interpreter reads, and only at the top of a file.
const MAGIC: &[&str] = &["#!", "# frozen_string_literal:", "# encoding:", "# coding:", "# -*-"];

fn trivia(node: Node<'_>, text: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" if !MAGIC.iter().any(|start| text.starts_with(start)) => Some(Trivia::Comment),
        // The text of a here-document follows the statement that opens it.
        ";" | "heredoc_body" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let described = match node.kind() {
        "comment" => Some((Shape::new(Role::Prologue, "magic", site.compact(node)), None)),
        "class" | "module" | "singleton_class" => class(site),
        "method" | "singleton_method" => method(site, node).map(|shape| (shape, None)),
        "assignment" => constant(site).map(|shape| (shape, None)),
        "identifier" => {
            label(site.text(node)).map(|label| (Shape::marking(Marker::Access(label)), None))
        }
        "call" => call(site),
        _ => None,
    };
    described.or_else(|| Some((statement(site), None)))
}

fn label(word: &str) -> Option<&'static str> {
    LABELS.iter().copied().find(|label| *label == word).or((word == "public").then_some(""))
}

fn class<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let name = site.field("name").or(site.field("value"))?;
    let header_end = site.field("superclass").unwrap_or(name).end_byte();
    let written = site.compact(name);
    if node.kind() == "singleton_class" {
        let shape = Shape { overload: written, ..Shape::new(Role::Extension, "singleton", "") };
        return Some((shape, body(node, header_end, Order::Open)));
    }
    let (kind, order) =
        if node.kind() == "module" { ("module", Order::Open) } else { ("class", Order::Free) };
    let mut owner: Vec<_> =
        written.trim_start_matches("::").split("::").map(str::to_owned).collect();
    let shape = Shape::declaring(Role::Definition, kind, &owner.pop()?);
    let (signature, evaluated) = (node.start_byte()..header_end, name.end_byte()..header_end);
    Some((Shape { owner, signature, evaluated, ..shape }, body(node, header_end, order)))
}

/// What stands between `start` and the `end` of `node`. Leading comments are outside its body.
fn body(node: Node<'_>, start: usize, order: Order) -> Option<Members<'_>> {
    let all = children(node);
    let end = all
        .last()
        .filter(|end| matches!(end.kind(), "end" | "}") && !end.is_missing())?
        .start_byte();
    let unwrapped = all.into_iter().flat_map(|child| match child.kind() {
        "body_statement" | "block_body" => children(child),
        _ => vec![child],
    });
    Some(Members { nodes: unwrapped.collect(), ..Members::within(node, start..end, order) })
}

fn method<'tree>(site: &Site<'_, 'tree>, node: Node<'tree>) -> Option<Shape> {
    let field = |name| node.child_by_field_name(name);
    let name = field("name").filter(|name| !name.is_missing())?;
    let mut shape = Shape::declaring(Role::Definition, "method", site.text(name));
    shape.signature = site.node.start_byte()..field("parameters").unwrap_or(name).end_byte();
    if let Some(object) = field("object").map(|object| site.compact(object)) {
        shape.overload = "self".to_owned();
        shape.owner.extend(Some(object).filter(|object| object != "self"));
    }
    let is_plain = node == site.node && node.kind() == "method" && site.parent.kind() != "program";
    let is_test = is_plain && shape.name.starts_with("test_");
    shape.testing.governs_siblings = shape.name == "setup";
    if is_test || shape.testing.governs_siblings {
        shape.testing.body = is_test.then(|| shape.signature.end..node.end_byte());
        shape.testing.conditions = skips(site, node);
    }
    Some(shape)
}

fn constant(site: &Site<'_, '_>) -> Option<Shape> {
    let name = site.field("left").filter(|left| left.kind() == "constant")?;
    let shape = Shape::declaring(Role::Definition, "const", site.text(name));
    Some(Shape { evaluated: site.field("right")?.byte_range(), ..shape })
}

fn call<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    if site.field("receiver").is_some_and(|receiver| site.text(receiver) != "RSpec") {
        return None;
    }
    let word = site.text(site.field("method")?);
    let arguments = site.field("arguments").map(parts).unwrap_or_default();
    let shape = match (word, arguments.as_slice()) {
        ("require" | "require_relative", [path])
            if path.kind() == "string"
                && !contains(*path, |part| part.kind() == "interpolation") =>
        {
            let from = if word == "require" { "" } else { "./" };
            Shape {
                keeps_order: true,
                ..Shape::wildcard(&format!("{from}{}", site.unquoted(*path)))
            }
        }
        // `private def name`.
        (_, [inner]) if matches!(inner.kind(), "method" | "singleton_method") => {
            method(site, *inner)?
        }
        ("attr_reader" | "attr_accessor" | "let" | "subject", [name, ..])
            if name.kind() == "simple_symbol" =>
        {
            let shape =
                Shape::declaring(Role::Member, "field", site.text(*name).trim_start_matches(':'));
            Shape { signature: site.node.start_byte()..arguments.last()?.end_byte(), ..shape }
        }
        _ => return example(site, word, &arguments),
    };
    Some((shape, None))
}

/// Whether a method makes a suite or a test, also with the `x` or `f` before it.
fn is_suite(word: &str) -> Option<bool> {
    let is_in = |list: &[&str]| {
        list.contains(&word)
            || word.strip_prefix(['x', 'f']).is_some_and(|rest| list.contains(&rest))
    };
    (is_in(SUITES) || is_in(TESTS)).then(|| is_in(SUITES))
}

fn example<'tree>(
    site: &Site<'_, 'tree>,
    word: &str,
    arguments: &[Node<'tree>],
) -> Option<Described<'tree>> {
    let block = site.field("block");
    let is_pending = SKIPS.contains(&word) && block.is_some();
    let is_suite = is_suite(word).or(is_pending.then_some(false))?;
    let title = arguments.first().filter(|first| first.kind() != "pair");
    let mut shape = Shape::titled(is_suite, title.map_or("", |title| site.unquoted(*title)));
    shape.binds.take_if(|_| title.is_none());
    // An example without a block is pending.
    shape.testing.skips = is_pending || word.starts_with('x') || block.is_none();
    shape.testing.focuses = word.starts_with('f') && word != "feature";
    for option in
        arguments.iter().skip(usize::from(title.is_some())).map(|option| site.compact(*option))
    {
        match option.trim_start_matches(':').split([':', '=']).next() {
            Some("focus") => shape.testing.focuses = true,
            Some("skip" | "pending" | "if" | "unless") => shape.testing.conditions.push(option),
            _ => {}
        }
    }
    if let Some(block) = block.filter(|_| is_suite) {
        let opening = block.child_by_field_name("parameters").or(block.child(0))?;
        return Some((shape, body(block, opening.end_byte(), Order::Open)));
    }
    shape.testing.body = Some(block.unwrap_or(site.node).byte_range());
    shape.testing.conditions.extend(block.into_iter().flat_map(|block| skips(site, block)));
    Some((shape, None))
}

fn skips<'tree>(site: &Site<'_, 'tree>, code: Node<'tree>) -> Vec<String> {
    site.skips_in(code, |node| {
        let word = site.text(node);
        if node.kind() != "identifier"
            || !(SKIPS.contains(&word) || matches!(word, "xit" | "xspecify"))
        {
            return None;
        }
        // The `skip` of a reader, or a variable of that name, is no skip.
        let parent = node.parent()?;
        let is_called = match parent.kind() {
            "call" => {
                parent.child(0) == Some(node) && parent.child_by_field_name("receiver").is_none()
            }
            kind => {
                kind.ends_with("_modifier")
                    || matches!(kind, "body_statement" | "block_body" | "then" | "else")
            }
        };
        is_called.then(|| {
            if word.starts_with("omit_") { site.compact(parent) } else { "skip:".to_owned() }
        })
    })
}

/// A statement may skip the tests around it, or make tests in a loop, which then count as one.
fn statement(site: &Site<'_, '_>) -> Shape {
    let node = site.node;
    let is_test = |inner: Node<'_>| {
        let word = inner.child_by_field_name("method").map(|word| site.text(word));
        inner.child_by_field_name("block").is_some()
            && inner.child_by_field_name("receiver").is_none()
            && word.and_then(is_suite) == Some(false)
    };
    let mut shape = Shape { evaluated: node.byte_range(), ..Shape::default() };
    shape.testing.body = contains(node, is_test).then(|| node.byte_range());
    shape.testing.governs_siblings = shape.testing.body.is_none();
    shape.testing.conditions = skips(site, node);
    shape
}
