//! Under `lonca work`, with no flag of the user's.

use super::Calls;
use super::headless::scripted;
use crate::model::{Model, step};
use crate::shell::Shell;

const TASK: &str = "Write the answer";

fn work(shell: &Shell, model: &Model, harness: &str) -> (i32, String) {
    let variables = scripted(shell, model);
    shell.try_run(&format!(
        "{variables}; export GEMINI_MODEL=gemini-2.5-flash; timeout 400 lonca work --wait {harness}"
    ))
}

/// The model writes a wrong answer, and mends it only in the conversation in which it hears why.
fn finishes_a_task_at_its_second_attempt(harness: &'static str) {
    let shell = Shell::with_config("verification.test = '! grep -s wrong answer'", &[]);
    let write = move |word: &str| match (harness, format!("echo {word} >answer")) {
        ("codex", command) => step("exec_command", serde_json::json!({ "cmd": command })),
        (_, command) => Calls(harness).shell(&command),
    };
    let model = Model::answering(move |request| {
        let steps = [write("wrong"), write("right")];
        let count = 1 + usize::from(request.body.contains("check_failed:test"));
        crate::model::answer(request, &steps[..count])
    });
    let task = shell.add_task("", TASK);
    let (exit, printed) = work(&shell, &model, harness);
    let logs = shell.quietly(&format!("lonca logs {task}"));
    println!("{printed}\n{logs}\n{}", shell.task(&task));
    assert_eq!((exit, &shell.task(&task)["attempts"]), (0, &1.into()));
    assert!(shell.trunk().contains("answer:right"));
    assert!(logs.contains("echo wrong") && logs.contains("Done.") && !logs.contains(r#"{"type""#));
    assert_eq!(
        shell.task(&task)["cost_usd"].is_number(),
        ["claude", "opencode"].contains(&harness)
    );
    // Both runs have as many turns, so the second must not count the first again.
    let costs = Vec::from_iter(shell.entries("task.end").iter().map(|it| it["op"]["cost"].clone()));
    assert_eq!(costs[0], costs[1]);
    shell.audit();
}

for_each_harness!(finishes_a_task_at_its_second_attempt: claude codex copilot gemini opencode);

/// The model refuses with `status` until Lonca has seen one run end.
fn first_ending(harness: &str, status: u16, kind: &'static str) -> serde_json::Value {
    let shell = Shell::with_agents("cooperative", &[]);
    let error = serde_json::json!({ "type": "error", "error": { "type": kind, "message": "No." } });
    let model = Model::answering(move |request| {
        let refusal = crate::model::response(status, error.clone());
        (request.method == "POST")
            .then(|| refusal.replacen("\r\n", "\r\nRetry-After: 0\r\nx-should-retry: false\r\n", 1))
    });
    let task = shell.add_task("", TASK);
    let variables = scripted(&shell, &model);
    shell.quietly(&format!(
        "{variables}; export GEMINI_MODEL=gemini-2.5-flash; lonca work {harness}"
    ));
    let ended =
        "for i in $(seq 400); do lonca log --op task.end | grep -q . && break; sleep 1; done";
    println!("{}", shell.quietly(&format!("{ended}; lonca logs {task}")));
    shell.entries("task.end")[0]["op"]["ending"].clone()
}

fn tells_a_rate_limit_from_a_lost_sign_in(harness: &str) {
    assert_eq!(first_ending(harness, 401, "authentication_error"), "signed_out");
    assert_eq!(first_ending(harness, 429, "rate_limit_error"), "unavailable");
}

for_each_harness!(tells_a_rate_limit_from_a_lost_sign_in: claude codex);
