//! What the engine needs to know of a language.
//!
//! To add one, write a file here with a [`Language`] and list it in [`LANGUAGES`]. Its `describe`
//! is asked about each node at the top of a file and in every [`Members`] that it returns.
//! Whatever it does not recognise is a [`Role::Statement`], which is always safe.

mod c;
mod csharp;
mod go;
mod java;
mod javascript;
mod json;
mod kotlin;
mod markdown;
mod php;
mod python;
mod ruby;
mod rust;
mod shape;
mod site;
mod swift;
mod toml;
mod typescript;
mod yaml;

use tree_sitter::Node;

pub(crate) use shape::{Described, Marker, Members, Order, Role, Shape};
pub(crate) use site::{Site, children};

const LANGUAGES: &[&Language] = &[
    &c::C,
    &c::CPP,
    &c::HEADER,
    &csharp::CSHARP,
    &go::GO,
    &java::JAVA,
    &javascript::JAVASCRIPT,
    &json::JSON,
    &kotlin::KOTLIN,
    &markdown::MARKDOWN,
    &php::PHP,
    &python::PYTHON,
    &ruby::RUBY,
    &rust::RUST,
    &swift::SWIFT,
    &toml::TOML,
    &typescript::TSX,
    &typescript::TYPESCRIPT,
    &yaml::YAML,
];

type Describe = for<'tree> fn(&Site<'_, 'tree>) -> Option<Described<'tree>>;

pub(crate) struct Language {
    pub extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// What a node is; `None` for a statement.
    pub describe: Describe,
    /// The kinds of leaf that name something.
    pub identifiers: &'static [&'static str],
    /// Whether a node, given with its text, belongs to a neighbour and is no item itself.
    pub trivia: fn(Node<'_>, &str) -> Option<Trivia>,
    /// The nodes at the top of a file, given its root; `None` if it is best left whole.
    pub top: for<'tree> fn(Node<'tree>) -> Option<Vec<Node<'tree>>>,
    /// The offsets of errors that the grammar lets pass and that a merge could make.
    pub faults: fn(Node<'_>, &str) -> Vec<usize>,
    pub layout: Layout,
    /// Whether even the body of a function can use only what is declared above it.
    pub declares_before_use: bool,
    /// Whether the usual test runners look into a file of this path.
    pub runs_tests_in: fn(&str) -> bool,
    /// For a lexer that keeps its open blocks in a buffer of fixed size, and overruns it: the
    /// widest indentation that is safe to parse.
    pub indent_columns_max: Option<usize>,
    /// Whether a text could crash or stall the lexer in some other way.
    pub is_hazardous: fn(&str) -> bool,
}

impl Language {
    const fn new(
        extensions: &'static [&'static str],
        grammar: fn() -> tree_sitter::Language,
        describe: Describe,
    ) -> Self {
        Self {
            extensions,
            grammar,
            describe,
            identifiers: &[],
            trivia: |node, _| (node.kind() == "comment").then_some(Trivia::Comment),
            top: |root| Some(children(root)),
            faults: |_, _| Vec::new(),
            layout: Layout::Exact,
            declares_before_use: false,
            runs_tests_in: |_| true,
            indent_columns_max: None,
            is_hazardous: |_| false,
        }
    }

    pub fn of(path: &str) -> Option<&'static Self> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().copied().find(|language| language.extensions.contains(&extension))
    }
}

/// What whitespace outside strings means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Nothing, but for the ends of lines.
    Free,
    /// Indentation counts too.
    Indented,
    /// Any of it may count, as in prose and data.
    Exact,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trivia {
    /// Belongs to the item on its line or directly below it, if there is one.
    Comment,
    /// Belongs to the next item even across blank lines: an attribute or a doc comment.
    Attribute,
    /// Belongs to the item before it: a semicolon that the grammar leaves outside.
    Terminator,
}
