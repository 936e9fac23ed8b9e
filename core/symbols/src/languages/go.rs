//! Go, with `testing` and testify's suites.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::site::{child_of_kind, contains, parts};
use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, Trivia};
use crate::syntax::walk;

pub(super) const GO: Language = Language {
    identifiers: &["identifier", "type_identifier", "field_identifier", "package_identifier"],
    trivia,
    layout: Layout::Free,
    faults: unused_imports,
    runs_tests_in: |path| path.ends_with("_test.go"),
    ..Language::new(&["go"], || tree_sitter_go::LANGUAGE.into(), describe)
};

const SKIPS: &[&str] = &["Skip", "Skipf", "SkipNow"];

fn trivia(node: Node<'_>, text: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" if !text.starts_with("//go:build") => Some(Trivia::Comment),
        ";" => Some(Trivia::Terminator),
        _ => None,
    }
}

/// An unused import does not compile, and two sides can each remove one of its last two uses.
fn unused_imports(root: Node<'_>, source: &str) -> Vec<usize> {
    let (mut imports, mut qualifiers) = (Vec::new(), BTreeSet::new());
    walk(root, |node, _| {
        let kind = node.kind();
        if kind == "import_spec" {
            imports.push(node);
        } else if matches!(kind, "selector_expression" | "qualified_type") {
            qualifiers.extend(node.child(0).and_then(|first| source.get(first.byte_range())));
        }
        true
    });
    imports.retain(|spec| package_name(*spec, source).is_some_and(|n| !qualifiers.contains(n)));
    imports.iter().map(Node::start_byte).collect()
}

/// The name under which an import is used, where its text tells.
fn package_name<'a>(spec: Node<'_>, source: &'a str) -> Option<&'a str> {
    let named = spec.child_by_field_name("name").or(spec.child_by_field_name("path"))?;
    let is_version =
        |part: &&str| part.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let path = source.get(named.byte_range())?.trim_matches(['"', '`']);
    let mut segments = path.rsplit(['/', '.']);
    let name = segments.clone().find(|part| !is_version(part)).or(segments.next())?;
    (!matches!(name, "" | "_") && !name.contains('-')).then_some(name)
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    match node.kind() {
        "comment" => {
            let mut shape = Shape::new(Role::Prologue, "build", "build");
            shape.testing.conditions = vec![site.compact(node)];
            shape.testing.governs_siblings = true;
            Some((shape, None))
        }
        "package_clause" => Some((Shape::new(Role::Prologue, "package", "package"), None)),
        "function_declaration" | "method_declaration" => Some((function(site)?, None)),
        "import_declaration" | "const_declaration" | "var_declaration" | "type_declaration" => {
            declaration(site)
        }
        "field_declaration" | "type_elem" => {
            let name = site.compact(site.field("name").or(site.field("type")).unwrap_or(node));
            let shape = Shape::declaring(Role::Member, "field", &name);
            Some((Shape { signature: node.byte_range(), ..shape }, None))
        }
        "method_elem" => {
            let shape =
                Shape::declaring(Role::Definition, "method", site.text(site.field("name")?));
            Some((Shape { signature: node.byte_range(), ..shape }, None))
        }
        _ => spec(site, node),
    }
}

/// One spec after its keyword, or a group of them in parentheses.
fn declaration<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let first = parts(node).first().copied();
    let list = first.filter(|list| list.kind().ends_with("_list")).unwrap_or(node);
    let Some(open) = child_of_kind(list, "(") else { return spec(site, first?) };
    let range = open.end_byte()..child_of_kind(list, ")")?.start_byte();
    let (shape, order) = match node.kind() {
        "import_declaration" => (Shape::new(Role::Import, "import", ""), Order::Open),
        _ => {
            let keyword = site.text(node.child(0)?);
            let kind = ["const", "var", "type"].into_iter().find(|kind| *kind == keyword)?;
            let counts = contains(list, |inner| inner.kind() == "iota");
            (Shape::new(Role::Extension, kind, ""), if counts { Order::Fixed } else { Order::Free })
        }
    };
    Some((shape, Some(Members::within(list, range, order))))
}

