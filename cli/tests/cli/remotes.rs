//! A remote with a protected branch, a teammate, and pull requests.

use lonca_audit::{Expectations, Report, verify};

use crate::shell::Shell;

/// Only the teammate, who stands for the forge's merge button too, may move `main`.
const PROTECTION: &str = "#!/bin/sh\n[ \"$1\" != refs/heads/main ] || [ -n \"$FORGE\" ] || { echo 'main is protected'; exit 1; }";

/// `origin`, its clone `mate`, and a workspace for each agent.
fn with_remote(agents: &[&str]) -> Shell {
    let shell = Shell::with_agents("solo", agents);
    shell.quietly("git clone -q --bare . ~/origin.git && git remote add origin ~/origin.git && git clone -q ~/origin.git ~/mate");
    shell
}

fn protect(shell: &Shell) {
    shell.write("../origin.git/hooks/update", PROTECTION);
    shell.quietly("chmod +x ~/origin.git/hooks/update");
}

/// Lands what `edit` does in the agent's workspace, and returns the change.
fn land(shell: &Shell, agent: &str, edit: &str) -> u64 {
    let landed = shell.json(&format!("cd ~/{agent}; lonca sync >/dev/null; {edit}; lonca propose -i 'Work of {agent}' --auto --wait"));
    landed["change"].as_u64().unwrap()
}

fn as_teammate(shell: &Shell, script: &str) -> String {
    shell.quietly(&format!(
        "set -e; cd ~/mate; git pull -q --prune; {script}; FORGE=1 git push -q origin main"
    ))
}

fn audit_remote(shell: &Shell, root: &serde_json::Value, shared_trunk: bool) -> Report {
    let root = root.as_str().unwrap().parse().ok();
    verify(
        &shell.path("../origin.git"),
        Expectations { root, shared_trunk, cross_check: true, extends: None },
    )
    .unwrap()
}

#[test]
fn three_rounds_of_pull_requests_come_back_while_agents_go_on() {
    let shell = with_remote(&["a", "b"]);
    protect(&shell);
    // As forges do it: with the commits' messages, with a message of the human's, and as a rebase.
    let merges = [
        "git merge -q --squash origin/work-0 >/dev/null; git commit -q --no-edit",
        "git merge -q --squash origin/work-1 >/dev/null; git commit -qm 'A title'",
        "git cherry-pick main..origin/work-2 >/dev/null",
    ];
    let session = shell.json("lonca -C ~/a status")["workspace"]["session"].clone();
    let mut disputed = Vec::new();
    for (round, merge) in merges.iter().enumerate() {
        land(&shell, "a", &format!("echo line {round} >>README"));
        disputed.push(land(&shell, "b", &format!("echo {round} >disputed-{round}")).to_string());
        shell.quietly(&format!("lonca push --branch work-{round} --session {session}"));
        // After the review, and on the very lines that the branch has.
        let amended = land(
            &shell,
            "a",
            &format!("edit README 'line {round}' 'Line {round}'; echo {round} >a-{round}"),
        );
        shell.quietly(&format!("lonca push --branch work-{round} --change {amended}"));
        let sent = shell.quietly(&format!("cd ~/origin.git; git rev-list --count main..work-{round}; git diff --name-only main...work-{round}"));
        assert_eq!(sent, format!("{}\nREADME\na-{round}\n", if round == 0 { 2 } else { 3 }));

        as_teammate(
            &shell,
            &format!("touch mate-{round}; git add .; git commit -qm Mate; {merge}"),
        );
        land(&shell, "a", &format!("edit README 'Line {round}' 'LINE {round}'"));
        shell.quietly("lonca pull");
    }
    shell.quietly(&format!(
        "lonca push --branch rest --session {session} --change {}",
        disputed.join(",")
    ));
    as_teammate(&shell, "git merge -q --squash origin/rest >/dev/null; git commit -qm Rest");
    shell.quietly("lonca pull");

    let trees = shell.quietly("for it in shop origin.git .lonca/repos/shop.git; do git -C ~/$it rev-parse 'main^{tree}'; done | uniq");
    assert_eq!(trees.lines().count(), 1);
    assert_eq!(
        shell.quietly("cat README; ls | wc -l").replace(' ', ""),
        "Ashop.\nLINE0\nLINE1\nLINE2\n11\n"
    );
    assert_eq!(shell.quietly("git -C ~/origin.git for-each-ref refs/lonca"), "");
    let root = &shell.json("lonca push --no-trunk")["root"];
    let report = audit_remote(&shell, root, true);
    assert!(
        report.findings.is_empty() && report.unaudited.is_empty() && report.unmediated.is_empty(),
        "{report:?}"
    );

    as_teammate(&shell, "git commit -q --allow-empty -m Later");
    assert_eq!(audit_remote(&shell, root, true).unaudited.len(), 1);
    assert_eq!(audit_remote(&shell, root, false).findings.len(), 1);
}

