//! Whether an edit takes back part of an earlier one, as opposed to editing the same lines further.
//! It is part of engine 2.
//!
//! Lines are compared without their white space, and those that hold only punctuation do not count.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::diff::{self, Hunk};
use crate::{Engine, Symbol};

/// How many lines of each side are compared for a resemblance.
const COMPARED_LINES_MAX: usize = 100;
const COMPARED_BYTES_MAX: usize = 300;

/// A file before and after an edit. One that does not exist is empty.
#[derive(Debug, Clone, Copy, bincode::Encode, bincode::BorrowDecode)]
pub struct Edit<'a> {
    /// Its bytes before.
    pub old: &'a [u8],
    /// Its bytes after.
    pub new: &'a [u8],
}

/// The lines that a change removes and adds, in all its files. One that is in both has moved.
#[derive(Debug, Default, bincode::Encode, bincode::Decode)]
pub struct ChangedLines {
    removed: BTreeSet<Vec<u8>>,
    added: BTreeSet<Vec<u8>>,
}

impl ChangedLines {
    /// Those of one file.
    pub fn of(edit: Edit) -> Self {
        let (old, new, mut lines) = (Text::new(edit.old), Text::new(edit.new), Self::default());
        for hunk in old.hunks_to(&new) {
            lines.removed.extend(old.get(hunk.old).map(<[u8]>::to_vec));
            lines.added.extend(new.get(hunk.new).map(<[u8]>::to_vec));
        }
        lines
    }

    /// Counts one more file.
    pub fn include(&mut self, edit: Edit) {
        self.absorb(Self::of(edit));
    }

    /// Counts those of other files too.
    pub fn absorb(&mut self, other: Self) {
        self.removed.extend(other.removed);
        self.added.extend(other.added);
    }

    /// Whether any line is added, other than by moving it.
    pub fn writes_any(&self) -> bool {
        !self.added.is_subset(&self.removed)
    }
}

/// Whether `proposed`, which starts from some later version of the file, takes back any part of
/// `landed`. `changed` has the lines of the whole proposal.
pub fn takes_back(path: &str, landed: Edit, proposed: Edit, changed: &ChangedLines) -> bool {
    let [before, after, base, result] =
        [landed.old, landed.new, proposed.old, proposed.new].map(Text::new);
    let (earlier, since, edits) =
        (before.hunks_to(&after), after.hunks_to(&base), base.hunks_to(&result));
    let displaced: BTreeSet<&[u8]> =
        earlier.iter().flat_map(|hunk| before.get(hunk.old.clone())).collect();
    if restores_an_order([&before, &after, &base, &result], &earlier) {
        return true;
    }
    let (mut removes_landed_lines, mut seem_moved) = (false, Vec::new());
    for hunk in &earlier {
        // What it wrote, and did not just move, as far as the base still has it.
        let written: BTreeSet<usize> = (hunk.new.clone())
            .filter_map(|line| follow(&since, line).ok())
            .filter(|line| base.get(*line..line + 1).all(|text| !displaced.contains(text)))
            .collect();
        let replaced: BTreeSet<&[u8]> = before.get(hunk.old.clone()).collect();
        let place = |line| follow(&since, line).unwrap_or_else(|near| near);
        for edit in touching(&edits, place(hunk.new.start)..place(hunk.new.end)) {
            let put: Vec<&[u8]> = result.get(edit.new.clone()).collect();
            let removed = written.range(edit.old.clone()).flat_map(|it| base.get(*it..it + 1));
            let lost: Vec<&[u8]> = removed.filter(|text| !changed.added.contains(*text)).collect();
            let restored = (put.iter())
                .filter(|text| replaced.contains(*text) && !changed.removed.contains(**text))
                .count();

            let restores = restored > 0 && 2 * restored >= put.len().min(replaced.len());
            let deletes = !lost.is_empty() && put.is_empty();
            let overwrites = !lost.is_empty()
                && replaced.is_empty()
                && lost.len() == written.len()
                && !any_resemble(&lost, &put);
            if restores || deletes || overwrites {
                return true;
            }
            removes_landed_lines |= !lost.is_empty();
            seem_moved.extend(written.range(edit.old.clone()).filter(|_| put.is_empty()));
        }
    }
    (removes_landed_lines && drops_a_definition(path, landed, proposed, &base, changed))
        || (!seem_moved.is_empty() && !have_moved(path, proposed, [&base, &result], &seem_moved))
}

