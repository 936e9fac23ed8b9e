//! "Tasks and workers".

use lonca_spec::Disagreement;
use serde_json::json;

use crate::changes::{FIRST, agent, daemon, grant, start};
use crate::format_2::{files, is_unreadable, log_with, unsigned, update};
use crate::log::{Key, Log, OPEN_POLICY};
use crate::task_helpers::{
    SECOND, SUGGESTED, TASK, THIRD, WORKER, add, approve, ask, assert_phase, assert_retired, begin,
    cancel, end, enroll, integrate, operations, propose, proposed, ready, recover, retire, retry,
    running, set_recovery_key, set_rule, sign, suggest, task, with, work, worker,
};
use crate::{decided, freeze};

#[test]
fn format_1_has_none_of_the_words() {
    let mut log = Log::initialized();
    let mut entries = vec![unsigned(&log, worker(WORKER), freeze(), "deny", &["frozen"])];
    entries.extend(operations().map(|op| log.entry(op, "allow", &[])));
    let reasons = "unknown_worker no_such_worker:1 no_such_task:1 task_exists:1.2 task_circle:a
        too_many_tasks task_is:open task_waits:1 suggested_task cap_wider:task wrong_actor:task.end";
    entries.extend(reasons.split_whitespace().map(|it| log.entry(freeze(), "deny", &[it])));
    for entry in entries {
        assert!(is_unreadable(&mut log, &entry), "{entry}");
    }
}

#[test]
fn an_operation_has_exactly_its_fields_and_each_its_type() {
    let mut malformed =
        vec![end(FIRST, "bored"), with(enroll(false), json!({"attempts": 0})), retire(&[2, 1])];
    for op in operations() {
        malformed.push(with(op.clone(), json!({"more": 1})));
        for field in op.as_object().unwrap().keys() {
            let mut op = op.clone();
            op.as_object_mut().unwrap().remove(field);
            malformed.push(op);
        }
    }
    malformed.extend(["2", "2.0", "2.01", "02.1", "2.+1", "2.4294967296"].map(retry));
    for fields in [
        json!({"text": ""}),
        json!({"text": "\0"}),
        json!({"text": "a".repeat(100_001)}),
        json!({"title": "a\nb"}),
        json!({"agent": "-"}),
        json!({"after": ["2.1", 2]}),
        json!({"after": ["2.10", "2.9"]}),
        json!({"after_items": [1, 1]}),
        json!({"more": 1}),
    ] {
        malformed.push(add(&[task(fields)]));
    }
    let mut log = ready(json!({}));
    for op in malformed {
        let entry = log.entry(op, "allow", &[]);
        assert!(is_unreadable(&mut log, &entry), "{}", entry["op"]);
    }
}

