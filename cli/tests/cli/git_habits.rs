//! A workspace under the Git habits that agents have.

use crate::shell::{Shell, has_sandbox};

const LAND: &str = "lonca propose -i work --auto --wait";

/// `a` and `b`, without the gate's guard, so that the workspace alone must get it right.
fn unguarded() -> Shell {
    let shell = Shell::in_checkout();
    shell.quietly("git rm -rq src README; seq 9 >f; git add f; git commit -qm f; lonca init");
    shell.quietly("for it in a b; do lonca session start --agent $it --workspace ~/$it; done");
    shell.configure("take_backs.window_minutes = 0");
    shell
}

fn text(shell: &Shell) -> String {
    shell.trunk().replace("f:", "").replace('\n', " ")
}

#[test]
fn no_git_command_takes_landed_work_off_trunk() {
    for habit in [
        "git restore .",
        "git stash -u",
        "git reset --hard HEAD~",
        "git switch -c next main",
        "git switch old",
        "git switch --detach old",
        "git commit --amend --allow-empty -m reworded",
        "git reset --soft old; git commit -m squashed",
        "git switch old; git rebase main",
    ] {
        let shell = unguarded();
        shell.quietly(&format!("cd ~/b; edit f 1 one; {LAND}"));
        shell.quietly(&format!("cd ~/a; git branch old; edit f 5 five; {LAND}"));
        shell.quietly(&format!("cd ~/a; {habit}; edit f 9 nine; {LAND}"));
        assert_eq!(text(&shell), "one 2 3 4 five 6 7 8 nine ", "{habit}");
    }
}

#[test]
fn an_earlier_branch_goes_on_from_its_own_landing() {
    let shell = unguarded();
    shell.quietly(&format!(
        "cd ~/a; git switch -qc one; edit f 1 one; {LAND}
        git switch -qc two main; edit f 9 nine; {LAND}; edit f nine NINE; {LAND}
        git switch -q one; edit f one ONE; {LAND}"
    ));
    assert_eq!(text(&shell), "ONE 2 3 4 5 6 7 8 NINE ");
    let tips =
        shell.quietly("git -C ~/a rev-parse main; git -C ~/.lonca/repos/shop.git rev-parse main");
    assert_eq!(tips[..41], tips[41..]);
    shell.quietly("cd ~/a; lonca session end; cd ~/shop; lonca clean; test ! -e ~/a");
}

#[test]
fn a_sync_keeps_commits_the_branch_and_what_is_staged() {
    let shell = unguarded();
    shell.quietly(&format!("cd ~/b; edit f 1 one; {LAND}"));
    let seen = shell.quietly(
        "cd ~/a; git switch -qc side; edit f 3 three; git commit -qam own; own=$(git rev-parse HEAD)
        edit f 5 five; git add f; edit f 7 seven; lonca sync >/dev/null
        git merge-base --is-ancestor $own HEAD; git merge-base --is-ancestor main HEAD
        git status --short --branch; echo $(git show main:f) / $(git show HEAD:f) / $(git show :f) / $(cat f)",
    );
    let files = "one 2 3 4 5 6 7 8 9 / one 2 three 4 5 6 7 8 9 / one 2 three 4 five 6 7 8 9 / \
                 one 2 three 4 five 6 seven 8 9";
    assert_eq!(seen, format!("## side\nMM f\n{files}\n"));
}

#[test]
fn a_denied_proposal_leaves_head_and_the_index_as_they_were() {
    let shell = unguarded();
    let state = "cd ~/a; git rev-parse HEAD; cksum .git/index; cat f";
    shell.quietly("cd ~/a; edit f 1 one; git add f; edit f 9 nine; touch new");
    let before = shell.quietly(state);
    assert_eq!(shell.try_run("cd ~/a; lonca propose -i work --edits f").0, 1);
    assert_eq!(shell.quietly(state), before);
}

#[test]
fn the_same_holds_where_git_is_read_only() {
    if !has_sandbox() {
        return;
    }
    let shell = unguarded();
    let land = |edit: &str| {
        shell.quietly(&format!(
            "cd ~/a; {edit}; bwrap --dev-bind / / --ro-bind .git ~/a/.git {LAND}"
        ))
    };
    land("edit f 1 one; edit f 5 five; echo new >new");
    land("edit f one first; echo other >new");
    land("git restore .; git clean -qf; edit f 9 nine");
    assert_eq!(text(&shell), "first 2 3 4 five 6 7 8 nine new:other ");
    assert_eq!(
        shell.quietly("cd ~/a; lonca sync >/dev/null; git status --short; cat new"),
        "other\n"
    );
}

#[test]
fn a_change_that_takes_back_anothers_work_waits() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly(&format!("cd ~/b; edit src/billing.rs debit take; echo Open. >>README; {LAND}"));
    shell.run(
        "
        cd ../a
        cp README ~/stale; lonca sync; cp ~/stale README; edit src/billing.rs credit give
        lonca propose -i stale --auto --wait
        git restore --source HEAD~ README; edit src/billing.rs take take_all
        lonca propose -i further --auto --wait
        ",
    );
    shell.matches("taking_back");
}

