//! A check's tree and a workspace are real checkouts, and Lonca says what they lack.

use serde_json::json;

use crate::shell::{Shell, has_sandbox};

#[test]
fn a_check_has_history_tags_and_a_clean_index_and_no_other_proposal() {
    let shell = Shell::in_checkout();
    shell.quietly(
        "git tag -a v1.0 -m One; git switch -qc side; git commit -q --allow-empty -m Side; git tag side-tag
        git switch -q main; lonca init --profile solo
        for it in a b; do lonca session start --agent $it --workspace ../$it; done",
    );
    shell.configure(
        "verification.test = 'test ! -e secret && { test ! -e script || cat script | sh; }'",
    );
    assert_eq!(shell.fate(&shell.propose("b", "echo hunter2 >secret"))["state"], "denied");
    shell.write(
        "../a/script",
        "git describe | cut -d- -f1,2; git tag; git log --format=%s; git branch --show-current
        git diff-files --quiet && git status --short; git cat-file --batch-all-objects --batch | grep -ac 'hunter[2]$'
        git tag planted; git commit -q --allow-empty -m planted 2>/dev/null; true",
    );
    let expected = |log| format!("v1.0-{log}Start\nmain\n0\n");
    let first = shell.propose("a", "true");
    assert_eq!(shell.fate(&first)["state"], "landed");
    assert_eq!(shell.outputs(&first), expected("1\nv1.0\na\n"));
    let second = shell.propose("a", "touch more");
    assert_eq!(shell.fate(&second)["state"], "landed");
    assert_eq!(shell.outputs(&second), expected("2\nv1.0\na\na\n"));
    assert_eq!(shell.quietly("cd ~/b; git tag; git describe --abbrev=0"), "v1.0\nv1.0\n");
}

/// `vendor/lib` is a submodule, and has one of its own at `deep`.
fn with_submodules() -> Shell {
    let shell = Shell::in_checkout();
    shell.quietly(
        "set -e; git config --global protocol.file.allow always
        for it in deep lib; do git init -q ~/$it; cd ~/$it; echo $it one >file; git add .; git commit -qm One; done
        git submodule -q add ~/deep deep; git commit -qm Deep; git tag -a v3 -m Three
        cd ~/shop; git submodule -q add ~/lib vendor/lib; git submodule -q update --init --recursive; git commit -qm Lib
        lonca init --profile solo; lonca session start --agent a --workspace ../a",
    );
    shell
}

const READ_SUBMODULES: &str = "cat vendor/lib/file vendor/lib/deep/file && git -C vendor/lib describe --abbrev=0 && git status --short";

#[test]
fn submodules_are_filled_from_the_users_copies_and_follow_trunk() {
    let shell = with_submodules();
    shell.configure(&format!("verification.test = '{READ_SUBMODULES}'"));
    assert_eq!(shell.quietly(&format!("cd ~/a; {READ_SUBMODULES}")), "lib one\ndeep one\nv3\n");
    shell.quietly(
        "lonca session start --agent b --workspace ../b; cd vendor/lib; echo lib two >file; git commit -qam Two
        cd ~/shop; git commit -qam Bump; git push -q lonca",
    );
    let moved = "lib two\ndeep one\nv3\n";
    assert_eq!(shell.quietly(&format!("cd ~/a; lonca sync >/dev/null; {READ_SUBMODULES}")), moved);
    // An edit keeps the submodule where it is, and that does not take the new pointer back.
    let synced =
        shell.quietly("cd ~/b; echo mine >vendor/lib/file; lonca sync; cat vendor/lib/file");
    assert!(
        synced.contains("trunk has moved the submodule") && synced.ends_with("mine\n"),
        "{synced}"
    );
    let change = shell.propose("b", "touch other");
    assert_eq!(shell.fate(&change)["state"], "landed");
    assert_eq!(shell.outputs(&change), moved);
    let cleaned =
        shell.quietly("for it in a b; do (cd ~/$it; lonca session end); done; lonca clean");
    assert!(!shell.path("../a").exists() && shell.path("../b").exists(), "{cleaned}");
}

#[test]
fn a_sandboxed_agent_can_commit_in_move_and_remove_a_submodule() {
    if !has_sandbox() {
        return;
    }
    let shell = with_submodules();
    let pointers = "git -C ~/.lonca/repos/shop.git ls-tree -r main | grep ^160000 | cut -f2";
    for (script, left) in [
        (
            "cd vendor/lib; git commit -q --allow-empty -m Mine; git reset -q HEAD~; cd ../..; git mv vendor/lib lib",
            "lib\n",
        ),
        ("git -C lib/deep status --short; git rm -q lib", ""),
    ] {
        shell.quietly(&format!("lonca run sh -ec '{script}; lonca propose -i Modules --auto'"));
        let change = &shell.entries("change.propose").pop().unwrap()["seq"];
        shell.quietly(&format!("lonca approve {change} --wait"));
        assert_eq!(shell.quietly(pointers), left);
    }
}

