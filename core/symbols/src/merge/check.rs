//! The checks of a merged text. They read it afresh, and trust nothing about how it was made.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Address, Ledger, Unit};
use super::three::Three;
use super::{imports, layout, lines, names, owners};
use crate::languages::Role;
use crate::outline::{Item, Outline};
use crate::{Engine, FILE, IMPORTS};

/// Shorter definitions, such as getters and stubs, are often alike by chance.
const COPY_LINES_MIN: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    /// Lines too, where the outlines cannot say what should be present.
    Git,
    Lines,
    /// This resolves what lines could not, and so must meet more.
    Structure,
    /// This must meet the same, but for statements, which it merges inside their lines.
    Tokens,
}

/// The symbols in which `result` may be wrong. Empty if it passes every check.
pub(super) fn doubts<'a>(
    engine: Engine,
    versions: Three<&'a Ledger<'a>>,
    result: &'a Outline<'a>,
    method: Method,
) -> BTreeSet<String> {
    let result = Ledger::new(result);
    let mut check =
        Check { versions, result: &result, in_result: Vec::new(), names: BTreeSet::new() };
    check.no_new_syntax_error();
    check.no_new_duplicate();
    if method != Method::Git {
        check.edits_are_present(method);
    }
    if method == Method::Structure {
        check.statements_merge_by_lines(engine);
    }
    if method == Method::Tokens {
        check.no_type_changes_its_kind_under_an_edit();
    }
    if matches!(method, Method::Structure | Method::Tokens) {
        check.no_addition_is_kept_in_two_spellings();
        check.no_word_is_lost_or_repeated();
        check.names.extend(names::doubts(versions, &result));
        let outlines = versions.map(|ledger| ledger.outline);
        if !imports::are_merged(outlines, result.outline)
            || !imports::are_in_order(outlines, result.outline)
        {
            check.names.insert(IMPORTS.to_owned());
        }
    }
    let ranges = check.in_result.into_iter().map(|offset| offset..offset + 1);
    check.names.extend(owners(result.outline, ranges.collect()));
    check.names
}

struct Check<'c, 'a> {
    versions: Three<&'c Ledger<'a>>,
    result: &'c Ledger<'a>,
    /// The offsets in the result of what is in doubt.
    in_result: Vec<usize>,
    names: BTreeSet<String>,
}

impl<'a> Check<'_, 'a> {
    fn no_new_syntax_error(&mut self) {
        let Three { base, ours, theirs } = self.versions.map(|ledger| ledger.errors.len());
        if self.result.errors.len() > ours.max(theirs).max((ours + theirs).saturating_sub(base)) {
            self.in_result.extend(&self.result.errors);
        }
    }

    fn no_new_duplicate(&mut self) {
        for (binding, declarations) in self.result.bindings.iter().filter(|(_, all)| all.len() > 1)
        {
            let clashes = self.versions.map(|ledger| ledger.clashes(binding));
            if self.result.clashes(binding) > clashes.ours.max(clashes.theirs) {
                self.in_result.extend(declarations.iter().map(|declaration| declaration.offset));
            }
        }
    }

    /// An item that only one side changed is as that side left it.
    fn edits_are_present(&mut self, method: Method) {
        let Self { versions, result, .. } = *self;
        let texts = |address: &Address<'a>| {
            versions.map(|ledger| ledger.units.get(address).map(|unit| &unit.texts))
        };
        let ledgers = [result, versions.ours, versions.theirs];
        let addresses: BTreeSet<_> =
            ledgers.iter().flat_map(|ledger| ledger.units.keys()).collect();
        // If one side renamed what the other worked in, that work is rightly at a new address.
        let is_renamed = |address: &Address<'a>| {
            let found = texts(address);
            found.base.is_some() && found.ours.is_some() != found.theirs.is_some()
        };
        let has_rename = addresses.iter().any(|address| {
            let parent = address.split_last().map(|(_, parent)| parent.to_vec());
            let found = texts(address);
            (is_renamed(address) && found.resolve().is_none())
                || (found.base.is_none() && parent.is_some_and(|parent| is_renamed(&parent)))
        });
        let mut missing = [Vec::new(), Vec::new(), Vec::new()];
        for address in addresses {
            let found = texts(address);
            let merged = result.units.get(address).map(|unit| &unit.texts);
            let is_right = match found.resolve() {
                _ if has_rename && found.transpose().is_none() => true,
                // What one side changed may have taken in the code that the other side edited.
                Some(expected)
                    if has_rename && method != Method::Structure && expected != found.base =>
                {
                    true
                }
                Some(expected) => merged == expected,
                None if merged.is_none() => was_deleted_and_reformatted(versions, address),
                None => merged.is_some_and(|merged| {
                    let join = |texts: &BTreeSet<[&str; 4]>| {
                        texts.iter().flatten().copied().collect::<Vec<_>>().join("\n")
                    };
                    let found = found.map(|texts| texts.map(join).unwrap_or_default());
                    method == Method::Lines
                        || edits_are_independent(found.as_ref().map(String::as_str), &join(merged))
                }),
            };
            let mut holders = ledgers.iter().zip(&mut missing).filter(|_| !is_right);
            holders.find_map(|(ledger, ranges)| {
                ledger
                    .units
                    .get(address)
                    .map(|unit| ranges.push(unit.first.content.start..unit.first.content.start + 1))
            });
        }
        for (ledger, ranges) in ledgers.into_iter().zip(missing) {
            self.names.extend(owners(ledger.outline, ranges));
        }
    }

    /// Two additions that differ only in case, or long ones that differ only in name, are one
    /// that a side has renamed since.
    fn no_addition_is_kept_in_two_spellings(&mut self) {
        let Three { base, ours, theirs } = self.versions;
        let added = |side: &Ledger<'a>, other: &Ledger<'a>| -> BTreeMap<_, usize> {
            let is_new =
                |address| !base.units.contains_key(address) && !other.units.contains_key(address);
            let units = self
                .result
                .units
                .iter()
                .filter(|(address, _)| side.units.contains_key(*address) && is_new(*address));
            let spelling = |(address, unit): (&Address<'a>, &Unit<'a>)| {
                let parent = address.split_last().map(|(_, parent)| parent.to_vec());
                let text = self.result.outline.text(unit.first.span());
                let is_long = text.lines().count() >= COPY_LINES_MIN;
                let text = text.replacen(&unit.first.shape.name, "", usize::from(is_long));
                ((parent, text.to_lowercase()), unit.first.content.start)
            };
            units.filter(|(_, unit)| unit.first.role() == Role::Definition).map(spelling).collect()
        };
        let (ours, theirs) = (added(ours, theirs), added(theirs, ours));
        for (spelling, offset) in ours {
            self.in_result
                .extend(theirs.get(&spelling).into_iter().flat_map(|twin| [offset, *twin]));
        }
    }

    /// What suits a class need not suit the interface that the other side made of it.
    fn no_type_changes_its_kind_under_an_edit(&mut self) {
        for (address, unit) in &self.result.units {
            let found = self.versions.map(|it| Some((it.outline, it.units.get(address)?.first)));
            let Some(found) = found.transpose() else { continue };
            let kinds = found.map(|(_, item)| item.shape.kind);
            let texts = found.map(|(outline, item)| outline.text(item.span()));
            if kinds.ours != kinds.theirs && texts.resolve().is_none() {
                self.in_result.push(unit.first.content.start);
            }
        }
    }

    /// Statements are never order-free, whatever definitions stand between them.
    fn statements_merge_by_lines(&mut self, engine: Engine) {
        let ledgers = [self.result, self.versions.ours, self.versions.theirs];
        let addresses: BTreeSet<_> = ledgers.iter().flat_map(|l| l.statements.keys()).collect();
        for address in addresses {
            let merged = self.result.statements.get(address);
            let texts = self.versions.map(|ledger| {
                ledger.statements.get(address).map_or(&[][..], |(_, text)| text.as_bytes())
            });
            let text = merged.map_or(&[][..], |(_, text)| text.as_bytes());
            if lines::merge_files(engine, texts).clean() != Some(text) {
                match merged {
                    Some((offset, _)) => self.in_result.push(*offset),
                    None => self.names.extend([FILE.to_owned()]),
                }
            }
        }
    }

    /// A net under the other checks, which also covers comments: a word that a side introduced
    /// is there, and so, once, is one that every version has once.
    fn no_word_is_lost_or_repeated(&mut self) {
        let counts = self.versions.map(|ledger| words_outside_imports(ledger.outline));
        let merged = words_outside_imports(self.result.outline);
        let is_wrong = |word: &&str| match counts.as_ref().map(|all| count(all, word)).into_array()
        {
            [1, 1, 1] => count(&merged, word) != 1,
            [_, _, 0] => count(&merged, word) == 0,
            _ => false,
        };
        let has_doubt = !self.in_result.is_empty() || !self.names.is_empty();
        if !has_doubt && counts.ours.keys().chain(counts.theirs.keys()).any(is_wrong) {
            self.names.insert(FILE.to_owned());
        }
    }
}

