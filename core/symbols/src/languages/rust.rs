//! Rust.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, Trivia};

pub(super) const RUST: Language = Language {
    identifiers: &[
        "identifier",
        "type_identifier",
        "field_identifier",
        "shorthand_field_identifier",
    ],
    trivia,
    layout: Layout::Free,
    ..Language::new(&["rs"], || tree_sitter_rust::LANGUAGE.into(), describe)
};

/// The kind of node, its role, the kind of item, and the field at which its signature ends.
const NAMED: &[(&str, Role, &str, Option<&str>)] = &[
    ("function_item", Role::Definition, "function", Some("body")),
    ("function_signature_item", Role::Definition, "function", None),
    ("struct_item", Role::Definition, "struct", None),
    ("enum_item", Role::Definition, "enum", None),
    ("union_item", Role::Definition, "union", None),
    ("trait_item", Role::Definition, "trait", Some("body")),
    ("mod_item", Role::Definition, "module", Some("body")),
    ("type_item", Role::Definition, "type", None),
    ("associated_type", Role::Definition, "type", None),
    ("const_item", Role::Definition, "const", Some("value")),
    ("static_item", Role::Definition, "static", Some("value")),
    ("macro_definition", Role::Definition, "macro", None),
    ("field_declaration", Role::Member, "field", None),
    ("enum_variant", Role::Member, "variant", None),
];

/// The last segment of an attribute that makes a test, as in `#[tokio::test]`.
const TEST_ATTRIBUTES: &[&str] =
    &["test", "rstest", "test_case", "quickcheck", "proptest", "wasm_bindgen_test"];

/// Conditions that hold in no test run.
const NEVER: &[&str] = &["cfg:any[]", "cfg:false", "cfg:FALSE", "cfg:not[test]", "cfg:not[all[]]"];

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "attribute_item" => Some(Trivia::Attribute),
        "line_comment" | "block_comment" if node.child_by_field_name("inner").is_none() => {
            let is_doc = node.child_by_field_name("outer").is_some();
            Some(if is_doc { Trivia::Attribute } else { Trivia::Comment })
        }
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let attributes: Vec<String> = (site.leading.iter().chain([&node]))
        .filter(|node| matches!(node.kind(), "attribute_item" | "inner_attribute_item"))
        .filter_map(|item| Some(site.compact(item.named_child(0)?)))
        .collect();
    let prologue = |kind, name| Shape { role: Role::Prologue, kind, name, ..Shape::default() };
    let (mut shape, members) = match node.kind() {
        "shebang" => (prologue("shebang", String::new()), None),
        "line_comment" | "block_comment" => (prologue("docs", String::new()), None),
        "inner_attribute_item" => (prologue("attribute", site.compact(node)), None),
        "use_declaration" => import(site, site.field("argument").unwrap_or(node)),
        "extern_crate_declaration" => import(site, node),
        "impl_item" | "foreign_mod_item" => extension(site),
        _ if site.parent.kind() == "use_list" && !node.is_error() => import(site, node),
        _ => named(site, &attributes).unwrap_or_default(),
    };
    shape.conditions = attributes.iter().filter_map(|attribute| condition(attribute)).collect();
    shape.testing.conditions = shape.conditions.clone();
    shape.testing.conditions.retain(|condition| condition != "cfg:test");
    shape.testing.governs_siblings = shape.role == Role::Prologue;
    shape.testing.skips = attributes.iter().any(|attribute| ignores(attribute))
        || shape.conditions.iter().any(|condition| NEVER.contains(&condition.as_str()));
    Some((shape, members))
}

fn named<'tree>(site: &Site<'_, 'tree>, attributes: &[String]) -> Option<Described<'tree>> {
    let node = site.node;
    let &(_, role, kind, signature_end) = NAMED.iter().find(|row| row.0 == node.kind())?;
    let name = site.compact(site.field("name")?);
    if name.is_empty() || name == "_" {
        return None;
    }
    let signature_end = signature_end.and_then(|field| site.field(field));
    let body = site.field("body");
    let is_test = kind == "function" && attributes.iter().any(|attribute| makes_test(attribute));
    // The tests of `#[cfg(test)] mod tests;` are in another file, but this line can stop them all.
    let links_tests =
        kind == "module" && body.is_none() && attributes.iter().any(|text| text == "cfg(test)");
    let test_body = body.filter(|_| is_test).or(links_tests.then_some(node));
    let members = body.and_then(|body| match body.kind() {
        "declaration_list" if kind == "module" => Members::bracketed(body, None, Order::Open),
        "declaration_list" => Members::bracketed(body, None, Order::Free),
        "field_declaration_list" | "enum_variant_list" => {
            let order = if has_fixed_layout(body, attributes) { Order::Fixed } else { Order::Free };
            Members::bracketed(body, Some(","), order)
        }
        _ => None,
    });
    let mut shape = Shape {
        role,
        kind,
        binds: Some(name.clone()),
        name,
        signature: node.start_byte()..signature_end.map_or(node.end_byte(), |end| end.start_byte()),
        ..Shape::default()
    };
    shape.testing.body = test_body.map(|body| body.byte_range());
    // The signature of a type already spans its members.
    shape.signature = if role == Role::Member { 0..0 } else { shape.signature };
    Some((shape, members))
}

