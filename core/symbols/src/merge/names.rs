//! The checks that a merge leaves no name without its definition.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Counts, count, tally, words};
use super::ledger::Ledger;
use super::owners;
use super::three::Three;
use crate::IMPORTS;
use crate::languages::Role;
use crate::outline::{Item, Outline};

/// The symbols in which `result` may use a name that is gone, or not yet defined.
pub(super) fn doubts<'a>(versions: Three<&Ledger<'a>>, result: &Ledger<'a>) -> BTreeSet<String> {
    let Three { base, ours, theirs } = versions;
    let mut symbols = used_too_early(versions, result);
    for (remover, other) in [(ours, theirs), (theirs, ours)] {
        symbols.extend(used_though_removed(base, remover, other, result));
        symbols.extend(called_in_the_old_way(base, remover, other, result));
        symbols.extend(used_though_replaced(base, remover, other, result));
        if imports_in_a_dropped_form(base, remover, result)
            || may_need_a_removed_wildcard(base, remover, result)
            || revives_an_import(base, remover, result)
        {
            symbols.insert(IMPORTS.to_owned());
        }
    }
    symbols
}

fn owners_at(ledger: &Ledger<'_>, offsets: impl Iterator<Item = usize>) -> BTreeSet<String> {
    owners(ledger.outline, offsets.map(|offset| offset..offset + 1).collect())
}

fn used_though_removed<'a>(
    base: &Ledger<'a>,
    remover: &Ledger<'a>,
    other: &Ledger<'a>,
    result: &Ledger<'a>,
) -> BTreeSet<String> {
    // A name that only moved, or whose key changed, is declared as often as before.
    let (declared, declared_in_base) = (declarations(remover), declarations(base));
    let removed: BTreeSet<&str> = (base.bindings.keys())
        .filter(|binding| !binding.is_extension && !result.bindings.contains_key(binding))
        .map(|binding| binding.name)
        .filter(|name| count(&declared, name) < count(&declared_in_base, name))
        .collect();
    if removed.is_empty() {
        return BTreeSet::new();
    }
    let [in_base, in_remover, in_other, in_result] =
        [base, remover, other, result].map(|ledger| uses(ledger, &removed));
    // One name is enough to refuse, and each costs a pass over the file.
    let revived = in_result.iter().find(|(name, offsets)| {
        let used_in = |uses: &Uses<'_>| uses.get(*name).map_or(0, Vec::len);
        offsets.len() > used_in(&in_remover) || used_in(&in_other) > used_in(&in_base)
    });
    let Some((name, offsets)) = revived else { return BTreeSet::new() };
    let gone = base.bindings.iter().filter(|(binding, _)| binding.name == *name);
    let gone = gone.flat_map(|(_, all)| all).map(|declaration| declaration.offset);
    &owners_at(result, offsets.iter().copied()) | &owners_at(base, gone)
}

/// One side's new calls of a function were written for the signature that the other side changed.
fn called_in_the_old_way<'a>(
    base: &Ledger<'a>,
    changer: &Ledger<'a>,
    other: &Ledger<'a>,
    result: &Ledger<'a>,
) -> BTreeSet<String> {
    let [old, new, kept] = [base, changer, other].map(signatures);
    let is_changed = |function, before| {
        kept.get(function) == Some(before)
            && new.get(function).is_some_and(|after| !before.is_subset(after))
    };
    let changed: BTreeSet<&str> = (old.iter())
        .filter(|(function, before)| is_changed(*function, *before))
        .map(|((_, name), _)| *name)
        .collect();
    if changed.is_empty() {
        return BTreeSet::new();
    }
    let [in_base, in_other, in_result] = [base, other, result].map(|ledger| uses(ledger, &changed));
    let stale = in_result.iter().filter(|(name, _)| {
        in_other.get(*name).map_or(0, Vec::len) > in_base.get(*name).map_or(0, Vec::len)
    });
    owners_at(result, stale.flat_map(|(_, offsets)| offsets).copied())
}

/// The signatures of each function's overloads, by the names around it and its own.
fn signatures<'a>(ledger: &Ledger<'a>) -> BTreeMap<(Vec<&'a str>, &'a str), BTreeSet<String>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for (address, unit) in &ledger.units {
        let shape = &unit.first.shape;
        if matches!(shape.kind, "function" | "method") {
            let owners = shape.owner.iter().map(String::as_str);
            let path = address.iter().map(|(_, _, name, ..)| *name).chain(owners).collect();
            let signature = ledger.outline.syntax.essence(&shape.signature);
            found.entry((path, shape.name.as_str())).or_default().insert(signature);
        }
    }
    found
}

/// A name that one side edited out of several definitions, and so out of the file, was renamed or
/// retired wherever it is declared. The other side's new uses of it are left behind.
fn used_though_replaced<'a>(
    base: &Ledger<'a>,
    remover: &Ledger<'a>,
    other: &Ledger<'a>,
    result: &Ledger<'a>,
) -> BTreeSet<String> {
    let [in_base, in_remover, in_other] = [base, remover, other]
        .map(|ledger| tally(ledger.outline.syntax.identifiers().into_iter().map(|(_, name)| name)));
    let survivors = base.units.iter().filter(|(address, _)| remover.units.contains_key(*address));
    let users = tally(survivors.flat_map(|(_, unit)| {
        unit.texts.iter().flatten().flat_map(|text| words(text)).collect::<BTreeSet<_>>()
    }));
    let stale = result.outline.syntax.identifiers().into_iter().filter(|(_, name)| {
        count(&in_remover, name) == 0
            && (1..count(&in_other, name)).contains(&count(&in_base, name))
            && count(&users, name) > 1
    });
    owners_at(result, stale.map(|(offset, _)| offset))
}

