//! What a syntax node is, as far as the grammars agree on their names for things.

use tree_sitter::Node;

use crate::languages::children;

#[rustfmt::skip]
const BLOCKS: &[&str] = &[
    "block", "statement_block", "compound_statement", "statement_list", "statements",
    "body_statement", "block_body", "function_body", "declaration_list", "class_body",
    "field_declaration_list", "constructor_body",
];
/// Nodes that are no more than their named children.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "expression_statement", "lexical_declaration", "variable_declaration", "var_declaration",
    "const_declaration", "var_spec_list", "export_statement", "else_clause", "finally_clause",
    "file_scoped_namespace_declaration",
];
#[rustfmt::skip]
const ASSIGNMENTS: &[&str] = &[
    "assignment", "assignment_expression", "assignment_statement", "short_var_declaration",
    "variable_declarator", "let_declaration", "const_item", "static_item", "var_spec", "const_spec",
];
#[rustfmt::skip]
const CALLBACKS: &[&str] = &[
    "lambda", "lambda_expression", "arrow_function", "function_expression", "closure_expression",
    "func_literal", "do_block", "anonymous_function", "lambda_literal",
];
const CONTAINERS: &[&str] =
    &["class", "mod_item", "impl_item", "namespace", "module", "object_declaration"];

fn field<'t>(node: Node<'t>, names: &[&str]) -> Option<Node<'t>> {
    names.iter().find_map(|name| node.child_by_field_name(name))
}

pub(super) fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|it| !crate::syntax::is_comment(*it)).collect()
}

pub(super) fn is_block(node: Node<'_>) -> bool {
    BLOCKS.contains(&node.kind()) && !is_callback(node)
}

pub(super) fn is_wrapper(node: Node<'_>) -> bool {
    WRAPPERS.contains(&node.kind())
}

/// The variables that a statement declares after their type, as Java does.
pub(super) fn declarators(node: Node<'_>) -> Vec<Node<'_>> {
    let all = node.children_by_field_name("declarator", &mut node.walk()).collect::<Vec<_>>();
    all.into_iter().filter(|it| it.kind() == "variable_declarator").collect()
}

pub(super) fn is_callback(node: Node<'_>) -> bool {
    node.is_named()
        && (CALLBACKS.contains(&node.kind())
            // Ruby's block in braces.
            || (node.kind() == "block" && node.child_by_field_name("body").is_some()))
}

pub(super) fn is_import(node: Node<'_>) -> bool {
    let kind = node.kind();
    node.is_named()
        && (kind.contains("import")
            || kind.starts_with("package_")
            || kind.starts_with("use_")
            || matches!(kind, "using_directive" | "preproc_include" | "extern_crate_declaration")
            || (kind == "mod_item" && body(node).is_none()))
}

pub(super) fn is_attribute(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "decorator" | "attribute_item" | "inner_attribute_item" | "attribute_list" | "annotation"
    )
}

/// Whether it only names a type, and so does nothing.
pub(super) fn is_type(node: Node<'_>) -> bool {
    let kinds =
        ["type_declaration", "type_alias_declaration", "interface_declaration", "type_item"];
    kinds.contains(&node.kind())
        || matches!(node.kind(), "struct_item" | "enum_item" | "trait_item" | "qualified_name")
}

pub(super) fn is_container(node: Node<'_>) -> bool {
    CONTAINERS.iter().any(|kind| node.kind().starts_with(kind)) && body(node).is_some()
}

