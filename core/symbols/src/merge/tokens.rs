//! Engine 2's merge of lines that collide: token by token, where the two sides have changed
//! different lines in more than their layout.

use std::collections::BTreeSet;
use std::ops::Range;

use tree_sitter::Node;

use super::check::{count, tally};
use super::draft::slice;
use super::layout::is_literal;
use super::three::Three;
use crate::Engine;
use crate::diff::{Hunk, hunks, lines};
use crate::languages::Layout;
use crate::syntax::{Syntax, is_comment, walk_range};

/// Some steps compare each edit with each other.
const TOKENS_MAX: usize = 5000;
/// Parts of a list that are known by a name, whatever their order.
#[rustfmt::skip]
const KEYED: &[&str] = &[
    "keyed_element", "field_initializer", "shorthand_field_initializer", "pair", "keyword_argument",
];

#[derive(Clone, Copy)]
struct Token<'a> {
    /// What stands before it and means nothing: whitespace, and a comma before a closing bracket.
    gap: &'a str,
    text: &'a str,
    /// Its text, but for how a string is quoted.
    key: &'a str,
    /// Its line among those that are merged.
    line: usize,
    starts_line: bool,
    is_comment: bool,
    /// Whether it is a comment, or a line of a longer string.
    is_prose: bool,
    /// Whether its indentation says which block it is in.
    opens_statement: bool,
}

/// One side's change to some tokens.
struct Edit {
    hunk: Hunk,
    is_ours: bool,
}

/// The merge of whole lines of each file, if the sides' changes to them do not meet.
pub(super) fn merge(files: Three<&Syntax<'_>>, ranges: Three<Range<usize>>) -> Option<Vec<u8>> {
    let parts = files.zip(ranges);
    let texts = parts.as_ref().map(|(file, range)| file.text(range.clone()));
    for (part, whole) in [(texts.ours, texts.theirs), (texts.theirs, texts.ours)] {
        if goes_further(texts.base, part, whole) {
            return Some(whole.into());
        }
    }
    if texts.base.is_empty() {
        return joined_insertions(parts.as_ref(), texts);
    }
    let tokens = parts.as_ref().map(|(file, range)| tokens(file, range)).transpose()?;
    let tokens = tokens.as_ref().map(Vec::as_slice);
    if tokens.into_array().iter().any(|all| all.len() > TOKENS_MAX) {
        return None;
    }
    let mut edits = Vec::new();
    for (is_ours, text, side) in
        [(true, texts.ours, tokens.ours), (false, texts.theirs, tokens.theirs)]
    {
        let found = changes((texts.base, tokens.base), (text, side));
        edits.extend(found.into_iter().map(|hunk| Edit { hunk, is_ours }));
    }
    edits.sort_by_key(|edit| (edit.hunk.old.start, edit.hunk.old.end));
    let added = |edit: &Edit| {
        slice(if edit.is_ours { tokens.ours } else { tokens.theirs }, edit.hunk.new.clone())
    };
    let is_same = |a: &Edit, b: &Edit| {
        a.hunk.old == b.hunk.old
            && added(a).iter().map(|it| it.key).eq(added(b).iter().map(|it| it.key))
    };
    for (index, first) in edits.iter().enumerate() {
        let near =
            edits.iter().skip(index + 1).take_while(|it| it.hunk.old.start <= first.hunk.old.end);
        let mut others = near.filter(|it| it.is_ours != first.is_ours && !is_same(first, it));
        if others
            .any(|next| !may_touch(tokens.base, [first, next].map(|it| (&it.hunk.old, added(it)))))
        {
            return None;
        }
    }
    let is_twin =
        |edit: &Edit| edits.iter().any(|it| it.is_ours != edit.is_ours && is_same(edit, it));
    let single: Vec<&Edit> = edits.iter().filter(|edit| !is_twin(edit)).collect();
    let rewords = [true, false].map(|is_ours| {
        let own = edits.iter().filter(|it| it.is_ours == is_ours);
        own.flat_map(|it| slice(tokens.base, it.hunk.old.clone()).iter().chain(added(it)))
            .all(|it| it.is_prose)
    });
    // Two changes to one paragraph may each make sense only alone.
    if rewords == [true, true] || uses_what_is_gone(tokens) || share_a_line(tokens, &single) {
        return None;
    }

    // What both have added, each in a place of its own, would be there twice.
    let known: BTreeSet<&str> = tokens.base.iter().map(|it| it.key).collect();
    let [ours, theirs] = [true, false].map(|is_ours| {
        let own = single.iter().filter(|it| it.is_ours == is_ours).flat_map(|it| added(it));
        own.map(|it| it.key)
            .filter(|key| is_name(key) && !known.contains(key))
            .collect::<BTreeSet<_>>()
    });
    if !ours.is_disjoint(&theirs) {
        return None;
    }

    let (mut output, mut at) = (Output::default(), Three { base: 0, ours: 0, theirs: 0 });
    let mut edits = edits.iter().peekable();
    while at.base < tokens.base.len() {
        let Some(edit) = edits.next_if(|edit| edit.hunk.old.start == at.base) else {
            output.keep(tokens.zip(at).map(|(all, index)| all.get(index)).transpose()?)?;
            at = at.map(|index| index + 1);
            continue;
        };
        added(edit).iter().try_for_each(|token| output.push(token.gap, token.text, token))?;
        let (old, new) = (edit.hunk.old.len(), edit.hunk.new.len());
        let is_twin = edits.next_if(|next| is_same(edit, next)).is_some();
        let step = |is_own| if is_own || is_twin { new } else { old };
        at = Three {
            base: at.base + old,
            ours: at.ours + step(edit.is_ours),
            theirs: at.theirs + step(!edit.is_ours),
        };
    }
    Some(output.text.into_bytes())
}

