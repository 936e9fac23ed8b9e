//! Taking times, and printing them against their targets.

use std::time::{Duration, Instant};

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// The median time of each piece of work. They take turns, so that noise hits all alike.
pub fn medians<const N: usize>(
    rounds: usize,
    mut works: [&mut dyn FnMut(usize) -> Duration; N],
) -> [Figure; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..rounds {
        times.iter_mut().zip(&mut works).for_each(|(times, work)| times.push(work(round)));
    }
    times.map(|times| percentile(&times, 50))
}

pub fn percentile(times: &[Duration], percent: usize) -> Figure {
    let mut sorted = times.to_vec();
    sorted.sort();
    sorted[sorted.len() * percent / 100].into()
}

/// An amount, and its unit.
#[derive(Clone, Copy)]
pub struct Figure(pub f64, pub &'static str);

impl Figure {
    pub fn rate(count: usize, time: Duration) -> Self {
        Self(count as f64 / time.as_secs_f64(), "/s")
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self(time.as_secs_f64() * 1000.0, " ms")
    }
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.*}{}", if self.0 < 100.0 { 1 } else { 0 }, self.0, self.1)
    }
}

/// What a figure over its baseline should be.
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub fn compare(work: &str, own: Figure, (baseline, what): (Figure, &str), target: Target) {
    let ratio = own.0 / baseline.0;
    let (target, is_met) = match target {
        Target::AtLeast(least) => (format!("≥ {least}"), ratio >= least),
        Target::AtMost(most) => (format!("≤ {most}"), ratio <= most),
    };
    let (digits, verdict) =
        (if ratio < 0.1 { 3 } else { 2 }, if is_met { "met" } else { "**missed**" });
    println!("| {work} | {own} | {baseline}, {what} | {ratio:.digits$} | {target} | {verdict} |");
}

/// A figure that has no target.
pub fn state(work: &str, own: Figure) {
    println!("| {work} | {own} | | | | |");
}