fn spec<'tree>(site: &Site<'_, 'tree>, node: Node<'tree>) -> Option<Described<'tree>> {
    let kind = match node.kind() {
        "import_spec" => return Some((import(site, node)?, None)),
        "const_spec" => "const",
        "var_spec" => "variable",
        "type_spec" | "type_alias" => "type",
        _ => return None,
    };
    let name = site.text(node.child_by_field_name("name")?);
    // `var _ Reader = (*File)(nil)` declares nothing, and its place does not matter.
    if name == "_" {
        return Some((Shape::new(Role::Member, "assertion", site.compact(node)), None));
    }
    let value = node.child_by_field_name("value");
    let mut shape = Shape::declaring(Role::Definition, kind, name);
    shape.signature = node.start_byte()..value.map_or(node.end_byte(), |value| value.start_byte());
    let body = node.child_by_field_name("type").filter(|_| kind == "type");
    let list = match body.map(|body| (body.kind(), body)) {
        Some(("struct_type", body)) => {
            shape.kind = "struct";
            child_of_kind(body, "field_declaration_list")
        }
        Some(("interface_type", body)) => {
            shape.kind = "interface";
            Some(body)
        }
        _ => None,
    };
    let members = list.and_then(|list| {
        let range = child_of_kind(list, "{")?.end_byte()..child_of_kind(list, "}")?.start_byte();
        Some(Members::within(list, range, Order::Free))
    });
    if let Some(members) = &members {
        shape.signature.end = members.range.start;
    }
    Some((shape, members))
}

fn import(site: &Site<'_, '_>, spec: Node<'_>) -> Option<Shape> {
    let path = site.unquoted(spec.child_by_field_name("path")?);
    let name = match spec.child_by_field_name("name").map(|alias| site.text(alias)) {
        Some(".") => format!("{path} *"),
        Some(alias) => format!("{path} {alias}"),
        None => path.to_owned(),
    };
    let binds = package_name(spec, site.source).map(str::to_owned);
    Some(Shape { binds, ..Shape::new(Role::Import, "import", name) })
}

fn function(site: &Site<'_, '_>) -> Option<Shape> {
    let name = site.field("name").filter(|name| !name.is_missing())?;
    let (start, name) = (name.start_byte(), site.text(name));
    let receiver = site.field("receiver").and_then(|list| {
        let written = site.compact(parts(list).first()?.child_by_field_name("type")?);
        Some(written.trim_start_matches(['*', '(']).split(['[', ')']).next()?.to_owned())
    });
    let kind = if receiver.is_some() { "method" } else { "function" };
    let body = site.field("body");
    let mut shape = Shape::declaring(Role::Definition, kind, name);
    shape.signature = start..body.map_or(site.node.end_byte(), |body| body.start_byte());
    shape.binds.take_if(|name| name == "_" || (name == "init" && receiver.is_none()));
    let is_named = |prefix| {
        name.strip_prefix(prefix).is_some_and(|rest: &str| !rest.starts_with(char::is_lowercase))
    };
    let parameters = site.compact(site.field("parameters")?);
    let is_test = match parameters.as_str() {
        "()" if receiver.is_some() => is_named("Test"),
        "()" => is_named("Example"),
        list => {
            (is_named("Test") && list.ends_with(".T)"))
                || (is_named("Fuzz") && list.ends_with(".F)"))
        }
    };
    shape.owner.extend(receiver);
    if let Some(body) = body.filter(|_| is_test) {
        let parameter = site.field("parameters")?.named_child(0);
        let runner = parameter
            .and_then(|first| first.child_by_field_name("name"))
            .map(|name| site.text(name));
        shape.testing.body = Some(body.byte_range());
        shape.testing.conditions = site.skips_in(body, |node| {
            let method = site.text(node.child_by_field_name("field")?);
            let receiver = site.text(node.child_by_field_name("operand")?);
            // The `Skip` of a reader is no skip. Subtests mostly call their own parameter `t` too.
            let is_runner = matches!(receiver, "t" | "tt" | "tb")
                || receiver.ends_with(".T()")
                || Some(receiver) == runner;
            (is_runner && SKIPS.contains(&method)).then(|| "skip:".to_owned())
        });
    }
    Some(shape)
}
