//! Python, with pytest and unittest.

use tree_sitter::Node;

use super::site::{child_of_kind, contains, last_segment, parts};
use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, Trivia, children};
use crate::syntax::walk;

pub(super) const PYTHON: Language = Language {
    identifiers: &["identifier"],
    trivia,
    layout: Layout::Indented,
    faults,
    runs_tests_in,
    indent_columns_max: Some(256),
    ..Language::new(&["py", "pyi"], || tree_sitter_python::LANGUAGE.into(), describe)
};

/// The last segment of a mark, decorator, call or exception that excuses a test.
#[rustfmt::skip]
const SKIPS: &[&str] = &[
    "skip", "skipif", "skipIf", "skipUnless", "skipTest", "SkipTest", "importorskip", "xfail",
    "expectedFailure",
];
/// What those belong to, as opposed to the `skip` of a query.
const RUNNERS: &[&str] = &["", "pytest", "mark", "unittest", "case", "self", "cls"];
/// Words in the header of a class whose fields are its constructor's parameters, in order.
const POSITIONAL: &[&str] = &["dataclass", "NamedTuple", "attr", "attrs", "define", "frozen"];

fn trivia(node: Node<'_>, text: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" if node.start_position().row > 0 || !text.starts_with("#!") => {
            Some(Trivia::Comment)
        }
        ";" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn runs_tests_in(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("test") || name.ends_with("_test.py")
}

/// The grammar accepts an empty block, uneven indentation, and a list of imports that goes on
/// without its parentheses.
fn faults(root: Node<'_>, source: &str) -> Vec<usize> {
    let mut offsets = Vec::new();
    walk(root, |node, _| {
        let kind = node.kind();
        let is_faulty = match kind {
            "import_statement" | "import_from_statement" => {
                let text = source.get(node.byte_range()).unwrap_or_default();
                let is_torn = text.lines().rev().skip(1).any(|line| !line.ends_with('\\'));
                text.ends_with(',') || (is_torn && !text.ends_with(')'))
            }
            "block" => parts(node).is_empty(),
            _ => false,
        };
        offsets.extend(is_faulty.then(|| node.start_byte()));
        if matches!(kind, "block" | "module") {
            offsets.extend(misaligned(node, source));
        }
        kind != "expression_statement"
    });
    offsets
}

/// The statements of a block that start a line at another indentation than the first.
fn misaligned(block: Node<'_>, source: &str) -> Vec<usize> {
    let indent = |offset: usize| {
        let before = source.get(..offset)?;
        let code = before.trim_end_matches([' ', '\t']);
        code.ends_with('\n').then(|| before.get(code.len()..))?
    };
    let mut starts: Vec<usize> = parts(block).iter().map(Node::start_byte).collect();
    let first = starts.first().and_then(|start| indent(*start)).unwrap_or_default();
    starts.retain(|start| indent(*start).is_some_and(|own| own != first));
    starts
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let described = match node.kind() {
        "comment" => Some((Shape::new(Role::Prologue, "shebang", ""), None)),
        "future_import_statement" => {
            Some((Shape::new(Role::Prologue, "future", site.compact(node)), None))
        }
        "import_statement" | "import_from_statement" => import_group(site),
        "dotted_name" | "aliased_import" | "wildcard_import" => Some((import(site), None)),
        "string" => Some((Shape::declaring(Role::Member, "export", site.unquoted(node)), None)),
        "function_definition" | "class_definition" => definition(site, node),
        "decorated_definition" => definition(site, site.field("definition")?),
        "type_alias_statement" => {
            let name = site.text(site.field("left")?).split('[').next()?;
            let shape = Shape::declaring(Role::Definition, "type", name);
            Some((Shape { signature: node.byte_range(), ..shape }, None))
        }
        "if_statement" => imports_for_types(site),
        "expression_statement" => docstring(site).or_else(|| assignment(site)),
        _ => None,
    };
    described.or_else(|| Some((statement(site), None)))
}

fn statement(site: &Site<'_, '_>) -> Shape {
    let node = site.node;
    let mut shape = Shape { evaluated: node.byte_range(), ..Shape::default() };
    shape.stays_last = site.text(node).starts_with("if __name__");
    let is_test = |inner: Node<'_>| {
        let name = inner.child_by_field_name("name").map(|name| site.text(name));
        inner.kind() == "function_definition" && name.is_some_and(|name| name.starts_with("test"))
    };
    // Tests under an `if` or a `try` are no symbols, so together they count as one.
    if site.text(node).contains("def test") && contains(node, is_test) {
        shape.testing.body = Some(node.byte_range());
    }
    shape.testing.governs_siblings = shape.testing.body.is_none();
    shape.testing.conditions = skips(site, node);
    shape
}