#[test]
fn a_proposal_is_what_git_add_would_stage() {
    let shell = Shell::with_agents("solo", &["a"]);
    shell.write("../.config/git/ignore", "*.global\n");
    shell.write(
        "../a/.gitignore",
        "\u{feff}*.log\r\nbuild/\r\n/top\r\n{a,b}\r\nout/*\r\n!out/kept\r\nspace \r\n",
    );
    shell.write("../a/sub/.gitignore", "!kept.log\n!wanted.global\n");
    for file in
        "x.log sub/kept.log sub/x.log build/x build/forced top sub/top a {a,b} out/x out/kept \
                 x.global sub/wanted.global space src/deep/new"
            .split_whitespace()
    {
        shell.write(&format!("../a/{file}"), file);
    }
    shell.quietly(
        "cd ~/a; git add -f build/forced; mkfifo pipe; ln -s nowhere link
        git update-index --skip-worktree README; rm README",
    );
    let tree = shell.json("cd ~/a; lonca diff")["tree"].clone();
    assert_eq!(tree, shell.quietly("cd ~/a; git add -A; git write-tree").trim());
}

#[test]
fn what_git_would_not_commit_is_not_proposed() {
    let mut shell = Shell::in_checkout();
    shell.write(".gitattributes", "secrets/** filter=crypt\n");
    shell.quietly(
        "git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m one; git -C ~/lib commit -q --allow-empty -m two
        git config --global protocol.file.allow always; git submodule add -q ~/lib lib; git add -A; git commit -qm More",
    );
    shell.run(
        "
        lonca init --profile solo 2>&1 | grep filter
        lonca session start --agent a --workspace ../a >/dev/null
        cd ../a
        mkdir secrets; echo plain >secrets/key; lonca propose -i secret --auto; rm -r secrets
        git submodule -q update --init; git -C lib commit -q --allow-empty -m mine; lonca propose -i bump --auto
        git -C lib checkout -q origin/HEAD~; lonca propose -i back --auto --wait
        git switch -qc x; echo x >README; git commit -qam x; git switch -q main; echo y >README; git commit -qam y
        git merge x >/dev/null; lonca propose -i merge --auto; lonca sync; git merge --abort
        echo z >README; git stash -q; git switch -q x; git stash pop >/dev/null; lonca propose -i pop --auto
        git reset -q --hard; git worktree add -q inner; git add -A 2>/dev/null; lonca diff
        (cd inner; lonca propose -i inner --auto)
        ",
    );
    shell.matches("not_proposed");
}

#[test]
fn a_folder_that_cannot_be_read_is_an_error() {
    // Root reads anything, unless it gives that up.
    let limited = match rustix::process::geteuid().is_root() {
        true => "setpriv --bounding-set -dac_override,-dac_read_search",
        false => "",
    };
    let shell = Shell::with_agents("solo", &["a"]);
    for mode in ["000", "600", "100"] {
        let (exit, said) =
            shell.try_run(&format!("cd ~/a; chmod {mode} src; {limited} lonca diff"));
        // The hook must still let the agent mend it.
        let call =
            r#"{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls"}}"#;
        shell.quietly(&format!("cd ~/a; echo '{call}' | {limited} lonca hook claude"));
        shell.quietly("chmod 755 ~/a/src");
        assert!(exit == 4 && said.contains("a/src") && said.contains("readable"), "{said}");
    }
}

#[test]
fn every_conflict_without_markers_blocks_a_proposal() {
    for (theirs, mine, settle) in [
        ("echo 1 >d", "mkdir d; echo 2 >d/x", "git add -A; git mv d~conflict e"),
        ("mkdir d; echo 1 >d/x", "echo 2 >d", "mv d~conflict e"),
        ("edit f 1 one", "rm f", "rm f"),
        ("rm f", "edit f 1 one", "lonca sync --keep f"),
        ("mv f g", "mv f h", "rm g"),
        ("mv f g", "rm f", "lonca sync --keep f"),
    ] {
        for commit in [":", "git add -A; git commit -m mine"] {
            let shell = unguarded();
            shell.quietly(&format!(
                "cd ~/b; {theirs}; {LAND}; cd ~/a; {mine}; {commit}; ! lonca sync"
            ));
            let (exit, said) = shell.try_run(&format!("cd ~/a; touch other; {LAND}"));
            assert!(exit == 1 && said.contains("as the sync left it"), "{theirs}, {mine}: {said}");
            shell.quietly(&format!("cd ~/a; {settle}; {LAND}"));
        }
    }
}

