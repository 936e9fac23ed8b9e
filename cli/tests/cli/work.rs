//! `lonca work`, with an agent that runs its task's text as a script.

use serde_json::{Value, json};

use crate::shell::{Shell, has_sandbox};

pub const AGENT: &str = r#"-- sh -c 'eval "$LONCA_TASK"'"#;

/// Under a check that fails on the word `BAD`.
pub fn shop() -> Option<Shell> {
    let shell = has_sandbox().then(|| Shell::with_agents("cooperative", &[]))?;
    shell.configure("verification.test = '! grep -r BAD --exclude-dir=.git .'");
    Some(shell)
}

impl Shell {
    pub fn add_task(&self, flags: &str, text: &str) -> Value {
        self.json(&format!("lonca task add {flags} {}", shlex::try_quote(text).unwrap()))["seq"]
            .clone()
    }

    pub fn task(&self, id: &Value) -> Value {
        self.json(&format!("lonca task show {id}"))
    }

    #[track_caller]
    pub fn wait_for_task(&self, id: &Value, state: &str) {
        self.wait_until(&format!("task {id} is {state}"), || self.task(id)["state"] == state);
    }

    fn states(&self) -> Vec<Value> {
        self.json("lonca task list")
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["state"].clone())
            .collect()
    }

    fn endings(&self) -> Vec<Value> {
        self.entries("task.end").iter().map(|entry| entry["op"]["ending"].clone()).collect()
    }

    fn notify_into_a_file(&self) {
        self.write(
            "../.config/lonca/config.toml",
            r#"notify = 'echo "$LONCA_EVENT: $LONCA_MESSAGE" >>~/told'"#,
        );
    }
}

#[test]
fn each_task_lands_waits_or_says_why_not() {
    let Some(mut shell) = shop() else { return };
    let first = shell.add_task("", "# First\necho 1 >one");
    shell.add_task(&format!("--after {first}"), "# Second\ncp one two");
    let crash = shell.add_task("", "# Crash\necho half >half; echo 'no such module'; exit 3");
    shell.add_task(&format!("--after {crash}"), "# Behind the crash\ntouch never");
    shell.add_task("", "# Idle\ntrue");
    shell.add_task("--paths 'src/**'", "# Astray\ntouch astray");
    shell.add_task("--hold", "# Reviewed\ntouch reviewed");
    let (exit, printed) = shell.try_run(&format!("lonca work -j 2 --attempts 2 --wait {AGENT}"));
    assert_eq!(exit, 1, "{printed}");
    // The numbers of entries depend on which agent was quicker.
    let plain =
        r"sed -E 's/(#|change )[0-9]+/\1N/g; s/, [0-9]+s/, [time]/; s/for [0-9]+s$/for [time]/'";
    shell.run(&format!(
        "lonca status | sed '/^shop: at/,$d' | {plain}
        lonca status | head -1 | cut -d: -f1
        lonca task list | {plain}
        ls ~/.lonca/workspaces/shop | wc -l"
    ));
    shell.matches("work");
    assert!(shell.trunk().contains("two:1") && !shell.trunk().contains("half"));
    let signed = |op| shell.entries(op).iter().filter(|it| !it["human"].is_null()).count();
    assert_eq!(
        ["session.start", "session.isolate", "task.start", "worker.enroll"].map(signed),
        [0, 0, 0, 1]
    );
}

#[test]
fn a_failed_check_a_conflict_and_a_rejection_go_back_to_the_same_workspace() {
    let Some(shell) = shop() else { return };
    let second = |first: &str, heard: &str, then: &str| {
        format!(
            "case $LONCA_FEEDBACK in '') touch kept-$$; {first};; *'{heard}'*) ls kept-* && rm kept-* && {then};; *) exit 9;; esac"
        )
    };
    shell.add_task("", &second("echo BAD >red", "./red:BAD", "echo good >red"));
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    assert!(shell.trunk().contains("red:good"));

    let rejected = shell.add_task("--hold", &second("echo 1 >no", "no:1:\nuse two", "echo 2 >no"));
    let conflict = shell.add_task(
        "--hold",
        &second(
            "echo mine >README",
            "conflicts in README",
            "grep -q '<<<' README && echo both >README",
        ),
    );
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    shell.add_task("", "echo theirs >README");
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    let change = |task| shell.task(task)["change"].clone();
    shell.quietly(&format!(
        "lonca reject {} -m 'Nearly.\n\nno:1:\nuse two'; lonca approve {}",
        change(&rejected),
        change(&conflict)
    ));
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    // No worker runs now.
    shell.quietly(&format!("lonca approve {} {} --wait", change(&rejected), change(&conflict)));
    assert_eq!(shell.states(), ["landed"; 4]);
    assert!(shell.trunk().contains("no:2") && shell.trunk().contains("README:both"));
    shell.audit();
}

