//! TypeScript and TSX, whose grammars extend that of JavaScript.

use tree_sitter::Node;

use super::Language;
use super::javascript::JAVASCRIPT;
use super::site::parts;

pub(super) const TYPESCRIPT: Language = Language {
    extensions: &["ts", "mts", "cts"],
    grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    faults: parted_overloads,
    ..JAVASCRIPT
};

pub(super) const TSX: Language = Language {
    extensions: &["tsx"],
    grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
    ..TYPESCRIPT
};

/// The overloads of a function must stand directly above it.
fn parted_overloads(root: Node<'_>, source: &str) -> Vec<usize> {
    let declarations = |list| -> Vec<Node<'_>> {
        let items = parts(list).into_iter().filter(|item| item.kind() != "decorator");
        items.map(|item| item.child_by_field_name("declaration").unwrap_or(item)).collect()
    };
    let name = |node: &Node<'_>| source.get(node.child_by_field_name("name")?.byte_range());
    let top = declarations(root);
    let bodies = top.iter().filter_map(|item| item.child_by_field_name("body"));
    let classes: Vec<_> =
        bodies.filter(|body| body.kind() == "class_body").map(declarations).collect();
    let has_body =
        |item: &Node<'_>| matches!(item.kind(), "function_declaration" | "method_definition");
    // A list without any body declares code that is elsewhere.
    let lists = classes.iter().chain([&top]).filter(|list| list.iter().any(has_body));
    (lists.flat_map(|list| list.iter().zip(list.iter().skip(1))))
        .filter(|(item, _)| matches!(item.kind(), "function_signature" | "method_signature"))
        .filter(|(item, next)| name(item) != name(next))
        .map(|(item, _)| item.start_byte())
        .collect()
}
