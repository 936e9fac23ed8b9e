//! How tasks are added, and old ones dropped.

use std::collections::BTreeSet;

use crate::record::{Actor, NewTask};
use crate::state::State;
use crate::tasks::{Phase, Task};
use crate::values::TaskId;

const FINISHED_MAX: usize = 1000;

/// Adds the tasks that `actor` asked for in the entry `seq`.
pub fn add(state: &mut State, seq: u64, actor: &Actor, list: &[NewTask]) {
    let taint = actor.session().and_then(|id| state.sessions.get(id)?.tainted_by.clone());
    let id_at = |place| TaskId::new(seq, place, list.len());
    for (place, new) in (1..).zip(list) {
        let after_items = new.after_items.iter().copied().map(id_at);
        let task = Task {
            title: new.title.clone(),
            key: new.key.clone(),
            source: taint.clone().or_else(|| new.source.clone()),
            agent: new.agent.clone(),
            limits: new.limits.clone(),
            ttl_ms: new.ttl_ms,
            after: new.after.iter().copied().chain(after_items).collect(),
            signer: actor.human().map(String::from),
            phase: Phase::Open,
            last_start: None,
            attempts: 0,
            attempts_max: 0,
            change: None,
            has_landed_work: false,
        };
        state.tasks.insert(id_at(place), task);
    }
    forget_old(state);
}

fn forget_old(state: &mut State) {
    // A task that is gone holds nothing back, so a failed one must stay while another waits for it.
    let awaited: BTreeSet<_> =
        state.unfinished_tasks().flat_map(|task| &task.after).copied().collect();
    let finished = state.task_ids(|task| !task.is_unfinished());
    let excess = finished.len().saturating_sub(FINISHED_MAX);
    for id in finished.iter().filter(|id| !awaited.contains(id)).take(excess) {
        state.tasks.remove(id);
    }
}
