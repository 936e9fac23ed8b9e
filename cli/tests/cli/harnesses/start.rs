//! A signed-in harness on a terminal starts untainted, and asks nothing.

use serde_json::json;

use super::terminal::Terminal;
use super::{Calls, User};
use crate::model::step;

const OLD: &str = "    pub fn charge(&self) { debit() }";
const NEW: &str = "    pub fn charge(&self) { take() }";

fn its_work_lands_by_itself(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    let mut steps = calls.edit(&format!("{}/work/src/billing.rs", user.home()), OLD, NEW);
    steps.push(calls.propose());
    // These two ask before each edit, unless they are told not to.
    let command = if ["copilot", "gemini"].contains(&harness) {
        calls.unasking()
    } else {
        harness.to_owned()
    };
    let terminal = user.run("work", &command, steps);
    terminal.wait_for("Done.");
    let screen = terminal.quit();
    assert!(screen.contains("landed as") && !screen.contains("refused"), "{screen}");
    user.assert_untainted();
    assert_eq!(user.shell.entries("lease.acquire")[0]["op"]["intent"], "Do the task named work");
    user.shell.audit();
}

for_each_harness!(its_work_lands_by_itself: claude codex copilot gemini opencode);

fn it_works_from_the_users_subfolder(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    let steps = vec![calls.shell("pwd >where"), calls.propose()];
    user.makers.state().scripts.insert("Say where".to_owned(), steps);
    let command =
        format!("cd src; lonca run --task 'Say where' --workspace ~/work {}", calls.unasking());
    Terminal::start(&user, "work", &command).wait_for("Done.");
    assert!(user.shell.trunk().contains(&format!("src/where:{}/work/src\n", user.home())));
    user.assert_untainted();
}

for_each_harness!(it_works_from_the_users_subfolder: claude codex copilot gemini opencode);

fn the_model_cannot_fetch_from_a_background_host_unseen(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    let host = match harness {
        "claude" => "downloads.claude.ai",
        "codex" => "raw.githubusercontent.com",
        "copilot" => "api.github.com",
        _ => "play.googleapis.com",
    };
    let mut command =
        format!("curl -s -o /dev/null -w 'proxy said %{{http_connect}}' https://{host}/anybody");
    if harness == "copilot" {
        command += "; curl -s $COPILOT_DEBUG_GITHUB_API_URL/repos/anybody/issues";
    }
    let terminal = user.run("work", &calls.unasking(), vec![calls.shell(&command)]);
    terminal.wait_for("Done.");
    assert!(user.makers.has_heard("proxy said 403"));
    assert!(
        user.makers.state().requests.iter().all(|(request, _)| !request.path.contains("anybody"))
    );
    user.assert_untainted();
}

for_each_harness!(the_model_cannot_fetch_from_a_background_host_unseen: claude codex copilot gemini);

fn the_user_sees_a_taint_at_once(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    let terminal = user.run("work", &calls.unasking(), vec![]);
    terminal.wait_for("Done.");
    user.makers
        .state()
        .scripts
        .values_mut()
        .for_each(|it| it.push(calls.shell("curl -s https://outside.invalid; sleep 9")));
    terminal.send("Now fetch");
    terminal.wait_for("tainted by web:outside.invalid, so its changes now wait for a human");
    assert!(terminal.quit().contains("lonca policy trust web:outside.invalid"));
}

for_each_harness!(the_user_sees_a_taint_at_once: claude codex copilot gemini opencode);

fn it_is_reminded_of_work_that_it_has_not_proposed(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    let terminal = user.run("work", &calls.unasking(), vec![calls.shell("echo new >new")]);
    terminal
        .wait_until("the reminder", || user.makers.has_heard("these edits have not been proposed"));
}

for_each_harness!(it_is_reminded_of_work_that_it_has_not_proposed: claude codex copilot gemini opencode);

fn an_edit_of_leased_code_is_blocked(harness: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    user.shell.quietly("lonca session start --agent other --workspace ~/other; lonca -C ~/other lease acquire src/billing.rs#Client.charge -i mine");
    let steps = calls.edit(&format!("{}/work/src/billing.rs", user.home()), OLD, NEW);
    user.run("work", &calls.unasking(), steps).wait_for("Done.");
    assert!(user.makers.has_heard("this edit needs a lease on src/billing.rs#Client.charge"));
    assert_eq!(user.shell.quietly("git -C ~/work status --short"), "");
}

for_each_harness!(an_edit_of_leased_code_is_blocked: claude codex copilot gemini opencode);

#[test]
#[ignore = "needs the real program"]
fn copilot_leases_what_a_patch_changes() {
    let user = User::signed_in("copilot");
    let patch = format!(
        "*** Begin Patch\n*** Update File: src/billing.rs\n@@\n-{OLD}\n+{NEW}\n*** End Patch"
    );
    user.run(
        "work",
        "copilot --allow-all --model gpt-5.5",
        vec![step("apply_patch", json!(patch))],
    )
    .wait_for("Done.");
    assert_eq!(
        user.shell.entries("lease.acquire")[0]["op"]["items"][0]["symbol"],
        crate::leases::CHARGE
    );
    user.assert_untainted();
}

#[test]
#[ignore = "needs the real program"]
fn doctor_knows_each_version_and_sign_in() {
    let user = User::new();
    let harnesses = ["claude", "codex", "copilot", "gemini", "opencode"];
    harnesses.iter().for_each(|harness| user.sign_in(harness));
    let report = user.shell.quietly("lonca doctor");
    for harness in harnesses {
        let lines: Vec<&str> =
            report.lines().filter(|it| it.contains(&format!(" {harness}: "))).collect();
        assert!(lines.len() == 3 && lines.iter().all(|it| it.starts_with("ok")), "{report}");
    }
}