/// Whether `whole` makes every change to the lines of `base` that `part` makes, as when one branch was
/// started from the other.
fn goes_further(base: &str, part: &str, whole: &str) -> bool {
    let [base, part, whole] = [base, part, whole].map(|text| lines(text.as_bytes()));
    let [(removed, added), (also_removed, all_added)] = [&part, &whole].map(|side| {
        let found = hunks(Engine::V2, &base, side);
        let removed: BTreeSet<usize> = found.iter().flat_map(|it| it.old.clone()).collect();
        (removed, found.into_iter().flat_map(|it| slice(side, it.new)).copied().collect::<Vec<_>>())
    });
    let mut rest = all_added.clone();
    let start = (0..=rest.len()).find(|at| slice(&rest, *at..rest.len()).starts_with(&added));
    let Some(start) = start else { return false };
    rest.drain(start..start + added.len());
    // Otherwise `whole` has only edited what `part` removed.
    let gone: Vec<&[u8]> = removed.iter().filter_map(|index| base.get(*index).copied()).collect();
    let has_words = |line: &&[u8]| line.iter().any(u8::is_ascii_alphanumeric);
    let is_edited =
        gone.iter().filter(|it| has_words(it)).any(|old| rest.iter().any(|new| is_alike(old, new)));
    removed.is_subset(&also_removed) && !is_edited && (!part.is_empty() || rest.is_empty())
}

/// Whether two lines have half of the shorter in common at their ends.
fn is_alike(old: &[u8], new: &[u8]) -> bool {
    super::lines::is_edit_of(old.trim_ascii(), new.trim_ascii())
}

