//! A change that waits for a human is checked before the human is asked.

use serde_json::{Value, json};

use crate::shell::{Shell, has_sandbox};

/// Every change to `ci` waits. Each run of the check prints a number of its own.
const CONFIG: &str = "paths.critical = ['ci']
    verification.test = 'date +%N; echo token=$TOKEN; while test -e SLOW; do sleep 1; done; test ! -e RED'";

fn shop(more: &str) -> Option<Shell> {
    has_sandbox().then(|| {
        let mut shell = Shell::with_agents("solo", &["a", "b"]);
        shell.env.push(("TOKEN".into(), "hunter2".into()));
        shell.configure(&format!("{CONFIG}\n{more}"));
        shell
    })
}

fn last_evidence(shell: &Shell, op: &str) -> Value {
    shell.entries(op).pop().unwrap()["evidence"].clone()
}

#[test]
fn a_change_that_fails_goes_back_to_its_agent_and_no_human_is_asked() {
    let Some(shell) = shop("") else { return };
    let (exit, said) = shell.try_run("cd ~/a; touch ci RED; lonca propose -i a --auto --wait");
    assert!(exit == 1 && said.contains("check_failed:test") && said.contains("token="), "{said}");
    assert_eq!(shell.json("lonca pending"), json!([]));
    assert!(!shell.quietly("lonca events --json").contains("pending"));

    let said = shell.quietly("cd ~/a; rm RED; lonca propose -i a --auto --wait");
    assert!(said.contains("waits for a human") && said.contains("test passed on tree"), "{said}");
    assert_eq!(shell.json("lonca pending")[0]["is_checking"], false);
    assert!(shell.quietly("echo q | lonca review").contains("test passed on tree"));
    assert_eq!(shell.quietly("lonca events --json").matches(r#""pending""#).count(), 1);
    shell.audit();
}

#[test]
fn evidence_is_reused_only_for_the_same_tree() {
    let Some(shell) = shop("") else { return };
    let same = shell.propose("a", "echo 1 >ci");
    assert_eq!(shell.fate(&same)["state"], "pending");
    shell.quietly(&format!("lonca approve {same} --wait"));
    assert_eq!(last_evidence(&shell, "change.integrate"), last_evidence(&shell, "change.check"));

    let outdated = shell.propose("a", "echo 2 >ci");
    assert_eq!(shell.fate(&outdated)["state"], "pending");
    assert_eq!(shell.fate(&shell.propose("b", "touch other"))["state"], "landed");
    shell.quietly(&format!("lonca approve {outdated} --wait"));
    let tree = |op| last_evidence(&shell, op)[0]["tree"].clone();
    assert_ne!(tree("change.integrate"), tree("change.check"));
    shell.audit();
}

#[test]
fn a_change_that_can_land_goes_first_and_a_human_may_answer_early() {
    let Some(shell) = shop("") else { return };
    let slow = shell.propose("a", "touch ci SLOW");
    let is_running = || shell.json("lonca status")["queue"]["activity"]["changes"] == json!([slow]);
    shell.wait_until("it is being checked", is_running);
    assert!(shell.quietly("lonca pending").contains("its checks have not run yet"));
    assert_eq!(shell.fate(&shell.propose("b", "touch other"))["state"], "landed");
    shell.wait_until("its check goes on", is_running);
    shell.quietly(&format!("lonca reject {slow} -m 'Too slow'"));
    assert_eq!(shell.fate(&slow)["state"], "rejected");
    assert_eq!(shell.entries("change.check"), Vec::<Value>::new());
}

#[test]
fn a_conflict_goes_back_and_a_red_trunk_blames_nobody() {
    let Some(shell) = shop("") else { return };
    shell.quietly("echo mine >>README; git commit -qam Mine; git push -q lonca");
    let fate = shell.fate(&shell.propose("a", "echo theirs >README; touch ci"));
    assert_eq!(fate["reasons"], json!(["merge_conflict:README#<file>"]));

    shell.configure("paths.critical = ['ci']\nverification.test = 'false'");
    let change = shell.propose("b", "touch ci");
    assert_eq!(shell.fate(&change)["state"], "pending");
    assert!(shell.quietly("echo q | lonca review").contains("trunk fails the checks without it"));
    shell.audit();
}

#[test]
fn a_change_to_what_prepare_runs_gets_no_secret_until_it_is_approved() {
    let Some(shell) = shop("sandbox.env = ['TOKEN']\nverification.prepare = 'true'") else {
        return;
    };
    let red = shell.propose("a", "touch ci RED");
    assert_eq!(shell.fate(&red)["state"], "pending");
    assert!(shell.quietly("echo q | lonca review").contains("only once it is approved"));
    shell.quietly(&format!("lonca reject {red} -m No"));

    let change = shell.propose("a", "rm RED");
    assert_eq!(shell.fate(&change)["state"], "pending");
    assert!(shell.outputs(&change).ends_with("token=\n"));
    shell.quietly(&format!("lonca approve {change} --wait"));
    assert!(shell.outputs(&change).ends_with("token=hunter2\n"));
    shell.audit();
}

#[test]
fn without_a_sandbox_unapproved_code_does_not_run() {
    let shell = Shell::with_config("paths.critical = ['ci']\nverification.test = 'true'", &["a"]);
    shell.write("../.lonca/checks/shop/without-sandbox", "");
    shell.break_bubblewrap();
    let change = shell.propose("a", "touch ci");
    assert_eq!(shell.fate(&change)["state"], "pending");
    assert_eq!(shell.outputs(&change), "");
    assert!(shell.quietly("echo q | lonca review").contains("runs only in a sandbox"));
    assert!(shell.quietly(&format!("lonca approve {change} --wait")).contains("green"));
}

#[test]
fn a_file_that_is_passed_on_and_a_cache_are_withheld_too() {
    let Some(shell) = shop("") else { return };
    shell.write("../keys/key", "hunter2\n");
    let key = shell.path("../keys/key").canonicalize().unwrap();
    shell.configure(&format!(
        "paths.critical = ['ci']\nsandbox.read_only = ['~/keys']\n[verification]\ncaches = ['built']
        prepare = 'true'\ntest = 'mkdir -p built; cp {} built; cat built/key; true'",
        key.display()
    ));
    assert!(shell.quietly("lonca check --json").contains("hunter2"));
    let change = shell.propose("a", "touch ci");
    assert_eq!(shell.fate(&change)["state"], "pending");
    assert!(shell.outputs(&change).contains("built/key: No such file"));
    shell.quietly(&format!("lonca approve {change} --wait"));
    assert!(shell.outputs(&change).contains("hunter2"));
    shell.audit();
}