fn skips<'tree>(site: &Site<'_, 'tree>, code: Node<'tree>) -> Vec<String> {
    let text = site.text(code);
    if !SKIPS.iter().any(|word| text.contains(word)) {
        return Vec::new();
    }
    site.skips_in(code, |node| {
        let (callee, arguments) = match node.kind() {
            "call" => {
                (node.child_by_field_name("function")?, node.child_by_field_name("arguments"))
            }
            "decorator" | "raise_statement" => (node.named_child(0)?, None),
            // A mark needs no call, wherever it is written.
            "attribute" if site.text(node).starts_with("pytest.mark.") => (node, None),
            _ => return None,
        };
        let path = site.text(callee);
        let (receiver, name) = path.rsplit_once('.').unwrap_or(("", path));
        // The first argument of these says when, and that of the others only why.
        let is_conditional = matches!(name, "skipif" | "skipIf" | "skipUnless" | "importorskip");
        let condition =
            arguments.filter(|_| is_conditional).and_then(|list| parts(list).first().copied());
        (SKIPS.contains(&name) && RUNNERS.contains(&last_segment(receiver)))
            .then(|| format!("{name}:{}", condition.map(|c| site.compact(c)).unwrap_or_default()))
    })
}

fn docstring<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    site.node.child(0).filter(|value| value.kind() == "string")?;
    let block = site.parent.child_by_field_name("body").unwrap_or(site.parent);
    let first = block.named_children(&mut block.walk()).find(|node| !node.is_extra());
    (first == Some(site.node)).then(|| (Shape::new(Role::Prologue, "docs", ""), None))
}

fn definition<'tree>(site: &Site<'_, 'tree>, node: Node<'tree>) -> Option<Described<'tree>> {
    let name = site.text(node.child_by_field_name("name")?);
    let body = node.child_by_field_name("body").filter(|_| !name.is_empty())?;
    let is_class = node.kind() == "class_definition";
    let kind = if is_class { "class" } else { "function" };
    let mut shape = Shape::declaring(Role::Definition, kind, name);
    shape.signature = node.start_byte()..body.start_byte();
    let decorators_end = if is_class { body.start_byte() } else { node.start_byte() };
    shape.evaluated = site.node.start_byte()..decorators_end;
    let mut is_fixture = false;
    for decorator in parts(site.node).into_iter().filter(|part| part.kind() == "decorator") {
        let text = site.compact(decorator.named_child(0)?);
        match last_segment(text.split('(').next()?) {
            accessor @ ("setter" | "deleter") => shape.overload = accessor.to_owned(),
            "overload" | "register" => shape.binds = None,
            "fixture" => is_fixture = true,
            // What projects call their own marks.
            mark if mark.starts_with("skip_") || mark.starts_with("requires_") => {
                shape.testing.conditions.push(mark.to_owned());
            }
            _ => {}
        }
        shape.testing.conditions.extend(skips(site, decorator));
    }
    if is_class {
        return Some((shape, block(node, body, Order::Free)));
    }
    shape.testing.governs_siblings = name.to_lowercase().starts_with("setup");
    if name.starts_with("test") && !is_fixture && can_hold_tests(site) {
        shape.testing.body = Some(body.byte_range());
    }
    shape.testing.conditions.extend(skips(site, body));
    Some((shape, None))
}

fn can_hold_tests(site: &Site<'_, '_>) -> bool {
    let Some(name) = site.parent.child_by_field_name("name") else { return true };
    let bases = site.parent.child_by_field_name("superclasses").map(|bases| site.text(bases));
    let name = site.text(name);
    name.starts_with("Test")
        || name.ends_with("Mixin")
        || bases.is_some_and(|bases| bases.contains("Test") || name.contains("Test"))
}

/// The indented statements of `node`. Comments above the first are outside `body`.
fn block<'tree>(node: Node<'tree>, body: Node<'tree>, order: Order) -> Option<Members<'tree>> {
    let colon = child_of_kind(node, ":")?;
    let is_indented = body.start_position().row > colon.start_position().row;
    let order = if is_indented { order } else { Order::Fixed };
    let mut members = Members::within(node, colon.end_byte()..node.end_byte(), order);
    let opened = |child| if child == body { children(body) } else { vec![child] };
    members.nodes = members.nodes.into_iter().flat_map(opened).collect();
    Some(members)
}

