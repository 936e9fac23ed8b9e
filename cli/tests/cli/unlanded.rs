//! What a sandbox leaves, and the one answer to whether any of it has yet to land.

use crate::shell::{Shell, has_sandbox};

const COMMIT: &str =
    "git switch -qc side; echo side >README; git commit -qam side; git switch -q main";

#[test]
fn every_kind_of_work_is_named_by_every_command_and_is_there_on_resume() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::in_checkout();
    shell.quietly(
        "git clone -q . ~/lib; git -c protocol.file.allow=always submodule add -q ~/lib lib
        git commit -qm lib; lonca init",
    );
    shell.configure("sandbox.read_only = ['~/lib']");
    let conflict = format!("{COMMIT}; echo main >README; git commit -qam main");
    let submodule = "git -c protocol.file.allow=always submodule -q update --init; cd lib";
    let cases = [
        ("echo 1 >new", "1 file", "test -e new"),
        (&format!("{COMMIT}; git gc -q"), "refs/heads/side", "git show side:README"),
        (
            &format!("{COMMIT}; git tag old; git tag kept side; git branch -D side"),
            "refs/tags/kept",
            "git show kept:README",
        ),
        ("echo 1 >new; git stash -qu", "refs/stash", "git stash pop && test -e new"),
        ("echo 1 >new; git add new; rm new", "the index", "git show :new"),
        (
            "git switch --detach; echo 1 >README; git commit -qam left; git switch main",
            "is on no branch",
            "git reflog | grep left",
        ),
        (
            "git update-index --assume-unchanged README; echo 1 >README",
            "README is edited",
            "git ls-files -v | grep '^h README'",
        ),
        (&format!("{conflict}; git rebase side"), "`git rebase`", "git rebase --abort"),
        (&format!("{conflict}; git merge side"), "`git merge`", "git ls-files -u | grep README"),
        ("git worktree add ../beside; touch ../beside/new", "beside", "git -C ../beside add new"),
        ("git worktree add /tmp/w; touch /tmp/w/new", "tmp/w", "git -C /tmp/w add new"),
        ("git worktree add inner; touch inner/new", "worktree inner", "git -C inner add new"),
        (
            &format!(
                "{submodule}; git -c user.name=a -c user.email=a@b commit --allow-empty -m mine"
            ),
            "submodule lib",
            "git -C lib log | grep mine",
        ),
    ];
    for (work, named, check) in cases {
        let (work, check) = (shlex::try_quote(work).unwrap(), shlex::try_quote(check).unwrap());
        let (_, at_the_end) = shell.try_run(&format!("lonca run --workspace ~/a sh -c {work}"));
        for said in [at_the_end, shell.quietly("lonca status"), shell.quietly("lonca clean")] {
            assert!(said.contains(named), "{work}: {said}");
        }
        shell.quietly(&format!("lonca run --resume ~/a sh -c {check}"));
        shell.quietly("lonca discard ~/a; test ! -e ~/a");
    }

    let harmless = format!("git branch b; git tag t; git worktree add inner; {submodule}");
    let said = shell.quietly(&format!("lonca run --workspace ~/a sh -c '{harmless}'"));
    assert!(said.contains("nothing was changed"), "{said}");
    shell.quietly("lonca clean; test ! -e ~/a");
}

#[test]
fn a_killed_run_leaves_its_work_in_plain_sight_and_the_users_commits_too() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    shell.quietly(&format!(
        "lonca run --workspace ~/a sh -c '{COMMIT}; touch ready; sleep 99' & run=$!
        until test -e ~/a/ready; do sleep 0.05; done; kill -9 $run; wait $run; rm ~/a/ready
        cd ~/a; touch users; git add users; git commit -qm users"
    ));
    shell.wait_until("status names the work", || {
        shell.quietly("lonca status").contains("heads/side")
    });
    assert!(shell.quietly("lonca leave").contains("refs/heads/outside/main-"));
}

#[test]
fn a_command_in_a_rebase_does_not_come_out() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    let script = format!(
        "{COMMIT}; echo main >README; git commit -qam main; git rebase -x \"touch ran\" side"
    );
    shell.try_run(&format!("lonca run --workspace ~/a sh -c '{script}'"));
    let go_on = "git add -A; GIT_EDITOR=: git rebase --continue";
    shell.quietly(&format!("cd ~/a; {go_on}; test ! -e ran"));
    shell.quietly(&format!("lonca run --resume ~/a sh -c '{go_on}; test -e ran'"));
}

#[test]
fn a_folder_that_is_made_unreadable_hides_no_settings() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    shell.quietly("lonca run --workspace ~/a sh -c 'git init -q hidden/inner; chmod 100 hidden'");
    shell.quietly("cd ~/a/hidden/inner/.git; test ! -e config && test -e config.from-sandbox");
}

#[test]
fn discarding() {
    let mut shell = Shell::with_config("verification.test = 'test ! -e bad'", &["a", "b", "c"]);
    shell.quietly(
        "for it in a b; do cd ~/$it; echo $it >bad; lonca propose -i bad --auto --wait; lonca session end; done
        echo more >more; cd ~/c; echo c >Makefile; lonca propose -i make --auto --wait; echo draft >draft",
    );
    let [a, b, c] = [0, 1, 2].map(|it| shell.entries("change.propose")[it]["seq"].clone());
    shell.run(&format!(
        "
        lonca discard {a}; ls ~
        lonca discard {b}
        lonca status | sed -n '/^waiting/,$p'
        lonca discard {c}
        lonca discard ~/c
        lonca pending; ls ~
        "
    ));
    shell.matches("discarding");
}
