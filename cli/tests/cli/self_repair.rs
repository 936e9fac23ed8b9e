//! Parts of a running daemon's home, or its program, are deleted or replaced.

use crate::shell::{Shell, has_sandbox};

fn lands(shell: &Shell, agent: &str, file: &str) {
    shell.quietly(&format!("cd ~/{agent}; echo {file} >{file}; lonca propose -i x --auto --wait"));
    assert!(shell.trunk().contains(file));
}

fn wait_for_the_end_of(shell: &Shell, process: u32) {
    // Nobody may be there to reap it.
    let state = || shell.try_run(&format!("ps -o stat= -p {process}")).1;
    shell.wait_until("the old daemon has ended", || {
        matches!(state().trim().chars().next(), None | Some('Z'))
    });
}

#[test]
fn without_its_socket_or_its_lock_a_daemon_makes_way_for_the_next() {
    let shell = Shell::with_agents("solo", &["a"]);
    let harms = [
        "rm lonca.sock",
        "rm daemon.lock",
        "rm lonca.sock daemon.lock",
        "touch new; mv new daemon.lock",
    ];
    for (number, harm) in harms.iter().enumerate() {
        let old = shell.daemon();
        shell.quietly(&format!("cd ~/.lonca; {harm}"));
        lands(&shell, "a", &format!("file{number}"));
        wait_for_the_end_of(&shell, old);
    }
    assert!(
        shell.quietly("cat ~/.lonca/daemon.log").contains("daemon.lock was deleted or replaced")
    );
    assert_eq!(shell.entries("ref.unmediated").len(), 0);
    shell.audit();
}

#[test]
fn without_its_other_folders_it_goes_on() {
    let shell = Shell::with_config("verification.test = 'true'", &["a"]);
    let first = shell.daemon();
    for (number, harm) in
        ["rm -r tmp", "rm -r tmp; touch tmp", "rm -r snapshots", "rm -r checks/shop/*/"]
            .iter()
            .enumerate()
    {
        shell.quietly(&format!("cd ~/.lonca; {harm}"));
        lands(&shell, "a", &format!("file{number}"));
    }
    assert_eq!(shell.daemon(), first);
    shell.quietly("lonca daemon stop");
    lands(&shell, "a", "later");
    shell.audit();
}

#[test]
fn it_writes_nothing_into_a_store_that_is_not_its_own() {
    for (harm, ends) in
        [("rm -r ~/.lonca", true), ("mv ~/.lonca ~/old", true), ("rm -r ~/.lonca/repos", false)]
    {
        let shell = Shell::with_agents("solo", &["a"]);
        shell.quietly("lonca -C ~/a lease acquire README -i x");
        let old = shell.daemon();
        shell.quietly(&format!(
            "{harm}; lonca init --profile solo; lonca session start --agent b --workspace ~/b"
        ));
        if ends {
            wait_for_the_end_of(&shell, old);
        }
        lands(&shell, "b", "anew");
        shell.quietly("lonca daemon stop");
        lands(&shell, "b", "again");
        assert_eq!(
            [shell.entries("ref.unmediated").len(), shell.entries("session.start").len()],
            [0, 1],
            "{harm}"
        );
        shell.audit();
    }
}

#[test]
fn a_store_that_is_put_in_its_place_is_read_anew() {
    let shell = Shell::with_agents("solo", &["a"]);
    lands(&shell, "a", "before");
    shell
        .quietly("cd ~/.lonca/repos; cp -r shop.git ~/copy; mv shop.git ~/old; mv ~/copy shop.git");
    lands(&shell, "a", "after");
    assert!(!shell.quietly("git --git-dir ~/old ls-tree main").contains("after"));
    shell.audit();
}

#[test]
fn replacing_the_program_under_a_running_agent_loses_nothing() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::in_checkout();
    let replace = format!(
        "mkdir -p ~/bin; cp {} ~/bin/new; mv ~/bin/new ~/bin/lonca",
        env!("CARGO_BIN_EXE_lonca")
    );
    shell.quietly(&format!("{replace}; lonca init --profile solo"));
    shell.configure("verification = { prepare = 'true', test = 'true' }");
    // The old daemon lands the first change, and starts its first parser only then.
    let agent =
        "for it in one two; do touch .git/at-$it; until [ -e .git/go-$it ]; do sleep 0.05; done
        echo $it >$it; lonca propose -i $it --auto --wait || exit; done";
    shell.quietly(&format!(
        "lonca run --workspace ~/w -- sh -c '{agent}' & run=$!
        at() {{ until git=$(dirname $(find ~/w ~/.lonca -name at-$1 | grep .) 2>/dev/null); do kill -0 $run || exit; sleep 0.05; done; }}
        at one; {replace}; touch $git/go-one
        at two; lonca daemon stop; touch $git/go-two
        wait $run"
    ));
    assert!(shell.trunk().contains("one:one") && shell.trunk().contains("two:two"));
    shell.audit();
}

#[test]
fn the_doctor_advises_a_restore_only_for_a_damaged_store() {
    let shell = Shell::with_agents("solo", &["a"]);
    lands(&shell, "a", "file");
    let doctor_after = |harm: &str| {
        shell.try_run(&format!("lonca daemon stop; cd ~/.lonca; {harm}; lonca doctor")).1
    };
    for (harm, remedy) in [
        ("rm -r snapshots; touch snapshots", "mend that"),
        ("rm snapshots; mv keys ~/keys", "put the key back"),
        (
            "git -C repos/shop.git update-ref -d refs/heads/main",
            "`lonca unfreeze` puts the refs back",
        ),
    ] {
        let printed = doctor_after(harm);
        assert!(printed.contains(remedy) && !printed.contains("lonca restore"), "{printed}");
    }
    let printed = doctor_after("git -C repos/shop.git update-ref -d refs/lonca/proposals/3");
    assert!(printed.contains("`lonca restore FILE`"), "{printed}");
}
