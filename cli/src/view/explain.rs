//! Why an entry was decided as it was.

use std::collections::{BTreeMap, BTreeSet};

use lonca_core::{Evaluation, Explanation, Findings, Line, Op, Outcome, Policy, Seq};
use lonca_daemon::protocol::Explained;
use serde_json::json;

use super::{log, policy};
use crate::base::failure::Result;
use crate::base::rendered::Rendered;
use crate::base::text::{indented, listed};

pub fn render(
    seq: Seq,
    Explained { record, steps: explanation, policy }: Explained,
) -> Result<Rendered> {
    let (entry, in_force, policy_seq) = (record.entry(), Policy::parse(&policy.files)?, policy.seq);
    let rules: BTreeMap<&Line, &str> = (rule_ids(&explanation).into_iter())
        .filter_map(|id| Some((id, in_force.rule(id)?.text.as_str())))
        .collect();
    let mut text = format!("{}\n\n{}", log::line(entry), steps(&explanation, &in_force));
    if !rules.is_empty() {
        text += &format!("\nthe rules, as in the policy of entry {policy_seq}:\n");
        text += &rules.values().map(|rule| indented(rule, 2)).collect::<Vec<_>>().join("\n");
    }
    if entry.op.proposal().is_some() && entry.decision.outcome != Outcome::Deny {
        text += &format!(
            "\nThat was the proposal alone; `lonca change {seq}` shows its merge and its tests.\n"
        );
    }
    let files = match &entry.op {
        Op::PolicyUpdate(update) => Some(&update.files),
        Op::FormatUpgrade(upgrade) => upgrade.files.as_ref(),
        _ => None,
    };
    if let Some(files) = files {
        text += &format!("\nwhat it changes:\n{}", policy::diff(in_force.files(), files));
    }
    let value = json!({
        "seq": seq,
        "op": entry.op.name(),
        "actor": entry.actor,
        "outcome": entry.decision.outcome,
        "reasons": entry.decision.reasons,
        "steps": explanation,
        "policy_seq": policy_seq,
        "rules": rules,
    });
    Ok(Rendered::new(value, text))
}

fn rule_ids(explanation: &Explanation) -> BTreeSet<&Line> {
    let own = explanation.evaluations.iter().flat_map(|it| [&it.permits, &it.forbids, &it.errors]);
    own.flatten().chain(explanation.recheck.iter().flat_map(|recheck| rule_ids(recheck))).collect()
}

fn steps(explanation: &Explanation, policy: &Policy) -> String {
    if let Some(reason) = &explanation.refused {
        return format!("step 1, who may ask: denies: {reason}\nThat ends the decision.\n");
    }
    let mut text = format!(
        "step 1, who may ask: passes\nstep 2, the checks:  {}\n",
        findings(&explanation.checks)
    );
    let cedar = if explanation.evaluations.is_empty() {
        "not evaluated".to_owned()
    } else {
        findings(&explanation.rules)
    };
    text += &format!("step 3, Cedar:       {cedar}\n");
    text.extend(explanation.evaluations.iter().map(|it| indented(&evaluation(it, policy), 2)));
    if let Some(recheck) = &explanation.recheck {
        text += &format!("the waiting request, judged again: {}\n", recheck.decision);
        text += &indented(&steps(recheck, policy), 2);
    }
    text
}

fn findings(found: &Findings) -> String {
    let lists = [("denies", &found.denials), ("escalates", &found.escalations)];
    let parts: Vec<String> = (lists.iter().filter(|(_, reasons)| !reasons.is_empty()))
        .map(|(verb, reasons)| {
            let mut seen = BTreeSet::new();
            format!("{verb}: {}", listed(reasons.iter().filter(|it| seen.insert(it.to_string()))))
        })
        .collect();
    if parts.is_empty() { "passes".to_owned() } else { parts.join("; ") }
}

fn evaluation(evaluation: &Evaluation, policy: &Policy) -> String {
    let mut text = format!("{}\n", evaluation.action);
    text.extend(
        evaluation
            .context
            .iter()
            .map(|(key, value)| format!("  context.{key} = {}\n", json!(value))),
    );
    text.extend(evaluation.permits.iter().map(|id| format!("  permitted by {id}\n")));
    if evaluation.permits.is_empty() {
        text += "  no permit matches\n";
    }
    for id in &evaluation.forbids {
        let escalates = policy.rule(id).is_some_and(|rule| rule.approvals.is_some());
        text += &format!("  {} by {id}\n", if escalates { "escalated" } else { "denied" });
    }
    for id in &evaluation.errors {
        text += &format!(
            "  {id} fails to evaluate, which denies; \
             `lonca policy check` finds a wrong key or type\n"
        );
    }
    text
}