/// Whether one side rewrote all imports of one form, such as `pub(crate) use`, in another, and the
/// other side added one in the old form.
fn imports_in_a_dropped_form<'a>(
    base: &Ledger<'a>,
    remover: &Ledger<'a>,
    result: &Ledger<'a>,
) -> bool {
    let [before, after, merged] = [base, remover, result].map(|ledger| -> BTreeSet<(&str, &str)> {
        let imports =
            ledger.outline.root.children().iter().filter(|item| item.role() == Role::Import);
        imports.map(|item| (item.shape.overload.as_str(), item.shape.name.as_str())).collect()
    });
    let (forms, paths): (BTreeSet<_>, BTreeSet<_>) = after.into_iter().unzip();
    let dropped = tally(
        before
            .into_iter()
            .filter(|(form, path)| !forms.contains(form) && paths.contains(path))
            .map(|(form, _)| form),
    );
    merged.iter().any(|(form, _)| count(&dropped, form) > 1)
}

fn declarations<'a>(ledger: &Ledger<'a>) -> Counts<'a> {
    let named = ledger.bindings.iter().filter(|(binding, _)| !binding.is_extension);
    tally(named.flat_map(|(binding, all)| all.iter().map(|_| binding.name)))
}

/// For each name that occurs other than to be declared, where it does.
type Uses<'a> = BTreeMap<&'a str, Vec<usize>>;

fn uses<'a>(ledger: &Ledger<'a>, names: &BTreeSet<&str>) -> Uses<'a> {
    let mut found = BTreeMap::<&str, BTreeSet<usize>>::new();
    for (offset, name) in ledger.outline.syntax.identifiers() {
        if names.contains(name) {
            found.entry(name).or_default().insert(offset);
        }
    }
    for (binding, all) in ledger.bindings.iter().filter(|(binding, _)| !binding.is_extension) {
        let Some(offsets) = found.get_mut(binding.name) else { continue };
        for declaration in all {
            if let Some(first) = offsets.range(declaration.code.clone()).next().copied() {
                offsets.remove(&first);
            }
        }
    }
    found.retain(|_, offsets| !offsets.is_empty());
    found.into_iter().map(|(name, offsets)| (name, Vec::from_iter(offsets))).collect()
}

/// Whether one side dropped an imported name and the other took it from a new place, which is a
/// deletion against an edit.
fn revives_an_import<'a>(base: &Ledger<'a>, remover: &Ledger<'a>, result: &Ledger<'a>) -> bool {
    base.bindings.iter().any(|(binding, all)| {
        all.iter().all(|declaration| declaration.is_import)
            && !remover.bindings.contains_key(binding)
            && result.bindings.contains_key(binding)
    })
}

/// Nothing in the file says what `import a.*` provides. So once it is gone, any name that only the
/// other side uses, and that nothing declares, may have come from there.
fn may_need_a_removed_wildcard<'a>(
    base: &Ledger<'a>,
    remover: &Ledger<'a>,
    result: &Ledger<'a>,
) -> bool {
    let wildcards = |ledger: &Ledger<'a>| -> BTreeSet<&str> {
        let names = ledger.imports.iter().map(|item| item.shape.name.as_str());
        names.filter(|name| name.ends_with('*')).collect()
    };
    if wildcards(base).is_subset(&wildcards(remover)) {
        return false;
    }
    let names = |ledger: &Ledger<'a>| -> BTreeSet<&str> {
        ledger.outline.syntax.identifiers().into_iter().map(|(_, name)| name).collect()
    };
    let (known, declared) = (names(remover), declarations(result));
    let is_qualified =
        |offset| [".", ":", "->"].iter().any(|mark| result.outline.text(0..offset).ends_with(mark));
    let is_imported = |offset| {
        let next = result.imports.partition_point(|item| item.content.end <= offset);
        result.imports.get(next).is_some_and(|item| item.content.start <= offset)
    };
    (result.outline.syntax.identifiers().into_iter()).any(|(offset, name)| {
        !known.contains(name)
            && count(&declared, name) == 0
            && !is_qualified(offset)
            && !is_imported(offset)
    })
}

/// A move by one side and a new use by the other can put the use above the definition.
fn used_too_early<'a>(versions: Three<&Ledger<'a>>, result: &Ledger<'a>) -> BTreeSet<String> {
    let mut early = early_uses(result.outline);
    if !early.is_empty() {
        let [ours, theirs] = [versions.ours, versions.theirs].map(|side| early_uses(side.outline));
        early.retain(|name, _| !ours.contains_key(name) && !theirs.contains_key(name));
    }
    owners_at(result, early.into_values())
}

/// The names that code evaluates above their first declaration in its list, and where.
fn early_uses<'a>(outline: &'a Outline<'a>) -> BTreeMap<&'a str, usize> {
    let mut early = BTreeMap::new();
    let mut parents: Vec<&Item> = vec![&outline.root];
    while let Some(parent) = parents.pop() {
        let mut declared_at = BTreeMap::new();
        for item in parent.children().iter().rev().filter(|item| item.shape.owner.is_empty()) {
            let imported = item.children().iter().filter(|child| child.role() == Role::Import);
            let names = imported.chain([item]).filter_map(|item| item.shape.binds.as_deref());
            declared_at.extend(names.map(|name| (name, item.content.start)));
        }
        for item in parent.children().iter().filter(|item| !item.shape.evaluated.is_empty()) {
            let offset = item.content.start;
            let mut names = outline.syntax.identifiers_evaluated(&item.shape.evaluated);
            names.retain(|name| declared_at.get(name).is_some_and(|declared| *declared > offset));
            early.extend(names.into_iter().map(|name| (name, offset)));
        }
        parents.extend(parent.children());
    }
    early
}