/// Whether a line that the earlier edit moved is back between its old neighbours.
fn restores_an_order([before, after, base, result]: [&Text; 4], earlier: &[Hunk]) -> bool {
    let inserted: BTreeSet<&[u8]> =
        earlier.iter().flat_map(|it| after.get(it.new.clone())).collect();
    let displaced = earlier.iter().flat_map(|it| it.old.clone().zip(before.get(it.old.clone())));
    let moved: Vec<usize> = displaced.filter(|it| inserted.contains(it.1)).map(|it| it.0).collect();
    if moved.is_empty() {
        return false;
    }
    let [to_base, to_result] = [base, result].map(|it| before.hunks_to(it));
    let is_in_place =
        |hunks: &[Hunk], line: usize| touching(hunks, line..line + 1).next().is_none();
    moved.into_iter().any(|line| is_in_place(&to_result, line) && !is_in_place(&to_base, line))
}

/// A line such as `check_auth()` may be deleted in one function and happen to be written in another.
/// It has moved only within its symbol, or with it.
fn have_moved(path: &str, proposed: Edit, [base, result]: [&Text; 2], lines: &[usize]) -> bool {
    let [old, new] = [proposed.old, proposed.new].map(|bytes| crate::symbols(path, bytes));
    let has_gone = |name: &str| new.iter().all(|it| it.name != name);
    let owner = |symbols: &[Symbol], line: usize| {
        let around = symbols.iter().filter(|it| (it.first_line..=it.last_line).contains(&line));
        let around = around.filter(|it| !it.name.starts_with('<'));
        around.min_by_key(|it| it.last_line - it.first_line).map(|it| it.name.clone())
    };
    // Imports and the like leave a file along with its definitions.
    let may_top_leave = old
        .iter()
        .any(|it| it.name == crate::FILE || (has_gone(&it.name) && !it.name.starts_with('<')));
    lines.iter().take(COMPARED_LINES_MAX).filter_map(|at| base.0.get(*at)).all(|(number, text)| {
        let symbol = owner(&old, *number);
        let mut alike = result.0.iter().filter(|(_, other)| other == text).take(COMPARED_LINES_MAX);
        alike.any(|(number, _)| owner(&new, *number) == symbol)
            || symbol.as_deref().map_or(may_top_leave, has_gone)
    })
}

/// Two short functions look alike line by line, so one can pass for an edit of the other.
fn drops_a_definition(
    path: &str,
    landed: Edit,
    proposed: Edit,
    base: &Text,
    changed: &ChangedLines,
) -> bool {
    let [landed_symbols, proposed_symbols] = [landed, proposed]
        .map(|it| crate::compare::by(Engine::V2, path, Some(it.old), Some(it.new)));
    let is_dropped =
        |name| landed_symbols.added.contains(name) && proposed_symbols.deleted.contains(name);
    crate::symbols(path, proposed.old).iter().filter(|it| is_dropped(&it.name)).any(|symbol| {
        let name = symbol.name.rsplit('.').next().unwrap_or_default();
        let name = without_space(name.split('(').next().unwrap_or_default().as_bytes());
        let is_gone = |text: &&[u8]| {
            changed.removed.contains(*text)
                && !changed.added.contains(*text)
                && !is_added_under_another_name(text, &name, changed)
        };
        let lines: Vec<&[u8]> = base.between(symbol.first_line, symbol.last_line).collect();
        2 * lines.iter().copied().filter(is_gone).count() >= lines.len().max(1)
    })
}

