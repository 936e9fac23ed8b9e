//! Laws, on generated programs and on arbitrary fragments. The seed is fixed.

use std::collections::BTreeSet;

use lonca_symbols::{Merged, compare, merge, partition, references, symbols};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const PATH: &str = "a.rs";

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "fn a() {}", "fn b() { a() }", "fn c(", "struct S { a: u8, b: u8 }", "enum E {", "A,", "B",
    "impl S {", "impl T for S {", "mod m {", "extern {", "}", "}", "use a::{b, c};", "use a::b;",
    "use a::{", "};", "#[test]", "#[cfg(x)]", "#![a]", "// é\n", "/// d\n", "//! i\n", "/* c */",
    "/*", "m!();", "\"", ",", ";", " ", "\n", "\n", "\n", "\n\n", "\r\n", "\u{feff}", "\u{a0}",
];

fn fragments() -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(FRAGMENTS), 0..14)
}

fn file() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        9 => fragments().prop_map(|fragments| fragments.concat().into_bytes()),
        1 => vec(any::<u8>(), 0..40),
    ]
}

/// A base and two versions, each with a few fragments of it replaced.
fn relatives() -> impl Strategy<Value = [Vec<u8>; 3]> {
    let edits = || vec((0..14_usize, 0..2_usize, select(FRAGMENTS)), 1..3);
    (fragments(), edits(), edits()).prop_map(|(base, ours, theirs)| {
        [Vec::new(), ours, theirs].map(|edits| {
            let mut fragments = base.clone();
            for (at, removed, inserted) in edits {
                let end = fragments.len();
                fragments.splice(at.min(end)..(at + removed).min(end), [inserted]);
            }
            fragments.concat().into_bytes()
        })
    })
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

fn render(
    slots: &[Slot],
    (indent, gap): (&str, &str),
    body: impl Fn(&Slot) -> Option<u8>,
) -> Vec<u8> {
    let function = |(n, slot)| Some(format!("{indent}fn f{n}() {{ {} }}\n", body(slot)?));
    let text = slots.iter().enumerate().filter_map(function).collect::<Vec<_>>().join(gap);
    if indent.is_empty() { text } else { format!("impl S {{\n{text}}}\n") }.into_bytes()
}

fn layout() -> impl Strategy<Value = (&'static str, &'static str)> {
    (select(vec!["", "    "]), select(vec!["", "\n"]))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn symbols_partition_the_bytes(file in file()) {
        let listed = symbols(PATH, &file);
        let names: BTreeSet<_> = listed.iter().map(|symbol| &symbol.name).collect();
        prop_assert_eq!(names.len(), listed.len());
        let references = references(PATH, &file);
        prop_assert_eq!(&references.keys().collect::<BTreeSet<_>>(), &names);
        let mut end = 0;
        for (range, name) in partition(PATH, &file) {
            prop_assert_eq!(range.start, end);
            end = range.end;
            prop_assert!(names.contains(&name) || file[range].trim_ascii().is_empty());
        }
        prop_assert_eq!(end, file.len());
    }

    #[test]
    fn a_change_by_one_side_or_by_both_alike_is_the_merge(base in file(), x in file()) {
        for (ours, theirs) in [(&x, &base), (&base, &x), (&x, &x)] {
            prop_assert_eq!(merge(PATH, &base, ours, theirs), Merged::Clean(x.clone()));
        }
    }

    #[test]
    fn edits_to_disjoint_symbols_merge_in_either_order(slots in disjoint_edits(), layout in layout()) {
        let [base, ours, theirs] = [0, 1, 2].map(|side| render(&slots, layout, |slot| slot[side]));
        let both = render(&slots, layout, |[base, a, b]| if a == base { *b } else { *a });
        prop_assert_eq!(merge(PATH, &base, &ours, &theirs), Merged::Clean(both.clone()));
        prop_assert_eq!(merge(PATH, &base, &theirs, &ours), Merged::Clean(both));
    }

    #[test]
    fn facts_name_exactly_the_functions_touched(slots in disjoint_edits(), layout in layout()) {
        let [old, new] = [0, 1].map(|side| render(&slots, layout, |slot| slot[side]));
        let delta = compare(PATH, Some(&old), Some(&new));
        let owner = if layout.0.is_empty() { "" } else { "S." };
        let named = |old, new| -> BTreeSet<String> {
            let found = slots.iter().enumerate().filter(|(_, slot)| slot[..2] == [old, new]);
            found.map(|(n, _)| format!("{owner}f{n}")).collect()
        };
        prop_assert_eq!(delta.edited, named(Some(0), Some(1)));
        prop_assert_eq!(delta.added, named(None, Some(1)));
        prop_assert_eq!(delta.deleted, named(Some(0), None));
    }

    #[test]
    fn no_edit_escapes_the_facts([old, new, _] in relatives()) {
        let delta = compare(PATH, Some(&old), Some(&new));
        prop_assert_eq!(delta.edited.len() + delta.added.len() + delta.deleted.len() == 0, old == new);
        prop_assert!(delta.signatures_changed.is_subset(&delta.edited));
    }

    #[test]
    fn a_conflict_has_markers_and_names_a_symbol([base, ours, theirs] in relatives()) {
        if let Merged::Conflict { marked, symbols } = merge(PATH, &base, &ours, &theirs) {
            prop_assert!(!symbols.is_empty());
            prop_assert!(compare("a.txt", None, Some(&marked)).adds_conflict_markers);
        }
    }
}
