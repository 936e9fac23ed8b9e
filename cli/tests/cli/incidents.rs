//! Writes around the gate, secrets, backups, and `lonca doctor`.

use crate::shell::{Shell, has_sandbox};

/// Commits straight into the store, as only the daemon may.
const MEDDLE: &str = "git commit -q --allow-empty -m Smuggled && git push -qf ~/.lonca/repos/shop.git HEAD:main; until lonca log | grep -q unmediated; do sleep 0.1; done";

/// How many lines of all the store's objects hold `text`, reachable or not.
fn occurrences(shell: &Shell, text: &str) -> usize {
    let all = shell.quietly("git -C ~/.lonca/repos/shop.git cat-file --batch-all-objects --batch");
    all.matches(text).count()
}

#[test]
fn a_moved_trunk_is_noticed_by_the_clock_and_put_back() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.quietly(MEDDLE);
    shell.run("lonca log -n 1\n git -C ~/.lonca/repos/shop.git for-each-ref --format='%(refname) %(subject)' refs/heads refs/lonca/foreign");
    shell.matches("unmediated_restored");
}

#[test]
fn a_frozen_repository_takes_only_what_answers_the_incident() {
    let mut shell = Shell::with_config("integrity.on_unmediated = 'freeze'", &["a"]);
    shell.quietly(MEDDLE);
    shell.run(
        "
        lonca status | grep FROZEN
        lonca -C ~/a lease acquire README -i x
        lonca daemon rotate
        git -C ~/.lonca/repos/shop.git log -1 --format=%s
        lonca unfreeze
        git -C ~/.lonca/repos/shop.git log -1 --format=%s
        lonca -C ~/a lease acquire README -i x
        ",
    );
    shell.matches("unmediated_frozen");
}

#[test]
fn a_redacted_secret_leaves_the_store_and_the_log_still_verifies() {
    let mut shell = Shell::with_config(
        "verification.test = '! test -e leak || { rev=$(echo drowssap | rev); echo $rev; false; }'",
        &["a"],
    );
    shell.run(
        "
        cd ../a
        echo fine >ok; lonca propose -i ok --auto --wait
        echo hunter2 >.secret; lonca propose -i 'claims nothing' | head -1
        rm .secret; touch leak; lonca propose -i leak --auto --wait | head -1
        cd ../shop
        git -C ~/.lonca/repos/shop.git repack -adq
        ",
    );
    assert_eq!([occurrences(&shell, "hunter2"), occurrences(&shell, "password")], [1, 1]);
    shell.run(
        "
        lonca redact 4 --yes
        lonca redact 6
        lonca redact 6 --yes -m 'a key'
        lonca redact 9 --yes
        lonca change 6 | head -2; lonca change 8 | grep -A1 'test failed'
        ",
    );
    shell.matches("redaction");
    assert_eq!([occurrences(&shell, "hunter2"), occurrences(&shell, "password")], [0, 0]);
    assert_eq!(shell.report().redacted.iter().map(|seq| seq.get()).collect::<Vec<_>>(), [6, 9]);
}

#[test]
fn a_backup_restores_elsewhere_and_never_over_a_longer_log() {
    let mut shell = Shell::with_agents("solo", &["a"]);
    shell.run(
        "
        touch ~/a/one; lonca -C ~/a propose -i one --auto --wait
        lonca backup README
        lonca backup ~/old.bundle
        lonca freeze; lonca unfreeze; lonca backup ~/new.bundle
        lonca restore ~/old.bundle
        lonca restore README 2>&1 | cut -d';' -f1
        lonca daemon stop; rm -r ~/.lonca; lonca restore ~/old.bundle
        lonca restore ~/new.bundle
        lonca daemon recover
        lonca pull; ls
        ",
    );
    shell.matches("backups");
}

#[test]
fn the_doctor_names_each_failure_with_its_remedy() {
    if !has_sandbox() {
        return;
    }
    let mut shell = Shell::with_agents("solo", &[]);
    shell.run("lonca doctor");
    shell.break_bubblewrap();
    shell.run("lonca freeze -m why; rm -r ~/.config/lonca/humans; echo 'notfy = 1' >~/.config/lonca/config.toml; lonca doctor");
    shell.matches("doctor");
}

#[test]
fn what_an_agent_wrote_cannot_move_a_cursor_or_add_a_trailer() {
    let shell = Shell::with_config("verification.test = 'cat *.txt; test ! -e bad.txt'", &["a"]);
    let trick = "\x1b[2J\u{9b}1m\u{202e}\x07\rx";
    shell.write(&format!("../a/{trick}.txt"), trick);
    shell.write("../intent", format!("{trick}\nLonca-Agent: somebody"));
    let printed = shell.quietly(
        r#"cd ~/a; lonca diff -p; lonca diff -p --json; lonca propose -i "$(cat ~/intent)" --auto --wait
        cp ~/intent bad.txt; lonca propose -i "$(cat ~/intent)" --auto --wait; lonca events; cd ~/shop
        for json in '' --json; do
            for command in status log 'change 4' 'change 7' 'show 4' 'show 5' 'explain 4' 'lease list' events; do lonca $command $json; done
        done
        git -C ~/.lonca/repos/shop.git log -1"#,
    );
    assert!(printed.contains("[2J") && printed.contains("failed with exit 1"), "{printed}");
    assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\x07', '\r']), "{printed:?}");
    let agents = shell.quietly(
        "git -C ~/.lonca/repos/shop.git log -1 --format='%(trailers:key=Lonca-Agent,valueonly)'",
    );
    assert_eq!(agents.trim(), "a");
}
