//! Kotlin, with kotlin.test, JUnit, TestNG and Kotest.

use tree_sitter::Node;

use super::java::read_annotations;
use super::site::{child_of_kind, last_segment, parts, without_type_arguments};
use super::{Described, Language, Layout, Members, Order, Role, Shape, Site, Trivia, children};

pub(super) const KOTLIN: Language = Language {
    identifiers: &["identifier"],
    trivia,
    layout: Layout::Free,
    ..Language::new(&["kt", "kts"], || tree_sitter_kotlin_ng::LANGUAGE.into(), describe)
};

const SUITES: &[&str] = &["describe", "context", "feature", "given", "when", "and"];
const TESTS: &[&str] = &["test", "it", "should", "scenario", "then", "expect"];

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "line_comment" | "block_comment" => Some(Trivia::Comment),
        ";" if node.parent()?.kind() != "enum_class_body" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    match node.kind() {
        "shebang" | "file_annotation" => {
            Some((Shape::new(Role::Prologue, "annotation", site.compact(node)), None))
        }
        "package_header" => Some((Shape::new(Role::Prologue, "package", "package"), None)),
        "import" => Some((import(site)?, None)),
        // What follows the constants of an enum.
        ";" if site.parent.kind() == "enum_class_body" => {
            let end = site.following.last()?.start_byte();
            let members = Members::within(site.parent, node.end_byte()..end, Order::Open);
            Some((
                Shape::new(Role::Extension, "body", ""),
                Some(Members { item_end: Some(end), ..members }),
            ))
        }
        "companion_object" => {
            let shape = Shape {
                overload: "companion".to_owned(),
                ..Shape::new(Role::Extension, "companion", "")
            };
            Some((shape, Members::bracketed(child_of_kind(node, "class_body")?, None, Order::Open)))
        }
        "anonymous_initializer" if spec_call(site, site.parent.parent()?).is_some() => {
            let members = Members::bracketed(child_of_kind(node, "block")?, None, Order::Free);
            Some((Shape::new(Role::Extension, "init", ""), members))
        }
        "call_expression" if site.parent.kind() != "source_file" => kotest(site),
        _ => named(site),
    }
}

fn import(site: &Site<'_, '_>) -> Option<Shape> {
    let names = parts(site.node);
    let path = site.compact(*names.first()?);
    if child_of_kind(site.node, "*").is_some() {
        return Some(Shape::wildcard(&path));
    }
    let alias = names.get(1).map(|alias| site.text(*alias));
    let binds = Some(alias.unwrap_or(last_segment(&path)).to_owned());
    let name = alias.map_or(path.clone(), |alias| format!("{path} {alias}"));
    Some(Shape { binds, ..Shape::new(Role::Import, "import", name) })
}

fn named<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let child = |kind| child_of_kind(node, kind);
    let (annotations, keywords): (Vec<_>, Vec<_>) =
        (child("modifiers").into_iter().flat_map(parts))
            .partition(|modifier| modifier.kind() == "annotation");
    let has = |word| keywords.iter().any(|found| site.text(*found) == word);
    let is_in_type = site.parent.kind().ends_with("class_body");
    let accessor = child("getter").or(child("setter"));
    let (role, kind, name) = match node.kind() {
        "class_declaration" if has("enum") => (Role::Definition, "enum", site.field("name")),
        "class_declaration" if child("interface").is_some() => {
            (Role::Definition, "interface", site.field("name"))
        }
        "class_declaration" => (Role::Definition, "class", site.field("name")),
        "object_declaration" => (Role::Definition, "object", site.field("name")),
        "type_alias" => (Role::Definition, "type", site.field("type")),
        "function_declaration" if is_in_type => (Role::Definition, "method", site.field("name")),
        "function_declaration" => (Role::Definition, "function", site.field("name")),
        "secondary_constructor" => (Role::Definition, "constructor", child("constructor")),
        "enum_entry" => (Role::Member, "variant", child("identifier")),
        "property_declaration" => {
            let name = child_of_kind(child("variable_declaration")?, "identifier");
            match site.parent.kind() == "source_file" || accessor.is_some() {
                true => (Role::Definition, "property", name),
                false => (Role::Member, "field", name),
            }
        }
        _ => return None,
    };
    let name = site.unquoted(name.filter(|name| !name.byte_range().is_empty())?);
    let mut shape = Shape::declaring(role, kind, name);
    let receiver =
        child(".").and_then(|dot| dot.prev_named_sibling()).map(|written| site.compact(written));
    shape.owner.extend(receiver.map(|written| {
        last_segment(&without_type_arguments(&written)).trim_end_matches('?').to_owned()
    }));
    if let Some(list) = child("function_value_parameters") {
        let types = parts(list).into_iter().filter(|part| part.kind() == "parameter");
        let types = types.filter_map(|one| {
            Some(without_type_arguments(&site.compact(*parts(one).last()?).replace("->", ":")))
        });
        shape.overload = format!("({})", types.collect::<Vec<_>>().join(","));
    }

    let body =
        ["class_body", "enum_class_body", "function_body", "block"].into_iter().find_map(child);
    let spec = spec_call(site, node)
        .and_then(|call| child_of_kind(call.named_child(0)?, "lambda_literal"));
    let value = child("=").or(child("property_delegate")).filter(|_| kind != "type");
    if role == Role::Definition || !has("private") {
        let first = keywords
            .first()
            .copied()
            .or_else(|| children(node).into_iter().find(|piece| piece.kind() != "modifiers"))?;
        let ends = [
            spec,
            child("constructor_delegation_call"),
            child("value_arguments"),
            body,
            value,
            accessor,
        ];
        let end = ends.into_iter().flatten().next();
        shape.signature = first.start_byte()..end.map_or(node.end_byte(), |end| end.start_byte());
    }
    if let Some(value) = value.filter(|_| accessor.is_none()) {
        shape.evaluated = value.start_byte()..node.end_byte();
    }

    let is_junit3 = name.starts_with("test") && shape.overload == "()" && extends(site, "TestCase");
    let is_test = (read_annotations(site, &annotations, &mut shape) || is_junit3)
        && matches!(kind, "method" | "function")
        && !has("private");
    if let Some(body) = body.filter(|_| is_test || shape.testing.governs_siblings) {
        shape.testing.body = is_test.then(|| body.byte_range());
        shape.testing.conditions.extend(assumptions(site, body));
    }
    let members = match body.map(|body| (body.kind(), body)) {
        _ if spec.is_some() => Members::bracketed(spec?, None, Order::Free),
        Some(("enum_class_body", body)) => Members::bracketed(body, Some(","), Order::Free),
        Some(("class_body", body)) if role == Role::Definition => {
            Members::bracketed(body, None, Order::Free)
        }
        _ => None,
    };
    Some((shape, members))
}

