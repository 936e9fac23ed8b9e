//! C#, with xUnit, NUnit and MSTest.

use tree_sitter::Node;

use super::site::{child_of_kind, contains, last_segment, parts};
use super::{
    Described, Language, Layout, Marker, Members, Order, Role, Shape, Site, Trivia, children,
};

pub(super) const CSHARP: Language = Language {
    identifiers: &["identifier"],
    trivia,
    layout: Layout::Free,
    ..Language::new(&["cs"], || tree_sitter_c_sharp::LANGUAGE.into(), describe)
};

/// The kind of node, its role, and the kind of item.
const NAMED: &[(&str, Role, &str)] = &[
    ("class_declaration", Role::Definition, "class"),
    ("struct_declaration", Role::Definition, "struct"),
    ("interface_declaration", Role::Definition, "interface"),
    ("record_declaration", Role::Definition, "record"),
    ("union_declaration", Role::Definition, "union"),
    ("enum_declaration", Role::Definition, "enum"),
    ("delegate_declaration", Role::Definition, "delegate"),
    ("method_declaration", Role::Definition, "method"),
    ("constructor_declaration", Role::Definition, "constructor"),
    ("destructor_declaration", Role::Definition, "destructor"),
    ("operator_declaration", Role::Definition, "operator"),
    ("conversion_operator_declaration", Role::Definition, "operator"),
    ("indexer_declaration", Role::Definition, "indexer"),
    ("property_declaration", Role::Definition, "property"),
    ("event_declaration", Role::Definition, "event"),
    ("event_field_declaration", Role::Member, "field"),
    ("field_declaration", Role::Member, "field"),
    ("enum_member_declaration", Role::Member, "variant"),
];

/// The ends of the attributes that make a test, since projects derive their own: `SkippableFact`.
const TESTS: &[&str] = &["Fact", "Theory", "Test", "TestCase", "TestCaseSource", "TestMethod"];
const SET_UPS: &[&str] = &["SetUp", "OneTimeSetUp", "TestInitialize", "ClassInitialize"];
const SKIP_CALLS: &[&str] =
    &["Assert.Ignore", "Assert.Inconclusive", "Assert.Skip", "Assume.", "Skip."];

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" | "documentation_comment" => Some(Trivia::Comment),
        // The grammar leaves it outside its directive.
        "#" => Some(Trivia::Attribute),
        ";" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let shape = match node.kind() {
        "using_directive" => import(site)?,
        "extern_alias_directive" | "preproc_define" | "preproc_undef" => {
            Shape::new(Role::Prologue, "directive", site.compact(node))
        }
        "preproc_if" => Shape::marking(Marker::If(site.compact(site.field("condition")?))),
        "preproc_else" => Shape::marking(Marker::Else("else".to_owned())),
        "preproc_endif" => Shape::marking(Marker::EndIf),
        "namespace_declaration" | "file_scoped_namespace_declaration" => {
            let members = match site.field("body") {
                Some(body) => Members::bracketed(body, None, Order::Open)?,
                None => {
                    let range = child_of_kind(node, ";")?.end_byte()..node.end_byte();
                    Members::within(node, range, Order::Open)
                }
            };
            return Some((Shape::namespace(site.compact(site.field("name")?)), Some(members)));
        }
        "extension_declaration" => {
            let body = *parts(node).last()?;
            let mut shape = Shape::new(Role::Extension, "extension", "");
            let receiver = child_of_kind(node, "receiver_parameter");
            shape.overload.extend(
                receiver.and_then(|r| r.child_by_field_name("type")).map(|t| site.compact(t)),
            );
            return Some((shape, Members::bracketed(body, None, Order::Free)));
        }
        _ => return named(site),
    };
    Some((shape, None))
}

fn import(site: &Site<'_, '_>) -> Option<Shape> {
    let path = site.compact(*parts(site.node).last()?);
    let mut shape = match site.field("name").map(|alias| site.text(alias)) {
        Some(alias) => Shape {
            binds: Some(alias.to_owned()),
            ..Shape::new(Role::Import, "import", format!("{path} {alias}"))
        },
        None => Shape::wildcard(&path),
    };
    let keywords = ["global", "static"].into_iter();
    shape.overload.extend(keywords.filter(|word| child_of_kind(site.node, word).is_some()));
    Some(shape)
}

