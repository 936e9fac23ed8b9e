//! "The id of a forgotten session".

use serde_json::json;

use crate::changes::{FIRST, agent, grant, start};
use crate::family::child;
use crate::format_2::log_with;
use crate::log::OPEN_POLICY;
use crate::task_helpers::{
    SECOND, TASK, THIRD, ask, begin, cancel, end, retry, running, sign, with, work,
};

const REMEMBERED_MS: u64 = 14 * 24 * 3_600_000;

#[test]
fn a_forgotten_id_is_taken_while_a_session_or_a_task_has_its_workspace() {
    let exists = format!("session_exists:{FIRST}");
    let taken = [exists.as_str()];
    let resumed = |format| {
        let mut log = log_with(format, "", OPEN_POLICY);
        start(&mut log, FIRST);
        sign(&mut log, with(grant(SECOND), json!({"resumes": FIRST})), &[]);
        // The state forgets the first session at the end of the next entry, but not the second.
        log.time_ms += REMEMBERED_MS;
        start(&mut log, THIRD);
        log
    };
    for (format, reasons) in [(1, &[][..]), (2, &taken[..])] {
        sign(&mut resumed(format), grant(FIRST), reasons);
        ask(&mut resumed(format), agent(THIRD), child(FIRST), reasons);
    }

    // The id is free once the second session is forgotten too.
    let mut log = resumed(2);
    log.time_ms += 60_000;
    sign(&mut log, grant(FIRST), &taken);
    start(&mut log, FIRST);

    // A task keeps its workspace with no session left, in any phase, until it starts in another.
    let mut log = running(json!({}));
    work(&mut log, end(FIRST, "interrupted"), &[]);
    log.time_ms += REMEMBERED_MS;
    sign(&mut log, cancel(TASK, false), &[]);
    sign(&mut log, grant(FIRST), &taken);
    sign(&mut log, retry(TASK), &[]);
    work(&mut log, begin(TASK, FIRST, json!({})), &taken);
    work(&mut log, begin(TASK, SECOND, json!({})), &[]);
    start(&mut log, FIRST);
}
