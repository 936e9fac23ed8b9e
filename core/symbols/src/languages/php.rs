//! PHP, with PHPUnit and Pest.

use tree_sitter::Node;

use super::site::{child_of_kind, contains, parts};
use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, children};

pub(super) const PHP: Language = Language {
    identifiers: &["name"],
    layout: Layout::Free,
    runs_tests_in: |path| path.ends_with("Test.php"),
    ..Language::new(&["php"], || tree_sitter_php::LANGUAGE_PHP.into(), describe)
};

/// The kind of node, its role, and the kind of item.
const NAMED: &[(&str, Role, &str)] = &[
    ("class_declaration", Role::Definition, "class"),
    ("interface_declaration", Role::Definition, "interface"),
    ("trait_declaration", Role::Definition, "trait"),
    ("enum_declaration", Role::Definition, "enum"),
    ("function_definition", Role::Definition, "function"),
    ("method_declaration", Role::Definition, "method"),
    ("const_declaration", Role::Definition, "const"),
    ("property_declaration", Role::Member, "field"),
    ("enum_case", Role::Member, "variant"),
];

const REQUIRES: &[&str] =
    &["require_expression", "require_once_expression", "include_once_expression"];

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let shape = match node.kind() {
        "php_tag" => Shape::new(Role::Prologue, "tag", "tag"),
        "declare_statement" => Shape::new(Role::Prologue, "declare", site.compact(node)),
        "namespace_definition" => match site.field("body") {
            Some(body) => {
                let name = site.field("name").map(|name| site.compact(name)).unwrap_or_default();
                return Some((Shape::namespace(name), Members::bracketed(body, None, Order::Open)));
            }
            None => Shape::new(Role::Prologue, "package", "package"),
        },
        "namespace_use_declaration" => return imports(site),
        "namespace_use_clause" => import(site, node)?,
        "use_declaration" => Shape::declaring(
            Role::Member,
            "use",
            &format!("use {}", site.compact(node.named_child(0)?)),
        ),
        "expression_statement" => return require(site).or_else(|| pest(site)),
        _ => return named(site),
    };
    Some((shape, None))
}

fn imports<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let Some(group) = site.field("body") else {
        // `use A, B;` has no brackets in which to merge, so it stays a statement.
        let [clause] = parts(site.node).try_into().ok()?;
        return Some((import(site, clause)?, None));
    };
    let prefix = site.compact(child_of_kind(site.node, "namespace_name")?);
    let mut shape = Shape::new(Role::Import, "import", prefix + "\\");
    shape.overload.extend(site.field("type").map(|word| site.text(word)));
    Some((shape, Some(Members::bracketed(group, Some(","), Order::Open)?)))
}

fn import(site: &Site<'_, '_>, clause: Node<'_>) -> Option<Shape> {
    let path = site.text(*parts(clause).first()?).trim_start_matches('\\');
    let alias = clause.child_by_field_name("alias").map(|alias| site.text(alias));
    let name = alias.map_or(path.to_owned(), |alias| format!("{path} {alias}"));
    let mut shape = Shape::new(Role::Import, "import", name);
    shape.binds = alias.or(path.rsplit('\\').next()).map(str::to_owned);
    shape.overload.extend(clause.child_by_field_name("type").map(|word| site.text(word)));
    Some(shape)
}

fn require<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let path =
        site.node.child(0).filter(|inner| REQUIRES.contains(&inner.kind()))?.named_child(0)?;
    let is_constant = !contains(path, |inner| inner.kind() == "variable_name");
    is_constant.then(|| {
        (
            Shape { keeps_order: true, ..Shape::wildcard(&site.compact(path).replace('"', "'")) },
            None,
        )
    })
}