fn named<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let &(_, role, kind) = NAMED.iter().find(|row| row.0 == node.kind())?;
    let variables = child_of_kind(node, "variable_declaration");
    let declarator =
        variables.and_then(|all| child_of_kind(all, "variable_declarator")).unwrap_or(node);
    let mut shape = Shape::declaring(role, kind, &name(site, kind, declarator)?);
    shape.overload = overload(site, kind);

    let pieces = children(node);
    let has =
        |word| pieces.iter().any(|piece| piece.kind() == "modifier" && site.text(*piece) == word);
    let body = site.field("body");
    let equals = child_of_kind(declarator, "=");
    if role == Role::Definition
        || kind == "variant"
        || ["public", "protected", "internal"].into_iter().any(has)
    {
        let first =
            pieces.iter().find(|piece| piece.kind() != "attribute_list" && !piece.is_extra())?;
        // Accessors without code say what a caller may do with a property.
        let has_code = |list: &Node<'_>| {
            parts(*list).iter().any(|one| one.child_by_field_name("body").is_some())
        };
        let ends = [
            child_of_kind(node, "constructor_initializer"),
            body,
            site.field("accessors").filter(has_code),
            equals,
            site.field("value"),
        ];
        let end = ends.into_iter().flatten().next();
        shape.signature = first.start_byte()..end.map_or(node.end_byte(), |end| end.start_byte());
    }
    if kind == "field" && !has("const") {
        shape.evaluated = equals.map(|sign| sign.end_byte()..node.end_byte()).unwrap_or_default();
    }
    shape.is_prototype = kind == "method" && body.is_none() && has("partial");

    let attributes = pieces.iter().filter(|piece| piece.kind() == "attribute_list");
    let attributes: Vec<_> = attributes.flat_map(|list| parts(*list)).collect();
    let is_test =
        read_attributes(site, &attributes, &mut shape) && kind == "method" && !has("private");
    let Some(body) = body else { return Some((shape, None)) };
    shape.testing.governs_siblings |= kind == "constructor";
    if is_test || shape.testing.governs_siblings {
        shape.testing.body = is_test.then(|| body.byte_range());
        shape.testing.conditions.extend(site.skips_in(node, |inner| skip(site, inner)));
    }
    let is_positional = attributes.iter().any(|found| site.text(*found).contains("StructLayout"))
        || (kind == "enum" && contains(body, |inner| inner.kind() == "="));
    let order = if is_positional { Order::Fixed } else { Order::Free };
    let members = match body.kind() {
        "enum_member_declaration_list" => Members::bracketed(body, Some(","), order),
        "declaration_list" => Members::bracketed(body, None, order),
        _ => None,
    };
    Some((shape, members))
}

fn name(site: &Site<'_, '_>, kind: &str, declarator: Node<'_>) -> Option<String> {
    let written = declarator.child_by_field_name("name").filter(|name| !name.is_missing());
    Some(match (kind, site.field("operator")) {
        ("indexer", _) => "this[]".to_owned(),
        ("destructor", _) => format!("~{}", site.text(written?)),
        ("operator", Some(sign)) => format!("operator{}", site.text(sign)),
        ("operator", None) => format!("operator {}", site.compact(site.field("type")?)),
        _ => site.text(written?).to_owned(),
    })
}

/// The interface that it implements by name, its number of type parameters, and its parameters.
fn overload(site: &Site<'_, '_>, kind: &str) -> String {
    let interface = child_of_kind(site.node, "explicit_interface_specifier")
        .map(|written| site.compact(written).trim_end_matches('.').to_owned());
    let arity = child_of_kind(site.node, "type_parameter_list")
        .map(|list| format!("`{}", parts(list).len()));
    let parameters = site.field("parameters").filter(|_| kind != "delegate").map(|list| {
        // The type of a `params` parameter stands directly in the list.
        let spread = list.child_by_field_name("type");
        let typed = parts(list).into_iter().filter_map(|parameter| {
            let written = parameter
                .child_by_field_name("type")
                .filter(|_| parameter.kind() == "parameter")?;
            let is_reference = children(parameter)
                .iter()
                .any(|word| matches!(site.text(*word), "ref" | "out" | "in"));
            Some(site.compact(written) + if is_reference { "&" } else { "" })
        });
        typed.chain(spread.map(|written| site.compact(written))).collect::<Vec<_>>().join(",")
    });
    let is_callable = parameters.is_some();
    let parameters = parameters.filter(|list| !list.is_empty());
    let key = [interface, arity, parameters].into_iter().flatten().collect::<Vec<_>>().join("+");
    if is_callable { format!("({key})") } else { key }
}

/// Notes what the attributes mean for tests, and says whether one of them makes a test.
fn read_attributes(site: &Site<'_, '_>, attributes: &[Node<'_>], shape: &mut Shape) -> bool {
    let mut is_test = false;
    for attribute in attributes {
        let text = site.compact(*attribute);
        let (name, arguments) = text.split_once('(').unwrap_or((&text, ""));
        let name = last_segment(name).trim_end_matches("Attribute");
        is_test |= TESTS.iter().any(|test| name.ends_with(test));
        shape.testing.skips |= matches!(name, "Ignore" | "Explicit");
        shape.testing.governs_siblings |= SET_UPS.contains(&name);
        let has_excuse = arguments.split(',').any(|argument| {
            argument.split_once(['=', ':']).is_some_and(|(key, _)| {
                ["Skip", "Ignore", "Explicit"].iter().any(|word| key.starts_with(word))
            })
        });
        // A condition and no more, since on a row of data it excuses that row alone.
        if has_excuse
            || name == "Platform"
            || name.starts_with("Skip")
            || name.contains("Condition")
        {
            shape.testing.conditions.push(text);
        }
    }
    is_test
}

fn skip(site: &Site<'_, '_>, node: Node<'_>) -> Option<String> {
    let is_skip = match node.kind() {
        "invocation_expression" => SKIP_CALLS.iter().any(|call| site.text(node).starts_with(call)),
        "identifier" => matches!(site.text(node), "SkipException" | "IgnoreException"),
        kind => kind == "preproc_if",
    };
    is_skip.then(|| site.compact(node))
}
