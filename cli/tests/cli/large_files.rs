//! Git LFS, with the real `git-lfs`.

use crate::shell::{Shell, has_program, has_sandbox};

/// `art/logo.bin` is a large file, and `origin` a remote that has it.
fn with_lfs() -> Shell {
    let shell = Shell::in_checkout();
    shell.quietly(
        "set -e; git lfs install; git lfs track '*.bin'; mkdir art; echo one >art/logo.bin
        git add .; git commit -qm Logo
        git init -q --bare ~/origin.git; git remote add origin file://$HOME/origin.git; git push -qu origin main
        lonca init --profile solo
        for it in a b; do lonca session start --agent $it --workspace ../$it; done",
    );
    shell.configure("verification.test = 'cat art/*.bin; git status --short'");
    shell
}

#[test]
fn a_large_file_goes_from_a_workspace_to_checks_other_workspaces_and_the_remote() {
    if !has_program("git-lfs") {
        return;
    }
    let shell = with_lfs();
    assert_eq!(shell.quietly("cd ~/a; cat art/logo.bin; git status --short"), "one\n");
    let change = shell.propose("a", "echo two >art/logo.bin; echo new >art/new.bin");
    assert_eq!(shell.fate(&change)["state"], "landed");
    assert_eq!(shell.outputs(&change), "two\nnew\n");
    assert!(shell.trunk().contains("art/new.bin:size 4\n"));
    assert_eq!(shell.quietly("cd ~/a; git status --short; cd; rm -rf a"), "");

    let read = "cat art/*.bin; git status --short";
    assert_eq!(shell.quietly(&format!("cd ~/b; lonca sync >/dev/null; {read}")), "two\nnew\n");
    assert_eq!(shell.quietly(&format!("lonca pull >/dev/null; {read}")), "two\nnew\n");
    shell.quietly("lonca push; git clone -q file://$HOME/origin.git ~/mate");
    assert_eq!(shell.quietly(&format!("cd ~/mate; {read}")), "two\nnew\n");

    shell.quietly("cd ~/mate; echo mate >art/new.bin; git commit -qam Mate; git push -q; cd ~/shop; lonca pull");
    shell.quietly("echo own >art/logo.bin; git commit -qam Own; git push -q lonca");
    assert_eq!(shell.quietly(&format!("cd ~/b; lonca sync >/dev/null; {read}")), "own\nmate\n");
    shell.audit();
}

#[test]
fn a_sandboxed_agent_uses_git_lfs_as_usual() {
    if !has_program("git-lfs") || !has_sandbox() {
        return;
    }
    let shell = with_lfs();
    let script = "set -e; echo two >art/logo.bin; git stash -q; cat art/logo.bin; git stash pop -q
        git commit -qam Two; lonca propose -i two --auto --wait >/dev/null 2>&1; git status --short";
    assert_eq!(shell.as_harness("sh -c 'eval \"$LONCA_TASK\"'", script), "one\n");
    assert_eq!(shell.quietly("cd ~/b; lonca sync >/dev/null; cat art/logo.bin"), "two\n");
}

#[test]
fn a_pointer_without_its_file_is_refused_and_a_redacted_file_is_removed() {
    if !has_program("git-lfs") {
        return;
    }
    let shell = with_lfs();
    let (exit, printed) = shell.try_run(
        "echo lost >~/lost; cd ~/a; git lfs pointer --file ~/lost >art/lost.bin 2>/dev/null; lonca propose -i lost --auto",
    );
    assert!(exit == 3 && printed.contains("art/lost.bin points at the LFS object"), "{printed}");
    // Outside the filter's paths it is a file like any other.
    assert_eq!(shell.fate(&shell.propose("a", "mv art/lost.bin sample.txt"))["state"], "landed");

    let change = shell.propose("a", "echo hunter2 >art/key.bin; touch Makefile");
    let count = "grep -rl hunter2 ~/.lonca/repos/shop.git/lfs | wc -l";
    assert_eq!(shell.quietly(count), "1\n");
    shell.quietly(&format!("lonca reject {change} -m no; lonca redact {change} -m key --yes"));
    assert_eq!(shell.quietly(count), "0\n");
}

#[test]
fn a_conflict_over_a_large_file_loses_neither_side() {
    if !has_program("git-lfs") {
        return;
    }
    let shell = with_lfs();
    assert_eq!(shell.fate(&shell.propose("a", "echo theirs >art/logo.bin"))["state"], "landed");
    assert_eq!(shell.try_run("cd ~/b; echo mine >art/logo.bin; lonca sync").0, 1);
    assert_eq!(shell.try_run("cd ~/b; lonca propose -i mine --auto").0, 1);
    let sides = "cd ~/b; cat art/logo.bin; git stash -q; cat art/logo.bin; git stash pop -q";
    assert_eq!(shell.quietly(sides), "mine\ntheirs\n");
    let kept = shell.propose("b", "lonca sync --keep art/logo.bin");
    assert_eq!(shell.fate(&kept)["state"], "landed");
    assert_eq!(shell.outputs(&kept), "mine\n");

    shell.quietly("git clone -q file://$HOME/origin.git ~/mate; cd ~/mate; echo mate >art/logo.bin; git commit -qam Mate; git push -q");
    assert_eq!(shell.try_run("lonca pull").0, 1);
    let settle = "cd ~/.lonca/workspaces/shop/merge; cat art/logo.bin; echo both >art/logo.bin
        cd ~/shop; { lonca pull --continue && lonca push; } >~/said 2>&1; cd ~/mate; git pull -q; cat art/logo.bin";
    assert_eq!(shell.quietly(settle), "mate\nboth\n");
}

#[test]
fn lfs_can_come_to_a_project_later_and_through_a_clone() {
    if !has_program("git-lfs") {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    shell.quietly(
        "set -e; git lfs install; git lfs track '*.bin'; echo one >a.bin; git add .; git commit -qm One; git push -q lonca
        git clone -q lonca::shop ~/clone; cd ~/clone; echo two >b.bin; git add .; git commit -qm Two; git push -q
        lonca session start --agent a --workspace ~/a",
    );
    assert_eq!(shell.quietly("cat ~/clone/a.bin ~/a/*.bin"), "one\none\ntwo\n");
}
