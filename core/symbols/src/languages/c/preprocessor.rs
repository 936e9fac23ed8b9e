//! `#include`, `#define` and the branches of `#if`.

use crate::languages::site::{child_of_kind, parts};
use crate::languages::{Described, Members, Order, Role, Shape, Site};

/// Beside `_GNU_SOURCE` and its like, the macros that are set for the headers below them.
const SWITCHES: &[&str] = &["NDEBUG", "NOMINMAX", "WIN32_LEAN_AND_MEAN", "_FILE_OFFSET_BITS"];

pub(super) fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let shape = match site.node.kind() {
        "preproc_include" => {
            Shape { keeps_order: true, ..Shape::wildcard(site.text(site.field("path")?)) }
        }
        "preproc_def" | "preproc_function_def" => definition(site)?,
        "preproc_call" if site.compact(site.node) == "#pragmaonce" => {
            Shape::new(Role::Prologue, "guard", "once")
        }
        "preproc_if" | "preproc_ifdef" | "preproc_elif" | "preproc_elifdef" | "preproc_else" => {
            return branch(site);
        }
        _ => return None,
    };
    Some((shape, None))
}

fn definition(site: &Site<'_, '_>) -> Option<Shape> {
    let name = site.field("name")?;
    let end = site.field("parameters").unwrap_or(name).end_byte();
    let name = site.text(name);
    let is_switch =
        SWITCHES.contains(&name) || (name.starts_with('_') && name.ends_with("_SOURCE"));
    let is_tested =
        site.parent.child_by_field_name("name").is_some_and(|tested| site.text(tested) == name);
    let is_guard = is_tested && site.field("value").is_none_or(|value| site.compact(value) == "1");
    Some(if is_switch || is_guard {
        Shape::new(Role::Prologue, "guard", name)
    } else {
        Shape {
            signature: site.node.start_byte()..end,
            ..Shape::declaring(Role::Definition, "macro", name)
        }
    })
}

/// One branch. The grammar nests each further one at the end of the one before.
fn branch<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let keyword = node.child(0)?;
    let tested = site.field("condition").or(site.field("name"));
    let text = tested.map(|tested| site.compact(tested)).unwrap_or_default();
    let condition = match keyword.kind() {
        "#else" => "else".to_owned(),
        "#ifndef" | "#elifndef" => format!("if:!{text}"),
        _ => format!("if:{text}"),
    };
    let mut shape = Shape::new(Role::Extension, "conditional", "");
    // What the other side adds to a branch must not end up in the next.
    shape.stays_last = keyword.kind().starts_with("#el");
    let first = parts(node).into_iter().nth(1).filter(|first| first.kind() == "preproc_def");
    let is_guard = keyword.kind() == "#ifndef"
        && site.parent.parent().is_none()
        && first
            .and_then(|first| first.child_by_field_name("name"))
            .is_some_and(|name| site.text(name) == text);
    if !is_guard {
        shape.testing.conditions.push(condition.clone());
        shape.conditions.push(condition);
    }
    let end = child_of_kind(node, "#endif").map_or(node.end_byte(), |end| end.start_byte());
    let range = tested.unwrap_or(keyword).end_byte()..end;
    // Among fields and variants, position may count.
    let is_in_type = super::container(site).is_some_and(|list| list.kind() == "enumerator_list")
        || super::is_in_class(site);
    Some((
        shape,
        Some(Members::within(node, range, if is_in_type { Order::Fixed } else { Order::Free })),
    ))
}
