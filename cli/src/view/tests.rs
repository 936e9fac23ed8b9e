//! What the tests showed of a change, and which tests are flaky.

use std::collections::BTreeSet;

use lonca_core::{Check, Entry, Facts, IntegrationFactsV2, Line, Op, TestSummary, TestedTree};
use lonca_daemon::protocol::{Change, Run, Tests};

use super::check;
use crate::base::text::{counted, indented, listed, quoted};

const NAMES_SHOWN_MAX: usize = 5;

/// What the last runs of a change's checks showed about its tests.
pub fn facts(change: &Change) -> Option<&IntegrationFactsV2> {
    last_checked(change)?.facts.as_ref().and_then(Facts::integration_v2)
}

fn last_checked(change: &Change) -> Option<&Entry> {
    change.history.iter().map(|it| it.entry()).rfind(|it| !it.evidence.is_empty())
}

/// The runs as [`check::describe`] gives them, and then what they showed.
pub fn with_runs(change: &Change, lines: usize) -> String {
    let own = change.runs.iter().filter(|run| !is_with_trunks_tests(change, run));
    let caveat = caveat(change).map(|it| format!("this proves nothing yet: {it}\n"));
    check::describe(&own.cloned().collect::<Vec<_>>(), lines)
        + &findings(change, lines)
        + &caveat.unwrap_or_default()
}

/// What a change that waits for a human has shown so far.
pub fn while_waiting(change: &Change, lines: usize) -> String {
    let last = change.history.last().map(|it| &it.entry().op);
    if matches!(last, Some(Op::ChangeCheck { .. })) {
        with_runs(change, lines)
    } else {
        findings(change, lines)
    }
}

/// Why the change's last check counts neither for nor against it, if that is so.
pub fn caveat(change: &Change) -> Option<&Line> {
    let mut ops = change.history.iter().map(|it| &it.entry().op);
    match ops.rfind(|op| op.integration().is_some() || matches!(op, Op::ChangeHold { .. }))? {
        Op::ChangeCheck { caveat, .. } => caveat.as_ref(),
        _ => None,
    }
}

/// What the tests showed, with the last `lines` of each run that trunk's tests failed.
pub fn findings(change: &Change, lines: usize) -> String {
    let mut text = match facts(change) {
        Some(facts) => facts.summaries.iter().map(|it| summary(facts, it)).collect(),
        None if change.runs.iter().any(|it| it.evidence.check == Check::Test) => {
            unreported(Check::Test)
        }
        None => String::new(),
    };
    if let Some(batch) = last_checked(change).and_then(|it| it.op.integration())
        && batch.changes.len() > 1
    {
        let changes = listed(batch.changes.iter().map(|it| it.change));
        text += &format!("these runs were of changes {changes} together\n");
    }
    let mixed: Vec<Run> =
        change.runs.iter().filter(|it| is_with_trunks_tests(change, it)).cloned().collect();
    if !mixed.is_empty() {
        text += "with trunk's tests in place of the change's own:\n";
        text += &indented(&check::describe(&mixed, lines), 2);
    }
    text
}

fn is_with_trunks_tests(change: &Change, run: &Run) -> bool {
    facts(change).is_some_and(|facts| facts.trunk_tests == Some(run.evidence.tree))
}

pub fn unreported(check: Check) -> String {
    format!("{check} gave no report of its tests, so Lonca knows only its exit status\n")
}

fn summary(facts: &IntegrationFactsV2, summary: &TestSummary) -> String {
    let TestSummary { check, counts, .. } = summary;
    let mut text = if facts.has_report(*check, TestedTree::Merged) {
        let others = [
            (counts.failed, "failed"),
            (counts.skipped, "skipped"),
            (counts.added, "new"),
            (counts.lost, "lost"),
        ];
        let others = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(", {count} {what}"));
        format!(
            "{check}: {} passed{}\n",
            counted(counts.passed as usize, "test"),
            others.collect::<String>()
        )
    } else if *check == Check::Test || facts.has_report(*check, TestedTree::Trunk) {
        unreported(*check)
    } else {
        String::new()
    };
    if counts.proving > 0 {
        text += &format!(
            "  proof: {} with the change, and not on trunk's code\n",
            passing(&summary.proving, counts.proving)
        );
    } else if counts.added > 0 {
        text += "  no proof of a fix: no new test fails on trunk's code\n";
    }
    text.extend(summary.flakes.iter().map(|flake| format!("  flaky: {}\n", flake.test)));
    text
}

fn passing(names: &BTreeSet<Line>, count: u64) -> String {
    let shown = listed(names.iter().take(NAMES_SHOWN_MAX));
    match count {
        1 => format!("{shown} passes"),
        _ if count <= NAMES_SHOWN_MAX as u64 => format!("{shown} pass"),
        _ => format!("{shown} and {} more pass", count - NAMES_SHOWN_MAX as u64),
    }
}

/// A line for each flaky test that is not in quarantine, newest first, and what to do about them.
pub fn flaky(tests: &Tests) -> String {
    let flaky: Vec<_> =
        tests.flaky.iter().rev().filter(|it| !tests.quarantine.contains(&it.test)).collect();
    let lines = flaky.iter().map(|it| format!("{} (last in entry {})\n", it.test, it.entry));
    let advice = flaky.first().map(|it| {
        format!("each must still pass before a change lands, unless a human excuses it: lonca quarantine {}\n", quoted(&it.test))
    });
    lines.chain(advice).collect()
}

pub fn quarantined(tests: &Tests) -> String {
    tests.quarantine.iter().map(|test| format!("{test}\n")).collect()
}
