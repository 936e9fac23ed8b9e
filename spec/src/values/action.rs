//! What the format says of each action. An action is its name.

use super::Format;

/// No operation has this action. Cedar is asked about it once a change's checks have passed.
pub const LAND: &str = "change.land";

const FILE_ACTIONS: &str = "file.add file.modify file.delete";
const OF_HUMANS: &str = "
    repo.init session.start session.isolate import.external bridge.push approve reject
    policy.update human.enroll human.rotate human.recovery_key human.recover human.revoke
    daemon.rotate daemon.recover freeze unfreeze redact format.upgrade test.quarantine task.add
    task.retry task.cancel worker.enroll change.return server.authorize server.revoke";
const OF_AGENTS: &str =
    "cap.attenuate lease.acquire lease.interest lease.renew negotiate task.suggest";
const OF_HUMANS_AND_AGENTS: &str =
    "cap.revoke session.end lease.release change.propose change.withdraw change.retry";
const OF_WORKERS: &str = "task.start task.end";
const OF_HUMANS_AND_WORKERS: &str = "worker.retire";
const OF_THE_DAEMON: &str = "
    session.observe session.taint daemon.resume change.integrate change.hold change.park
    ref.unmediated change.check";
const SINCE_FORMAT_2: &str = "
    format.upgrade change.retry change.land test.quarantine task.add task.suggest task.start
    task.end task.retry task.cancel worker.enroll worker.retire change.check change.return
    server.authorize server.revoke";

const STOPPED_BY_FREEZE: &str = "
    session.start session.isolate cap.attenuate lease.acquire lease.interest negotiate
    change.propose change.integrate change.hold change.park import.external bridge.push
    format.upgrade change.retry test.quarantine task.add task.suggest task.start task.retry
    worker.enroll change.check";
const UNRATED: &str = "lease.renew lease.release change.withdraw cap.revoke session.end";
const GOVERNED_BY_QUORUM: &str =
    "policy.update human.enroll human.revoke daemon.recover server.authorize";

/// The first format that has the action.
pub fn since(action: &str) -> Format {
    if is_among(action, SINCE_FORMAT_2) { Format::Two } else { Format::One }
}

/// The action that stands for this one in step 3 and in the verdict.
pub fn judged_as(action: &str) -> &str {
    match action {
        "format.upgrade" => "policy.update",
        "change.return" => "reject",
        _ => action,
    }
}

pub fn is_for_humans(action: &str) -> bool {
    is_among(action, OF_HUMANS)
        || is_among(action, OF_HUMANS_AND_AGENTS)
        || is_among(action, OF_HUMANS_AND_WORKERS)
}

pub fn is_for_agents(action: &str) -> bool {
    is_among(action, OF_AGENTS) || is_among(action, OF_HUMANS_AND_AGENTS)
}

pub fn is_for_workers(action: &str) -> bool {
    is_among(action, OF_WORKERS) || is_among(action, OF_HUMANS_AND_WORKERS)
}

pub fn is_for_the_daemon(action: &str) -> bool {
    is_among(action, OF_THE_DAEMON)
}

/// Whether Cedar is ever asked about the action, and so whether a rule may name it.
pub fn is_evaluated(action: &str) -> bool {
    action != "repo.init"
        && !is_for_workers(action)
        && judged_as(action) == action
        && (action == LAND
            || is_among(action, FILE_ACTIONS)
            || is_for_humans(action)
            || is_for_agents(action))
}

pub fn needs_permit(action: &str) -> bool {
    action != LAND
}

pub fn is_stopped_by_freeze(action: &str) -> bool {
    is_among(action, STOPPED_BY_FREEZE)
}

pub fn is_rated(action: &str) -> bool {
    action != "unknown" && !is_among(action, UNRATED)
}

pub fn has_quorum(action: &str) -> bool {
    is_among(action, GOVERNED_BY_QUORUM)
}

fn is_among(action: &str, actions: &str) -> bool {
    actions.contains(action) && actions.split_ascii_whitespace().any(|listed| listed == action)
}
