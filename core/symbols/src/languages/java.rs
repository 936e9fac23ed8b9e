//! Java, with JUnit 3 to 5 and TestNG.

use tree_sitter::Node;

use super::site::{child_of_kind, last_segment, parts, without_type_arguments};
use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, Trivia, children};

pub(super) const JAVA: Language = Language {
    identifiers: &["identifier", "type_identifier"],
    trivia,
    layout: Layout::Free,
    ..Language::new(&["java"], || tree_sitter_java::LANGUAGE.into(), describe)
};

/// The kind of node, its role, and the kind of item.
const NAMED: &[(&str, Role, &str)] = &[
    ("class_declaration", Role::Definition, "class"),
    ("interface_declaration", Role::Definition, "interface"),
    ("enum_declaration", Role::Definition, "enum"),
    ("record_declaration", Role::Definition, "record"),
    ("annotation_type_declaration", Role::Definition, "annotation"),
    ("annotation_type_element_declaration", Role::Definition, "method"),
    ("method_declaration", Role::Definition, "method"),
    ("constructor_declaration", Role::Definition, "constructor"),
    ("compact_constructor_declaration", Role::Definition, "constructor"),
    ("field_declaration", Role::Member, "field"),
    ("constant_declaration", Role::Member, "field"),
    ("enum_constant", Role::Member, "variant"),
];

const TEST_ANNOTATIONS: &[&str] =
    &["Test", "ParameterizedTest", "RepeatedTest", "TestFactory", "TestTemplate", "Theory"];

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "line_comment" | "block_comment" => Some(Trivia::Comment),
        ";" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    match node.kind() {
        "package_declaration" => Some((Shape::new(Role::Prologue, "package", "package"), None)),
        "import_declaration" => Some((import(site)?, None)),
        // What follows the constants of an enum, from the semicolon on.
        "enum_body_declarations" => {
            let range = node.child(0)?.end_byte()..node.end_byte();
            let members = Members::within(node, range, Order::Open);
            Some((Shape::new(Role::Extension, "body", ""), Some(members)))
        }
        _ => named(site),
    }
}

fn import(site: &Site<'_, '_>) -> Option<Shape> {
    let path = site.compact(*parts(site.node).first()?);
    let mut shape = match child_of_kind(site.node, "asterisk") {
        Some(_) => Shape::new(Role::Import, "import", path + ".*"),
        None => {
            let binds = Some(last_segment(&path).to_owned());
            Shape { binds, ..Shape::new(Role::Import, "import", path) }
        }
    };
    shape.overload.extend(child_of_kind(site.node, "static").map(|_| "static"));
    Some(shape)
}

fn named<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let &(_, role, kind) = NAMED.iter().find(|row| row.0 == node.kind())?;
    let declarator = site.field("declarator").unwrap_or(node);
    let name = declarator.child_by_field_name("name").filter(|name| !name.is_missing())?;
    let mut shape = Shape::declaring(role, kind, site.text(name));

    let modifiers = child_of_kind(node, "modifiers");
    let (annotations, keywords): (Vec<_>, Vec<_>) = (modifiers.into_iter().flat_map(children))
        .filter(|modifier| !modifier.is_extra())
        .partition(|modifier| modifier.kind().ends_with("annotation"));
    let has = |keyword| keywords.iter().any(|found| found.kind() == keyword);
    let (body, value) = (site.field("body"), declarator.child_by_field_name("value"));
    if role == Role::Definition || !has("private") {
        let after_modifiers = modifiers.map_or(node.start_byte(), |list| list.end_byte());
        let end = body.or(value).or(site.field("arguments"));
        shape.signature = keywords.first().map_or(after_modifiers, Node::start_byte)
            ..end.map_or(node.end_byte(), |end| end.start_byte());
    }
    if kind == "field" {
        shape.evaluated = value.map(|value| value.byte_range()).unwrap_or_default();
    }
    if let Some(parameters) = site.field("parameters").filter(|_| kind != "record") {
        let types: Vec<_> = parts(parameters).into_iter().map(|p| erased_type(site, p)).collect();
        shape.overload = format!("({})", types.join(","));
    }

    let is_junit3 = shape.name.starts_with("test") && has("public") && shape.overload == "()";
    let is_annotated = read_annotations(site, &annotations, &mut shape);
    let Some(body) = body else { return Some((shape, None)) };
    // No runner calls a private or a static method.
    let is_test = kind == "method"
        && (is_annotated || (is_junit3 && has_superclass(site)))
        && !has("private")
        && !has("static");
    if is_test || shape.testing.governs_siblings {
        shape.testing.body = is_test.then(|| body.byte_range());
        shape.testing.conditions.extend(site.skips_in(body, |node| assumption(site, node)));
    }
    let members = match body.kind() {
        "enum_body" => Members::bracketed(body, Some(","), Order::Free),
        "class_body" | "interface_body" | "annotation_type_body" if role == Role::Definition => {
            Members::bracketed(body, None, Order::Free)
        }
        _ => None,
    };
    Some((shape, members))
}

fn has_superclass(site: &Site<'_, '_>) -> bool {
    site.parent.parent().is_some_and(|class| class.child_by_field_name("superclass").is_some())
}

/// Notes what the annotations mean for tests, and says whether one of them makes a test.
pub(super) fn read_annotations(
    site: &Site<'_, '_>,
    annotations: &[Node<'_>],
    shape: &mut Shape,
) -> bool {
    let mut is_test = false;
    for annotation in annotations {
        let text = site.compact(*annotation);
        let name = last_segment(text.trim_start_matches('@').split('(').next().unwrap_or_default());
        if TEST_ANNOTATIONS.contains(&name) {
            is_test = true;
            shape.testing.skips |= text.contains("enabled=false");
        } else if matches!(name, "Ignore" | "Disabled") {
            shape.testing.skips = true;
        } else if name.starts_with("Disabled") || name.starts_with("Enabled") {
            shape.testing.conditions.push(text);
        } else if name.starts_with("Before") {
            shape.testing.governs_siblings = true;
        }
    }
    is_test
}

fn assumption(site: &Site<'_, '_>, node: Node<'_>) -> Option<String> {
    let is_skip = match node.kind() {
        "method_invocation" => site.text(node.child_by_field_name("name")?).starts_with("assum"),
        "type_identifier" => matches!(site.text(node), "SkipException" | "TestAbortedException"),
        _ => false,
    };
    is_skip.then(|| site.compact(node))
}

/// A parameter's type as overloading sees it: `List[]` for `final java.util.List<T>... items`.
fn erased_type(site: &Site<'_, '_>, parameter: Node<'_>) -> String {
    let pieces = children(parameter).into_iter().filter(|piece| {
        !piece.is_extra()
            && !matches!(piece.kind(), "modifiers" | "identifier" | "variable_declarator")
    });
    let written: String = pieces.map(|piece| site.compact(piece)).collect();
    last_segment(&without_type_arguments(&written.replace("...", "[]"))).to_owned()
}