fn imports_for_types<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let condition = site.text(site.field("condition")?);
    let is_for_types = condition.split_whitespace().count() == 1
        && last_segment(condition) == "TYPE_CHECKING"
        && site.field("alternative").is_none();
    let members =
        block(site.node, site.field("consequence").filter(|_| is_for_types)?, Order::Open);
    let conditions = vec!["TYPE_CHECKING".to_owned()];
    Some((Shape { conditions, ..Shape::new(Role::Extension, "if", "") }, members))
}

fn assignment<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node.child(0).filter(|node| node.kind() == "assignment")?;
    let name = site.text(node.child_by_field_name("left").filter(|n| n.kind() == "identifier")?);
    let value = node.child_by_field_name("right");
    let is_update = value.is_some_and(|value| contains(value, |inner| site.text(inner) == name));
    let is_typed = node.child_by_field_name("type").is_some();
    let is_field = site.parent.kind() == "class_definition";
    let role = match is_field {
        _ if is_update => Role::Statement,
        true if has_position(site, is_typed, value) => Role::Statement,
        true => Role::Member,
        false => Role::Definition,
    };
    let mut shape = Shape::declaring(role, "variable", name);
    if !is_field || (is_typed && !name.starts_with('_')) {
        shape.signature = node.start_byte()..value.map_or(node.end_byte(), |v| v.start_byte());
    }
    shape.evaluated = value.map(|value| value.byte_range()).unwrap_or_default();
    shape.testing.conditions = skips(site, node);
    shape.testing.skips = name == "__test__" && value.is_some_and(|v| v.kind() == "false");
    // Another variable that holds a mark does nothing until a test is decorated with it.
    shape.testing.governs_siblings = matches!(name, "pytestmark" | "__test__")
        || shape.testing.conditions.iter().any(|skip| skip.starts_with("importorskip"));
    let exports = value.filter(|list| {
        name == "__all__"
            && matches!(list.kind(), "list" | "tuple")
            && parts(*list).iter().all(|item| item.kind() == "string")
    });
    Some((shape, exports.and_then(|list| Members::bracketed(list, Some(","), Order::Open))))
}

/// Whether a field's place or number matters: in a dataclass, or in an enum of integers.
fn has_position(site: &Site<'_, '_>, is_typed: bool, value: Option<Node<'_>>) -> bool {
    let class = site.parent;
    let outer = class.parent().filter(|outer| outer.kind() == "decorated_definition");
    let end = class.child_by_field_name("body").map_or(0, |body| body.start_byte());
    let header = site.source.get(outer.unwrap_or(class).start_byte()..end).unwrap_or_default();
    let mut words = header.split(|character: char| !character.is_alphanumeric());
    let is_number = value.is_some_and(|value| value.kind() == "integer");
    words.any(|word| {
        (is_typed && POSITIONAL.contains(&word))
            || (is_number && (word.ends_with("Enum") || word.ends_with("Flag")))
    })
}

fn import_group<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let module = site.field("module_name").map(|module| site.compact(module) + ":");
    let range = match child_of_kind(node, "(") {
        Some(open) => open.end_byte()..child_of_kind(node, ")")?.start_byte(),
        None => child_of_kind(node, "import")?.end_byte()..node.end_byte(),
    };
    let shape = Shape::new(Role::Import, "import", module.clone().unwrap_or_default());
    // `import a` and `from a import *` stay on lines of their own.
    match parts(node).as_slice() {
        [.., only] if only.kind() == "wildcard_import" => {
            Some((Shape { name: shape.name + "*", ..shape }, None))
        }
        [only] if module.is_none() => Some((import(&Site { node: *only, ..*site }), None)),
        _ => {
            let members = Members::within(node, range, Order::Open);
            Some((shape, Some(Members { separator: Some(","), ..members })))
        }
    }
}

fn import(site: &Site<'_, '_>) -> Shape {
    let name = site.text(site.node).split_whitespace().collect::<Vec<_>>().join(" ");
    // `import a.b` and `import a.c` both bind `a`, and do not clash.
    let bound = site.field("alias").map_or(name.as_str(), |alias| site.text(alias));
    let binds = (!bound.contains('.')).then(|| bound.to_owned());
    Shape { binds, ..Shape::new(Role::Import, "import", name) }
}
