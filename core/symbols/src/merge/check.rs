//! The checks of a merged text. They read it afresh, and trust nothing about how it was made.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Address, Ledger};
use super::three::Three;
use super::{imports, lines, owners};
use crate::languages::Role;
use crate::outline::{Item, Outline};
use crate::{FILE, IMPORTS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Lines,
    /// This resolves what lines could not, and so must meet more.
    Structure,
}

/// The symbols in which `result` may be wrong. Empty if it passes every check.
pub(super) fn doubts<'a>(
    versions: Three<&'a Ledger<'a>>,
    result: &'a Outline<'a>,
    method: Method,
) -> BTreeSet<String> {
    let result = Ledger::new(result);
    let mut check =
        Check { versions, result: &result, in_result: Vec::new(), names: BTreeSet::new() };
    check.no_new_syntax_error();
    check.no_new_duplicate();
    check.edits_are_present(method);
    if method == Method::Structure {
        check.statements_merge_by_lines();
        check.no_word_is_lost_or_repeated();
        check.no_new_use_of_a_removed_name();
        if !imports::are_merged(versions.map(|ledger| ledger.outline), result.outline) {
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
                Some(expected) => merged == expected,
                None => merged.is_some_and(|merged| {
                    let join = |texts: &BTreeSet<[&str; 3]>| {
                        texts.iter().flatten().copied().collect::<Vec<_>>().join("\n")
                    };
                    let found = found.map(|texts| texts.map(join).unwrap_or_default());
                    method == Method::Lines
                        || edits_are_independent(found.as_ref().map(String::as_str), &join(merged))
                }),
            };
            let mut holders = ledgers.iter().zip(&mut missing).filter(|_| !is_right);
            holders.find_map(|(ledger, ranges)| {
                ledger.units.get(address).map(|unit| ranges.push(unit.offset..unit.offset + 1))
            });
        }
        for (ledger, ranges) in ledgers.into_iter().zip(missing) {
            self.names.extend(owners(ledger.outline, ranges));
        }
    }

    /// Statements are never order-free, whatever definitions stand between them.
    fn statements_merge_by_lines(&mut self) {
        let ledgers = [self.result, self.versions.ours, self.versions.theirs];
        let addresses: BTreeSet<_> = ledgers.iter().flat_map(|l| l.statements.keys()).collect();
        for address in addresses {
            let merged = self.result.statements.get(address);
            let texts = self.versions.map(|ledger| {
                ledger.statements.get(address).map_or(&[][..], |(_, text)| text.as_bytes())
            });
            let text = merged.map_or(&[][..], |(_, text)| text.as_bytes());
            if lines::merge_files(texts).clean() != Some(text) {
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

    fn no_new_use_of_a_removed_name(&mut self) {
        let Three { base, ours, theirs } = self.versions;
        let declared_in_base = declarations(base);
        for (remover, other) in [(ours, theirs), (theirs, ours)] {
            // A name that only moved, or whose key changed, is declared as often as before.
            let declared = declarations(remover);
            let removed: BTreeSet<&str> = (base.bindings.keys())
                .filter(|binding| {
                    !binding.is_extension && !self.result.bindings.contains_key(binding)
                })
                .map(|binding| binding.name)
                .filter(|name| count(&declared, name) < count(&declared_in_base, name))
                .collect();
            if removed.is_empty() {
                continue;
            }
            let [in_base, in_remover, in_other, in_result] =
                [base, remover, other, self.result].map(|ledger| uses(ledger, &removed));
            for (name, (used, offsets)) in in_result {
                let used_in = |uses: &Uses<'_>| uses.get(name).map_or(0, |(used, _)| *used);
                if used > used_in(&in_remover)
                    || (used > 0 && used_in(&in_other) > used_in(&in_base))
                {
                    self.in_result.extend(offsets);
                    let gone = base.bindings.iter().filter(|(binding, _)| binding.name == name);
                    let gone = gone.flat_map(|(_, all)| all).map(|d| d.offset..d.offset + 1);
                    self.names.extend(owners(base.outline, gone.collect()));
                    // One name is enough to refuse, and each costs a pass over the file.
                    return;
                }
            }
        }
    }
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

type Counts<'a> = BTreeMap<&'a str, usize>;

fn tally<'a>(all: impl Iterator<Item = &'a str>) -> Counts<'a> {
    let mut counts = Counts::new();
    all.for_each(|text| *counts.entry(text).or_default() += 1);
    counts
}

fn count(counts: &Counts<'_>, text: &str) -> usize {
    counts.get(text).copied().unwrap_or(0)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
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

fn declarations<'a>(ledger: &Ledger<'a>) -> Counts<'a> {
    let named = ledger.bindings.iter().filter(|(binding, _)| !binding.is_extension);
    tally(named.flat_map(|(binding, all)| all.iter().map(|_| binding.name)))
}

/// For each name, how often it occurs other than to be declared, and everywhere that it occurs.
type Uses<'a> = BTreeMap<&'a str, (usize, Vec<usize>)>;

fn uses<'a>(ledger: &Ledger<'a>, names: &BTreeSet<&str>) -> Uses<'a> {
    let declared = declarations(ledger);
    let mut uses = Uses::new();
    for (offset, name) in ledger.outline.syntax.identifiers() {
        if names.contains(name) {
            let (used, offsets) = uses.entry(name).or_default();
            offsets.push(offset);
            *used = offsets.len().saturating_sub(count(&declared, name));
        }
    }
    uses
}
