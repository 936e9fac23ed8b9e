//! JavaScript with JSX, and the declarations that TypeScript adds to it.

mod imports;
mod test_calls;

use tree_sitter::Node;

use super::site::{child_of_kind, parts};
use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, Trivia, children};

pub(super) const JAVASCRIPT: Language = Language {
    identifiers: &[
        "identifier",
        "type_identifier",
        "property_identifier",
        "private_property_identifier",
        "shorthand_property_identifier",
        "shorthand_property_identifier_pattern",
    ],
    trivia,
    layout: Layout::Free,
    runs_tests_in: |path| path.contains("test") || path.contains("spec") || path.contains(".cy."),
    ..Language::new(
        &["js", "jsx", "mjs", "cjs"],
        || tree_sitter_javascript::LANGUAGE.into(),
        describe,
    )
};

/// A type and a value may share a name. A class or an import takes it in both namespaces.
const TYPE: Option<&str> = Some("type");
const VALUE: Option<&str> = Some("value");

/// The kind of node, the kind of item, and its namespace.
const DECLARATIONS: &[(&str, &str, Option<&str>)] = &[
    ("function_declaration", "function", VALUE),
    ("generator_function_declaration", "function", VALUE),
    ("function_signature", "function", VALUE),
    ("class_declaration", "class", None),
    ("abstract_class_declaration", "class", None),
    ("enum_declaration", "enum", None),
    ("interface_declaration", "interface", TYPE),
    ("type_alias_declaration", "type", TYPE),
    ("internal_module", "namespace", Some("namespace")),
    ("module", "namespace", Some("namespace")),
    ("method_definition", "method", None),
    ("method_signature", "method", None),
    ("abstract_method_signature", "method", None),
];

const FUNCTIONS: &[&str] = &["arrow_function", "function_expression", "generator_function"];

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" => Some(Trivia::Comment),
        "decorator" => Some(Trivia::Attribute),
        ";" | "," => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let described = (imports::describe(site))
        .or_else(|| prologue(site))
        .or_else(|| test_calls::describe(site))
        .or_else(|| definition(site, unwrapped(site.node)));
    described.or_else(|| Some((test_calls::statement(site), None)))
}

fn prologue<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let first = site.node.child(0).filter(|_| site.node.kind() == "expression_statement");
    let name = match first {
        Some(text) if text.kind() == "string" => site.unquoted(text),
        _ if site.node.kind() == "hash_bang_line" => "#!",
        _ => return None,
    };
    Some((Shape::new(Role::Prologue, "directive", name), None))
}

/// The declaration in `export declare …`.
fn unwrapped(mut node: Node<'_>) -> Node<'_> {
    while let Some(inner) = match node.kind() {
        "export_statement" => node.child_by_field_name("declaration"),
        "ambient_declaration" | "expression_statement" => node.named_child(0),
        _ => None,
    } {
        node = inner;
    }
    node
}

fn definition<'tree>(site: &Site<'_, 'tree>, node: Node<'tree>) -> Option<Described<'tree>> {
    let field = |name| node.child_by_field_name(name);
    match node.kind() {
        "lexical_declaration" | "variable_declaration" => {
            let [declarator] = parts(node)[..] else { return None };
            let name =
                declarator.child_by_field_name("name").filter(|n| n.kind() == "identifier")?;
            let value = declarator.child_by_field_name("value");
            let (mut shape, members) = valued(site, Role::Definition, site.text(name), value);
            shape.conditions.extend(VALUE.map(str::to_owned));
            Some((shape, members))
        }
        "export_statement" => {
            Some(valued(site, Role::Definition, "default", Some(field("value")?)))
        }
        "assignment_expression" => assignment(site, node),
        "field_definition"
        | "public_field_definition"
        | "property_signature"
        | "pair"
        | "enum_assignment" => {
            let name = field("name").or(field("property")).or(field("key"))?;
            let (mut shape, members) =
                valued(site, Role::Member, site.unquoted(name), field("value"));
            shape.overload = qualifiers(node);
            if shape.role == Role::Member && (node.kind() == "pair" || is_private(site, name)) {
                shape.signature = 0..0;
            }
            Some((shape, members))
        }
        "shorthand_property_identifier" => {
            Some((Shape::declaring(Role::Member, "field", site.text(node)), None))
        }
        "property_identifier" => Some(valued(site, Role::Member, site.text(node), None)),
        _ => declaration(site, node),
    }
}

fn is_private(site: &Site<'_, '_>, name: Node<'_>) -> bool {
    name.kind() == "private_property_identifier"
        || child_of_kind(site.node, "accessibility_modifier")
            .is_some_and(|m| site.text(m) == "private")
}

