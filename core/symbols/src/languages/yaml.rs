//! YAML. Each key of a block mapping is a symbol, and all else merges by lines.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::site::child_of_kind;
use super::{Described, Language, Members, Order, Role, Shape, Site, children};
use crate::syntax::walk;

pub(super) const YAML: Language = Language {
    top,
    faults: unknown_aliases,
    indent_columns_max: Some(120),
    ..Language::new(&["yaml", "yml"], || tree_sitter_yaml::LANGUAGE.into(), describe)
};

/// Several documents repeat their keys, and nothing reliable tells them apart.
fn top(root: Node<'_>) -> Option<Vec<Node<'_>>> {
    let documents = children(root).iter().filter(|node| node.kind() == "document").count();
    (documents <= 1).then(|| entries(root))
}

/// The pairs and comments under `outer`, without the nodes that only wrap them.
fn entries(outer: Node<'_>) -> Vec<Node<'_>> {
    let mut entries = Vec::new();
    walk(outer, |node, depth| {
        let wraps =
            depth == 0 || matches!(node.kind(), "document" | "block_node" | "block_mapping");
        entries.extend((!wraps).then_some(node));
        wraps
    });
    entries
}

fn unknown_aliases(root: Node<'_>, source: &str) -> Vec<usize> {
    let (mut anchors, mut offsets) = (BTreeSet::new(), Vec::new());
    walk(root, |node, _| {
        let name = source.get(node.byte_range());
        match node.kind() {
            "anchor_name" => anchors.extend([name]),
            "alias_name" if !anchors.contains(&name) => offsets.push(node.start_byte()),
            _ => {}
        }
        true
    });
    offsets
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let node = site.node;
    if node.kind() == "---" {
        return Some((Shape::new(Role::Prologue, "start", "---"), None));
    }
    let name = site.unquoted(site.field("key").filter(|_| node.kind() == "block_mapping_pair")?);
    let mapping = site.field("value").and_then(|value| child_of_kind(value, "block_mapping"));
    let members = mapping.and_then(|mapping| {
        let nodes = entries(node);
        // An anchor or a tag stands between the colon and the first pair.
        let mut head = nodes.iter().filter(|part| part.end_byte() <= mapping.start_byte());
        let start = head.rfind(|part| part.kind() != "comment")?.end_byte();
        Some(Members { nodes, ..Members::within(node, start..node.end_byte(), Order::Open) })
    });
    (!name.is_empty()).then(|| (Shape::declaring(Role::Definition, "key", name), members))
}