fn extends(site: &Site<'_, '_>, name: &str) -> bool {
    let supertypes =
        site.parent.parent().and_then(|class| child_of_kind(class, "delegation_specifiers"));
    supertypes.is_some_and(|list| site.text(list).contains(name))
}

fn assumptions<'tree>(site: &Site<'_, 'tree>, body: Node<'tree>) -> Vec<String> {
    site.skips_in(body, |node| {
        let callee = node.child(0).filter(|_| node.kind() == "call_expression")?;
        let word = last_segment(site.text(callee));
        (word.starts_with("assum") || matches!(word, "SkipException" | "TestAbortedException"))
            .then(|| site.compact(node))
    })
}

/// The arguments in `class A : FunSpec(…)` and its like.
fn spec_call<'tree>(site: &Site<'_, 'tree>, class: Node<'tree>) -> Option<Node<'tree>> {
    let call = child_of_kind(class, "delegation_specifiers")?.named_child(0)?.named_child(0)?;
    child_of_kind(call, "value_arguments")
        .filter(|_| call.child(0).is_some_and(|base| site.text(base).ends_with("Spec")))
}

/// `test("title") { … }` or `"title" { … }`, each perhaps with `.config(…)` before its block.
fn kotest<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let block = child_of_kind(child_of_kind(site.node, "annotated_lambda")?, "lambda_literal")?;
    let callee = site.node.child(0)?;
    let chain: Vec<_> = std::iter::successors(Some(callee), |outer| {
        outer
            .child(0)
            .filter(|_| matches!(outer.kind(), "call_expression" | "navigation_expression"))
    })
    .collect();
    let first = *chain.last()?;
    let (word, title) = match first.kind() {
        "string_literal" => ("test".to_owned(), first),
        _ => {
            let arguments = child_of_kind(*chain.iter().nth_back(1)?, "value_arguments")?;
            (site.unquoted(first).to_lowercase(), arguments.named_child(0)?)
        }
    };
    let plain = word.trim_start_matches('x');
    let is_suite = SUITES.contains(&plain);
    if !is_suite && !TESTS.contains(&plain) {
        return None;
    }
    let options = site.source.get(title.end_byte()..callee.end_byte())?;
    let title = site.unquoted(title);
    let mut shape = Shape::titled(is_suite, title.trim_start_matches('!').trim_start_matches("f:"));
    shape.testing.skips = plain != word || title.starts_with('!');
    shape.testing.focuses = title.starts_with("f:");
    shape
        .testing
        .conditions
        .extend(options.contains("enabled").then(|| options.split_whitespace().collect()));
    if is_suite {
        return Some((shape, Members::bracketed(block, None, Order::Open)));
    }
    shape.testing.body = Some(block.byte_range());
    shape.testing.conditions.extend(assumptions(site, block));
    Some((shape, None))
}