/// Whether a member's position gives it an offset or a number that other code may rely on.
fn has_fixed_layout(list: Node<'_>, attributes: &[String]) -> bool {
    attributes.iter().any(|attribute| attribute.contains("repr("))
        || list.children(&mut list.walk()).any(|item| item.child_by_field_name("value").is_some())
}

fn extension<'tree>(site: &Site<'_, 'tree>) -> Described<'tree> {
    let target = site.field("type");
    let name = target.map(|target| site.compact(innermost_name(target))).unwrap_or_default();
    let implemented = site.field("trait").map(|node| {
        let arguments = node.child_by_field_name("type_arguments");
        site.compact(innermost_name(node))
            + &arguments.map(|node| site.compact(node)).unwrap_or_default()
    });
    let instance = target.filter(|target| !is_whole_type(site, *target));
    let parts: Vec<String> =
        implemented.iter().cloned().chain(instance.map(|node| site.compact(node))).collect();
    let order = if implemented.is_some() { Order::Free } else { Order::Open };
    let body = site.field("body");
    let shape = Shape {
        role: Role::Extension,
        kind: "impl",
        binds: implemented.map(|_| name.clone()),
        name,
        overload: parts.join("@"),
        ..Shape::default()
    };
    (shape, body.and_then(|body| Members::bracketed(body, None, order)))
}

/// `Client` in `&mut api::Client<T>`.
fn innermost_name(mut node: Node<'_>) -> Node<'_> {
    while let Some(inner) =
        ["name", "type", "trait"].into_iter().find_map(|field| node.child_by_field_name(field))
    {
        node = inner;
    }
    node
}

/// Whether an `impl` is for `List` or any `List<T>`, as opposed to `List<u8>` or `&List`.
fn is_whole_type(site: &Site<'_, '_>, target: Node<'_>) -> bool {
    let Some(arguments) = target.child_by_field_name("type_arguments") else {
        return target.kind() != "reference_type" && target.kind() != "pointer_type";
    };
    let declared: BTreeSet<&str> = match site.field("type_parameters") {
        Some(list) => (list.named_children(&mut list.walk()))
            .map(|parameter| site.text(innermost_name(parameter)))
            .collect(),
        None => BTreeSet::new(),
    };
    (arguments.named_children(&mut arguments.walk()))
        .all(|argument| argument.kind() == "lifetime" || declared.contains(site.text(argument)))
}

fn import<'tree>(site: &Site<'_, 'tree>, clause: Node<'tree>) -> Described<'tree> {
    let list = match clause.kind() {
        "use_list" => Some(clause),
        _ => clause.child_by_field_name("list"),
    };
    let members = list.and_then(|list| Members::bracketed(list, Some(","), Order::Open));
    let name_end = list.map_or(clause.end_byte(), |list| list.start_byte());
    let name = site.source.get(clause.start_byte()..name_end).unwrap_or_default();
    let visibility = site.node.child(0).filter(|node| node.kind() == "visibility_modifier");
    let bound = match clause.kind() {
        "use_list" | "scoped_use_list" | "use_wildcard" => None,
        "self" => site.parent.parent().and_then(|group| group.child_by_field_name("path")),
        _ => clause.child_by_field_name("alias").or(Some(clause)),
    };
    let shape = Shape {
        role: Role::Import,
        kind: "import",
        name: name.split_whitespace().collect::<Vec<_>>().join(" "),
        overload: visibility.map(|node| site.compact(node)).unwrap_or_default(),
        binds: bound.map(|node| site.compact(innermost_name(node))).filter(|name| name != "_"),
        ..Shape::default()
    };
    (shape, members)
}

/// `cfg(not(unix))` as `cfg:not[unix]`, which needs no escapes in a name.
fn condition(attribute: &str) -> Option<String> {
    let predicate = attribute.strip_prefix("cfg(")?.strip_suffix(')')?;
    Some(format!("cfg:{}", predicate.replace('(', "[").replace(')', "]").replace('"', "")))
}

fn makes_test(attribute: &str) -> bool {
    let path = attribute.split(['(', '=']).next().unwrap_or_default();
    path.rsplit("::").next().is_some_and(|last| TEST_ATTRIBUTES.contains(&last))
}

fn ignores(attribute: &str) -> bool {
    let mut words = attribute.split([',', '(', ')', '=']);
    match words.next() {
        Some("cfg_attr") => words.any(|word| word == "ignore"),
        first => first == Some("ignore"),
    }
}
