//! A node in its surroundings, and the look-ups that languages share.

use std::collections::BTreeMap;

use tree_sitter::Node;

use crate::syntax::walk;

/// A node to describe, and its surroundings.
pub(crate) struct Site<'a, 'tree> {
    pub node: Node<'tree>,
    pub parent: Node<'tree>,
    /// The comments and attributes that belong to the node.
    pub leading: &'a [Node<'tree>],
    /// The nodes after it in its list.
    pub following: &'a [Node<'tree>],
    pub source: &'a str,
}

impl<'a, 'tree> Site<'a, 'tree> {
    pub fn text(&self, node: Node<'_>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    /// The text of a node without whitespace, so that formatting changes no name or key.
    pub fn compact(&self, node: Node<'_>) -> String {
        self.text(node).split_whitespace().collect()
    }

    /// The text of a node without the quotes around it, if it has any.
    pub fn unquoted(&self, node: Node<'_>) -> &'a str {
        let text = self.text(node);
        let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
        ['"', '\'', '`'].into_iter().find_map(inside).filter(|s| !s.is_empty()).unwrap_or(text)
    }

    pub fn field(&self, name: &str) -> Option<Node<'tree>> {
        self.node.child_by_field_name(name)
    }

    /// The ways in which `body` can skip a test: each node that `label` names, with the `if`
    /// conditions around it. Repeats are numbered, so that one more is always a new one.
    pub fn skips_in(
        &self,
        body: Node<'tree>,
        label: impl Fn(Node<'tree>) -> Option<String>,
    ) -> Vec<String> {
        let mut guards = Vec::<(usize, bool, Node<'tree>)>::new();
        let mut seen = BTreeMap::<String, usize>::new();
        let mut found = Vec::new();
        walk(body, |node, depth| {
            guards.truncate(guards.partition_point(|(outer, ..)| *outer < depth));
            if GUARDS.contains(&node.kind()) {
                let is_negated = node.kind().starts_with("unless");
                let condition = node.child_by_field_name("condition");
                guards.extend(condition.map(|guard| (depth, is_negated, guard)));
            } else if let Some(mut text) = label(node) {
                for &(_, is_negated, guard) in &guards {
                    text.extend([if is_negated { "!" } else { "" }, &self.compact(guard)]);
                }
                let count = seen.entry(text.clone()).or_default();
                *count += 1;
                found.push(format!("{text}#{count}"));
            }
            found.len() < SKIPS_MAX
        });
        // Past the limit, any edit of the body may be a new skip.
        if found.len() >= SKIPS_MAX {
            return vec![self.compact(body)];
        }
        found
    }
}

const GUARDS: &[&str] = &[
    "if_statement",
    "if_expression",
    "guard_statement",
    "if",
    "elsif",
    "if_modifier",
    "unless",
    "unless_modifier",
];

/// Each skip repeats the conditions around it, so their number needs a bound.
const SKIPS_MAX: usize = 32;

pub(crate) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// The named children that are not comments.
pub(super) fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

pub(super) fn child_of_kind<'tree>(node: Node<'tree>, kind: &str) -> Option<Node<'tree>> {
    node.children(&mut node.walk()).find(|child| child.kind() == kind)
}

/// Whether `root` or any node under it is `wanted`.
pub(super) fn contains<'tree>(root: Node<'tree>, wanted: impl Fn(Node<'tree>) -> bool) -> bool {
    let mut found = false;
    walk(root, |node, _| {
        found = found || wanted(node);
        !found
    });
    found
}

/// `List[]` for `List<T>[]`.
pub(super) fn without_type_arguments(written: &str) -> String {
    let mut depth = 0_usize;
    let is_outside = |character: &char| {
        depth += usize::from(*character == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(*character == '>'));
        is_outside
    };
    written.chars().filter(is_outside).collect()
}

/// `c` in `a.b.c`.
pub(super) fn last_segment(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or_default()
}
