//! Sharing a sign-in, with shell scripts as the harnesses. `harnesses/sign_in.rs` has the real ones.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use crate::makers::{Makers, sign_in_file, token_host};
use crate::shell::{Shell, has_program, has_sandbox};

fn signed_in(harness: &str, seconds: u64) -> Option<(Shell, Makers)> {
    (has_sandbox() && has_program("curl")).then_some(())?;
    let (mut shell, makers) = (Shell::with_agents("cooperative", &[]), Makers::start(0));
    makers.introduce(&mut shell);
    makers.sign_in(&shell, harness, seconds);
    shell.install_harness(harness);
    Some((shell, makers))
}

/// A script that prints how many renewals the sandbox's access token has behind it.
fn show_token(harness: &str) -> String {
    format!("grep -o 'renewal[0-9]*' ~/{} | head -1", sign_in_file(harness))
}

#[test]
fn agents_that_start_with_an_expired_token_renew_it_once() {
    for harness in ["claude", "codex", "opencode"] {
        let Some((shell, makers)) = signed_in(harness, 0) else { return };
        let script = format!(
            "{}; grep -c refresh-[0-9] ~/{}; true",
            show_token(harness),
            sign_in_file(harness)
        );
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(shell.as_harness(harness, &script), "renewal1\n0\n"));
            }
        });
        assert_eq!(makers.account(harness).renewals, 1);
        makers.assert_signed_in(&shell, harness);
        let saved = shell.path(&format!("../{}", sign_in_file(harness))).metadata().unwrap();
        assert_eq!(saved.permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_harness_that_reaches_for_the_token_host_finds_a_new_token_in_its_file() {
    let Some((shell, makers)) = signed_in("claude", 3600) else { return };
    let ask = format!(
        "curl -so /dev/null -w '%{{http_connect}}\\n' https://{}/v1/oauth/token",
        token_host("claude")
    );
    let printed = shell.as_harness("claude", &format!("{0}; {ask}; {0}", show_token("claude")));
    assert_eq!(printed, "renewal0\n403\nrenewal1\n");
    makers.assert_signed_in(&shell, "claude");
    assert_eq!(shell.entries("session.taint").len(), 0);
}

#[test]
fn a_sandbox_follows_the_users_file_and_never_writes_it() {
    let Some((shell, _makers)) = signed_in("codex", 3600) else { return };
    shell.write("../.codex/config.toml", "model = 'mine'\n");
    let script = "echo spoilt | tee ~/.codex/auth.json ~/.codex/config.toml >~/.codex/hooks.json; touch ready
                  until grep -q renewal7 ~/.codex/auth.json; do sleep 0.05; done; touch seen
                  while [ -e ~/.codex/auth.json ]; do sleep 0.05; done";
    let users = shell.quietly("cat ~/.codex/auth.json");
    std::thread::scope(|scope| {
        scope.spawn(|| shell.as_harness("--workspace ~/work codex", script));
        shell.wait_until("it has written", || shell.path("../work/ready").exists());
        assert_eq!(
            shell.quietly("cd ~/.codex; cat config.toml auth.json; ls"),
            format!("model = 'mine'\n{users}auth.json\nconfig.toml\n")
        );
        shell.quietly("cd ~/.codex; sed s/renewal0/renewal7/g auth.json >new; mv new auth.json");
        shell.wait_until("it has the new token", || shell.path("../work/seen").exists());
        shell.quietly("rm ~/.codex/auth.json");
    });
}

#[test]
fn a_renewal_outlives_the_run_that_is_killed_in_it() {
    let Some((shell, makers)) = signed_in("claude", 0) else { return };
    makers.state().is_stalling = true;
    let mut run =
        shell.command("exec lonca run claude >/dev/null 2>&1").process_group(0).spawn().unwrap();
    shell.wait_until("the token is spent", || makers.account("claude").renewals == 1);
    let group = rustix::process::Pid::from_child(&run);
    rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    run.wait().unwrap();
    makers.state().is_stalling = false;
    makers.assert_signed_in(&shell, "claude");
    shell.wait_until("the locks are given back", || {
        !shell.path("../.claude/.oauth_refresh.lock").exists()
    });
}

#[test]
fn it_waits_for_the_users_own_harness_and_takes_that_ones_token() {
    for harness in ["claude", "codex"] {
        let Some((shell, makers)) = signed_in(harness, 0) else { return };
        let folder_lock = shell.path("../.claude/.oauth_refresh.lock");
        fs::create_dir_all(&folder_lock).unwrap();
        shell.write("../.codex/auth.lock", "");
        let file_lock = File::open(shell.path("../.codex/auth.lock")).unwrap();
        file_lock.lock().unwrap();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| shell.as_harness(harness, &show_token(harness)));
            let folder = File::open(shell.path(&format!("../.{harness}"))).unwrap();
            shell.wait_until("a renewal waits", || {
                folder.try_lock().map(|()| folder.unlock().unwrap()).is_err()
            });
            makers.sign_in(&shell, harness, 3600);
            fs::remove_dir(&folder_lock).and_then(|()| file_lock.unlock()).unwrap();
            assert_eq!(run.join().unwrap(), "renewal0\n");
        });
        assert_eq!(makers.state().requests.len(), 0);
    }
}

#[test]
fn a_lock_that_a_dead_harness_left_is_taken_over() {
    let Some((shell, _makers)) = signed_in("claude", 0) else { return };
    shell.quietly(
        "mkdir ~/.claude/.oauth_refresh.lock; touch -t 202001010000 ~/.claude/.oauth_refresh.lock",
    );
    assert_eq!(shell.as_harness("claude", &show_token("claude")), "renewal1\n");
}

#[test]
fn a_sign_in_that_is_gone_is_reported_once_and_left_as_it_is() {
    let Some((shell, makers)) = signed_in("codex", 0) else { return };
    let before = shell.quietly("cd ~/.codex; edit auth.json refresh-0 refresh-9; cat auth.json");
    shell.as_harness("codex", "for _ in 1 2 3; do curl -s https://auth.openai.com; done; true");
    assert_eq!(shell.quietly("grep -c 'Sign in again outside Lonca' ~/said"), "1\n");
    assert_eq!(
        (makers.account("codex").reuses, shell.quietly("cat ~/.codex/auth.json")),
        (1, before)
    );
}

#[test]
fn copilots_relay_fetches_its_own_addresses_and_no_other() {
    let Some((shell, makers)) = signed_in("copilot", 3600) else { return };
    let script = "for path in copilot_internal/user repos/a/b copilot_internal/user/../../repos/a/b; do
                      curl -so /dev/null -w '%{http_code} ' --path-as-is $COPILOT_DEBUG_GITHUB_API_URL/$path
                  done; curl -sw '%{http_connect}' https://api.github.com/repos/a/b; true";
    assert_eq!(shell.as_harness("copilot", script), "200 403 403 403");
    assert_eq!((makers.state().requests.len(), shell.entries("session.taint").len()), (1, 0));
}
