//! The order of a merged sequence whose members are known by keys.

use std::collections::{BTreeMap, BTreeSet};

use super::three::Three;

/// Where each version has one member.
pub(super) type Places = Three<Option<usize>>;

/// Every member that a side has, in runs. No key may come twice in a version. Each run has what only
/// ours has there, what only theirs has, and then the member that both have next, unless it is the
/// last. `None` if the sides have reordered in different ways.
pub(super) fn runs<K: Ord>(keys: Three<&[K]>) -> Option<Vec<Run>> {
    let indexes = keys.map(|keys| keys.iter().zip(0..).collect::<BTreeMap<_, usize>>());
    let places = |key: &K| indexes.as_ref().map(|indexes| indexes.get(key).copied());
    let is_shared = |key: &&K| places(key).ours.is_some() && places(key).theirs.is_some();
    let old_orders = keys.map(|keys| {
        keys.iter().filter(|key| places(key).transpose().is_some()).collect::<Vec<_>>()
    });
    let is_our_order = old_orders.as_ref().resolve()? == &old_orders.ours;
    let shared = if is_our_order { keys.ours } else { keys.theirs }.iter().filter(is_shared);

    // What one side alone has stays after the shared member that it follows there.
    let mut own = [keys.ours, keys.theirs].map(|keys| {
        let (mut own, mut last) = (BTreeMap::<Option<&K>, Vec<Places>>::new(), None);
        for key in keys {
            match is_shared(&key) {
                true => last = Some(key),
                false => own.entry(last).or_default().push(places(key)),
            }
        }
        own
    });
    let (mut runs, mut last) = (Vec::new(), None);
    for next in shared.map(Some).chain([None]) {
        let [ours, theirs] = own.each_mut().map(|own| own.remove(&last).unwrap_or_default());
        runs.push(Run { ours, theirs, shared: next.map(places) });
        last = next;
    }
    Some(runs)
}

pub(super) struct Run {
    pub ours: Vec<Places>,
    pub theirs: Vec<Places>,
    pub shared: Option<Places>,
}

impl Run {
    /// Its members in order. Ours come first, unless one of theirs `precedes` one.
    pub fn joined(self, precedes: impl Fn(Places, Places) -> bool) -> Vec<Places> {
        let (mut joined, mut theirs) = (Vec::new(), self.theirs.into_iter().peekable());
        for ours in self.ours {
            joined.extend(std::iter::from_fn(|| theirs.next_if(|it| precedes(*it, ours))));
            joined.push(ours);
        }
        joined.extend(theirs.chain(self.shared));
        joined
    }
}

/// Each key with how often it has come before, so that none comes twice.
pub(super) fn numbered<K: Ord + Clone>(keys: impl IntoIterator<Item = K>) -> Vec<(K, usize)> {
    let mut counts = BTreeMap::<K, usize>::new();
    let number = |key: K| {
        let count = counts.entry(key.clone()).or_default();
        *count += 1;
        (key, *count)
    };
    keys.into_iter().map(number).collect()
}

/// The indexes of the base's members that neither side has.
pub(super) fn gone_from_both<K: Ord>(keys: Three<&[K]>) -> Vec<usize> {
    let kept: BTreeSet<&K> = keys.ours.iter().chain(keys.theirs).collect();
    keys.base.iter().enumerate().filter(|(_, key)| !kept.contains(key)).map(|it| it.0).collect()
}