/// Two edits may follow each other directly only from one line to the next, and if it is plain which
/// goes first.
fn may_touch(base: &[Token<'_>], edits: [(&Range<usize>, &[Token<'_>]); 2]) -> bool {
    let [(first, _), (next, _)] = edits;
    let adds_lines = edits.map(|(old, new)| {
        let count = |tokens: &[Token<'_>]| tokens.iter().filter(|it| it.starts_line).count();
        count(new) > count(slice(base, old.clone()))
    });
    first.end == next.start
        && base.get(next.start).is_some_and(|token| token.starts_line)
        && edits
            .iter()
            .all(|(old, new)| !old.is_empty() || new.first().is_some_and(|it| it.starts_line))
        && adds_lines != [true, true]
}

fn is_name(key: &str) -> bool {
    key.starts_with(|it: char| it.is_alphabetic() || it == '_')
}

/// Whether one side has a new use of a name that the other has taken out of these lines, as a rename does.
fn uses_what_is_gone(tokens: Three<&[Token<'_>]>) -> bool {
    let counts = tokens.map(|all| tally(all.iter().map(|it| it.key).filter(|key| is_name(key))));
    counts.base.iter().any(|(name, base)| {
        let (ours, theirs) = (count(&counts.ours, name), count(&counts.theirs, name));
        ours.min(theirs) == 0 && ours.max(theirs) > *base
    })
}

/// Whether both sides have edited one line. Of real merges of that kind, half were committed otherwise.
fn share_a_line(tokens: Three<&[Token<'_>]>, edits: &[&Edit]) -> bool {
    let (base, side) =
        (tokens.base, |edit: &Edit| if edit.is_ours { tokens.ours } else { tokens.theirs });
    let added = |edit: &Edit| slice(side(edit), edit.hunk.new.clone());
    let is_before_a_line =
        |edit: &Edit| side(edit).get(edit.hunk.new.end).is_some_and(|it| it.starts_line);
    let [ours, theirs] = [true, false].map(|is_ours| {
        let lines = |edit: &&Edit| match edit.hunk.old.clone() {
            old if !old.is_empty() => slice(base, old),
            old => match added(edit) {
                // It goes on the line of the token before it.
                [first, ..] if !first.starts_line => {
                    slice(base, old.start.saturating_sub(1)..old.end)
                }
                _ if is_before_a_line(edit) => &[],
                _ => slice(base, old.start..old.end + 1),
            },
        };
        let own = edits.iter().filter(|it| it.is_ours == is_ours);
        own.flat_map(lines).map(|it| it.line).collect::<BTreeSet<_>>()
    });
    !ours.is_disjoint(&theirs)
}

#[derive(Default)]
struct Output {
    text: String,
    is_after_comment: bool,
}

impl Output {
    /// Adds a token that all three have.
    fn keep(&mut self, tokens: Three<&Token<'_>>) -> Option<()> {
        let gaps = tokens.map(|it| it.gap);
        // The other side's new statements would stay at the old depth.
        let indents = gaps.map(|gap| gap.rsplit('\n').next());
        if tokens.base.opens_statement
            && (indents.ours != indents.base || indents.theirs != indents.base)
            && indents.ours != indents.theirs
        {
            return None;
        }
        self.push(gaps.prefer_ours(), tokens.map(|it| it.text).prefer_ours(), tokens.ours)
    }

    fn push(&mut self, gap: &str, text: &str, token: &Token<'_>) -> Option<()> {
        // Whatever followed a comment on its line would become part of it.
        if self.is_after_comment && !gap.contains('\n') {
            return None;
        }
        self.text.extend([gap, text]);
        self.is_after_comment =
            token.is_comment && (text.starts_with("//") || text.starts_with('#'));
        Some(())
    }
}

/// Lines are compared first, so that a new line is not taken for parts of its neighbours.
fn changes(old: (&str, &[Token<'_>]), new: (&str, &[Token<'_>])) -> Vec<Hunk> {
    let mut found = Vec::new();
    for by_lines in hunks(Engine::V2, &lines(old.0.as_bytes()), &lines(new.0.as_bytes())) {
        let [(old_start, before), (new_start, after)] =
            [(old.1, by_lines.old), (new.1, by_lines.new)].map(|(all, lines)| {
                let [start, end] =
                    [lines.start, lines.end].map(|line| all.partition_point(|it| it.line < line));
                (
                    start,
                    slice(all, start..end).iter().map(|it| it.key.as_bytes()).collect::<Vec<_>>(),
                )
            });
        let moved = |range: Range<usize>, by| range.start + by..range.end + by;
        found.extend(
            hunks(Engine::V2, &before, &after)
                .into_iter()
                .map(|it| Hunk { old: moved(it.old, old_start), new: moved(it.new, new_start) }),
        );
    }
    found
}

/// The last one is empty, and has the gap at the end. `None` if some of the text did not parse.
fn tokens<'a>(file: &Syntax<'a>, range: &Range<usize>) -> Option<Vec<Token<'a>>> {
    let (mut leaves, mut has_error) = (Vec::new(), false);
    walk_range(file.root(), range, |node, _| {
        has_error |= node.is_error() || node.is_missing();
        let is_leaf = node.child_count() == 0 || is_comment(node) || is_literal(node.kind());
        leaves.extend(is_leaf.then_some(node));
        !is_leaf
    });
    let (mut tokens, mut done, mut line) = (Vec::new(), range.start, 0);
    let mut push = |span: Range<usize>, node: Option<Node<'_>>| {
        let (gap, text) = (file.text(done..span.start), file.text(span.clone()));
        line += gap.matches('\n').count();
        let starts_line = gap.contains('\n') || done == range.start;
        let is_string = node.is_some_and(|it| it.kind() == "string" && it.byte_range() == span);
        let key = text
            .strip_prefix(['"', '\''])
            .filter(|_| is_string)
            .map_or(text, |_| text.trim_matches(['"', '\'']));
        let opens_statement = starts_line
            && file.language.layout == Layout::Indented
            && node.is_some_and(opens_statement);
        let is_prose = node.is_some_and(|it| is_comment(it) || it.byte_range() != span);
        tokens.push(Token {
            is_prose,
            gap,
            text,
            key,
            line,
            starts_line,
            is_comment: node.is_some_and(is_comment),
            opens_statement,
        });
        done = span.end;
    };
    for leaf in leaves {
        let is_last_comma = leaf.kind() == ","
            && leaf.next_sibling().is_some_and(|it| matches!(it.kind(), ")" | "]" | "}"))
            && leaf
                .parent()
                .is_some_and(|it| it.named_child_count() > 1 || !it.kind().contains("tuple"));
        let mut start = leaf.start_byte().max(range.start);
        // A comment or a string counts line by line.
        for part in file.text(start..leaf.end_byte().min(range.end)).split_inclusive('\n') {
            let text = part.trim_end_matches(['\n', '\r']);
            if !text.is_empty() && !is_last_comma {
                push(start..start + text.len(), Some(leaf));
            }
            start += part.len();
        }
    }
    push(range.end..range.end, None);
    (!has_error).then_some(tokens)
}

