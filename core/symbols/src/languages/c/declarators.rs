//! The name and the parameters inside a C declarator, which is written from the inside out.

use tree_sitter::Node;

use crate::languages::site::{parts, without_type_arguments};
use crate::languages::{Site, children};
use crate::syntax::{is_comment, walk};

pub(super) struct Declared<'tree> {
    pub name: Node<'tree>,
    /// The declarator with its parameters, if it is a function and no pointer to one.
    pub function: Option<Node<'tree>>,
}

impl<'tree> Declared<'tree> {
    pub fn of(mut node: Node<'tree>) -> Option<Self> {
        let mut function = None;
        while node.kind().ends_with("_declarator") {
            match node.kind() {
                "function_declarator" => function = Some(node),
                "parenthesized_declarator" | "attributed_declarator" => {}
                _ => function = None,
            }
            let unlabelled =
                || parts(node).into_iter().rfind(|part| !part.kind().starts_with("attribute"));
            node = node.child_by_field_name("declarator").or_else(unlabelled)?;
        }
        // `operator int() const` holds its own parameters.
        let last =
            std::iter::successors(Some(node), |outer| outer.child_by_field_name("name")).last()?;
        if last.kind() == "operator_cast" {
            function = std::iter::successors(Some(last), |outer| {
                outer
                    .child_by_field_name("declarator")
                    .or_else(|| outer.named_child(0).filter(|_| outer.kind().contains("reference")))
            })
            .find(|inner| inner.kind() == "abstract_function_declarator");
        }
        (!node.is_missing()).then_some(Self { name: node, function })
    }
}

/// `["a", "B"]` and `c` for `a::B<T>::c`.
pub(super) fn qualified_name(
    site: &Site<'_, '_>,
    mut node: Node<'_>,
) -> Option<(Vec<String>, String)> {
    let mut owner = Vec::new();
    while let Some(inner) = node.child_by_field_name("name") {
        // A missing `::` is the grammar's way past a macro, which owns nothing.
        let is_written = !children(node).iter().any(Node::is_missing);
        let scope = node.child_by_field_name("scope").filter(|_| is_written);
        owner.extend(scope.map(|scope| without_type_arguments(&site.compact(scope))));
        node = inner;
    }
    let name = match node.kind() {
        "operator_cast" => format!("operator {}", site.compact(node.child_by_field_name("type")?)),
        _ => site.compact(node),
    };
    (!name.is_empty()).then_some((owner, name))
}

/// The parameter types and the qualifiers, spelled alike in a prototype and in its definition.
pub(super) fn overload(site: &Site<'_, '_>, function: Node<'_>) -> Option<String> {
    let parameters = children(function.child_by_field_name("parameters")?).into_iter();
    let parameters =
        parameters.filter(|one| (one.is_named() && !one.is_extra()) || one.kind() == "...");
    let mut types: Vec<_> = parameters.map(|one| parameter_type(site, one)).collect();
    types.retain(|written| written != "void");
    let qualifiers = parts(function)
        .into_iter()
        .filter(|part| matches!(part.kind(), "type_qualifier" | "ref_qualifier"));
    let list = Some(types.join(",")).filter(|list| !list.is_empty());
    let key: Vec<_> = list.into_iter().chain(qualifiers.map(|word| site.compact(word))).collect();
    Some(format!("({})", key.join("+")))
}

/// `const string&` for `const std::string &name = ""`.
fn parameter_type(site: &Site<'_, '_>, parameter: Node<'_>) -> String {
    let declarator = parameter.child_by_field_name("declarator");
    let name = declarator
        .and_then(Declared::of)
        .map(|found| found.name)
        .filter(|name| name.kind() == "identifier");
    let end = children(parameter)
        .iter()
        .find(|piece| piece.kind() == "=")
        .map_or(parameter.end_byte(), Node::start_byte);
    // Callers cannot tell whether a copy is `const`.
    let is_copied = declarator == name;
    let mut written = String::new();
    walk(parameter, |node, depth| {
        let is_left_out = Some(node) == name
            || node.start_byte() >= end
            || is_comment(node)
            || matches!(node.kind(), "namespace_identifier" | "::")
            || (is_copied && depth == 1 && node.kind() == "type_qualifier");
        if !is_left_out && node.child_count() == 0 {
            let text = site.text(node);
            if written.ends_with(char::is_alphanumeric) && text.starts_with(char::is_alphanumeric) {
                written.push(' ');
            }
            written += text;
        }
        !is_left_out
    });
    written
}
