//! Choices, read from the fuzzer's bytes. Once those run out, every choice is the first.

use arbitrary::Unstructured;

pub(super) struct Dice<'a>(pub(super) Unstructured<'a>);

impl Dice<'_> {
    pub(super) fn below(&mut self, count: usize) -> usize {
        self.0.choose_index(count).unwrap_or(0)
    }

    /// A number from 0 to `most`.
    pub(super) fn up_to(&mut self, most: u32) -> u32 {
        self.0.int_in_range(0..=most).unwrap()
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of some texts, parsed.
    pub(super) fn word<T: std::str::FromStr<Err: std::fmt::Debug>>(&mut self, texts: &[&str]) -> T {
        self.pick(texts).parse().unwrap()
    }

    pub(super) fn among<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices = Vec::from_iter(choices);
        (!choices.is_empty()).then(|| choices.swap_remove(self.below(choices.len())))
    }

    /// One of those that a request should name. Now and then it is none, so that a wrong one is named.
    pub(super) fn fitting<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.among(choices).filter(|_| !self.one_in(16))
    }

    pub(super) fn maybe<T>(&mut self, odds: usize, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(odds).then(|| make(self))
    }

    /// Nothing, but one time in `odds` one or two.
    pub(super) fn few<T, All: FromIterator<T>>(
        &mut self,
        odds: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> All {
        let count = self.maybe(odds, |dice| 1 + dice.below(2)).unwrap_or(0);
        (0..count).map(|_| make(self)).collect()
    }

    /// Mostly one, at times two or three, and seldom none.
    pub(super) fn some<T, All: FromIterator<T>>(
        &mut self,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> All {
        let count = if self.one_in(32) { 0 } else { self.pick(&[1, 1, 1, 1, 2, 2, 3]) };
        (0..count).map(|_| make(self)).collect()
    }
}