pub(super) fn body(node: Node<'_>) -> Option<Node<'_>> {
    field(node, &["body"]).or_else(|| children(node).into_iter().rfind(|it| is_block(*it)))
}

/// The definition itself, without the decorators around it.
pub(super) fn undecorated(node: Node<'_>) -> Node<'_> {
    field(node, &["definition"]).unwrap_or(node)
}

/// The decorators, attributes and annotations of a definition, wherever its grammar puts them.
pub(super) fn attributes(node: Node<'_>) -> Vec<Node<'_>> {
    let above = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling);
    let above = above.take_while(|it| it.kind() == "attribute_item" || it.is_extra());
    let own = parts(node)
        .into_iter()
        .flat_map(|it| if it.kind() == "modifiers" { parts(it) } else { vec![it] });
    above.chain(own).filter(|it| is_attribute(*it)).collect()
}

/// The name and the function, if the statement defines one.
pub(super) fn function(node: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    if let Some((name, value)) = assignment(node) {
        return Some((name, value?))
            .filter(|(name, it)| name.kind() == "identifier" && is_callback(*it));
    }
    let inner = undecorated(node);
    let is_function =
        ["function", "method", "constructor"].iter().any(|it| inner.kind().contains(it));
    let name =
        field(inner, &["name", "declarator"]).filter(|_| is_function && body(inner).is_some());
    Some((name?, node))
}

pub(super) fn parameters(function: Node<'_>) -> Vec<Node<'_>> {
    match field(undecorated(function), &["parameters", "parameter"]) {
        Some(only) if only.kind() == "identifier" => vec![only],
        list => list.map(parts).unwrap_or_default(),
    }
}

pub(super) fn default_of(parameter: Node<'_>) -> Option<Node<'_>> {
    field(parameter, &["value", "right"])
}

/// The target and the value.
pub(super) fn assignment(node: Node<'_>) -> Option<(Node<'_>, Option<Node<'_>>)> {
    let is_plain = field(node, &["operator"]).is_none_or(|it| it.kind() == "=");
    let target = field(node, &["left", "pattern", "name"])
        .filter(|_| ASSIGNMENTS.contains(&node.kind()) && is_plain);
    Some((target?, field(node, &["right", "value"])))
}

/// What a loop over a collection binds, and the collection.
pub(super) fn iteration(node: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    let is_loop = node.kind().split('_').any(|word| word == "for" || word == "foreach");
    let head = parts(node).into_iter().find(|it| it.kind() == "range_clause").unwrap_or(node);
    let target =
        field(head, &["left", "pattern", "name"]).filter(|_| is_loop && body(node).is_some());
    target.zip(field(head, &["right", "value"]))
}

/// Whether it leaves a function or a round of a loop.
pub(super) fn is_exit(node: Node<'_>) -> bool {
    node.is_named()
        && matches!(node.kind().split('_').next(), Some("return" | "continue" | "break"))
}

/// The children of a compound statement, each with whether it holds statements.
pub(super) fn branches(node: Node<'_>) -> Option<Vec<(Node<'_>, bool)>> {
    const FIELDS: &[&str] =
        &["body", "consequence", "alternative", "handler", "finalizer", "initializer"];
    let (mut cursor, mut branches) = (node.walk(), Vec::new());
    let mut goes_on = cursor.goto_first_child() && !is_callback(node);
    while goes_on {
        let child = cursor.node();
        let is_clause = ["_clause", "_case", "_arm"].iter().any(|end| child.kind().ends_with(end));
        let holds_statements = is_block(child)
            || cursor.field_name().is_some_and(|it| {
                FIELDS.contains(&it) || (it, node.kind()) == ("value", "match_arm")
            })
            || (is_clause && (child.kind() == "match_arm" || body(child).is_some()));
        branches.push((child, holds_statements));
        goes_on = cursor.goto_next_sibling();
    }
    branches.iter().any(|(_, holds_statements)| *holds_statements).then_some(branches)
}

/// The identifiers that a pattern or a parameter binds, in order.
pub(super) fn bound_names(pattern: Node<'_>) -> Vec<Node<'_>> {
    let (mut names, mut unread) = (Vec::new(), vec![pattern]);
    while let Some(node) = unread.pop() {
        if is_variable(node) || node.kind() == "shorthand_property_identifier_pattern" {
            names.push(node);
        } else if !matches!(node.kind(), "attribute" | "member_expression" | "subscript") {
            let beside = [
                field(node, &["type"]),
                default_of(node).filter(|_| node.kind() != "pair_pattern"),
            ];
            unread.extend(parts(node).into_iter().rev().filter(|it| !beside.contains(&Some(*it))));
        }
    }
    names
}

/// Whether an assignment to it changes a part of something, and binds no name.
pub(super) fn is_part(target: Node<'_>) -> bool {
    let target =
        if target.kind() == "expression_list" { target.child(0).unwrap_or(target) } else { target };
    let kinds = [
        "attribute",
        "member",
        "subscript",
        "selector",
        "index",
        "field_",
        "unary",
        "array_access",
    ];
    kinds.iter().any(|kind| target.kind().starts_with(kind))
}

pub(super) fn is_variable(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "identifier" | "shorthand_property_identifier" | "constant" | "simple_identifier"
    )
}
