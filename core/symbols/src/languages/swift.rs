//! Swift, with XCTest and Swift Testing.

use tree_sitter::Node;

use super::site::{child_of_kind, last_segment, parts, without_type_arguments};
use super::{
    Described, Language, Layout, Marker, Members, Order, Role, Shape, Site, Trivia, children,
};

pub(super) const SWIFT: Language = Language {
    identifiers: &["simple_identifier", "type_identifier"],
    trivia,
    layout: Layout::Free,
    is_hazardous: has_many_open_comments,
    ..Language::new(&["swift"], || tree_sitter_swift::LANGUAGE.into(), describe)
};

const TYPES: &[&str] = &["class", "struct", "enum", "actor", "protocol"];

/// The time that the parser takes grows with the cube of this.
const OPEN_COMMENTS_MAX: usize = 64;

fn has_many_open_comments(source: &str) -> bool {
    source.matches("/*").count() > source.matches("*/").count() + OPEN_COMMENTS_MAX
}

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" | "multiline_comment" => Some(Trivia::Comment),
        ";" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let shape = match node.kind() {
        "shebang_line" => Shape::new(Role::Prologue, "shebang", "shebang"),
        "import_declaration" => import(site)?,
        "directive" => Shape::marking(directive(&site.compact(node))?),
        "class_declaration" if site.field("declaration_kind")?.kind() == "extension" => {
            return extension(site);
        }
        _ => return named(site),
    };
    Some((shape, None))
}

fn directive(text: &str) -> Option<Marker> {
    match text.strip_prefix('#')? {
        "endif" => Some(Marker::EndIf),
        branch if branch.starts_with("else") => Some(Marker::Else(branch.to_owned())),
        other => Some(Marker::If(other.strip_prefix("if")?.to_owned())),
    }
}

fn import(site: &Site<'_, '_>) -> Option<Shape> {
    let written = child_of_kind(site.node, "identifier")?;
    let path = site.compact(written);
    // `import struct A.B` names one thing.
    let mut shape = match written.prev_sibling()?.kind() {
        "import" => Shape::wildcard(&path),
        _ => Shape {
            binds: Some(last_segment(&path).to_owned()),
            ..Shape::new(Role::Import, "import", path)
        },
    };
    shape.overload.extend(child_of_kind(site.node, "modifiers").map(|list| site.compact(list)));
    Some(shape)
}

fn extension<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let extended = without_type_arguments(&site.compact(site.field("name")?));
    let mut owner: Vec<_> = extended.split('.').map(str::to_owned).collect();
    let mut shape = Shape::new(Role::Extension, "extension", owner.pop()?);
    let protocols = inherited(site, site.node).join(",");
    let constraints = child_of_kind(site.node, "type_constraints");
    // A constraint lets a member be declared again, and a conformance does not.
    shape.clashes_across_overloads = constraints.is_none();
    shape.binds = (!protocols.is_empty()).then(|| format!("{extended}: {protocols}"));
    shape.overload = protocols;
    shape.overload.extend(constraints.map(|clause| site.compact(clause).replacen("where", ":", 1)));
    Some((Shape { owner, ..shape }, Members::bracketed(site.field("body")?, None, Order::Open)))
}

fn inherited(site: &Site<'_, '_>, declaration: Node<'_>) -> Vec<String> {
    let specifiers =
        parts(declaration).into_iter().filter(|part| part.kind() == "inheritance_specifier");
    specifiers.map(|specifier| site.compact(specifier)).collect()
}

