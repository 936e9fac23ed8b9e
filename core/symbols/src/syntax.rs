//! A parsed file, and the walks over its syntax tree. None of them recurses.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::diff::is_binary;
use crate::languages::Language;

const FILE_BYTES_MAX: usize = 2 * 1024 * 1024;
const SYNTAX_DEPTH_MAX: usize = 512;
const CHUNK_BYTES: usize = 1024;
/// How many times over the parser may read a file. A lexer that runs to the end of the file from
/// each of many unclosed strings would otherwise take minutes.
const READS_MAX: usize = 64;

pub(crate) struct Syntax<'a> {
    pub language: &'static Language,
    pub source: &'a str,
    /// Whether the usual test runners would look into the file.
    pub runs_tests: bool,
    tree: Tree,
}

impl<'a> Syntax<'a> {
    /// `None` for a file in no known language, or one that is binary, not UTF-8 or past a limit.
    pub fn parse(path: &str, bytes: &'a [u8]) -> Option<Self> {
        let language = Language::of(path)?;
        if bytes.len() > FILE_BYTES_MAX || is_binary(bytes) {
            return None;
        }
        let source = str::from_utf8(bytes).ok()?;
        if language.indent_columns_max.is_some_and(|max| widest_indent(source) > max)
            || (language.is_hazardous)(source)
        {
            return None;
        }
        let tree = parse_within_budget(language, bytes)?;
        let mut too_deep = false;
        walk(tree.root_node(), |node, depth| {
            too_deep |= depth > SYNTAX_DEPTH_MAX;
            !too_deep && depth + node.descendant_count() > SYNTAX_DEPTH_MAX
        });
        let runs_tests = (language.runs_tests_in)(path);
        (!too_deep).then_some(Self { language, source, runs_tests, tree })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    /// The offset of each syntax error.
    pub fn errors(&self) -> Vec<usize> {
        let mut offsets = (self.language.faults)(self.root(), self.source);
        walk(self.root(), |node, _| {
            // A missing token that the grammar hides shows only as a flag on its parent.
            let is_innermost = || !node.children(&mut node.walk()).any(|child| child.has_error());
            if node.is_error() || (node.has_error() && is_innermost()) {
                offsets.push(node.start_byte());
            }
            node.has_error()
        });
        offsets
    }

    /// Each identifier with its offset, in source order.
    pub fn identifiers(&self) -> Vec<(usize, &'a str)> {
        let mut found = Vec::new();
        walk(self.root(), |node, _| {
            if node.child_count() == 0 && self.language.identifiers.contains(&node.kind()) {
                found.push((node.start_byte(), self.text(node.byte_range())));
            }
            true
        });
        found
    }

    /// The identifiers in `range` that must be defined above it. In most languages that leaves out
    /// those in a function, which is called later if at all.
    pub fn identifiers_evaluated(&self, range: &Range<usize>) -> Vec<&'a str> {
        let mut found = Vec::new();
        let is_strict = self.language.declares_before_use;
        walk_range(self.root(), range, |node, _| {
            let kind = node.kind();
            if matches!(kind, "identifier" | "shorthand_property_identifier" | "constant")
                || (is_strict && kind == "type_identifier")
            {
                found.push(self.text(node.byte_range()));
            }
            is_strict
                || !(kind == "method_definition"
                    || kind.contains("function")
                    || kind.contains("lambda"))
        });
        found
    }

    /// The code in `range` without what a formatter may change: whitespace, comments and the
    /// commas before closing brackets.
    pub fn essence(&self, range: &Range<usize>) -> String {
        let mut essence = String::new();
        let mut copied = range.start;
        walk_range(self.root(), range, |node, _| {
            let is_comment = is_comment(node);
            let is_closing = matches!(node.kind(), ")" | "]" | "}" | ">");
            // Text is copied between these and not by leaves, since a string need not be a leaf.
            if is_comment || is_closing {
                essence.extend(self.text(copied..node.start_byte()).split_whitespace());
                copied = if is_comment { node.end_byte() } else { node.start_byte() };
            }
            if is_closing && essence.ends_with(',') {
                essence.pop();
            }
            !is_comment
        });
        essence.extend(self.text(copied..range.end).split_whitespace());
        essence
    }
}

/// Grammars also let here-documents and preprocessor lines stand anywhere, and those are code.
pub(crate) fn is_comment(node: Node<'_>) -> bool {
    node.is_extra() && (node.kind().contains("comment") || node.kind() == "line_continuation")
}

/// A bound on how many blocks a line can open or continue: the columns of whitespace and the
/// quote marks among the list markers at its start.
fn widest_indent(source: &str) -> usize {
    let width = |line: &str| -> usize {
        let columns = line.bytes().map_while(|byte| match byte {
            b'\t' => Some(8),
            b' ' | b'>' => Some(1),
            b'-' | b'+' | b'*' | b'?' | b':' | b'.' | b')' | b'0'..=b'9' => Some(0),
            _ => None,
        });
        columns.sum()
    };
    source.split(['\n', '\r', '\u{feff}']).map(width).max().unwrap_or(0)
}

/// The budget is counted in bytes and not in time, so that every machine gives the same answer.
fn parse_within_budget(language: &Language, bytes: &[u8]) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let bytes_left = Cell::new(READS_MAX * (bytes.len() + 16 * CHUNK_BYTES));
    let mut read = |offset: usize, _| {
        let chunk = bytes.get(offset..bytes.len().min(offset + CHUNK_BYTES)).unwrap_or_default();
        bytes_left.set(bytes_left.get().saturating_sub(chunk.len()));
        chunk
    };
    let mut proceed = |_: &ParseState| match bytes_left.get() {
        0 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let options = ParseOptions::new().progress_callback(&mut proceed);
    parser.parse_with_options(&mut read, None, Some(options))
}

/// Visits nodes in source order with their depth, entering those for which `visit` is true.
pub(crate) fn walk<'tree>(root: Node<'tree>, mut visit: impl FnMut(Node<'tree>, usize) -> bool) {
    let mut cursor = root.walk();
    let mut depth = 0;
    loop {
        if visit(cursor.node(), depth) && cursor.goto_first_child() {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
            depth -= 1;
        }
    }
}

/// Like [`walk`], for the nodes that overlap `range`, and without passing by all the others.
pub(crate) fn walk_range<'tree>(
    root: Node<'tree>,
    range: &Range<usize>,
    mut visit: impl FnMut(Node<'tree>, usize) -> bool,
) {
    let mut cursor = root.walk();
    let mut depth = 0;
    while cursor.node().start_byte() < range.end {
        let node = cursor.node();
        if node.end_byte() > range.start
            && visit(node, depth)
            && cursor.goto_first_child_for_byte(range.start).is_some()
        {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
            depth -= 1;
        }
    }
}