#[test]
fn each_operation_has_its_actors() {
    let mut log = ready(json!({}));
    start(&mut log, SECOND);
    for (op, actors) in operations().into_iter().zip("h a w w h h h hw".split(' ')) {
        let reason = format!("wrong_actor:{}", op["op"].as_str().unwrap());
        if !actors.contains('h') {
            sign(&mut log, op.clone(), &[&reason]);
        }
        for (letter, actor) in [('a', agent(SECOND)), ('w', worker(WORKER)), ('d', daemon())] {
            if !actors.contains(letter) {
                ask(&mut log, actor, op.clone(), &[&reason]);
            }
        }
    }
    work(&mut log, grant(FIRST), &["wrong_actor:session.start"]);
    let refused = unsigned(&log, worker(9), retire(&[9]), "deny", &["unknown_worker"]);
    assert!(matches!(log.step(&refused), Err(Disagreement::Chain(_))));
    let allowed = unsigned(&log, worker(9), retire(&[9]), "allow", &[]);
    assert_eq!(decided(log.step(&allowed)).unwrap(), r#"deny ["unknown_worker"]"#);
}

#[test]
fn a_freeze_stops_only_what_starts_work() {
    let mut log = running(json!({}));
    let suggestion = ask(&mut log, agent(FIRST), suggest(), &SUGGESTED);
    sign(&mut log, freeze(), &[]);
    for op in [add(&[]), retry(TASK), enroll(false), approve(&log, suggestion)] {
        sign(&mut log, op, &["frozen"]);
    }
    ask(&mut log, agent(FIRST), suggest(), &["frozen"]);
    work(&mut log, begin(TASK, SECOND, json!({})), &["frozen"]);
    work(&mut log, end(FIRST, "crashed"), &[]);
    sign(&mut log, cancel(TASK, false), &[]);
    work(&mut log, retire(&[WORKER]), &[]);
}

#[test]
fn a_rule_names_only_the_actions_that_cedar_is_asked_about() {
    for op in operations() {
        let action = op["op"].as_str().unwrap();
        let policy =
            format!(r#"permit(principal, action == Lonca::Action::"{action}", resource);"#);
        let is_asked = !["task.start", "task.end", "worker.retire"].contains(&action);
        for (format, parses) in [(1, false), (2, is_asked)] {
            let reasons = if parses { &[][..] } else { &["policy_invalid"][..] };
            sign(&mut log_with(format, "", OPEN_POLICY), update(files("", &policy), 0), reasons);
        }
    }
}

#[test]
fn a_task_is_no_way_around_a_rule_on_sessions() {
    let mut log = running(json!({}));
    let suggestion = ask(&mut log, agent(FIRST), suggest(), &SUGGESTED);
    work(&mut log, end(FIRST, "stopped"), &[]);
    set_rule(&mut log, "", "session.start", "true");
    for op in [add(&[task(json!({}))]), retry(TASK), approve(&log, suggestion)] {
        sign(&mut log, op, &["policy:rule"]);
    }

    let mut log = ready(json!({}));
    set_rule(&mut log, "", "session.isolate", "true");
    sign(&mut log, enroll(true), &["policy:rule"]);
    sign(&mut log, enroll(false), &[]);
}

#[test]
fn new_tasks_are_checked_together() {
    let mut log = ready(json!({"key": "k"}));
    sign(&mut log, add(&[]), &["empty"]);
    let list = [
        json!({"title": "a", "after_items": [2], "ttl_ms": 0}),
        json!({"title": "b", "after_items": [1], "key": "k"}),
        json!({"title": "behind", "after_items": [1], "after": [2, "2.1"]}),
        json!({"title": "c", "after_items": [0]}),
        json!({"title": "d", "after_items": [6]}),
    ];
    let reasons = "ttl_out_of_range no_such_task:2.1 task_exists:2 task_circle:a task_circle:b
        task_circle:c task_circle:d";
    sign(&mut log, add(&list.map(task)), &reasons.split_whitespace().collect::<Vec<_>>());
    sign(&mut log, add(&vec![task(json!({"key": "k"})); 1000]), &["too_many_tasks"]);
    sign(&mut log, add(&vec![task(json!({})); 999]), &[]);
}

#[test]
fn the_oldest_finished_task_that_none_waits_for_is_dropped() {
    let mut log = ready(json!({}));
    let first = sign(&mut log, add(&vec![task(json!({})); 999]), &[]);
    // A recovery cancels all of a human's tasks in one entry.
    set_recovery_key(&mut log);
    recover(&mut log, Key::Plain(8));
    sign(&mut log, add(&vec![task(json!({})); 2]), &[]);
    recover(&mut log, Key::Plain(9));
    sign(&mut log, add(&[task(json!({"after": [TASK]}))]), &[]);
    assert_phase(&mut log, TASK, "cancelled");
    let dropped = format!("{first}.2");
    sign(&mut log, retry(dropped.as_str()), &[&format!("no_such_task:{dropped}")]);
    assert_phase(&mut log, format!("{first}.3"), "cancelled");
}

#[test]
fn a_suggestion_waits_for_a_human_and_passes_on_its_taint() {
    let mut log = running(json!({"source": "web"}));
    let waiting: Vec<_> =
        (0..20).map(|_| ask(&mut log, agent(FIRST), suggest(), &SUGGESTED)).collect();
    let op = with(suggest(), json!({"task": task(json!({"after": [0]}))}));
    ask(&mut log, agent(FIRST), op, &["no_such_task:0", "too_many_tasks"]);
    start(&mut log, THIRD);
    ask(&mut log, agent(THIRD), suggest(), &SUGGESTED);

    work(&mut log, end(FIRST, "stopped"), &[]);
    let (id, op) = (waiting[0], approve(&log, waiting[0]));
    work(&mut log, begin(id, SECOND, json!({})), &[&format!("no_such_task:{id}")]);
    sign(&mut log, op, &["released"]);
    work(&mut log, begin(id, SECOND, json!({})), &[]);
    propose(&mut log, SECOND, &["tainted_session", "approvals=1"]);
}

#[test]
fn a_suggestion_keeps_its_source_unless_its_session_is_tainted_when_it_takes_effect() {
    let tainted = &["tainted_session", "approvals=1"][..];
    for (source, is_tainted, reasons) in
        [("wiki", false, &[][..]), ("web", false, tainted), ("wiki", true, tainted)]
    {
        let mut log = running(json!({}));
        let op = with(suggest(), json!({"task": task(json!({"source": source}))}));
        let id = ask(&mut log, agent(FIRST), op, &SUGGESTED);
        if is_tainted {
            let op = json!({"op": "session.taint", "session": FIRST, "source": "web"});
            ask(&mut log, daemon(), op, &[]);
        }
        let op = approve(&log, id);
        sign(&mut log, op, &["released"]);
        work(&mut log, begin(id, SECOND, json!({})), &[]);
        propose(&mut log, SECOND, reasons);
    }
}

#[test]
fn a_suggestion_asks_for_the_approvals_that_any_human_would_need() {
    for (annotation, action, name, reasons) in [
        (r#"@escalate @approvals("2")"#, "task.add", "bora", &["approvals=2"][..]),
        (r#"@escalate @approvals("2")"#, "session.start", "bora", &["approvals=2"]),
        (r#"@escalate @approvals("3")"#, "task.add", "bora", &["approvals_capped", "approvals=2"]),
        (r#"@escalate @approvals("2")"#, "task.add", "stranger", &["approvals=1"]),
        (r#"@escalate @approvals("2")"#, "task.retry", "bora", &["approvals=1"]),
        ("", "session.start", "bora", &["approvals=1"]),
    ] {
        let mut log = running(json!({}));
        set_rule(&mut log, annotation, action, &format!(r#"principal == Lonca::Human::"{name}""#));
        let key = Key::Plain(8).public();
        sign(&mut log, json!({"op": "human.enroll", "name": "bora", "key": key}), &[]);
        ask(&mut log, agent(FIRST), suggest(), &[&["suggested_task"], reasons].concat());
    }
}

#[test]
fn a_task_waits_until_those_before_it_have_landed_or_are_skipped() {
    let (mut log, change) = proposed(false);
    let list = [task(json!({})), task(json!({"after": [TASK], "after_items": [1]}))];
    let seq = sign(&mut log, add(&list), &[]);
    let op = begin(format!("{seq}.2"), SECOND, json!({}));
    let waits = format!("task_waits:{seq}.1");
    work(&mut log, op.clone(), &["task_waits:2", &waits]);
    integrate(&mut log, change, true);
    sign(&mut log, cancel(TASK, true), &["task_is:landed"]);
    sign(&mut log, cancel(format!("{seq}.1"), false), &[]);
    work(&mut log, op.clone(), &[&waits]);
    sign(&mut log, cancel(format!("{seq}.1"), true), &[]);
    work(&mut log, op, &[]);
}

#[test]
fn a_grant_stays_within_its_task() {
    let limits = with(grant(FIRST)["limits"].clone(), json!({"files": 3, "hold": true}));
    let mut log = ready(json!({"agent": "bot", "limits": limits, "ttl_ms": 60_000}));
    start(&mut log, SECOND);
    let wider = json!({"agent": "other", "task": null, "harness": null, "resumes": SECOND, "ttl_ms": 60_001});
    let reasons = "session_exists:ses_0000000000000002 cap_wider:agent cap_wider:files
        cap_wider:harness cap_wider:hold cap_wider:resumes cap_wider:task ttl_out_of_range";
    work(
        &mut log,
        begin(TASK, SECOND, wider.clone()),
        &reasons.split_whitespace().collect::<Vec<_>>(),
    );
    work(&mut log, begin(TASK, FIRST, json!({"limits": limits})), &[]);
    work(&mut log, begin(TASK, FIRST, wider), &["task_is:running"]);
}

#[test]
fn a_task_does_not_start_while_a_human_has_resumed_its_workspace() {
    let mut log = running(json!({}));
    work(&mut log, end(FIRST, "crashed"), &[]);
    sign(&mut log, with(grant(SECOND), json!({"resumes": FIRST})), &[]);
    work(&mut log, begin(TASK, THIRD, json!({})), &[&format!("session_exists:{SECOND}")]);
    sign(&mut log, cancel(TASK, false), &[]);
    ask(&mut log, agent(SECOND), suggest(), &["session_revoked"]);
}

#[test]
fn only_a_worker_that_isolates_starts_isolated_sessions() {
    for (isolates, reasons) in [(true, &["policy:rule"][..]), (false, &SUGGESTED[..])] {
        let mut log = ready(json!({}));
        set_rule(&mut log, "", "task.suggest", r#"context.observation == "isolated""#);
        let seq = sign(&mut log, enroll(isolates), &[]);
        ask(&mut log, worker(seq), begin(TASK, FIRST, json!({})), &[]);
        ask(&mut log, agent(FIRST), suggest(), reasons);
    }
}

#[test]
fn another_worker_can_only_interrupt() {
    let mut log = running(json!({}));
    let other = worker(sign(&mut log, enroll(false), &[]));
    let reasons = [&format!("no_such_session:{SECOND}"), "not_yours"];
    ask(&mut log, other.clone(), end(SECOND, "crashed"), &reasons);
    ask(&mut log, other, end(FIRST, "interrupted"), &[]);
    ask(&mut log, agent(FIRST), suggest(), &["session_ended"]);
}

#[test]
fn an_ending_spends_an_attempt_or_none_or_fails_the_task() {
    for (endings, phases) in [
        ("proposed turned_away crashed timed_out silent", &["open", "failed"][..]),
        ("unavailable signed_out interrupted", &["open", "open"][..]),
        ("clean stopped", &["failed"][..]),
    ] {
        for ending in endings.split(' ') {
            let mut log = ready(json!({}));
            for (session, phase) in [FIRST, SECOND].into_iter().zip(phases) {
                work(&mut log, begin(TASK, session, json!({})), &[]);
                work(&mut log, end(session, ending), &[]);
                assert_phase(&mut log, TASK, phase);
            }
        }
    }
}

#[test]
fn a_revoked_session_fails_its_task_and_a_retry_gives_all_attempts_back() {
    let mut log = running(json!({}));
    work(&mut log, end(FIRST, "crashed"), &[]);
    work(&mut log, begin(TASK, SECOND, json!({})), &[]);
    sign(&mut log, json!({"op": "cap.revoke", "session": SECOND}), &[]);
    work(&mut log, end(SECOND, "interrupted"), &[]);
    assert_phase(&mut log, TASK, "failed");
    sign(&mut log, retry(TASK), &[]);
    work(&mut log, begin(TASK, THIRD, json!({})), &[]);
    work(&mut log, end(THIRD, "crashed"), &[]);
    assert_phase(&mut log, TASK, "open");
}

#[test]
fn a_task_has_landed_if_its_last_proposal_has() {
    for (proposes_again, ending, phase) in
        [(false, "proposed", "landed"), (true, "proposed", "open"), (true, "clean", "landed")]
    {
        let mut log = running(json!({}));
        let change = propose(&mut log, FIRST, &[]);
        integrate(&mut log, change, true);
        if proposes_again {
            propose(&mut log, FIRST, &["unknown_base"]);
        }
        work(&mut log, end(FIRST, ending), &[]);
        assert_phase(&mut log, TASK, phase);
    }
}

#[test]
fn landed_work_outlasts_the_session_that_did_it() {
    for (resumes, ending, phase) in
        [(Some(FIRST), "proposed", "landed"), (None, "proposed", "open"), (None, "clean", "landed")]
    {
        let mut log = running(json!({}));
        let change = propose(&mut log, FIRST, &[]);
        integrate(&mut log, change, true);
        work(&mut log, end(FIRST, "interrupted"), &[]);
        work(&mut log, begin(TASK, SECOND, json!({"resumes": resumes})), &[]);
        // The state forgets the first session at the end of this entry.
        log.time_ms += 14 * 24 * 60 * 60_000;
        assert_phase(&mut log, TASK, "running");
        work(&mut log, end(SECOND, ending), &[]);
        assert_phase(&mut log, TASK, phase);
    }
}

#[test]
fn a_task_follows_the_waiting_change_of_its_workspace() {
    let mut log = running(json!({}));
    propose(&mut log, FIRST, &[]);
    work(&mut log, end(FIRST, "clean"), &[]);
    sign(&mut log, with(grant(SECOND), json!({"resumes": FIRST})), &[]);
    let replacement = propose(&mut log, SECOND, &[]);
    assert_phase(&mut log, TASK, "proposed");
    integrate(&mut log, replacement, true);
    assert_phase(&mut log, TASK, "landed");
}

#[test]
fn a_change_that_comes_back_without_a_cause_fails_its_task() {
    for (message, phase) in [("smaller, please", "open"), ("", "failed")] {
        let (mut log, change) = proposed(true);
        let op = with(approve(&log, change), json!({"op": "reject", "message": message}));
        sign(&mut log, op, &[]);
        assert_phase(&mut log, TASK, phase);
    }

    let (mut log, change) = proposed(true);
    set_rule(&mut log, "", "change.propose", "true");
    let op = approve(&log, change);
    sign(&mut log, op, &["recheck_failed", "policy:rule"]);
    assert_phase(&mut log, TASK, "open");

    let (mut log, change) = proposed(false);
    sign(&mut log, json!({"op": "change.withdraw", "change": change}), &[]);
    assert_phase(&mut log, TASK, "failed");
}

#[test]
fn a_retried_change_is_followed_again_unless_its_task_was_retried() {
    let (mut log, change) = proposed(false);
    let again = json!({"op": "change.retry", "change": change});
    for phase in ["open", "failed"] {
        integrate(&mut log, change, false);
        assert_phase(&mut log, TASK, phase);
        sign(&mut log, again.clone(), &[]);
        assert_phase(&mut log, TASK, "proposed");
    }
    integrate(&mut log, change, false);
    sign(&mut log, retry(TASK), &[]);
    sign(&mut log, again, &[]);
    assert_phase(&mut log, TASK, "open");
}

#[test]
fn a_request_that_a_rule_escalates_takes_effect_under_its_own_seq() {
    let mut log = ready(json!({}));
    set_rule(&mut log, "@escalate", "session.start", "true");
    let seq = sign(&mut log, add(&[task(json!({}))]), &["policy:rule", "approvals=1"]);
    let op = approve(&log, seq);
    sign(&mut log, op, &["released"]);
    work(&mut log, begin(seq, FIRST, json!({})), &[]);
}

#[test]
fn retiring_a_worker_interrupts_its_tasks() {
    let mut log = running(json!({}));
    sign(&mut log, retire(&[]), &["empty"]);
    work(&mut log, retire(&[WORKER, 9]), &["not_yours", "no_such_worker:9"]);
    sign(&mut log, retire(&[WORKER]), &[]);
    assert_retired(&mut log, WORKER);
    assert_phase(&mut log, TASK, "open");
    ask(&mut log, agent(FIRST), suggest(), &["session_ended"]);
}

#[test]
fn the_oldest_of_more_than_a_hundred_workers_is_retired() {
    let mut log = running(json!({}));
    for _ in 0..99 {
        sign(&mut log, enroll(false), &[]);
    }
    assert_phase(&mut log, TASK, "running");
    sign(&mut log, enroll(false), &[]);
    assert_retired(&mut log, WORKER);
    assert_phase(&mut log, TASK, "open");
}

#[test]
fn a_human_who_is_disowned_takes_their_workers_their_tasks_and_all_suggestions_along() {
    for is_own in [false, true] {
        let mut log = running(json!({}));
        let [suggested, retried] = [(); 2].map(|()| {
            let seq = ask(&mut log, agent(FIRST), suggest(), &SUGGESTED);
            let op = approve(&log, seq);
            sign(&mut log, op, &["released"]);
            seq
        });
        sign(&mut log, cancel(retried, true), &[]);
        sign(&mut log, retry(retried), &[]);
        if is_own {
            set_recovery_key(&mut log);
            recover(&mut log, Key::Plain(9));
            assert_retired(&mut log, WORKER);
        } else {
            let key = Key::Plain(8).public();
            sign(&mut log, json!({"op": "human.enroll", "name": "bora", "key": key}), &[]);
            sign(&mut log, json!({"op": "human.revoke", "name": "bora"}), &[]);
        }
        assert_phase(&mut log, suggested, "cancelled");
        assert_phase(&mut log, retried, if is_own { "cancelled" } else { "open" });
        assert_phase(&mut log, TASK, if is_own { "cancelled" } else { "running" });
    }
}
