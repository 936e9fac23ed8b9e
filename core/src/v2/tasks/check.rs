//! Step 2 for the operations on tasks and workers.

use std::collections::BTreeSet;

use super::{SUGGESTIONS_MAX, TASKS_MAX};
use crate::Phase::{Cancelled, Failed, Open, Proposed, Running, Skipped};
use crate::steps::{Case, cedar};
use crate::v1::sessions::{check_start, check_ttl, within};
use crate::{
    Action, Actor, Bound, Ending, Findings, Grant, NewTask, Op, Phase, Reason, Seq, Task, TaskEnd,
    TaskId,
};

pub(in crate::v2) fn check(case: &Case, found: &mut Findings) {
    match case.op {
        Op::TaskAdd { tasks } => check_new(case, tasks, found),
        Op::TaskSuggest { task } => check_suggestion(case, task, found),
        Op::TaskStart { task, grant } => {
            if let Some(task) = in_phase(case, *task, &[Open], found) {
                check_start(case, grant, found);
                check_ready(case, task, found);
                check_grant(case, task, grant, found);
            }
        }
        Op::TaskEnd(end) => {
            if let Some(task) = in_phase(case, end.task, &[Running], found) {
                check_end(case, task, end, found);
            }
        }
        Op::TaskRetry { task } => {
            in_phase(case, *task, &[Failed, Cancelled, Skipped], found);
        }
        Op::TaskCancel { task, .. } => {
            in_phase(case, *task, &[Open, Running, Proposed, Failed, Cancelled], found);
        }
        Op::WorkerRetire { workers, .. } => check_retire(case, workers, found),
        _ => {}
    }
}

/// What a signature on this operation grants beside it. Cedar is asked about those too, or a task
/// would be a way around a rule on sessions.
pub(in crate::v2) fn also_asked(case: &Case) -> &'static [Action] {
    let is_suggestion = |seq| {
        case.state.requests.get(seq).is_some_and(|it| matches!(it.op, Op::TaskSuggest { .. }))
    };
    match case.op {
        Op::TaskAdd { .. } | Op::TaskRetry { .. } => &[Action::SessionStart],
        Op::WorkerEnroll(enrolment) if enrolment.isolates => &[Action::SessionIsolate],
        Op::Approve { request, .. } if is_suggestion(request) => {
            &[Action::TaskAdd, Action::SessionStart]
        }
        _ => &[],
    }
}

fn check_new(case: &Case, tasks: &[NewTask], found: &mut Findings) {
    let known = &case.state.tasks;
    found.deny_if(tasks.is_empty(), Reason::Empty);
    if tasks.len() + known.values().filter(|it| it.phase.is_unfinished()).count() > TASKS_MAX {
        return found.deny(Reason::TooManyTasks);
    }
    for (place, task) in (1..).zip(tasks) {
        if let Some(ttl_ms) = task.ttl_ms {
            check_ttl(ttl_ms, case.config().sessions.ttl_minutes_max, found);
        }
        let unknown = task.after.iter().filter(|id| !known.contains_key(id));
        found.denials.extend(unknown.copied().map(Reason::NoSuchTask));
        let is_stray = task.after_items.iter().any(|place| at(tasks, *place).is_none());
        found.deny_if(
            is_stray || is_in_circle(tasks, place),
            Reason::TaskCircle(task.title.clone()),
        );
    }
    let keys: BTreeSet<_> = tasks.iter().filter_map(|task| task.key.as_ref()).collect();
    let same = known.iter().filter(|(_, it)| it.key.as_ref().is_some_and(|it| keys.contains(it)));
    found.denials.extend(same.map(|(id, _)| Reason::TaskExists(*id)));
}

fn at(tasks: &[NewTask], place: u32) -> Option<&NewTask> {
    tasks.get(place.checked_sub(1)? as usize)
}