#[test]
fn a_push_is_whole_or_nothing_and_never_forced() {
    let mut shell = with_remote(&["a"]);
    land(&shell, "a", "touch one");
    shell.run("lonca push\n lonca backup ~/early >/dev/null");
    assert!(audit_remote(&shell, &shell.json("lonca status")["id"], false).findings.is_empty());
    as_teammate(&shell, "git commit -q --allow-empty -m Mate");
    shell.run("lonca push\n lonca pull\n lonca push\n git -C ~/origin.git for-each-ref >~/before");
    protect(&shell);
    let change = land(&shell, "a", "touch two");
    let later = land(&shell, "a", "echo more >two");
    shell.run(&format!(
        "
        lonca push 2>&1 | grep -v '^remote\\|^To\\|^ !\\|failed to'; git -C ~/origin.git for-each-ref | cmp - ~/before
        lonca push --branch x --change {later}
        lonca push --branch main --change {change}
        lonca daemon stop; rm -r ~/.lonca/repos/* ~/.lonca/snapshots ~/.lonca/mirrors; lonca restore ~/early; lonca push --no-trunk
        "
    ));
    shell.matches("pushing");
}

#[test]
fn a_conflict_with_a_teammate_is_settled_in_a_folder_of_its_own() {
    let mut shell = with_remote(&["a"]);
    land(&shell, "a", "edit src/billing.rs debit take");
    as_teammate(
        &shell,
        "edit src/billing.rs debit seize; touch theirs; git add .; git commit -qm Mate",
    );
    shell.run(
        "
        lonca pull
        cat ~/.lonca/workspaces/shop/merge/src/billing.rs
        lonca pull --continue
        cp ~/mate/src/billing.rs ~/.lonca/workspaces/shop/merge/src; lonca pull --continue
        grep -c seize src/billing.rs; ls; lonca pull
        ",
    );
    shell.matches("pull_conflict");
}

#[test]
fn a_conflict_that_is_being_settled_catches_up_with_trunk() {
    let shell = with_remote(&["a"]);
    land(&shell, "a", "edit src/billing.rs debit take");
    as_teammate(&shell, "edit src/billing.rs debit seize; git commit -qam Mate");
    assert_eq!(shell.try_run("lonca pull").0, 1);
    let merge = "cd ~/.lonca/workspaces/shop/merge";
    shell.quietly(&format!("{merge}; cp ~/mate/src/billing.rs src; echo Settled. >>README"));
    land(&shell, "a", "edit src/billing.rs take grab");

    let (_, said) = shell.try_run(&format!("lonca pull --continue; {merge}; cat src/billing.rs"));
    assert!(said.contains("<<<<<<< ours\n    pub fn charge(&self) { grab() }"), "{said}");
    shell.quietly(&format!(
        "{merge}; cp ~/mate/src/billing.rs src; cd ~/shop; lonca pull --continue"
    ));
    shell.quietly("grep -q seize src/billing.rs && grep -q Settled README");
    shell.audit();
}

#[test]
fn two_people_share_a_remote_and_both_logs_audit() {
    let shell = with_remote(&["a"]);
    land(&shell, "a", "touch one");
    let first = shell.json("lonca push");
    let second = shell.json("cd ~/mate; lonca init >/dev/null 2>&1; touch two; git add .; git commit -qm Two; git push -q lonca 2>/dev/null; lonca pull >/dev/null; lonca push");
    assert_ne!(first["namespace"], second["namespace"]);
    shell.quietly("lonca pull && lonca push && test -e one -a -e two");
    for pushed in [first, second] {
        let report = audit_remote(&shell, &pushed["root"], true);
        assert!(report.findings.is_empty() && report.other_logs.len() == 1, "{report:?}");
    }
}