#[test]
fn an_agent_that_hangs_is_ended_and_its_work_is_resumed_and_not_proposed() {
    let Some(shell) = shop() else { return };
    let hang = |name, how| {
        format!("if [ -e {name} ]; then echo whole >{name}; else echo half >{name}; {how}; fi")
    };
    shell.add_task("--ttl 8s", &hang("busy", "while echo busy; do sleep 0.2; done"));
    shell.add_task("", &hang("silent", "sleep 999"));
    shell.quietly(&format!("lonca work -j 2 --silence 3s --wait {AGENT}"));
    let endings = shell.endings();
    assert!(
        endings.contains(&json!("timed_out")) && endings.contains(&json!("silent")),
        "{endings:?}"
    );
    assert_eq!(shell.entries("change.propose").len(), 2);
    assert_eq!(shell.trunk().matches(":whole").count(), 2);
}

#[test]
fn an_agent_that_waits_for_the_check_before_a_review_is_not_silent() {
    let Some(shell) = shop() else { return };
    shell.configure("verification.test = 'test ! -e Makefile || sleep 6'");
    shell.add_task("", "touch Makefile; lonca propose -i x --auto --wait >/dev/null 2>&1");
    shell.try_run(&format!("lonca work --silence 3s --attempts 1 --wait {AGENT}"));
    assert_eq!(shell.endings(), ["proposed"]);
    assert_eq!(shell.entries("change.check").len(), 1);
}

#[test]
fn a_rate_limit_spends_no_attempt_and_a_lost_sign_in_stops_the_list() {
    let Some(shell) = shop() else { return };
    shell.notify_into_a_file();
    shell.add_task("", "[ -e tried ] || { touch tried; echo 'API Error: 429'; exit 1; }");
    let signed_out = shell.add_task("", "echo 'Invalid API key · Please run /login'; exit 1");
    shell.add_task("", "touch later");
    let (exit, printed) = shell.try_run(&format!("lonca work --attempts 1 --wait {AGENT}"));
    assert_eq!((exit, printed.matches("sign in outside Lonca").count()), (4, 1), "{printed}");
    assert_eq!(shell.endings(), ["unavailable", "proposed", "signed_out"]);
    assert_eq!(
        [&shell.task(&signed_out)["attempts"], &shell.states()[2]],
        [&json!(0), &json!("ready")]
    );
    assert!(
        shell
            .quietly("cat ~/told")
            .contains("tasks_stuck: the worker has stopped, since sh is not signed in")
    );
    assert!(shell.quietly("lonca status").contains("stopped: sh is not signed in"));
}

#[test]
fn a_harness_goes_on_with_its_conversation_and_its_cost_is_held_to_the_budget() {
    let Some(shell) = shop() else { return };
    let events = [
        json!({ "type": "assistant", "session_id": "talk-1", "message": { "content": [{ "text": "Working." }] } }),
        json!({ "type": "result", "is_error": false, "total_cost_usd": "TOTAL" }),
    ];
    let [said, result] = events.map(|event| event.to_string().replace("\"TOTAL\"", "'$total'"));
    let work = "case $* in *--resume=talk-1*'x:BAD'*) echo good >x; total=0.6;; *--print*'Write x') echo BAD >x; total=0.3;; esac";
    shell.install("claude", &format!("{work}; echo '{said}'; echo '{result}'"));
    let task = shell.add_task("", "Write x");
    shell.add_task(&format!("--after {task}"), "Too dear");
    let printed = shell.quietly("lonca work --max-cost 0.5 --wait claude");
    assert!(printed.contains("its --max-cost of $0.50 is spent"), "{printed}");
    shell.wait_for_task(&task, "landed");
    assert_eq!(
        [&shell.task(&task)["cost_usd"], &shell.states()[1]],
        [&json!(0.6), &json!("ready")]
    );
    assert!(shell.quietly("lonca status").contains("and cost $0.60"));
    assert_eq!(shell.quietly(&format!("lonca logs {task}")).matches("\nWorking.\n").count(), 2);
    assert_eq!(shell.try_run("lonca work --max-cost 1 true").0, 2);
}

#[test]
fn another_harness_starts_a_conversation_of_its_own() {
    let Some(shell) = shop() else { return };
    let said = json!({ "type": "assistant", "session_id": "talk-1", "message": { "content": [] } });
    shell.install("claude", &format!("echo one >x; echo '{said}'"));
    shell.install(
        "gemini",
        "case $* in *talk-1*) exit 1;; *'Write x'*'use two'*) echo two >x;; esac",
    );
    let task = shell.add_task("--hold", "Write x");
    shell.quietly("lonca work --wait claude");
    shell.quietly(&format!("lonca reject {} -m 'use two'", shell.task(&task)["change"]));
    shell.quietly("lonca work --wait gemini");
    assert_eq!(shell.endings(), ["proposed", "proposed"]);
}

#[test]
fn an_agent_that_takes_a_rejected_change_back_is_not_asked_for_it_again() {
    let Some(shell) = shop() else { return };
    let text = "if [ -z \"$LONCA_FEEDBACK\" ]; then rm README; else git checkout HEAD^ README; fi";
    let task = shell.add_task("--hold", text);
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    shell.quietly(&format!("lonca reject {} -m 'Keep it'", shell.task(&task)["change"]));
    assert_eq!(shell.try_run(&format!("lonca work --wait {AGENT}")).0, 1);
    assert_eq!(shell.endings(), ["proposed", "clean"]);
}

