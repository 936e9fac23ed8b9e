//! The checks of `task.add` and `task.suggest`.

use std::collections::BTreeSet;
use std::slice;

use super::Case;
use super::governance::probe;
use super::sessions::check_lifetime;
use crate::reasons::Findings;
use crate::record::{NewTask, Op};

const UNFINISHED_MAX: usize = 1000;
const SUGGESTIONS_MAX: usize = 20;

impl Case<'_> {
    pub(super) fn check_new_tasks(&self, list: &[NewTask], found: &mut Findings) {
        let tasks = &self.state.tasks;
        found.deny_if(list.is_empty(), "empty");
        if list.len() + self.state.unfinished_tasks().count() > UNFINISHED_MAX {
            return found.deny("too_many_tasks");
        }
        let keys: BTreeSet<_> = list.iter().filter_map(|new| new.key.as_ref()).collect();
        for (id, old) in tasks {
            let exists = old.key.as_ref().is_some_and(|key| keys.contains(key));
            found.deny_if(exists, format_args!("task_exists:{id}"));
        }
        // A list in which each task comes only after earlier ones has no circle to look for.
        let is_in_order = (1..).zip(list).all(|(place, new)| new.after_items.last() < Some(&place));
        for (place, new) in (1..).zip(list) {
            if let Some(ttl_ms) = new.ttl_ms {
                check_lifetime(ttl_ms, self.settings.session_ttl_ms_max, found);
            }
            for id in new.after.iter().filter(|id| !tasks.contains_key(id)) {
                found.deny(format!("no_such_task:{id}"));
            }
            let dangles = new.after_items.iter().any(|&item| at(list, item).is_none());
            if dangles || (!is_in_order && comes_after_itself(list, place)) {
                found.deny(format!("task_circle:{}", new.title));
            }
        }
    }

    pub(super) fn check_suggestion(&self, task: &NewTask, found: &mut Findings) {
        self.check_new_tasks(slice::from_ref(task), found);
        found.escalate("suggested_task", self.approvals_for_suggestion());
        // In a recheck the suggestion would count against itself.
        if !self.is_recheck {
            let waiting = self.state.requests.values().filter(|request| {
                matches!(request.op.fields, Op::TaskSuggest(_)) && self.may_act_on(request)
            });
            found.deny_if(waiting.count() >= SUGGESTIONS_MAX, "too_many_tasks");
        }
    }

    /// An `approve` drops its escalations, so the suggestion asks for what any approver's would.
    fn approvals_for_suggestion(&self) -> u64 {
        let probes = self.state.humans.keys().flat_map(|name| {
            ["task.add", "session.start"].map(|action| probe(&self.state.policy, name, action))
        });
        probes.map(|found| found.approvals).fold(1, u64::max)
    }
}

fn at(list: &[NewTask], place: u32) -> Option<&NewTask> {
    list.get(usize::try_from(place.checked_sub(1)?).ok()?)
}

fn comes_after_itself(list: &[NewTask], place: u32) -> bool {
    let mut reached = BTreeSet::new();
    let mut to_visit = vec![place];
    while let Some(next) = to_visit.pop() {
        let earlier = at(list, next).into_iter().flat_map(|task| &task.after_items);
        to_visit.extend(earlier.filter(|&&item| reached.insert(item)));
    }
    reached.contains(&place)
}
