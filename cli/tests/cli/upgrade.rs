//! Working on in a home that the first release wrote, with and without the upgrade.

use crate::shell::Shell;

/// Written by the programs of commit 9375f8e. `shop` is the checkout. The workspace `a` has the
/// waiting change 3, which edits `charge` and adds `opencode.json`, and two edits that it has not
/// proposed.
const HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/homes/format-1.tar.gz");
const WRITTEN_AT: &str = "/tmp/lonca-format-1";

/// The session may have run out by now, so a new one takes the workspace over.
const RESUME: &str = "lonca session end ses_4e4c5626c5d7cd3a; \
                      lonca session start --resume ses_4e4c5626c5d7cd3a";

fn released_home() -> Shell {
    let shell = Shell::in_checkout();
    let escaped = WRITTEN_AT.replace('/', r"\/");
    shell.quietly(&format!(
        r#"cd ~ && rm -rf shop && tar -xzf '{HOME}' --no-same-owner
        for file in $(grep -rl {WRITTEN_AT} .); do edit $file '{escaped}' "$(echo ~ | sed 's,/,\\/,g')"; done
        ln -sfn ~/a .lonca/workspaces/shop/.sessions/ses_*"#
    ));
    shell
}

fn formats(shell: &Shell) -> Vec<u64> {
    let log = shell.quietly("cd ~/shop && lonca log --json");
    let records = log.lines().map(|it| serde_json::from_str::<serde_json::Value>(it).unwrap());
    let mut formats: Vec<_> = records.map(|it| it["entry"]["format"].as_u64().unwrap()).collect();
    formats.dedup();
    formats
}

/// Proposes and lands the workspace's other edits, and checks that trunk has all of them.
fn land_the_rest(shell: &Shell) {
    shell.quietly(&format!("cd ~/shop; {RESUME}"));
    let change = &shell.json("cd ~/a && lonca propose -i 'give back' --auto")["seq"];
    shell.quietly(&format!("cd ~/shop && lonca approve {change} --wait && lonca pull"));
    assert_eq!(
        shell.quietly("cd ~/shop && cat src/billing.rs && ls"),
        "pub fn charge() { take() }\n\npub fn refund() { give() }\nNOTES\nopencode.json\nsrc\n"
    );
}

#[test]
fn a_released_home_goes_on_at_format_1() {
    let mut shell = released_home();
    shell.write("../new.toml", "[harnesses]\nsettings = []\n");
    shell.run(
        "
        lonca pending
        lonca policy check --config ~/new.toml
        lonca policy set --config ~/new.toml
        lonca upgrade
        lonca approve 3 --wait
        ",
    );
    land_the_rest(&shell);
    shell.matches("released_home");
    assert_eq!(formats(&shell), [1]);
}

#[test]
fn a_released_home_goes_on_through_the_upgrade() {
    let mut shell = released_home();
    let before = shell.json("lonca policy show");
    shell.run(
        "
        (cd ~/a && lonca upgrade --yes)
        lonca freeze; lonca upgrade --yes; lonca unfreeze
        lonca upgrade --yes
        lonca upgrade
        lonca approve 3 --wait
        lonca pending
        lonca approve 3 --wait
        ",
    );
    land_the_rest(&shell);
    shell.matches("released_home_upgraded");
    assert_eq!(formats(&shell), [1, 2]);
    let after = shell.json("lonca policy show");
    assert_eq!(after["policy"], before["policy"]);
    assert!(after["config"].as_str().unwrap().starts_with(before["config"].as_str().unwrap()));
}

#[test]
fn an_upgrade_waits_outside_the_log_for_the_second_human() {
    let mut shell = released_home();
    shell.quietly(
        "lonca human keygen bora
        lonca human enroll bora --key ~/.config/lonca/humans/bora.pub --as ayse
        printf 'approvals.policy_updates = 2' >~/two.toml
        lonca policy set --config ~/two.toml --as ayse",
    );
    let before = shell.json("lonca policy show");
    shell.run(
        "
        lonca upgrade --yes --as ayse 2>/dev/null
        lonca upgrade --yes --as ayse --json 2>/dev/null
        lonca upgrade --yes --keep-policy --as bora 2>/dev/null
        ",
    );
    assert_eq!(formats(&shell), [1]);
    shell.quietly("lonca daemon stop");
    shell.run("lonca upgrade --yes --as ayse\nlonca log | tail -1");
    shell.matches("upgrade_by_two");
    assert_eq!(shell.json("lonca policy show"), before);
}

#[test]
fn a_new_repository_starts_at_format_2_with_its_settings() {
    let shell = Shell::with_agents("solo", &[]);
    assert_eq!(formats(&shell), [2]);
    assert!(shell.quietly("lonca policy show").contains("\n[harnesses]\n"));
}