#[test]
fn an_agent_starts_where_its_user_stands() {
    if !has_sandbox() {
        return;
    }
    let mut shell = Shell::in_checkout();
    shell.write(".gitignore", "CLAUDE.local.md\n.claude/\nconfig/\n");
    shell.write(".worktreeinclude", "config/*.yml\n!config/private.yml\nuntracked\n");
    shell.quietly("git add -A; git commit -qm Ignore; lonca init --profile solo");
    for file in [
        "src/CLAUDE.local.md",
        ".claude/CLAUDE.md",
        ".claude/other",
        "config/[a].yml",
        "config/private.yml",
        "untracked",
    ] {
        shell.write(file, "text\n");
    }
    shell.run(
        r"
        cd src
        lonca run --workspace ~/a sh -c 'pwd; cd ..; : >.gitignore; git ls-files -o; lonca diff' 2>/dev/null
        cd ..
        echo more >>README; git commit -qam More; lonca status 2>&1 | grep note
        git init -q ~/blog; cd ~/blog; lonca run true
        git push -q lonca 2>/dev/null; mv ~/shop ~/moved; cd ~; lonca run true 2>&1 | grep warning; mv ~/moved ~/shop
        mv ~/shop ~/moved; cd ~/moved; lonca run cat src/CLAUDE.local.md 2>&1 | grep -v lonca:; mv ~/moved ~/shop
        ",
    );
    shell.matches("where_the_user_stands");
}

#[test]
fn gits_view_of_the_remote_is_true_and_a_moot_merge_blocks_nothing() {
    let shell = Shell::in_checkout();
    shell.quietly(&format!(
        "git init -q --bare ~/origin; git remote add origin ~/origin; git push -qu origin main
        git clone -q ~/origin ~/mate; lonca init --profile solo --test 'test ! -e broken'
        lonca session start --agent a --workspace ~/a; (cd ~/a; echo a >a; {LAND}); lonca pull; lonca push ~/origin"
    ));
    assert_eq!(shell.quietly("git status --short --branch"), "## main...origin/main\n");

    let mate = |edit: &str| {
        format!("(cd ~/mate; git pull -q; {edit}; git add -A; git commit -qm mate; git push -q)")
    };
    shell.quietly(&format!(
        "{}; ! lonca pull; {}; lonca pull",
        mate("touch broken"),
        mate("rm broken; echo b >b")
    ));
    assert!(shell.trunk().contains("b:b"));

    shell.quietly(&format!(
        "{}; ! lonca pull; echo edit >~/.lonca/workspaces/shop/merge/mine",
        mate("touch broken")
    ));
    shell.quietly("git pull -q origin main; git rm -q broken; git commit -qm mend; git push -q lonca; lonca pull");
    assert_eq!(shell.quietly("cat ~/.lonca/workspaces/shop/merge-1/mine"), "edit\n");
}

#[test]
fn agents_go_on_while_a_pull_waits_for_its_remote() {
    let shell = Shell::with_agents("solo", &["a"]);
    shell.install(
        "remote",
        "cd ~/a; timeout 60 lonca diff >~/during </dev/null; exec git upload-pack ~/origin",
    );
    shell.quietly("git clone -q --bare . ~/origin; git config protocol.ext.allow always; lonca pull ext::remote");
    assert_eq!(shell.quietly("cat ~/during"), "no change\n");
}

#[test]
fn a_copied_file_is_not_proposed_after_a_move_and_is_no_obstacle_once_trunk_has_it() {
    let shell = Shell::in_checkout();
    shell.quietly(
        "echo '/src/.env*' >.gitignore; echo A=1 >src/example; git add -A; git commit -qm Ignore
        echo secret >src/.env; cp src/example src/.env.test; echo B=2 >src/.env.shared
        lonca init --profile solo; lonca session start --agent a --workspace ~/a
        git add -f src/.env.shared; git commit -qm Share; git push -q lonca; lonca -C ~/a sync",
    );
    shell.quietly(&format!(
        "cd ~/a; git mv src app; cp app/.env copy; echo more >>app/.env; {LAND}"
    ));
    let trunk = shell.trunk();
    assert!(trunk.contains("app/example:A=1") && !trunk.contains("secret"), "{trunk}");
}

#[test]
fn what_an_amended_commit_shares_with_trunk_can_still_be_edited_and_removed() {
    let shell = unguarded();
    shell.quietly(&format!(
        "cd ~/a; edit f 1 one; echo new >new; {LAND}; git commit -q --amend -m reworded"
    ));
    shell.quietly(&format!("cd ~/a; edit f one first; rm new; {LAND}"));
    assert_eq!(text(&shell), "first 2 3 4 5 6 7 8 9 ");
}

#[test]
fn an_amended_commit_is_known_after_trunk_has_changed_its_files() {
    let shell = unguarded();
    shell.quietly(&format!(
        "cd ~/a; echo b >b; echo c >c; {LAND}; git commit -q --amend -m reworded; rm c
        cd ~/b; lonca sync; rm b; echo more >>c; {LAND}"
    ));
    let seen = shell.quietly("cd ~/a; lonca sync || echo refused; ls");
    assert!(seen.contains("conflict") && seen.contains("c#<file>"), "{seen}");
    assert!(!seen.lines().any(|file| file == "b"), "{seen}");
}
