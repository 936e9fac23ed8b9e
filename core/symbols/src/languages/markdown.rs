//! Markdown. A heading and all up to the next one of its level or above is a symbol.

use tree_sitter::Node;

use super::{Described, Language, Members, Order, Role, Shape, Site};
use crate::syntax::walk;

pub(super) const MARKDOWN: Language = Language {
    top: |root| Some(blocks(root)),
    indent_columns_max: Some(200),
    ..Language::new(&["md", "markdown"], || tree_sitter_md::LANGUAGE.into(), describe)
};

/// The grammar's own sections are of no use, since they ignore underlined headings.
fn blocks(root: Node<'_>) -> Vec<Node<'_>> {
    let mut blocks = Vec::new();
    walk(root, |node, depth| {
        let is_section = depth == 0 || node.kind() == "section";
        blocks.extend((!is_section).then_some(node));
        is_section
    });
    blocks
}

fn level(node: Node<'_>) -> Option<u32> {
    if !matches!(node.kind(), "atx_heading" | "setext_heading") {
        return None;
    }
    // The kinds of the markers are `atx_h2_marker`, `setext_h1_underline` and so on.
    let digit = |marker: Node<'_>| marker.kind().chars().find_map(|c| c.to_digit(10));
    node.children(&mut node.walk()).find_map(digit)
}

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    if site.node.kind().ends_with("_metadata") {
        return Some((Shape::new(Role::Prologue, "metadata", "metadata"), None));
    }
    let own = level(site.node)?;
    let title = site.field("heading_content").map(|title| site.text(title)).unwrap_or_default();
    let mut words: Vec<&str> = title.split_whitespace().collect();
    words.pop_if(|closing| closing.bytes().all(|byte| byte == b'#'));
    let name = if words.is_empty() { "untitled".to_owned() } else { words.join(" ") };

    let is_inside = |node: &&Node<'_>| level(**node).is_none_or(|level| level > own);
    let inside: Vec<_> = site.following.iter().take_while(is_inside).copied().collect();
    // The prose is no part of the list, so that it merges by lines as one text.
    let (prose, sections) =
        inside.split_at(inside.iter().take_while(|n| level(**n).is_none()).count());
    let end_of = |nodes: &[Node<'_>]| {
        let end = nodes.last().unwrap_or(&site.node).end_byte();
        site.source.get(..end).map_or(end, |text| text.trim_ascii_end().len())
    };
    let members = Members {
        nodes: sections.to_vec(),
        item_end: Some(end_of(&inside)),
        ..Members::within(site.node, end_of(prose)..end_of(&inside), Order::Free)
    };
    Some((Shape::declaring(Role::Definition, "section", &name), Some(members)))
}