fn named<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let &(_, mut role, kind) = NAMED.iter().find(|row| row.0 == node.kind())?;
    if kind == "const" && site.parent.kind().ends_with("declaration_list") {
        role = Role::Member;
    }
    let element = child_of_kind(node, "const_element")
        .or(child_of_kind(node, "property_element"))
        .unwrap_or(node);
    let name = element.child_by_field_name("name").or(child_of_kind(element, "name"));
    let name = site.text(name.filter(|name| !name.is_missing())?).trim_start_matches('$');
    let mut shape = Shape::declaring(role, kind, name);

    let visibility =
        child_of_kind(node, "visibility_modifier").map_or("public", |word| site.text(word));
    let (attributes, body) = (site.field("attributes"), site.field("body"));
    if role == Role::Definition || visibility != "private" {
        let end = body.or(child_of_kind(element, "="));
        shape.signature = attributes.map_or(node.start_byte(), |list| list.end_byte())
            ..end.map_or(node.end_byte(), |end| end.start_byte());
    }
    let is_marked = read_metadata(site, &mut shape);
    let Some(body) = body else { return Some((shape, None)) };
    if kind == "method" {
        let is_test = (is_marked || name.starts_with("test"))
            && visibility == "public"
            && may_be_test_case(site);
        shape.testing.governs_siblings = name.starts_with("setUp");
        if is_test || shape.testing.governs_siblings {
            shape.testing.body = is_test.then(|| body.byte_range());
            shape.testing.conditions.extend(skips(site, body));
        }
    }
    // Two new cases of a numbered enum would take the same number.
    let is_numbered = kind == "enum"
        && child_of_kind(node, "primitive_type").is_some_and(|backing| site.text(backing) == "int");
    let order = if is_numbered { Order::Fixed } else { Order::Free };
    Some((
        shape,
        body.kind()
            .ends_with("declaration_list")
            .then(|| Members::bracketed(body, None, order))
            .flatten(),
    ))
}

fn may_be_test_case(site: &Site<'_, '_>) -> bool {
    site.parent.parent().is_some_and(|class| {
        class.kind() == "trait_declaration" || child_of_kind(class, "base_clause").is_some()
    })
}

/// Notes the requirements in attributes and doc comments, and says whether they mark a test.
fn read_metadata(site: &Site<'_, '_>, shape: &mut Shape) -> bool {
    let mut is_test = false;
    let attributes = site.field("attributes").into_iter().flat_map(parts).flat_map(parts);
    for attribute in attributes {
        let name = attribute.named_child(0).and_then(|name| site.text(name).rsplit('\\').next());
        is_test |= name == Some("Test");
        if name.is_some_and(|name| name.starts_with("Requires")) {
            shape.testing.conditions.push(site.compact(attribute));
        }
    }
    for line in site.leading.iter().flat_map(|comment| site.text(*comment).lines()) {
        let words: Vec<_> = line.trim_matches([' ', '\t', '/', '*']).split_whitespace().collect();
        is_test |= words.contains(&"@test");
        if words.first() == Some(&"@requires") {
            shape.testing.conditions.push(words.concat());
        }
    }
    is_test
}

fn skips<'tree>(site: &Site<'_, 'tree>, body: Node<'tree>) -> Vec<String> {
    site.skips_in(body, |node| {
        let is_skip = node.kind() == "name"
            && matches!(site.text(node), "markTestSkipped" | "markTestIncomplete");
        is_skip.then(|| "skip:".to_owned())
    })
}

/// `it('title', function () { … })->skip()` and its like.
fn pest<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let mut call = site.node.child(0)?;
    let mut modifiers = Vec::new();
    while call.kind() == "member_call_expression" {
        modifiers.push((
            site.text(call.child_by_field_name("name")?),
            call.child_by_field_name("arguments")?,
        ));
        call = call.child_by_field_name("object")?;
    }
    let word = site.text(call.child_by_field_name("function")?);
    let arguments = parts(call.child_by_field_name("arguments")?);
    let mut shape = match word {
        "describe" | "it" | "test" => {
            Shape::titled(word == "describe", site.unquoted(*arguments.first()?))
        }
        "beforeEach" | "beforeAll" => Shape::default(),
        _ => return None,
    };
    // A test with nothing but a title is still to do.
    shape.testing.skips = shape.kind == "test" && arguments.len() == 1 && modifiers.is_empty();
    for (modifier, given) in modifiers {
        shape.testing.focuses |= modifier == "only";
        if modifier != "only"
            && ["skip", "todo", "only", "fails"].iter().any(|start| modifier.starts_with(start))
        {
            shape.testing.conditions.push(format!("{modifier}{}", site.compact(given)));
        }
    }
    let body = arguments.last().and_then(|last| children(*last).pop()?.child_by_field_name("body"));
    if let Some(block) =
        body.filter(|body| word == "describe" && body.kind() == "compound_statement")
    {
        return Some((shape, Members::bracketed(block, None, Order::Open)));
    }
    shape.testing.conditions.extend(skips(site, site.node));
    shape.testing.governs_siblings = shape.role == Role::Statement;
    shape.testing.body =
        (shape.role == Role::Definition).then(|| body.unwrap_or(site.node).byte_range());
    Some((shape, None))
}
