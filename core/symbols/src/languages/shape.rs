//! The terms in which a language describes a node.

use std::ops::Range;

use tree_sitter::Node;

use super::children;

/// What an item is, and the list of items inside it.
pub(crate) type Described<'tree> = (Shape, Option<Members<'tree>>);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Must stay ahead of all code in its list: a shebang, a package clause, a module's docs.
    Prologue,
    /// One import, or with members a group whose name is their common prefix. The name of an
    /// import of everything ends in `*`. If a group binds a name itself, that is one more import.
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
    /// The path to a symbol that it belongs to but is written outside of: a receiver in Go.
    pub owner: Vec<String>,
    /// Whether it also declares its owner, as a dotted key does.
    pub declares_owner: bool,
    /// What lets this coexist with others of its name: a trait, or parameter types in parentheses.
    pub overload: String,
    /// Whether it clashes with others of its name even so, as a function in a C header may.
    pub clashes_across_overloads: bool,
    /// Whether it only announces a definition, which may then follow without a clash.
    pub is_prototype: bool,
    /// When it is compiled, or the namespace that it is in. Two declarations of a name clash if
    /// the conditions of one start with those of the other.
    pub conditions: Vec<String>,
    /// The name that it declares, if a second declaration with this overload would clash.
    pub binds: Option<String>,
    /// The text that callers depend on. That of a member counts for the enclosing symbol.
    pub signature: Range<usize>,
    /// The code that runs where it stands, and so needs what it names to be defined above it.
    pub evaluated: Range<usize>,
    /// Whether it starts the program, so that what the other side adds beside it goes above.
    pub stays_last: bool,
    /// Whether it is an import that runs or pastes code, so that its order among imports counts.
    pub keeps_order: bool,
    /// What it does to the items after it in its list.
    pub marker: Option<Marker>,
    /// The [`Marker::Access`] that it stands under. The reader fills this in.
    pub access: &'static str,
    pub testing: Testing,
}

/// A statement that governs the items after it, where the grammar does not nest them under it.
pub(crate) enum Marker {
    /// A label such as `private`, which holds until the next.
    Access(&'static str),
    /// `#if`, with its condition.
    If(String),
    /// `#else` or `#elif`, with its text.
    Else(String),
    EndIf,
}

impl Shape {
    pub fn new(role: Role, kind: &'static str, name: impl Into<String>) -> Self {
        Self { role, kind, name: name.into(), ..Self::default() }
    }

    /// An item that binds its own name.
    pub fn declaring(role: Role, kind: &'static str, name: &str) -> Self {
        Self { binds: Some(name.to_owned()), ..Self::new(role, kind, name) }
    }

    /// An import of all that a module or file holds.
    pub fn wildcard(path: &str) -> Self {
        // It binds no identifier, but a second one of its path is a duplicate.
        Self::declaring(Role::Import, "import", &format!("{path} *"))
    }

    /// A suite or a test that is known by its title.
    pub fn titled(is_suite: bool, title: &str) -> Self {
        let kind = if is_suite { "suite" } else { "test" };
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        Self {
            // A title is no identifier, and clashes only with another title.
            binds: Some(format!("{kind} {title}")),
            conditions: vec![kind.to_owned()],
            ..Self::new(Role::Definition, kind, if title.is_empty() { kind } else { &title })
        }
    }

    /// A namespace that is left out of ids, and is the key of what only it tells apart.
    pub fn namespace(name: String) -> Self {
        Self { conditions: vec![name], ..Self::new(Role::Extension, "namespace", "") }
    }

    pub fn marking(marker: Marker) -> Self {
        Self { marker: Some(marker), ..Self::default() }
    }
}

/// What an item means for the tests in or under it.
#[derive(Default)]
pub(crate) struct Testing {
    /// The body, if this is a test.
    pub body: Option<Range<usize>>,
    /// Whether they are switched off.
    pub skips: bool,
    /// Whatever can keep them from running, in any spelling that formatting does not change.
    pub conditions: Vec<String>,
    /// Whether every test of the file outside such items is switched off.
    pub focuses: bool,
    /// Whether `skips` and `conditions` hold for all of the enclosing item.
    pub governs_siblings: bool,
}

/// A list of items: those of `nodes` that start within `range`.
pub(crate) struct Members<'tree> {
    /// What `describe` is shown as their parent.
    pub parent: Node<'tree>,
    pub nodes: Vec<Node<'tree>>,
    pub range: Range<usize>,
    /// The token between items, if any.
    pub separator: Option<&'static str>,
    pub order: Order,
    /// Where the item ends, if it takes in nodes that follow it, as a heading does.
    pub item_end: Option<usize>,
}

impl<'tree> Members<'tree> {
    /// The children of `parent` within `range`.
    pub fn within(parent: Node<'tree>, range: Range<usize>, order: Order) -> Self {
        Self { parent, nodes: children(parent), range, separator: None, order, item_end: None }
    }

    /// The children of `parent` between its first and last, which are brackets.
    pub fn bracketed(
        parent: Node<'tree>,
        separator: Option<&'static str>,
        order: Order,
    ) -> Option<Self> {
        let open = parent.child(0)?;
        let close = parent.child(parent.child_count().checked_sub(1)?)?;
        let range = open.end_byte()..close.start_byte();
        (range.start <= range.end && !close.is_missing())
            .then(|| Self { separator, ..Self::within(parent, range, order) })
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
