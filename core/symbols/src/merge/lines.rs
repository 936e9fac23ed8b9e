//! The three-way merge by lines.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use super::draft::{Draft, slice};
use super::subject::Subject;
use super::three::Three;
use super::{layout, tokens};
use crate::Engine;
use crate::diff::{Hunk, hunks, lines};
use crate::languages::Layout;
use crate::syntax::Syntax;

/// The smallest parts of code that two sides may not both change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grain {
    Lines,
    Tokens,
}

/// As in Git, changes that touch each other conflict.
pub(super) fn merge_files(engine: Engine, files: Three<&[u8]>) -> Draft {
    let mut draft = Draft::default();
    let ranges = files.map(|file| 0..file.len());
    merge(engine, files, ranges, None, &mut draft, |region| region.bytes.resolve());
    draft
}

/// Appends the merge of one range of each file to `draft`. In code, changes may touch if their
/// subjects differ and their order is plain, and a change of layout gives way.
pub(super) fn merge_parsed(
    engine: Engine,
    files: Three<&Syntax<'_>>,
    ranges: Three<Range<usize>>,
    grain: Grain,
    draft: &mut Draft,
) {
    let parsed = Some(files).filter(|files| files.base.language.layout != Layout::Exact);
    merge(engine, files.map(|file| file.source.as_bytes()), ranges, parsed, draft, |region| {
        let Three { base, ours, theirs } = files.zip(region.offsets.clone());
        let same = layout::are_same_lines;
        let by_tokens =
            || tokens::merge(parsed.filter(|_| grain == Grain::Tokens)?, region.offsets);
        (region.bytes.resolve())
            .or_else(|| (same(&base, &theirs) || same(&ours, &theirs)).then_some(region.bytes.ours))
            .or_else(|| same(&base, &ours).then_some(region.bytes.theirs))
            .map(Cow::Borrowed)
            .or_else(|| by_tokens().map(Cow::Owned))
    });
}

/// A merge in which each change that `is_suspect`, given its bytes in our file and in theirs, is a
/// conflict too. If that makes no conflict, every difference between the sides is one.
pub(super) fn refuse(
    engine: Engine,
    files: Three<&[u8]>,
    is_suspect: impl Fn([Range<usize>; 2]) -> bool,
) -> Draft {
    let mut draft = Draft::default();
    merge(engine, files, files.map(|file| 0..file.len()), None, &mut draft, |region| {
        let Region { bytes, offsets } = region;
        bytes
            .resolve()
            .filter(|_| bytes.ours == bytes.theirs || !is_suspect([offsets.ours, offsets.theirs]))
    });
    if draft.conflicts.is_empty() { contrast(engine, files) } else { draft }
}

/// Where changes collide, it has the lines that both have kept or either has added, ours first.
pub(super) fn union(files: Three<&[u8]>) -> Vec<u8> {
    let mut draft = Draft::default();
    merge(
        Engine::V2,
        files,
        files.map(|file| 0..file.len()),
        None,
        &mut draft,
        |Region { bytes, .. }| {
            let Three { base, ours, theirs } = bytes.map(lines);
            let [old, kept] = [&base, &theirs]
                .map(|it| it.iter().map(|it| it.trim_ascii_end()).collect::<BTreeSet<_>>());
            let leading = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
            let is_old = |line: &&&[u8]| old.contains(line.trim_ascii_end());
            let ours =
                ours.iter().filter(|line| !is_old(line) || kept.contains(line.trim_ascii_end()));
            let mut text = Vec::new();
            for line in ours.chain(theirs.iter().skip(leading).filter(|line| !is_old(line))) {
                text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
                text.extend_from_slice(line);
            }
            Some(bytes.resolve().map_or(text, <[u8]>::to_vec))
        },
    );
    draft.clean().unwrap_or_default().to_vec()
}

/// Lines that one side or both changed.
struct Region<'a> {
    bytes: Three<&'a [u8]>,
    offsets: Three<Range<usize>>,
}

fn merge<'a, Settled: AsRef<[u8]>>(
    engine: Engine,
    files: Three<&'a [u8]>,
    ranges: Three<Range<usize>>,
    parsed: Option<Three<&Syntax<'_>>>,
    draft: &mut Draft,
    settle: impl Fn(Region<'a>) -> Option<Settled>,
) {
    let texts = files.zip(ranges).map(|(file, range)| Text::new(file, range));
    let Three { base, ours, theirs } = texts.as_ref();
    let mut changes = Change::all(engine, base, ours, true, parsed.map(|all| (all.base, all.ours)));
    changes.extend(Change::all(
        engine,
        base,
        theirs,
        false,
        parsed.map(|all| (all.base, all.theirs)),
    ));
    changes.sort_by_key(|change| (change.hunk.old.start, change.hunk.old.end));
    let mut changes = changes.iter().peekable();
    // The line that each version has been merged up to.
    let mut done = Three { base: 0, ours: 0, theirs: 0 };
    while let Some(first) = changes.next() {
        let start = done.map(|line| line + (first.hunk.old.start - done.base));
        let mut group = vec![first];
        let mut end = first.hunk.old.end;
        while let Some(next) = changes.next_if(|next| next.collides_with(&group, end)) {
            end = end.max(next.hunk.old.end);
            group.push(next);
        }
        let end_in = |is_ours, start| match group.iter().rfind(|change| change.is_ours == is_ours) {
            Some(last) => last.hunk.new.end + (end - last.hunk.old.end),
            None => start + (end - first.hunk.old.start),
        };
        draft.push(base.bytes(done.base..start.base));
        done = Three {
            base: end,
            ours: end_in(true, start.ours),
            theirs: end_in(false, start.theirs),
        };
        let spans = texts.as_ref().zip(start.zip(done).map(|(start, end)| start..end));
        let region = Region {
            bytes: spans.clone().map(|(text, lines)| text.bytes(lines)),
            offsets: spans.map(|(text, lines)| text.offsets(lines)),
        };
        match settle(region) {
            Some(bytes) => draft.push(bytes),
            None => conflict(ours, start.ours..done.ours, theirs, start.theirs..done.theirs, draft),
        }
    }
    draft.push(base.bytes(done.base..base.lines.len()));
}