fn is_in_circle(tasks: &[NewTask], start: u32) -> bool {
    let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(place) = next.pop() {
        let earlier = at(tasks, place).into_iter().flat_map(|task| &task.after_items);
        next.extend(earlier.filter(|place| reached.insert(**place)));
    }
    reached.contains(&start)
}

fn check_suggestion(case: &Case, task: &NewTask, found: &mut Findings) {
    check_new(case, std::slice::from_ref(task), found);
    // An approval never waits, so what a rule would ask of a human's own task is asked here.
    let asked = case.state.humans.keys().flat_map(|human| {
        [Action::TaskAdd, Action::SessionStart]
            .map(|action| cedar::probe(case.ctx.format, case.ctx.policy, human, action).approvals)
    });
    found.escalate(Reason::SuggestedTask, asked.fold(1, u32::max));
    let own = case.actor.session().unwrap_or_default();
    let waiting = case.state.requests.values().filter(|request| {
        matches!(request.op, Op::TaskSuggest { .. })
            && request.actor.session().is_some_and(|it| case.state.share_workspace(it, own))
    });
    found.deny_if(!case.is_recheck && waiting.count() >= SUGGESTIONS_MAX, Reason::TooManyTasks);
}

/// The task, if it is in one of `phases`.
fn in_phase<'a>(
    case: &Case<'a>,
    id: TaskId,
    phases: &[Phase],
    found: &mut Findings,
) -> Option<&'a Task> {
    match case.state.tasks.get(&id) {
        Some(task) if phases.contains(&task.phase) => return Some(task),
        Some(task) => found.deny(Reason::TaskIs(task.phase)),
        None => found.deny(Reason::NoSuchTask(id)),
    }
    None
}

fn check_ready(case: &Case, task: &Task, found: &mut Findings) {
    let is_ahead = |id: &&TaskId| case.state.tasks.get(id).is_some_and(|it| !it.phase.is_done());
    found.denials.extend(task.after.iter().filter(is_ahead).copied().map(Reason::TaskWaits));
    // A human may have taken its workspace over.
    let live = case.state.sessions_of(task).filter(|it| it.is_live(case.ctx.time_ms));
    found.denials.extend(live.map(|it| Reason::SessionExists(it.grant.session)));
}

fn check_grant(case: &Case, task: &Task, grant: &Grant, found: &mut Findings) {
    found.deny_if(task.ttl_ms.is_some_and(|it| it < grant.ttl_ms), Reason::TtlOutOfRange);
    let worker = case.actor.worker().and_then(|id| case.state.workers.get(&id));
    let is_own = |id| case.state.sessions_of(task).any(|it| it.grant.session == id);
    let identity = [
        (Bound::Agent, task.agent.as_ref().is_none_or(|agent| *agent == grant.agent)),
        (Bound::Task, grant.task.as_ref() == Some(&task.title)),
        (Bound::Harness, worker.is_some_and(|it| it.enrolment.harness == grant.harness)),
        (Bound::Resumes, grant.resumes.is_none_or(is_own)),
    ];
    for (bound, is_within) in identity.into_iter().chain(within(&grant.limits, &task.limits)) {
        found.deny_if(!is_within, Reason::CapWider(bound));
    }
}

fn check_end(case: &Case, task: &Task, end: &TaskEnd, found: &mut Findings) {
    let Some(run) = &task.run else { return };
    found.deny_if(run.session != end.session, Reason::NoSuchSession(end.session));
    // Any worker may take over from one that has died, but none may judge another's run.
    let is_own = case.actor.worker() == Some(run.worker);
    found.deny_if(!is_own && end.ending != Ending::Interrupted, Reason::NotYours);
}

fn check_retire(case: &Case, workers: &BTreeSet<Seq>, found: &mut Findings) {
    found.deny_if(workers.is_empty(), Reason::Empty);
    for id in workers {
        found.deny_if(!case.state.workers.contains_key(id), Reason::NoSuchWorker(*id));
        let is_foreign = matches!(case.actor, Actor::Worker { worker } if worker != id);
        found.deny_if(is_foreign, Reason::NotYours);
    }
}
