//! What the state keeps for the daemon and its clients, and no decision shows.

use lonca_core::{Millis, RecentChange, RepoPath, Seq};

use crate::{perform, world};

#[test]
fn a_task_has_worked_only_while_it_ran() {
    let mut world = world(
        r#"step = [
            { name = "t", who = "ayse", op = "task.add", tasks = [{}] },
            { who = "ayse", op = "worker.enroll", worker = "w" },
            { after = "1h", who = "w", op = "task.start", task = "t", grant.agent = "a" },
            { after = "5m", who = "w", op = "task.end", task = "t", session = "a", ending = "interrupted" },
        ]"#,
    );
    let ended_ms = world.state().unwrap().time_ms();
    perform(&mut world, "after = '1h', who = 'ayse', op = 'freeze'");
    let task = world.state().unwrap().tasks().values().next().cloned().unwrap();
    assert_eq!((task.worked_ms, task.since_ms), (Millis::minutes(5), ended_ms));
}

#[test]
fn a_landed_change_may_touch_its_own_paths_and_few_others() {
    let world = world(
        r#"step = [
            { who = "ayse", op = "change.propose", write.own = "" },
            { who = "daemon", op = "change.integrate" },
        ]"#,
    );
    let state = world.state().unwrap();
    let may_touch = |paths: &[&str]| {
        let paths: Vec<RepoPath> = paths.iter().map(|it| it.parse().unwrap()).collect();
        state.recent_change(Seq::new(1)).unwrap().may_touch(RecentChange::filter_of(paths.iter()))
    };
    assert!(may_touch(&["own"]) && may_touch(&["other", "own", "own"]));
    let mistaken = (0..100).filter(|number| may_touch(&[&format!("other{number}")])).count();
    assert!(mistaken < 5, "{mistaken}");
}

#[test]
fn a_change_that_waits_is_listed_until_it_has_been_checked() {
    let mut world = world(
        r#"agents = ["a"]
        config = "verification.test = 'true'"
        step = [{ name = "x", who = "a", op = "change.propose", write.x = "", outcome = "escalate" }]"#,
    );
    let state = world.state().unwrap();
    assert!(state.unchecked().iter().eq(state.requests().keys()) && state.unchecked().len() == 1);
    perform(&mut world, "who = 'daemon', op = 'change.check', change = 'x'");
    assert!(world.state().unwrap().unchecked().is_empty());
}

#[test]
fn a_change_that_got_in_line_goes_before_later_ones_that_it_did_not_wait_for() {
    let world = world(
        r#"agents = ["a", "b"]
        config = "escalate.unobserved_sessions = false"
        step = [
            { who = "a", op = "lease.acquire", symbols = ["x#<file>"] },
            { who = "b", op = "change.propose", write.x = "" },
            { who = "a", op = "lease.release", symbols = ["x#<file>"] },
            { after = "1s", who = "a", op = "change.propose", write.y = "" },
        ]"#,
    );
    let state = world.state().unwrap();
    let due = state.changes_due(state.time_ms());
    assert_eq!(Vec::from_iter(due.iter().map(|(_, it)| it.got_in_line())), [true, false]);
}
