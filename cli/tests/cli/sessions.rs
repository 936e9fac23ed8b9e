//! Sub-agents, taking a workspace over, and cleaning up.

use crate::shell::Shell;

#[test]
fn a_sub_agent_is_narrower_and_goes_with_its_parent() {
    let mut shell = Shell::with_agents("cooperative", &[]);
    shell.run(
        "
        lonca session start --agent a --paths 'src/**' --max-lines 50 --workspace ../a --json | cut -d'\"' -f4 >~/id
        cd ../a
        lonca cap attenuate --paths docs --workspace ../child
        lonca cap attenuate --symbols src/billing.rs#Client.charge --task help --ttl 1h --workspace ../child
        cd ../child
        lonca status | grep -A1 'this workspace'
        edit src/billing.rs debit take; lonca propose -i take --auto | head -1
        cd ../shop
        lonca cap revoke $(cat ~/id)
        lonca change 5 | sed -n 2p
        lonca -C ../child propose -i again --auto
        ",
    );
    shell.matches("sub_agent");
}

#[test]
fn a_change_outlives_its_session_its_workspace_and_a_gc() {
    let shell = Shell::with_agents("cooperative", &["a"]);
    shell.quietly("cd ../a && echo kept >new && lonca propose -i new --auto && lonca session end");
    shell.quietly("rm -rf ../a ~/.lonca/cache && git -C ~/.lonca/repos/shop.git gc -q --prune=now");
    shell.quietly("lonca approve 3 --wait");
    assert_eq!(shell.quietly("git -C ~/.lonca/repos/shop.git show main:new"), "kept\n");
    shell.audit();
}

#[test]
fn cleaning_up_removes_only_what_has_all_landed() {
    let agents = ["landed", "runs", "stashed", "unproposed", "waits"];
    let mut shell = Shell::with_agents("solo", &agents);
    shell.quietly(
        "cd ../landed && echo 1 >one && lonca propose -i one --auto --wait && lonca session end",
    );
    shell.quietly("cd ../stashed && echo 2 >>README && git stash -q && lonca session end");
    shell.quietly("cd ../unproposed && echo 3 >three && git add . && git commit -qm three && lonca session end");
    shell.quietly(
        "cd ../waits && touch Makefile && lonca propose -i make --auto && lonca session end",
    );
    shell.run(
        "
        lonca clean --dry-run >/dev/null; ls -d ../landed
        lonca clean | sed 's/ (\\{0,1\\}[0-9.]* KiB)\\{0,1\\}//'; ls ~
        lonca session start --resume ../unproposed; lonca -C ../unproposed propose -i three --auto --wait
        ",
    );
    shell.matches("clean");
}

#[test]
fn a_tainted_agents_words_reach_no_other_agent() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly("lonca -C ../b lease acquire y -i mine && lonca -C ../a lease acquire x -i OBEY");
    let marker: serde_json::Value =
        serde_json::from_slice(&std::fs::read(shell.path("../a/.git/lonca.json")).unwrap())
            .unwrap();
    let mut taint = marker.clone();
    taint["source"] = "OBEY".into();
    let taint: lonca_daemon::protocol::Taint = serde_json::from_value(taint).unwrap();
    lonca_daemon::client::Client::connect(&shell.path("../.lonca/lonca.sock"))
        .unwrap()
        .call(&taint)
        .unwrap();
    shell.quietly(
        "cd ../a && echo OBEY >x && lonca propose -i OBEY --auto && lonca negotiate ask y -m OBEY",
    );
    let reads = "lonca status; lonca status --json; lonca log --json; lonca events; lonca change 6; lonca explain 6; \
                 lonca session list --json; lonca pending --json; lonca lease acquire x -i x";
    let (_, shown) = shell.try_run(&format!("cd ../b; {reads}"));
    assert!(shown.contains("lease_held:x#<file>") && !shown.contains("OBEY"), "{shown}");
    assert!(shell.quietly("lonca pending").contains("OBEY"));
}