fn is_added_under_another_name(text: &[u8], name: &[u8], changed: &ChangedLines) -> bool {
    let places = text.windows(name.len().max(1)).enumerate().filter(|(_, it)| *it == name);
    places.take(COMPARED_LINES_MAX).any(|(at, _)| {
        let (start, rest) = text.split_at(at);
        let end = rest.get(name.len()..).unwrap_or_default();
        let alike = changed.added.range(start.to_vec()..).take_while(|it| it.starts_with(start));
        alike.take(COMPARED_LINES_MAX).any(|it| it.ends_with(end))
    })
}

/// Whether one of `new` reads as an edit of one of `old`, and not as another line of the same kind.
pub(crate) fn any_resemble(old: &[&[u8]], new: &[&[u8]]) -> bool {
    fn compared<'a>(lines: &'a [&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
        let lines = lines.iter().take(COMPARED_LINES_MAX).map(|line| line.trim_ascii());
        lines.map(|line| line.get(..COMPARED_BYTES_MAX).unwrap_or(line))
    }
    compared(old).any(|old| compared(new).any(|new| resembles(old, new)))
}

fn resembles(old: &[u8], new: &[u8]) -> bool {
    let key = |line: &[u8]| line.iter().position(|it| b"=:".contains(it)).filter(|at| *at > 0);
    let has_same_key = key(old).is_some_and(|at| old.get(..=at) == new.get(..=at));
    let mut words =
        old.split(|it| !it.is_ascii_alphabetic() && it.is_ascii()).filter(|it| !it.is_empty());
    let has_every_word = words.all(|word| new.windows(word.len()).any(|it| it == word));
    let [old, new] = [old, new].map(|line| line.windows(2).collect::<BTreeSet<_>>());
    let is_nearly_the_same =
        10 * old.intersection(&new).count() >= 9 * old.len().min(new.len()).max(1);
    has_same_key || has_every_word || is_nearly_the_same
}

/// Where a line of the old text is in the new one; or, if it is gone, where it was.
fn follow(hunks: &[Hunk], line: usize) -> Result<usize, usize> {
    let earlier = hunks.partition_point(|hunk| hunk.old.start <= line);
    match earlier.checked_sub(1).and_then(|last| hunks.get(last)) {
        None => Ok(line),
        Some(hunk) if line < hunk.old.end => Err(hunk.new.start),
        Some(hunk) => Ok(line - hunk.old.end + hunk.new.end),
    }
}

/// The hunks whose old lines overlap `lines` or border on them.
fn touching(hunks: &[Hunk], lines: Range<usize>) -> impl Iterator<Item = &Hunk> {
    let first = hunks.partition_point(|hunk| hunk.old.end < lines.start);
    hunks.iter().skip(first).take_while(move |hunk| hunk.old.start <= lines.end)
}

fn without_space(line: &[u8]) -> Vec<u8> {
    line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

/// The lines that count, each with its number.
struct Text(Vec<(usize, Vec<u8>)>);

impl Text {
    fn new(bytes: &[u8]) -> Self {
        let counts = |line: &[u8]| line.iter().any(|it| it.is_ascii_alphanumeric() || *it > 127);
        let lines = (1..).zip(diff::lines(if diff::is_binary(bytes) { b"" } else { bytes }));
        Self(lines.filter(|it| counts(it.1)).map(|(at, line)| (at, without_space(line))).collect())
    }

    fn get(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.0.get(range).into_iter().flatten().map(|(_, text)| text.as_slice())
    }

    fn between(&self, first_line: usize, last_line: usize) -> impl Iterator<Item = &[u8]> {
        let index = |line| self.0.partition_point(|(number, _)| *number < line);
        self.get(index(first_line)..index(last_line + 1))
    }

    fn hunks_to(&self, new: &Self) -> Vec<Hunk> {
        let [old, new] = [self, new].map(|it| it.get(0..it.0.len()).collect::<Vec<_>>());
        diff::hunks(Engine::V2, &old, &new)
    }
}
