//! Laws, on generated programs and on arbitrary fragments. The seed is fixed.

use std::collections::BTreeSet;

use lonca_symbols::{Merged, compare, merge, partition, references, symbols};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::samples::{Frame, SAMPLES, Sample};

const COMMON_FRAGMENTS: &[&str] =
    &["\"", ",", ";", " ", "\n", "\n", "\n", "\n\n", "\r\n", "\u{feff}", "\u{a0}"];

fn sample() -> impl Strategy<Value = &'static Sample> {
    select(Vec::from_iter(SAMPLES))
}

/// A path, a base and two versions, each with a few fragments of the base replaced.
fn relatives() -> impl Strategy<Value = (&'static str, [Vec<u8>; 3])> {
    sample().prop_flat_map(|sample| {
        let all = sample.fragments.split('|').chain(COMMON_FRAGMENTS.iter().copied());
        let fragment = select(Vec::from_iter(all));
        let edits = vec((0..14_usize, 0..2_usize, fragment.clone()), 1..3);
        (vec(fragment, 0..14), edits.clone(), edits).prop_map(|(base, ours, theirs)| {
            let versions = [Vec::new(), ours, theirs].map(|edits| {
                let mut fragments = base.clone();
                for (at, removed, inserted) in edits {
                    let end = fragments.len();
                    fragments.splice(at.min(end)..(at + removed).min(end), [inserted]);
                }
                fragments.concat().into_bytes()
            });
            (sample.path, versions)
        })
    })
}

fn file() -> impl Strategy<Value = (&'static str, Vec<u8>)> {
    prop_oneof![
        9 => relatives().prop_map(|(path, [base, ..])| (path, base)),
        1 => (sample().prop_map(|sample| sample.path), vec(any::<u8>(), 0..40)),
    ]
}

/// The body of one function in each of three versions, where `None` is an absent function.
type Slot = [Option<u8>; 3];

/// Functions that one side at most adds, edits or deletes. Every other one is in the base, so
/// that no two additions compete for a place.
fn disjoint_edits() -> impl Strategy<Value = Vec<Slot>> {
    let change = |base: Option<u8>| {
        (select(vec![base, Some(1), None]), any::<bool>()).prop_map(move |(new, is_ours)| {
            if is_ours { [base, new, base] } else { [base, base, new] }
        })
    };
    let group = (change(Some(0)), change(Some(0)), change(None))
        .prop_map(|(a, b, added)| [a, b, [Some(0); 3], added, [Some(0); 3]]);
    vec(group, 1..4).prop_map(|groups| groups.concat())
}

/// A language, a place for definitions in it, and the gap between them.
type Layout = (&'static Sample, Frame, &'static str);

fn layout() -> impl Strategy<Value = Layout> {
    sample()
        .prop_flat_map(|sample| (Just(sample), select(sample.frames), select(vec!["\n", "\n\n"])))
}

fn render(slots: &[Slot], layout: Layout, body: impl Fn(&Slot) -> Option<u8>) -> Vec<u8> {
    let (sample, (before, indent, after, _), gap) = layout;
    let definition = |(n, slot)| {
        let named = sample.definition.replace("NAME", &format!("f{n}"));
        Some(indent.to_owned() + &named.replace("BODY", &body(slot)?.to_string()))
    };
    let all: Vec<_> = slots.iter().enumerate().filter_map(definition).collect();
    format!("{before}{}\n{after}", all.join(&[sample.separator, gap].concat())).into_bytes()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn symbols_partition_the_bytes((path, file) in file()) {
        let listed = symbols(path, &file);
        let names: BTreeSet<_> = listed.iter().map(|symbol| &symbol.name).collect();
        prop_assert_eq!(names.len(), listed.len());
        let references = references(path, &file);
        prop_assert_eq!(&references.keys().collect::<BTreeSet<_>>(), &names);
        let mut end = 0;
        for (range, name) in partition(path, &file) {
            prop_assert_eq!(range.start, end);
            end = range.end;
            prop_assert!(names.contains(&name) || file[range].trim_ascii().is_empty());
        }
        prop_assert_eq!(end, file.len());
    }

    #[test]
    fn a_change_by_one_side_or_by_both_alike_is_the_merge((path, [base, x, _]) in relatives()) {
        for (ours, theirs) in [(&x, &base), (&base, &x), (&x, &x)] {
            prop_assert_eq!(merge(path, &base, ours, theirs), Merged::Clean(x.clone()));
        }
    }

    #[test]
    fn edits_to_disjoint_symbols_merge_in_either_order(slots in disjoint_edits(), layout in layout()) {
        let path = layout.0.path;
        let [base, ours, theirs] = [0, 1, 2].map(|side| render(&slots, layout, |slot| slot[side]));
        let both = render(&slots, layout, |[base, a, b]| if a == base { *b } else { *a });
        prop_assert_eq!(merge(path, &base, &ours, &theirs), Merged::Clean(both.clone()));
        prop_assert_eq!(merge(path, &base, &theirs, &ours), Merged::Clean(both));
    }

    #[test]
    fn facts_name_exactly_the_functions_touched(slots in disjoint_edits(), layout in layout()) {
        let [old, new] = [0, 1].map(|side| render(&slots, layout, |slot| slot[side]));
        let delta = compare(layout.0.path, Some(&old), Some(&new));
        let (_, (.., owner), _) = layout;
        let named = |old, new| -> BTreeSet<String> {
            let found = slots.iter().enumerate().filter(|(_, slot)| slot[..2] == [old, new]);
            found.map(|(n, _)| format!("{owner}f{n}")).collect()
        };
        prop_assert_eq!(delta.edited, named(Some(0), Some(1)));
        prop_assert_eq!(delta.added, named(None, Some(1)));
        prop_assert_eq!(delta.deleted, named(Some(0), None));
    }

    #[test]
    fn no_edit_escapes_the_facts((path, [old, new, _]) in relatives()) {
        let delta = compare(path, Some(&old), Some(&new));
        prop_assert_eq!(delta.edited.len() + delta.added.len() + delta.deleted.len() == 0, old == new);
        prop_assert!(delta.signatures_changed.is_subset(&delta.edited));
    }

    #[test]
    fn a_conflict_has_markers_and_names_a_symbol((path, [base, ours, theirs]) in relatives()) {
        if let Merged::Conflict { marked, symbols } = merge(path, &base, &ours, &theirs) {
            prop_assert!(!symbols.is_empty());
            prop_assert!(compare("a.txt", None, Some(&marked)).adds_conflict_markers);
        }
    }
}