fn named<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let is_top = site.parent.kind() == "source_file";
    let computed = child_of_kind(node, "computed_property");
    let (role, kind) = match node.kind() {
        "class_declaration" | "protocol_declaration" => {
            let keyword = site.field("declaration_kind")?.kind();
            (Role::Definition, TYPES.iter().copied().find(|kind| *kind == keyword)?)
        }
        "function_declaration" if is_top => (Role::Definition, "function"),
        "function_declaration" | "protocol_function_declaration" => (Role::Definition, "method"),
        "init_declaration" => (Role::Definition, "init"),
        "deinit_declaration" => (Role::Definition, "deinit"),
        "subscript_declaration" => (Role::Definition, "subscript"),
        "typealias_declaration" | "associatedtype_declaration" => (Role::Definition, "type"),
        "property_declaration" if is_top || computed.is_some() => (Role::Definition, "property"),
        "property_declaration" | "protocol_property_declaration" => (Role::Member, "field"),
        "enum_entry" => (Role::Member, "variant"),
        _ => return None,
    };
    let name = match kind {
        "init" | "deinit" | "subscript" => kind,
        "property" | "field" => {
            site.unquoted(site.field("name")?.child_by_field_name("bound_identifier")?)
        }
        _ => site.unquoted(site.field("name").filter(|name| !name.is_missing())?),
    };
    let mut shape = Shape::declaring(role, kind, name);
    if matches!(kind, "function" | "method" | "init" | "subscript") {
        let parameters = parts(node).into_iter().filter(|part| part.kind() == "parameter");
        let keys: Vec<_> =
            parameters.filter_map(|parameter| labelled_type(site, parameter)).collect();
        shape.overload = format!("({})", keys.join(","));
    }

    let modifiers = child_of_kind(node, "modifiers");
    let (attributes, keywords): (Vec<_>, Vec<_>) = (modifiers.into_iter().flat_map(parts))
        .partition(|modifier| modifier.kind() == "attribute");
    let has = |words: [&str; 2]| keywords.iter().any(|found| words.contains(&site.text(*found)));
    let is_private = has(["private", "fileprivate"]);
    let body = site.field("body");
    if role == Role::Definition || !is_private {
        let after_modifiers = modifiers.map_or(node.start_byte(), |list| list.end_byte());
        let value = child_of_kind(node, "=").filter(|_| matches!(kind, "property" | "field"));
        let end = body.or(computed).or(value).or(child_of_kind(node, "willset_didset_block"));
        shape.signature = keywords.first().map_or(after_modifiers, Node::start_byte)
            ..end.map_or(node.end_byte(), |end| end.start_byte());
    }

    let is_xctest = name.starts_with("test")
        && shape.overload == "()"
        && !is_private
        && !has(["static", "class"])
        && may_be_test_case(site);
    let is_test = (read_attributes(site, &attributes, &mut shape) || is_xctest)
        && matches!(kind, "function" | "method");
    let Some(body) = body else { return Some((shape, None)) };
    shape.testing.governs_siblings = name.starts_with("setUp");
    if is_test || shape.testing.governs_siblings {
        shape.testing.body = is_test.then(|| body.byte_range());
        shape.testing.conditions.extend(site.skips_in(body, |inner| skip(site, inner)));
    }
    // The cases of an enum with integer values are numbered by position.
    let is_numbered = kind == "enum"
        && inherited(site, node)
            .first()
            .is_some_and(|raw| matches!(raw.trim_end_matches(char::is_numeric), "Int" | "UInt"));
    let order = if is_numbered { Order::Fixed } else { Order::Free };
    Some((shape, TYPES.contains(&kind).then(|| Members::bracketed(body, None, order)).flatten()))
}

/// `to:[T]` for `to list: [T]`.
fn labelled_type(site: &Site<'_, '_>, parameter: Node<'_>) -> Option<String> {
    let pieces = children(parameter);
    let written = pieces
        .iter()
        .skip_while(|piece| piece.kind() != ":")
        .filter(|piece| piece.kind() != "parameter_modifiers");
    Some(
        pieces
            .first()
            .into_iter()
            .chain(written)
            .map(|piece| site.compact(*piece))
            .collect::<String>(),
    )
    .filter(|key| !key.is_empty())
}

fn may_be_test_case(site: &Site<'_, '_>) -> bool {
    site.parent.parent().is_some_and(|outer| {
        match outer.child_by_field_name("declaration_kind").map(|word| word.kind()) {
            Some("class") => child_of_kind(outer, "inheritance_specifier").is_some(),
            keyword => keyword == Some("extension"),
        }
    })
}

/// Notes the traits that can switch a test or a suite off, and says whether this is a test.
fn read_attributes(site: &Site<'_, '_>, attributes: &[Node<'_>], shape: &mut Shape) -> bool {
    let mut is_test = false;
    for attribute in attributes {
        let arguments = parts(*attribute);
        let name = arguments.first().map_or("", |name| last_segment(site.text(*name)));
        is_test |= name == "Test";
        if matches!(name, "Test" | "Suite") {
            let traits = arguments.iter().map(|argument| site.compact(*argument));
            shape.testing.conditions.extend(
                traits.filter(|text| text.starts_with(".disabled") || text.starts_with(".enabled")),
            );
        }
    }
    is_test
}

fn skip(site: &Site<'_, '_>, node: Node<'_>) -> Option<String> {
    match site.text(node.child(0)?) {
        "#if" => Some(site.compact(node)),
        _ if node.kind() != "call_expression" => None,
        "XCTSkipIf" | "XCTSkipUnless" => Some(site.compact(node)),
        "XCTSkip" | "XCTExpectFailure" | "withKnownIssue" | "Test.cancel" => {
            Some("skip:".to_owned())
        }
        _ => None,
    }
}