fn was_deleted_and_reformatted<'a>(versions: Three<&Ledger<'a>>, address: &Address<'a>) -> bool {
    let found = versions.map(|ledger| Some((ledger.outline, ledger.units.get(address)?.first)));
    found
        .base
        .zip(found.ours.xor(found.theirs))
        .is_some_and(|(old, new)| layout::is_same_item(old, new))
}

/// Whether two edits of one item neither repeat a line that both added, nor have one side start
/// to use a word, such as a local variable, that the other removed.
fn edits_are_independent(texts: Three<&str>, merged: &str) -> bool {
    let lines_of =
        |text| tally(str::lines(text).map(str::trim).filter(|line| words(line).count() > 1));
    let (lines, merged_lines) = (texts.map(lines_of), lines_of(merged));
    let repeats = merged_lines.iter().any(|(line, merged)| {
        let Three { base, ours, theirs } = lines.as_ref().map(|all| count(all, line));
        ours.min(theirs) > base && *merged > ours.max(theirs)
    });
    let counts = texts.map(|text| tally(words(text)));
    let revives = counts.base.iter().any(|(word, base)| {
        let (ours, theirs) = (count(&counts.ours, word), count(&counts.theirs, word));
        ours.min(theirs) == 0 && ours.max(theirs) > *base
    });
    !repeats && !revives
}

pub(super) type Counts<'a> = BTreeMap<&'a str, usize>;

pub(super) fn tally<'a>(all: impl Iterator<Item = &'a str>) -> Counts<'a> {
    let mut counts = Counts::new();
    all.for_each(|text| *counts.entry(text).or_default() += 1);
    counts
}

pub(super) fn count(counts: &Counts<'_>, text: &str) -> usize {
    counts.get(text).copied().unwrap_or(0)
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn words_outside_imports<'a>(outline: &Outline<'a>) -> Counts<'a> {
    let mut texts = Vec::new();
    let mut start = 0;
    let mut stack: Vec<&Item> = vec![&outline.root];
    while let Some(item) = stack.pop() {
        if item.role() == Role::Import {
            texts.push(outline.text(start..item.code_start));
            start = item.content.end;
        } else {
            stack.extend(item.children().iter().rev());
        }
    }
    texts.push(outline.text(start..outline.root.content.end));
    tally(texts.into_iter().flat_map(words))
}
