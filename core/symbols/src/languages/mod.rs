//! What the engine needs to know of a language.
//!
//! To add one, write a file here with a [`Language`] and list it in [`LANGUAGES`]. Its `describe`
//! is asked about each child of the root and of every [`Members`] that it returns. Whatever it
//! does not recognise is a [`Role::Statement`], which is always safe.

mod rust;

use std::ops::Range;

use tree_sitter::Node;

const LANGUAGES: &[&Language] = &[&rust::RUST];

pub(crate) struct Language {
    pub extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// The kinds of leaf that name something.
    pub identifiers: &'static [&'static str],
    /// Whether a node belongs to a neighbour, and is no item itself.
    pub trivia: fn(Node<'_>) -> Option<Trivia>,
    pub describe: for<'tree> fn(&Site<'_, 'tree>) -> (Shape, Option<Members<'tree>>),
}

impl Language {
    pub fn of(path: &str) -> Option<&'static Self> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().copied().find(|language| language.extensions.contains(&extension))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trivia {
    /// Belongs to the item on its line or directly below it, if there is one.
    Comment,
    /// Belongs to the next item even across blank lines: an attribute or a doc comment.
    Attribute,
}

/// A node to describe, and its surroundings.
pub(crate) struct Site<'a, 'tree> {
    pub node: Node<'tree>,
    pub parent: Node<'tree>,
    /// The comments and attributes that belong to the node.
    pub leading: &'a [Node<'tree>],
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

    pub fn field(&self, name: &str) -> Option<Node<'tree>> {
        self.node.child_by_field_name(name)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Must stay ahead of all code in its list: a shebang, a package clause, a module's docs.
    Prologue,
    /// One import, or with members a group whose name is their common prefix.
    Import,
    /// A symbol.
    Definition,
    /// Adds definitions to the symbol of its name, and passes its key on to them: an `impl`
    /// block. Without a name it adds them to the enclosing symbol.
    Extension,
    /// Merges by name, but is part of the enclosing symbol: a field or an enum variant.
    Member,
    /// Code whose order matters, and whatever did not parse.
    #[default]
    Statement,
    /// A comment that belongs to no item.
    Comment,
}

/// What an item is.
#[derive(Default)]
pub(crate) struct Shape {
    pub role: Role,
    pub kind: &'static str,
    pub name: String,
    /// The type of a method that is written outside it, such as the receiver in Go.
    pub owner: Option<String>,
    /// What lets this coexist with others of its name: a trait, or parameter types.
    pub overload: String,
    /// The conditions under which it is compiled. On a prologue, those of the enclosing item.
    pub conditions: Vec<String>,
    /// The name that it declares, if a second declaration with this overload would clash.
    pub binds: Option<String>,
    /// The text that callers depend on.
    pub signature: Range<usize>,
    /// The body, if this is a test.
    pub test_body: Option<Range<usize>>,
    /// Whether tests in or under this item are switched off.
    pub skips_tests: bool,
    /// Whether its conditions can keep tests in or under it from running.
    pub restricts_tests: bool,
}

/// A list of items: the children of `node` that lie within `range`.
pub(crate) struct Members<'tree> {
    pub node: Node<'tree>,
    pub range: Range<usize>,
    /// The token between items, if any.
    pub separator: Option<&'static str>,
    pub order: Order,
}

impl<'tree> Members<'tree> {
    /// The children of `node` between its first and last, which are brackets.
    pub fn bracketed(
        node: Node<'tree>,
        separator: Option<&'static str>,
        order: Order,
    ) -> Option<Self> {
        let open = node.child(0)?;
        let close = node.child(node.child_count().checked_sub(1)?)?;
        let range = open.end_byte()..close.start_byte();
        (range.start <= range.end && !close.is_missing()).then_some(Self {
            node,
            range,
            separator,
            order,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Position has meaning, so the list merges by lines.
    Fixed,
    /// Additions by both sides are both kept.
    Free,
    /// Free, and a mere namespace: if both sides create it, the two are joined.
    Open,
}
