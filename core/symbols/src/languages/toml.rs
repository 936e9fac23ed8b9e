//! TOML. Tables and keys are symbols under their dotted names, and an array merges by lines.

use tree_sitter::Node;

use super::site::parts;
use super::{Described, Language, Members, Order, Role, Shape, Site, children};
use crate::syntax::walk;

pub(super) const TOML: Language =
    Language::new(&["toml"], || tree_sitter_toml_ng::LANGUAGE.into(), describe);

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    let kind = match node.kind() {
        "pair" => "key",
        "table" | "table_array_element" => "table",
        _ => return None,
    };
    let path = path_of(site, node);
    let (name, owner) = path.split_last()?;
    let mut shape = Shape::declaring(Role::Definition, kind, name);
    shape.owner = owner.iter().map(|segment| (*segment).to_owned()).collect();
    if kind == "key" {
        shape.declares_owner = true;
        return Some((shape, None));
    }
    let close = children(node).into_iter().find(|child| child.kind().starts_with(']'))?;
    let mut members = Members::within(node, close.end_byte()..node.end_byte(), Order::Open);
    if node.kind() == "table_array_element" {
        // Elements are told apart by their `name`. Others have nothing but their place.
        let name = parts(node).into_iter().skip(1).find(|pair| path_of(site, *pair) == ["name"]);
        let name = name.and_then(|pair| parts(pair).pop());
        shape.overload.extend(name.map(|value| site.unquoted(value)));
        shape.binds.take_if(|_| name.is_none());
        members.order = Order::Free;
        // A table under this name belongs to the element above it, and must stay there.
        let is_under = |next: &&Node<'_>| {
            path_of(site, **next).strip_prefix(&path[..]).is_some_and(|rest| !rest.is_empty())
        };
        members.item_end = site.following.iter().take_while(is_under).last().map(Node::end_byte);
    }
    Some((shape, Some(members)))
}

/// The segments of the key of a pair or a table.
fn path_of<'a>(site: &Site<'a, '_>, node: Node<'_>) -> Vec<&'a str> {
    let mut path = Vec::new();
    if let Some(key) = node.named_child(0) {
        walk(key, |part, _| {
            let is_segment = matches!(part.kind(), "bare_key" | "quoted_key") && !part.is_missing();
            path.extend(is_segment.then(|| site.unquoted(part)));
            !is_segment
        });
    }
    path
}
