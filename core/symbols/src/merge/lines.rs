//! The three-way merge by lines. As in Git, changes that touch each other conflict.

use std::iter::Peekable;
use std::ops::Range;
use std::vec::IntoIter;

use super::draft::{Draft, slice};
use super::three::Three;
use crate::diff::{Hunk, hunks, lines};

pub(super) fn merge_files(files: Three<&[u8]>) -> Draft {
    let mut draft = Draft::default();
    merge(files, files.map(|file| 0..file.len()), &mut draft);
    draft
}

/// Appends the merge of one range of each file to `draft`.
pub(super) fn merge(files: Three<&[u8]>, ranges: Three<Range<usize>>, draft: &mut Draft) {
    merge_unless(files, ranges, draft, |_| false);
}

/// A merge in which each change that `is_suspect`, given its bytes in our file and in theirs, is a
/// conflict too. If that makes no conflict, every difference between the sides is one.
pub(super) fn refuse(files: Three<&[u8]>, is_suspect: impl Fn([Range<usize>; 2]) -> bool) -> Draft {
    let mut draft = Draft::default();
    merge_unless(files, files.map(|file| 0..file.len()), &mut draft, is_suspect);
    if draft.conflicts.is_empty() { contrast(files) } else { draft }
}

fn merge_unless(
    files: Three<&[u8]>,
    ranges: Three<Range<usize>>,
    draft: &mut Draft,
    is_suspect: impl Fn([Range<usize>; 2]) -> bool,
) {
    let Three { base, ours, theirs } =
        files.zip(ranges).map(|(file, range)| Text::new(file, range));
    let mut sides = [&ours, &theirs].map(|side| Changes {
        hunks: hunks(&base.lines, &side.lines).into_iter().peekable(),
        base_end: 0,
        side_end: 0,
    });
    let mut done = 0;
    while let Some(start) = sides.iter_mut().filter_map(Changes::next_start).min() {
        let [our_start, their_start] = sides.each_ref().map(|side| side.line_at(start));
        let mut end = start;
        while let Some(reached) = sides.iter_mut().find_map(|side| side.take_touching(end)) {
            end = end.max(reached);
        }
        let [our_end, their_end] = sides.each_ref().map(|side| side.line_at(end));
        draft.push(base.bytes(done..start));
        let region = Three {
            base: base.bytes(start..end),
            ours: ours.bytes(our_start..our_end),
            theirs: theirs.bytes(their_start..their_end),
        };
        let offsets = [ours.offsets(our_start..our_end), theirs.offsets(their_start..their_end)];
        match region.resolve().filter(|_| region.ours == region.theirs || !is_suspect(offsets)) {
            Some(bytes) => draft.push(bytes),
            None => conflict(&ours, our_start..our_end, &theirs, their_start..their_end, draft),
        }
        done = end;
    }
    draft.push(base.bytes(done..base.lines.len()));
}

fn contrast(files: Three<&[u8]>) -> Draft {
    let [ours, theirs] = [files.ours, files.theirs].map(|file| Text::new(file, 0..file.len()));
    let mut draft = Draft::default();
    let mut done = 0;
    for hunk in hunks(&ours.lines, &theirs.lines) {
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

/// One side's hunks, and where the last one taken ended.
struct Changes {
    hunks: Peekable<IntoIter<Hunk>>,
    base_end: usize,
    side_end: usize,
}

impl Changes {
    fn next_start(&mut self) -> Option<usize> {
        self.hunks.peek().map(|hunk| hunk.old.start)
    }

    /// Takes the next hunk if it starts by line `end` of the base, and says where it ends.
    fn take_touching(&mut self, end: usize) -> Option<usize> {
        let hunk = self.hunks.next_if(|hunk| hunk.old.start <= end)?;
        (self.base_end, self.side_end) = (hunk.old.end, hunk.new.end);
        Some(hunk.old.end)
    }

    /// This side's number for a line of the base that lies after all the hunks taken.
    fn line_at(&self, base_line: usize) -> usize {
        self.side_end + (base_line - self.base_end)
    }
}