#[test]
fn a_submodule_that_the_user_lacks_is_named() {
    let shell = with_submodules();
    shell.quietly(
        "git clone -q . ~/other; cd ~/other
        lonca init --test 'cat vendor/lib/file' >~/said 2>&1; lonca session start --agent c --workspace ../c 2>>~/said",
    );
    let said = shell.quietly("cat ~/said");
    assert_eq!(said.matches("the submodule vendor/lib is empty").count(), 2, "{said}");
}

#[test]
fn ignored_files_reach_checks_only_when_the_policy_names_them() {
    let shell = Shell::in_checkout();
    shell.write(".gitignore", ".env\nlocal/\n");
    shell.write("api/.env", "KEY=one");
    shell.write("local/given", "two");
    shell.write("local/other", "three");
    let said = shell.quietly("git add .; git commit -qm Ignore; lonca init --test 'cat api/.env'");
    assert!(
        said.contains("`[verification] copy = [\"api/.env\"]`") && said.contains("(red)"),
        "{said}"
    );
    shell.configure("verification = { test = 'cat api/.env local/*; git status --short', copy = ['**/.env', 'local/given'] }");
    shell.write("api/.env", "KEY=new");
    let text = shell.json("lonca check")["runs"][0]["text"].clone();
    assert!(text.as_str().unwrap().ends_with("\nKEY=newtwo"), "{text}");
}

#[test]
fn a_red_trunk_is_explained_by_what_the_sandbox_withheld() {
    if !has_sandbox() {
        return;
    }
    let mut shell = Shell::with_agents("solo", &[]);
    shell.write("../data/fixture", "");
    shell.write("settings.local", "");
    shell.quietly("echo settings.local >.git/info/exclude; ln -s ~/data/fixture ~/link");
    shell.env.push(("SHOP_TOKEN".into(), "hunter2".into()));
    let home = shell.quietly("printf %s ~");
    for (commands, cause) in [
        (
            "test = 'no-such-tool'".to_owned(),
            "the program no-such-tool is not on this shell's PATH",
        ),
        (
            "test = 'cat ./settings.local'".to_owned(),
            "`[verification] copy = [\"settings.local\"]`",
        ),
        (format!("test = 'cat {home}/data/fixture'"), "/data/fixture\"]` shows it"),
        ("test = 'cat ~/data/fixture'".to_owned(), "and not in the sandbox's own home"),
        ("test = 'test -n \"$SHOP_TOKEN\"'".to_owned(), "`[sandbox] env = [\"SHOP_TOKEN\"]`"),
        ("test = 'git ls-remote http://localhost:5432/'".to_owned(), "services = { NAME = 5432 }"),
        ("test = 'echo getaddrinfo ENOTFOUND a.test; false'".to_owned(), "`test` has no network"),
        ("prepare = 'git ls-remote https://a.test/'".to_owned(), "may not reach a.test; add it to"),
    ] {
        shell.configure(&format!("verification.{commands}"));
        let (exit, printed) = shell.try_run("lonca check");
        let causes: Vec<_> = printed.lines().filter(|it| it.starts_with("likely cause")).collect();
        assert!(exit == 1 && causes.len() == 1 && causes[0].contains(cause), "{printed}");
        assert!(!printed.contains("hunter2"));
    }
}

#[test]
fn a_named_check_runs_and_holds_only_for_its_paths() {
    let config = "[checks]
        lint = { run = '! grep -r untidy src' }
        web = { run = 'test -e web/fixed', paths = ['web/'] }";
    let shell = Shell::with_config(config, &["a", "b"]);
    let held = shell.propose("a", "mkdir web; touch web/page");
    assert_eq!(shell.fate(&held)["state"], "held");
    let untidy = shell.propose("b", "echo // untidy >src/new.rs");
    assert_eq!(shell.fate(&untidy)["reasons"], json!(["check_failed:lint"]));
    let tidy = shell.propose("b", "echo // tidy >src/new.rs");
    assert_eq!(shell.fate(&tidy)["state"], "landed");
    let runs = shell.json(&format!("lonca change {tidy}"))["runs"].clone();
    assert_eq!((&runs[0]["check"], &runs[1]), (&json!("lint"), &json!(null)));
    assert_eq!(shell.fate(&shell.propose("b", "mkdir web; touch web/fixed"))["state"], "landed");
    assert_eq!(shell.fate(&held)["state"], "landed");
    shell.audit();
}