/// What tells a member from another of its name.
fn qualifiers(node: Node<'_>) -> String {
    let kinds = children(node).into_iter().map(|child| child.kind());
    let words = kinds.filter(|kind| matches!(*kind, "static" | "get" | "set" | "static get"));
    words.collect::<Vec<_>>().join("+").replace(' ', "+")
}

/// From the first word after any decorators up to `end`.
fn signature(site: &Site<'_, '_>, end: Option<Node<'_>>) -> std::ops::Range<usize> {
    let first = children(site.node).into_iter().find(|child| child.kind() != "decorator");
    first.unwrap_or(site.node).start_byte()..end.map_or(site.node.end_byte(), |n| n.start_byte())
}

fn declaration<'tree>(site: &Site<'_, 'tree>, node: Node<'tree>) -> Option<Described<'tree>> {
    let &(_, kind, namespace) = DECLARATIONS.iter().find(|row| row.0 == node.kind())?;
    let name = site.unquoted(node.child_by_field_name("name").filter(|name| !name.is_missing())?);
    let literal = node.child_by_field_name("value").filter(|value| value.kind() == "object_type");
    let body = node.child_by_field_name("body").or(literal);
    let mut shape = Shape::declaring(Role::Definition, kind, name);
    shape.signature = signature(site, body);
    shape.overload = qualifiers(node);
    shape.conditions.extend(namespace.map(str::to_owned));
    // Overloads and the blocks of a namespace repeat a name. The parameters of a method that an
    // interface overloads are not worth telling apart.
    let is_overload = node.kind().ends_with("_signature") && site.parent.kind() != "interface_body";
    shape.binds.take_if(|_| is_overload || kind == "namespace");
    if kind == "class" {
        shape.evaluated = child_of_kind(node, "class_heritage")
            .and_then(|heritage| heritage.child(0).filter(|n| n.kind() != "implements_clause"))
            .map(|base| base.start_byte()..shape.signature.end)
            .unwrap_or_default();
    }
    let members = body.and_then(|body| match kind {
        "function" | "method" => None,
        "namespace" => Members::bracketed(body, None, Order::Open),
        "enum" => {
            let mut values = parts(body).into_iter().filter_map(|v| v.child_by_field_name("value"));
            let is_numbered = values.any(|value| value.kind() != "string");
            Members::bracketed(
                body,
                Some(","),
                if is_numbered { Order::Fixed } else { Order::Free },
            )
        }
        _ => Members::bracketed(body, None, Order::Free),
    });
    Some((shape, members))
}

/// A name that is given `value`. A function or a class is a symbol wherever it stands.
fn valued<'tree>(
    site: &Site<'_, 'tree>,
    role: Role,
    name: &str,
    value: Option<Node<'tree>>,
) -> Described<'tree> {
    let mut shape = Shape::declaring(role, "variable", name);
    shape.signature = signature(site, value);
    let Some(mut value) = value else { return (shape, None) };
    while let ("as_expression" | "satisfies_expression", Some(inner)) =
        (value.kind(), value.child(0))
    {
        value = inner;
    }
    let is_class = value.kind() == "class";
    if is_class || FUNCTIONS.contains(&value.kind()) {
        let body = value.child_by_field_name("body");
        shape.role = Role::Definition;
        shape.kind = if is_class { "class" } else { "function" };
        shape.signature = signature(site, body);
        let body = body.filter(|_| is_class);
        return (shape, body.and_then(|body| Members::bracketed(body, None, Order::Free)));
    }
    if site.parent.kind() != "object" {
        shape.evaluated = value.byte_range();
    }
    // After a spread, the order of the keys decides which value wins.
    let has_spread = child_of_kind(value, "spread_element").is_some();
    let order = if has_spread { Order::Fixed } else { Order::Free };
    let object = Some(value).filter(|value| value.kind() == "object" && role == Role::Definition);
    (shape, object.and_then(|object| Members::bracketed(object, Some(","), order)))
}

/// The exports of CommonJS, and the methods of a prototype.
fn assignment<'tree>(site: &Site<'_, 'tree>, node: Node<'tree>) -> Option<Described<'tree>> {
    let target = site.compact(node.child_by_field_name("left")?);
    let value = node.child_by_field_name("right")?;
    let (owner, name) = match target.split('.').collect::<Vec<_>>()[..] {
        ["module", "exports"] => (None, "exports"),
        ["module", "exports", name] | ["exports", name] => (Some("exports"), name),
        [class, "prototype", name] => (Some(class), name),
        [object, name] if FUNCTIONS.contains(&value.kind()) => (Some(object), name),
        _ => return None,
    };
    let (mut shape, members) = valued(site, Role::Definition, name, Some(value));
    shape.owner.extend(owner.map(str::to_owned));
    (!name.is_empty()).then_some((shape, members))
}