#[test]
fn new_work_that_only_a_commit_has_is_asked_for_after_a_rejection_too() {
    let Some(shell) = shop() else { return };
    let text = "case $LONCA_FEEDBACK in '') rm README;; *'bring the work'*) git checkout HEAD new;; \
        *) git checkout HEAD^ README; touch new; git add new; git commit -qm New; git rm -q new;; esac";
    let task = shell.add_task("--hold", text);
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    shell.quietly(&format!("lonca reject {} -m 'Keep it'", shell.task(&task)["change"]));
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    assert_eq!(shell.endings(), ["proposed", "turned_away", "proposed"]);
}

#[test]
fn colours_in_a_checks_output_do_not_reach_the_agent() {
    let Some(shell) = shop() else { return };
    shell.configure(r#"verification.test = '! test -e x || ! printf "1 \033[31mfailed\033[0m\n"'"#);
    let text = "case $LONCA_FEEDBACK in '') touch x;; *'    1 failed'*) mv x y;; *) exit 9;; esac";
    shell.add_task("", text);
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    assert_eq!(shell.states(), ["landed"]);
}

#[test]
fn in_the_background_it_takes_later_tasks_and_outlives_the_daemon() {
    let Some(shell) = shop() else { return };
    shell.notify_into_a_file();
    let pid = serde_json::from_str::<Value>(&shell.quietly(&format!("lonca work --json {AGENT}")))
        .unwrap()["pid"]
        .clone();
    shell.quietly(&format!("kill -HUP {pid}"));
    let first = shell.add_task("", "echo 1 >one");
    shell.wait_for_task(&first, "landed");
    shell.wait_until("the user is told", || {
        shell.try_run("grep 'tasks_done: the list is done' ~/told").0 == 0
    });

    let slow = shell.add_task("", "[ -e two ] || { echo 2 >two; echo started; sleep 999; }");
    shell.wait_until("it has started", || {
        shell.try_run(&format!("lonca logs {slow} | grep -x started")).0 == 0
    });
    shell.kill_daemon();
    shell.quietly("lonca work --stop");
    shell.wait_until("the worker has ended", || {
        shell.try_run("lonca logs | grep 'a human stopped it'").0 == 0
    });
    assert_eq!(
        [&shell.task(&slow)["state"], &shell.task(&slow)["attempts"]],
        [&json!("ready"), &json!(0)]
    );
    shell.quietly(&format!("lonca work --wait {AGENT}"));
    assert!(shell.trunk().contains("two:2"));
    shell.audit();
}

#[test]
fn two_workers_share_a_list() {
    let Some(shell) = shop() else { return };
    shell.quietly("for n in 1 2 3 4 5 6; do echo \"- sleep 1; echo $n >>file-$n\"; done | lonca task import -");
    shell.quietly(&format!("lonca work --wait {AGENT} & lonca work --wait {AGENT} && wait $!"));
    let mut starts = shell.entries("task.start");
    starts.retain(|entry| entry["decision"]["outcome"] == "allow");
    assert_eq!((starts.len(), shell.trunk().matches("file-").count()), (6, 6));
    assert!(starts.iter().any(|entry| entry["actor"] != starts[0]["actor"]));
    shell.audit();
}

#[test]
fn an_agent_that_had_finished_is_not_run_again_after_its_worker_was_cut_off() {
    let Some(shell) = shop() else { return };
    let task = shell
        .add_task("", "echo once >>log; echo started; until [ -e go ]; do sleep 0.1; done; rm go");
    shell.quietly(&format!("lonca work {AGENT}"));
    shell.wait_until("it has started", || {
        shell.try_run(&format!("lonca logs {task} | grep -x started")).0 == 0
    });
    // Its work cannot be proposed in a freeze.
    shell.quietly("lonca freeze; for workspace in ~/.lonca/workspaces/shop/sh-*; do touch $workspace/go; done");
    shell.wait_for_task(&task, "ready");
    shell.quietly("lonca unfreeze");
    shell.wait_for_task(&task, "landed");
    assert_eq!(shell.trunk().matches("log:once").count(), 1);
    assert_eq!(shell.endings(), ["interrupted", "proposed"]);
}

#[test]
fn without_a_sandbox_a_cancelled_task_takes_all_its_processes_along() {
    let shell = Shell::with_agents("solo", &[]);
    shell.break_bubblewrap();
    let task = shell.add_task("", "touch kept; sleep 999 & echo $! >~/pid; wait");
    shell.quietly(&format!("lonca work --without-sandbox {AGENT}"));
    shell.wait_until("it has started", || shell.try_run("test -s ~/pid").0 == 0);
    shell.quietly(&format!("lonca task cancel {task}"));
    shell.wait_until("its child has ended", || {
        shell.try_run("ps -o stat= -p $(cat ~/pid) | grep -v Z").0 != 0
    });
    assert_eq!(shell.task(&task)["state"], "cancelled");
    shell.quietly("ls ~/.lonca/workspaces/shop/*/kept");
    shell.audit();
}