fn opens_statement(leaf: Node<'_>) -> bool {
    let starting = std::iter::successors(Some(leaf), Node::parent)
        .take_while(|it| it.start_byte() == leaf.start_byte());
    starting
        .into_iter()
        .any(|it| ["statement", "clause", "definition"].iter().any(|end| it.kind().ends_with(end)))
}

/// What both sides have put at one place, if those are different fields of a value.
fn joined_insertions(
    parts: Three<&(&Syntax<'_>, Range<usize>)>,
    texts: Three<&str>,
) -> Option<Vec<u8>> {
    let [ours, theirs] = [parts.ours, parts.theirs].map(|(file, range)| field_names(file, range));
    ours?.is_disjoint(&theirs?).then(|| [texts.ours, texts.theirs].concat().into_bytes())
}

/// `None` unless the lines are whole fields of one value, each with its comma.
fn field_names<'a>(file: &Syntax<'a>, range: &Range<usize>) -> Option<BTreeSet<&'a str>> {
    let (mut names, mut is_plain, mut lacks_comma) = (BTreeSet::new(), true, false);
    walk_range(file.root(), range, |node, _| {
        let is_inside = range.start <= node.start_byte() && node.end_byte() <= range.end;
        if is_inside && !is_comment(node) {
            lacks_comma = node.kind() != ",";
            is_plain &= !lacks_comma || KEYED.contains(&node.kind());
            names.extend(node.named_child(0).map(|name| file.text(name.byte_range())));
        }
        !is_inside
    });
    Some(names).filter(|names| is_plain && !lacks_comma && !names.is_empty())
}
