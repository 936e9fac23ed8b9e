//! Branches for a protected main: who commits them, and their own checks.

use crate::shell::{Shell, has_program, has_sandbox};

/// With a bare `origin`, and checks that need `helper` wherever `user` is.
fn shop() -> Shell {
    let shell = Shell::in_checkout();
    shell.quietly(
        "git init -q --bare ~/origin.git; git remote add origin ~/origin.git; git push -qu origin main
        lonca init --profile solo --test 'test ! -e user || test -e helper'
        lonca session start --agent a --workspace ~/a",
    );
    shell.configure("verification.test = 'test ! -e user || test -e helper'");
    shell
}

pub fn land(shell: &Shell, edit: &str) -> serde_json::Value {
    let change = shell.propose("a", edit);
    assert_eq!(shell.fate(&change)["state"], "landed");
    shell.quietly("lonca -C ~/a sync");
    change
}

#[test]
fn a_branch_is_committed_and_signed_as_the_checkouts_git_would() {
    if !has_program("ssh-keygen") {
        return;
    }
    let shell = shop();
    let change = land(&shell, "touch helper");
    shell.quietly(
        "git config gpg.format ssh; git config user.signingkey ~/sign; git config commit.gpgsign true
        git config user.email work@example.com",
    );
    let push = format!("lonca push --branch work --change {change}");
    let (exit, said) = shell.try_run(&push);
    assert!(exit != 0 && said.contains("nothing was pushed"), "{said}");
    assert_eq!(shell.quietly("git -C ~/origin.git branch --list work"), "");

    shell.quietly(&format!(
        "ssh-keygen -qt ed25519 -N '' -f ~/sign; echo \"work@example.com $(cat ~/sign.pub)\" >~/signers; {push}"
    ));
    let shown = "git -C ~/origin.git -c gpg.ssh.allowedSignersFile=~/signers log -1 --format='%G? %an %cn %ce' work";
    assert_eq!(shell.quietly(shown), "G a Ayse work@example.com\n");
}

#[test]
fn a_branch_that_needs_a_change_that_was_left_out_is_not_pushed() {
    if !has_sandbox() {
        return;
    }
    let shell = shop();
    let [helper, user] = ["touch helper", "touch user"].map(|edit| land(&shell, edit));
    let (exit, said) = shell.try_run(&format!("lonca push --branch work --change {user}"));
    assert!(exit == 1 && said.contains(&format!("add --change {helper}\n")), "{said}");
    assert_eq!(shell.quietly("git -C ~/origin.git branch --list work"), "");
    shell.quietly(&format!(
        "lonca push --branch red --change {user} --no-check && lonca push --branch green --change {helper}"
    ));
    shell.audit();
}

#[test]
fn a_pull_request_needs_a_forge_and_says_so_before_anything_is_pushed() {
    let shell = shop();
    let change = land(&shell, "touch helper");
    let (exit, said) = shell.try_run(&format!("lonca push --pr --change {change}"));
    assert!(exit == 2 && said.contains("origin is not a project on a forge"), "{said}");
    assert_eq!(shell.quietly("git -C ~/origin.git branch"), "* main\n");
}
