//! `lonca logs`, `attach` and `stop`, and what `status` says of a run that ended badly.

use crate::shell::{Shell, has_program};
use crate::work::{AGENT, shop};

/// Types `keys` into `lonca attach` once its screen shows `prompt`, and returns all that it showed.
fn attach(shell: &Shell, target: impl std::fmt::Display, prompt: &str, keys: &str) -> String {
    shell.quietly(&format!(
        ": >~/screen; {{ until grep -q '{prompt}' ~/screen; do sleep 0.1; done; printf '{keys}'
           until grep -q 'the agent' ~/screen && grep -q 'Script done' ~/screen; do sleep 0.1; done
         }} | script -qfc 'lonca attach {target}; echo Script done' ~/screen"
    ))
}

fn wait_for_line(shell: &Shell, target: impl std::fmt::Display, line: &str) {
    shell.wait_until(line, || {
        shell.try_run(&format!("lonca logs {target} | grep -x '{line}'")).0 == 0
    });
}

#[test]
fn a_user_joins_an_agents_terminal_answers_and_leaves() {
    let Some(shell) = shop().filter(|_| has_program("script")) else { return };
    let task = shell.add_task("", "echo Name?; read name; echo $name >name; echo Sure?; read yes");
    shell.quietly(&format!("lonca work {AGENT}"));
    wait_for_line(&shell, &task, "Name?");
    assert!(shell.try_run(&format!("lonca attach {task}")).1.contains("needs a terminal"));
    assert!(attach(&shell, &task, "Name?", r"Ada\r\035").contains("left the agent running"));
    wait_for_line(&shell, &task, "Sure?");
    assert!(attach(&shell, &task, "Sure?", r"\r").contains("the agent has ended"));
    shell.wait_for_task(&task, "landed");
    assert!(shell.trunk().contains("name:Ada"));
}

#[test]
fn a_stopped_task_stays_stopped_until_it_is_retried() {
    let Some(shell) = shop() else { return };
    let task = shell.add_task("", "[ -e half ] || { touch half; echo started; sleep 999; }");
    shell.quietly(&format!("lonca work {AGENT}"));
    wait_for_line(&shell, &task, "started");
    shell.quietly(&format!("lonca stop {task}"));
    assert_eq!(shell.task(&task)["cause"], "its agent was stopped by `lonca stop`: started");
    assert_eq!(shell.task(&task)["state"], "failed");
    assert_eq!(shell.try_run(&format!("lonca stop {task}")).0, 1);
    shell.quietly(&format!("lonca task retry {task}"));
    shell.wait_for_task(&task, "landed");
}

#[test]
fn the_output_of_a_run_is_followed_as_plain_text_and_stays_bounded() {
    let Some(shell) = shop() else { return };
    let script =
        r#"seq 1000000; printf "\033[31mred\033[0m\033]0;title\007 10%%\rdone\n"; sleep 999"#;
    shell.quietly(&format!("lonca run sh -c '{script}' >/dev/null 2>&1 &"));
    let session = || shell.json("lonca session list")[0]["session"].as_str().map(str::to_owned);
    shell.wait_until("it has a session", || session().is_some());
    let session = session().unwrap();
    wait_for_line(&shell, &session, "done");
    let followed =
        shell.quietly(&format!("lonca logs -f {session} & lonca stop {session} >/dev/null; wait"));
    assert!(followed.ends_with("\n999999\n1000000\ndone\n") && !followed.contains('\x1b'));
    assert!((2_000_000 * 6 / 8..4_300_000).contains(&followed.len()), "{}", followed.len());
    assert!(!shell.quietly("lonca status").contains("ended badly"));
}

#[test]
fn a_crash_and_a_time_out_of_a_run_show_with_their_reason() {
    let Some(mut shell) = shop() else { return };
    shell.run(
        "lonca run --task 'Fix the export' sh -c 'echo API error 429; exit 3' >/dev/null
        lonca run --task 'Think' --ttl 5s sleep 999 2>&1 | grep 'the agent'
        lonca status | grep -v 'agents ran\\|^  trunk\\|^  mode'
        lonca status | head -1",
    );
    shell.matches("ended_badly");
}
