//! The search for the first bad change of a line. Each of its prefixes is a tree that can be checked.

/// What is known about one prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    Nothing,
    Running,
    Passed,
    Failed,
}

/// Prefixes go by their length, from 1.
pub(super) struct Search {
    known: Vec<Known>,
    /// The longest that has passed, or 0.
    pub(super) passed: usize,
    /// The shortest after that to have failed.
    pub(super) failed: Option<usize>,
}

impl Search {
    pub(super) fn of(known: Vec<Known>) -> Self {
        let passed = known.iter().rposition(|it| *it == Known::Passed).map_or(0, |index| index + 1);
        let failed = known.iter().skip(passed).position(|it| *it == Known::Failed);
        Self { failed: failed.map(|index| passed + index + 1), passed, known }
    }

    /// The prefix to land, or else to wait for. With one slot this halves what has failed.
    pub(super) fn next(&self) -> usize {
        let (passed, running) = (Some(self.passed).filter(|it| *it > 0), self.running().last());
        match self.failed {
            None => running.or(passed).unwrap_or(self.known.len()),
            Some(failed) => passed.or(running).unwrap_or((failed / 2).max(1)),
        }
    }

    /// The prefixes whose runs matter, best first: those that have one, and `count` that halve the
    /// widest gaps between them.
    pub(super) fn worth_running(&self, count: usize) -> Vec<usize> {
        let end = self.failed.unwrap_or(self.known.len());
        let mut chosen: Vec<usize> = [end, self.passed].into_iter().chain(self.running()).collect();
        for _ in 0..count {
            let mut sorted = chosen.clone();
            sorted.sort_unstable();
            let gaps = sorted.iter().zip(sorted.iter().skip(1));
            let widest = gaps.max_by_key(|(from, to)| *to - *from);
            chosen.extend(widest.filter(|(from, to)| *to - *from > 1).map(|(a, b)| a.midpoint(*b)));
        }
        chosen.retain(|length| *length > 0);
        chosen
    }

    fn running(&self) -> impl Iterator<Item = usize> {
        let open = (1..self.failed.unwrap_or(usize::MAX)).zip(&self.known).skip(self.passed);
        open.filter(|(_, known)| **known == Known::Running).map(|(length, _)| length)
    }
}
