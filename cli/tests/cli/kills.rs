//! Each step that changes a workspace, killed before each of its writes in turn.

use crate::shell::{Shell, WRITING_CALLS, has_program, has_sandbox, killed_at};

/// Runs `before`, the killed `command` and `after`, for each write until the command gets through.
fn at_every_write(shell: &Shell, before: &str, command: &str, after: impl Fn(&str)) {
    let mut kills = 0;
    for call in WRITING_CALLS {
        // Steps of two and more, since most writes of a kind are alike.
        for nth in (1..).map(|it| it * (it + 7) / 8) {
            shell.quietly(before);
            let (exit, _) = shell.try_run(&killed_at(call, nth, command));
            after(&format!("killed at {call} {nth}"));
            if exit != 137 {
                break;
            }
            kills += 1;
        }
    }
    assert!(kills > 5, "{kills}");
}

#[test]
fn the_next_sync_finishes_a_killed_one() {
    if !has_program("strace") {
        return;
    }
    let shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly(
        "cd ~/a; echo own >own; git add own; git commit -qm own; echo mine >README
        edit src/billing.rs credit give; cp -a ~/a ~/saved
        cd ~/b; echo theirs >README; edit src/billing.rs debit take; mkdir new; echo new >new/file
        lonca propose -i b --auto --wait",
    );
    let expected = "<<<<<<< ours\ntheirs\n=======\nmine\n>>>>>>> theirs\nown\nnew\n2\n \
                    M README\n M src/billing.rs\n";
    at_every_write(&shell, "rm -rf ~/a; cp -a ~/saved ~/a", "lonca -C ~/a sync", |when| {
        let files = shell.quietly(
            "cd ~/a; lonca sync >/dev/null; cat README own new/file
            grep -c -e take -e give src/billing.rs; git status --short --ignored; git add -A",
        );
        assert_eq!(files, expected, "{when}");
    });
}

#[test]
fn after_a_killed_proposal_head_has_the_work_only_if_the_daemon_has() {
    if !has_program("strace") {
        return;
    }
    let shell = Shell::with_agents("cooperative", &["a"]);
    let start = "cd ~/a; lonca withdraw; git reset -q --hard $(git rev-list --max-parents=0 HEAD); echo new >new";
    at_every_write(&shell, start, "lonca -C ~/a propose -i new --auto", |when| {
        let in_head =
            shell.quietly("cd ~/a; lonca sync; cat new; git ls-tree --name-only HEAD new");
        let waits = shell.quietly("lonca pending").contains("new");
        assert_eq!(in_head.matches("new\n").count(), 1 + usize::from(waits), "{when}");
    });
}

#[test]
fn a_workspace_is_made_whole_or_not_at_all() {
    if !has_program("strace") {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    shell.quietly("echo CLAUDE.local.md >.git/info/exclude; echo Rules >CLAUDE.local.md");
    let start = "lonca session start --agent a --workspace ~/a";
    at_every_write(&shell, "rm -rf ~/a", start, |when| {
        let seen = shell.quietly(&format!(
            "test -e ~/a/.git/lonca.json || {start} >/dev/null
            cd ~/a; lonca diff; cat CLAUDE.local.md README; git status --short"
        ));
        assert_eq!(seen, "no change\nRules\nA shop.\n", "{when}");
    });
}

#[test]
fn the_next_clean_finishes_a_killed_one() {
    if !has_program("strace") {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    let start = "lonca session start --agent a --workspace ~/a; lonca -C ~/a session end";
    at_every_write(&shell, start, "lonca clean", |when| {
        let left = shell.quietly("lonca clean >/dev/null; ls -A ~/a ~/.lonca/workspaces/shop/.scratch 2>/dev/null | grep -v -e : -e '^$' || :");
        assert_eq!(left, "", "{when}");
    });
}

#[test]
fn what_a_killed_run_left_is_there_after_a_killed_resume() {
    if !(has_program("strace") && has_sandbox()) {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    shell.quietly(
        "lonca run --workspace ~/a git branch gone
        lonca run --resume ~/a sh -c 'git branch -qD gone; git switch -qc side; echo 1 >one; git add one
            git commit -qm one; echo 2 >one; git stash -q; git gc -q; touch ready; sleep 99' & run=$!
        until test -e ~/a/ready; do sleep 0.05; done; kill -9 $run; wait $run; rm ~/a/ready
        mkdir ~/saved; cp -a ~/a ~/.lonca/workspaces/shop/.scratch ~/saved",
    );
    let restore = "lonca session list --json | grep -o 'ses_[0-9a-f]*' | xargs -rn1 lonca session end
        cd ~/.lonca/workspaces/shop; rm -rf ~/a .scratch; cp -a ~/saved/a ~; cp -a ~/saved/.scratch .";
    at_every_write(&shell, restore, "lonca session start --resume ~/a", |when| {
        let seen = shell.quietly(
            "lonca session start --resume ~/a >/dev/null
            cd ~/a; git branch; git log -1 --format=%s; git stash pop -q; cat one; lonca diff | head -1",
        );
        assert_eq!(seen, "  main\n* side\none\n2\n1 file, +1 -0\n", "{when}");
    });
}

#[test]
fn a_lock_of_gits_is_named_and_one_of_loncas_is_cleared() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly("cd ~/b; echo b >b; lonca propose -i b --auto --wait; echo a >~/a/a");
    shell.run(
        "
        cd ../a
        touch .git/index.lock; lonca sync; ls; rm .git/index.lock
        touch .git/refs/heads/main.lock; lonca sync; ls; rm .git/refs/heads/main.lock
        touch ~/.lonca/cache/shop.git/refs/lonca/trunk.lock; lonca propose -i a --auto --wait; ls
        ",
    );
    shell.matches("locks");
}