/// One side's hunk.
struct Change {
    hunk: Hunk,
    is_ours: bool,
    subject: Subject,
    /// Whether its first line is an edit of the old first line, so that it puts nothing above.
    keeps_start: bool,
    /// The same for its last line.
    keeps_end: bool,
}

impl Change {
    fn all(
        engine: Engine,
        base: &Text<'_>,
        side: &Text<'_>,
        is_ours: bool,
        parsed: Option<(&Syntax<'_>, &Syntax<'_>)>,
    ) -> Vec<Self> {
        let change = |hunk: Hunk| {
            let (old, new) =
                (slice(&base.lines, hunk.old.clone()), slice(&side.lines, hunk.new.clone()));
            let keeps = |old: Option<&&[u8]>, new: Option<&&[u8]>| {
                old.zip(new).is_some_and(|(old, new)| is_edit_of(old, new))
            };
            let (keeps_start, keeps_end) =
                (keeps(old.first(), new.first()), keeps(old.last(), new.last()));
            let subject = parsed.map_or(Subject::Code, |(old, new)| {
                Subject::of(
                    (old, base.offsets(hunk.old.clone())),
                    (new, side.offsets(hunk.new.clone())),
                )
            });
            Self { hunk, is_ours, subject, keeps_start, keeps_end }
        };
        hunks(engine, &base.lines, &side.lines).into_iter().map(change).collect()
    }

    /// Whether it overlaps `group`, which ends at line `end`, or touches it with the same subject or
    /// so that both may put lines where they meet.
    fn collides_with(&self, group: &[&Self], end: usize) -> bool {
        let mut touching = ([true, false].into_iter())
            .filter_map(|is_ours| group.iter().rfind(|change| change.is_ours == is_ours))
            .filter(|change| change.hunk.old.end == end);
        match self.hunk.old.start {
            start if start == end => touching.any(|change| {
                change.subject == self.subject || !(self.keeps_start || change.keeps_end)
            }),
            start => start < end,
        }
    }
}

/// Whether two lines have one indentation, and half of the shorter in common at their ends.
pub(super) fn is_edit_of(old: &[u8], new: &[u8]) -> bool {
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    let is_level = indent(old) == indent(new);
    let (old, new) = (old.trim_ascii(), new.trim_ascii());
    let leading = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let trailing = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    is_level && 2 * (leading + trailing) > old.len().min(new.len())
}

fn contrast(engine: Engine, files: Three<&[u8]>) -> Draft {
    let [ours, theirs] = [files.ours, files.theirs].map(|file| Text::new(file, 0..file.len()));
    let mut draft = Draft::default();
    let mut done = 0;
    for hunk in hunks(engine, &ours.lines, &theirs.lines) {
        draft.push(ours.bytes(done..hunk.old.start));
        done = hunk.old.end;
        draft.push_conflict(ours.offsets(hunk.old), theirs.offsets(hunk.new));
    }
    draft.push(ours.bytes(done..ours.lines.len()));
    draft
}

/// Adds a conflict, leaving the first and last lines on which the sides agree outside it.
fn conflict(
    ours: &Text<'_>,
    our_lines: Range<usize>,
    theirs: &Text<'_>,
    their_lines: Range<usize>,
    draft: &mut Draft,
) {
    let left = slice(&ours.lines, our_lines.clone()).iter();
    let right = slice(&theirs.lines, their_lines.clone()).iter();
    let leading = left.clone().zip(right.clone()).take_while(|(a, b)| a == b).count();
    let (left, right) = (left.skip(leading).rev(), right.skip(leading).rev());
    let trailing = left.zip(right).take_while(|(a, b)| a == b).count();
    let inner = |lines: &Range<usize>| lines.start + leading..lines.end - trailing;
    draft.push(ours.bytes(our_lines.start..our_lines.start + leading));
    draft.push_conflict(ours.offsets(inner(&our_lines)), theirs.offsets(inner(&their_lines)));
    draft.push(ours.bytes(our_lines.end - trailing..our_lines.end));
}

struct Text<'a> {
    file: &'a [u8],
    lines: Vec<&'a [u8]>,
    /// The offset in the file of each line, and of the end.
    starts: Vec<usize>,
}

impl<'a> Text<'a> {
    fn new(file: &'a [u8], range: Range<usize>) -> Self {
        let mut offset = range.start;
        let mut starts = vec![offset];
        let lines = lines(slice(file, range));
        for line in &lines {
            offset += line.len();
            starts.push(offset);
        }
        Self { file, lines, starts }
    }

    fn offsets(&self, lines: Range<usize>) -> Range<usize> {
        let offset = |line| self.starts.get(line).copied().unwrap_or_default();
        offset(lines.start)..offset(lines.end)
    }

    fn bytes(&self, lines: Range<usize>) -> &'a [u8] {
        slice(self.file, self.offsets(lines))
    }
}
