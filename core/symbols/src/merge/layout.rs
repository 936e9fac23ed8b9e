//! Changes of layout alone. Where one collides with a change of code, the code wins: a formatter
//! can redo the one, and nothing can redo the other.

use std::ops::Range;

use crate::languages::Layout;
use crate::outline::{Item, Outline};
use crate::syntax::{Syntax, is_comment, walk_range};

/// Whether two versions of an item have the same syntax tree, tokens and words in comments.
pub(super) fn is_same_item(old: (&Outline<'_>, &Item), new: (&Outline<'_>, &Item)) -> bool {
    let column = |(outline, item): (&Outline<'_>, &Item)| {
        outline.text(0..item.content.start).bytes().rev().take_while(|byte| *byte != b'\n').count()
    };
    let can_compare = match old.0.syntax.language.layout {
        Layout::Free => true,
        Layout::Indented => column(old) == column(new),
        Layout::Exact => false,
    };
    can_compare
        && tokens(&old.0.syntax, old.1.span())
            .is_some_and(|old| Some(old) == tokens(&new.0.syntax, new.1.span()))
}

/// The nodes in `range` with their depth, and the text of the leaves; `None` if some did not parse.
fn tokens<'a>(syntax: &Syntax<'a>, range: Range<usize>) -> Option<Vec<(usize, u16, Vec<&'a str>)>> {
    let mut tokens = Vec::<(usize, u16, Vec<&str>)>::new();
    let mut has_error = false;
    walk_range(syntax.root(), &range, |node, depth| {
        has_error |= node.is_error() || node.is_missing();
        let text = syntax.text(node.byte_range());
        let is_leaf = node.child_count() == 0 || is_comment(node) || is_literal(node.kind());
        if matches!(text, ")" | "}" | ">") {
            tokens.pop_if(|(_, _, last)| *last == [","]);
        }
        let words = match is_leaf {
            true if is_comment(node) => text.split_whitespace().collect(),
            true => vec![text],
            false => Vec::new(),
        };
        tokens.push((depth, node.kind_id(), words));
        !is_leaf
    });
    (!has_error).then_some(tokens)
}

pub(super) fn is_literal(kind: &str) -> bool {
    ["string", "heredoc", "nowdoc", "regex"].iter().any(|part| kind.contains(part))
        || matches!(
            kind,
            "jsx_text" | "template_literal_type" | "text" | "uninterpreted" | "preproc_arg"
        )
}

/// Whether two runs of lines differ only in blank lines and in spaces that mean nothing.
pub(super) fn are_same_lines(
    old: &(&Syntax<'_>, Range<usize>),
    new: &(&Syntax<'_>, Range<usize>),
) -> bool {
    let layout = old.0.language.layout;
    let [old_lines, new_lines] =
        [old, new].map(|(syntax, range)| significant(layout, syntax.text(range.clone())));
    layout != Layout::Exact
        && old_lines == new_lines
        && ![old, new].iter().any(|(syntax, range)| touches_long_literal(syntax, range))
}

fn significant(layout: Layout, text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
    lines
        .map(|line| match layout {
            Layout::Free if line.contains(['"', '\'', '`', '/']) => vec![line.trim_start()],
            Layout::Free => line.split_whitespace().collect(),
            _ => vec![line],
        })
        .collect()
}

/// Whether a string of several lines, in which every space counts, reaches into `range`.
fn touches_long_literal(syntax: &Syntax<'_>, range: &Range<usize>) -> bool {
    let mut found = false;
    walk_range(syntax.root(), &(range.start.saturating_sub(1)..range.end + 1), |node, _| {
        let is_long = node.start_position().row < node.end_position().row;
        found |= is_long && (is_literal(node.kind()) || node.is_error());
        is_long && !found
    });
    found
}
