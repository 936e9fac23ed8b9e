//! One sign-in for many agents and the user's own harness.

use super::{Terminal, User};

const AGENTS: usize = 20;

/// The user's own harness, outside Lonca, asks its model something.
fn ask_outside(user: &User, harness: &str, prompt: &str) {
    let command = match harness {
        "claude" => "env CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p",
        "codex" => "codex exec -c features.plugins=false",
        _ => "opencode run",
    };
    let printed = user.shell.quietly(&format!("timeout 200 {command} '{prompt}'"));
    assert!(user.makers.has_heard(prompt), "{printed}");
}

fn twenty_agents_and_the_user_stay_signed_in(harness: &str) {
    let user = User::signed_in(harness);
    let start = |number| {
        let terminal = user.run(&format!("agent{number}x"), harness, vec![]);
        terminal.wait_for("Done.");
        terminal
    };
    let agents: Vec<Terminal> = (0..AGENTS).map(start).collect();
    for round in 0..3 {
        user.makers.void_access_tokens();
        let outside = || ask_outside(&user, harness, &format!("Question {round} from outside?"));
        let inside = || {
            std::thread::scope(|scope| {
                for (number, agent) in agents.iter().enumerate() {
                    scope.spawn(move || agent.ask(&format!("Question {round}.{number}?")));
                }
            });
        };
        // The first to notice renews: all the agents at once, or the user's own harness.
        let turns: [&dyn Fn(); 2] =
            if round == 1 { [&outside, &inside] } else { [&inside, &outside] };
        turns.iter().for_each(|turn| turn());
        user.makers.assert_signed_in(&user.shell, harness);
    }
    assert!(user.makers.account(harness).renewals >= 3);
    user.assert_untainted();
}

for_each_harness!(twenty_agents_and_the_user_stay_signed_in: claude codex);

fn tokens_that_run_out_are_renewed_in_time(harness: &str) {
    let user = User::signed_in(harness);
    user.makers.sign_in(&user.shell, harness, 0);
    user.makers.state().token_seconds = 12;
    let agents = ["one", "two"].map(|name| user.run(name, harness, vec![]));
    agents.iter().for_each(|agent| agent.wait_for("Done."));
    for round in 0..3 {
        std::thread::sleep(std::time::Duration::from_secs(13));
        agents
            .iter()
            .enumerate()
            .for_each(|(number, it)| it.ask(&format!("Question {round}.{number}?")));
    }
    // With tokens that short, the user's own harness would renew before each of its requests.
    user.makers.state().token_seconds = 3600;
    let renewals = user.makers.account(harness).renewals;
    user.shell.wait_until("a longer token", || user.makers.account(harness).renewals > renewals);
    user.shell.write("../.npmrc", "offline=true");
    ask_outside(&user, harness, "Still there?");
    user.makers.assert_signed_in(&user.shell, harness);
    user.assert_untainted();
}

for_each_harness!(tokens_that_run_out_are_renewed_in_time: claude codex opencode);

fn an_agent_killed_during_a_renewal_signs_nobody_out(harness: &str) {
    let user = User::signed_in(harness);
    let run = format!("sh -c 'echo $$ >~/pid; exec lonca run --task Start {harness}'");
    let terminal = Terminal::start(&user, "work", &run);
    terminal.wait_for("Done.");
    user.makers.state().is_stalling = true;
    user.makers.void_access_tokens();
    terminal.send("Go on");
    terminal
        .wait_until("the refresh token to be spent", || user.makers.account(harness).renewals == 1);
    user.shell.quietly("kill -9 $(cat ~/pid)");
    drop(terminal);
    user.makers.state().is_stalling = false;
    user.makers.assert_signed_in(&user.shell, harness);
    ask_outside(&user, harness, "Still there?");
    assert_eq!(user.makers.account(harness).reuses, 0);
}

for_each_harness!(an_agent_killed_during_a_renewal_signs_nobody_out: claude codex);
