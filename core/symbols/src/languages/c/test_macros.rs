//! Tests as GoogleTest, Catch2, doctest, Boost.Test, Criterion, Check, Unity and cmocka write them.

use tree_sitter::Node;

use crate::languages::site::parts;
use crate::languages::{Described, Members, Order, Role, Shape, Site};

/// Macros whose arguments are a suite and a name.
const IN_SUITE: &[&str] =
    &["TEST", "TEST_F", "TEST_P", "TYPED_TEST", "TYPED_TEST_P", "IGNORE_TEST", "Test"];
/// Macros whose first string, or else first argument, is the title.
const TITLED: &[&str] = &[
    "TEST_CASE",
    "TEST_CASE_METHOD",
    "TEST_CASE_FIXTURE",
    "TEST_CASE_TEMPLATE",
    "TEMPLATE_TEST_CASE",
    "SCENARIO",
    "BOOST_AUTO_TEST_CASE",
    "BOOST_FIXTURE_TEST_CASE",
    "BOOST_DATA_TEST_CASE",
    "START_TEST",
];
const SKIP_CALLS: &[&str] =
    &["GTEST_SKIP", "SKIP", "skip", "cr_skip_test", "TEST_IGNORE", "TEST_IGNORE_MESSAGE"];
/// What tags and decorators that excuse a test contain.
const EXCUSES: &[&str] = &["[.", "[!", "skip", "disabled", "enable_if", "precondition", "_fail"];

pub(super) fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let (callee, arguments, body) = invocation(site)?;
    let (callee, arguments) = (site.text(callee), parts(arguments));
    let (mut shape, named_by) = if IN_SUITE.contains(&callee) && arguments.len() > 1 {
        let [suite, name] = [arguments.first()?, arguments.get(1)?].map(|word| site.compact(*word));
        // Under its old name, a disabled test shows as skipped and not as deleted.
        let enabled = |word: &str| word.trim_start_matches("DISABLED_").to_owned();
        let mut shape = Shape::declaring(Role::Definition, "test", &enabled(&name));
        shape.owner.push(enabled(&suite));
        shape.testing.skips = callee == "IGNORE_TEST"
            || [suite, name].iter().any(|word| word.starts_with("DISABLED_"));
        (shape, 1)
    } else if TITLED.contains(&callee) || IN_SUITE.contains(&callee) {
        let index = arguments.iter().position(|one| one.kind().contains("string")).unwrap_or(0);
        (Shape::titled(false, site.unquoted(*arguments.get(index)?)), index)
    } else {
        return None;
    };
    let options = arguments.iter().skip(named_by + 1).map(|option| site.compact(*option));
    shape
        .testing
        .conditions
        .extend(options.filter(|text| EXCUSES.iter().any(|word| text.contains(word))));
    shape.testing.conditions.extend(skips(site, body));
    shape.testing.body = Some(body.byte_range());
    // An empty list, which only says that the item takes in its body.
    let end = body.end_byte();
    let members = Members {
        nodes: Vec::new(),
        item_end: Some(end),
        ..Members::within(body, end..end, Order::Fixed)
    };
    Some((shape, Some(members)))
}

/// The name, arguments and body of `NAME(…) { … }`. By its arguments, the grammars take that for
/// a function, or for a call and then a block.
fn invocation<'tree>(site: &Site<'_, 'tree>) -> Option<(Node<'tree>, Node<'tree>, Node<'tree>)> {
    if site.node.kind() == "function_definition" {
        let (declarator, body) = (site.field("declarator")?, site.field("body")?);
        return match declarator.child_by_field_name("parameters") {
            Some(list) => Some((declarator.child_by_field_name("declarator")?, list, body)),
            None => Some((site.field("type")?, declarator, body)),
        };
    }
    let call = site.node.named_child(0).filter(|call| call.kind() == "call_expression")?;
    let body = site.following.iter().find(|next| next.kind() != "comment")?;
    let (callee, arguments) =
        (call.child_by_field_name("function")?, call.child_by_field_name("arguments")?);
    (body.kind() == "compound_statement").then_some((callee, arguments, *body))
}

/// Notes whether a plain function is a test, or sets tests up.
pub(super) fn read_function<'tree>(
    site: &Site<'_, 'tree>,
    parameters: &str,
    body: Option<Node<'tree>>,
    shape: &mut Shape,
) {
    let Some(body) = body else { return };
    let returns_nothing = site.field("type").is_some_and(|written| site.text(written) == "void");
    if shape.name.starts_with("test") && returns_nothing && matches!(parameters, "()" | "(void**)")
    {
        shape.testing.body = Some(body.byte_range());
    }
    shape.testing.governs_siblings =
        matches!(shape.name.as_str(), "setUp" | "SetUp" | "SetUpTestSuite");
    if shape.testing.body.is_some() || shape.testing.governs_siblings {
        shape.testing.conditions = skips(site, body);
    }
}

pub(super) fn skips<'tree>(site: &Site<'_, 'tree>, body: Node<'tree>) -> Vec<String> {
    site.skips_in(body, |node| {
        let callee = site.text(node.child_by_field_name("function")?);
        SKIP_CALLS.contains(&callee).then(|| "skip:".to_owned())
    })
}
