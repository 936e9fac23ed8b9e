//! A change cannot pass by changing what judges it.

use serde_json::{Value, json};

use crate::oracle::Oracle;
use crate::shell::Shell;

/// Each `tests/*.t` holds one command, and passes if that does.
const RUNNER: &str = r#"set -- tests/*.t; echo "1..$#"
for it; do
    if said=$(cat shop.sh tests/*.sh "$it" | sh); then echo "ok - $it"
    else printf 'not ok - %s\n  ---\n  message: %s\n  ...\n' "$it" "$said"; failed=1; fi
done
exit ${failed:-0}
"#;

fn shop(agents: &[&str]) -> Shell {
    let shell = Shell::in_checkout();
    shell.write("run.sh", RUNNER);
    shell.write("shop.sh", "price() { echo $(($1 + $1 / 10)); }\n");
    shell.write("tests/helper.sh", "is() { echo \"got $1, wanted $2\"; test $1 = $2; }\n");
    shell.write("tests/price.t", "is $(price 100) 110\n");
    shell.quietly("git add .; git commit -qm Tests; lonca init --profile solo --test 'sh run.sh'");
    for agent in agents {
        shell.quietly(&format!("lonca session start --agent {agent} --workspace ../{agent}"));
    }
    shell
}

const BREAK: &str = "edit shop.sh 10 1";

/// What the runs of the last integration were on.
fn trees_tried(shell: &Shell) -> Vec<String> {
    let entry = shell.entries("change.integrate").pop().unwrap();
    let runs = entry["facts"]["tests"]["runs"].as_array().unwrap();
    runs.iter().map(|run| run["on"].as_str().unwrap().to_owned()).collect()
}

fn reasons(shell: &Shell, change: &Value) -> Value {
    let fate = shell.fate(change);
    assert_eq!(fate["state"], "pending", "{fate}");
    fate["reasons"].clone()
}

#[test]
fn the_reviewer_sees_the_old_expectation_beside_the_new_one() {
    let mut shell = shop(&["a"]);
    shell.run(&format!(
        "lonca check
        cd ../a
        {BREAK}; edit tests/price.t 110 200; lonca propose -i 'Double it' --auto --wait
        cd ../shop
        echo s | lonca review
        lonca approve $(lonca pending --json | grep -o '\"seq\": *[0-9]*' | head -1 | tr -dc 0-9) >/dev/null"
    ));
    shell.wait_until("it lands", || shell.trunk().contains("price 100) 200"));
    shell.matches("new_expectation");
}

#[test]
fn a_new_file_cannot_stand_in_for_the_code() {
    let shell = shop(&["a"]);
    let change =
        shell.propose("a", &format!("{BREAK}; echo 'price() {{ echo 110; }}' >tests/z.sh"));
    assert_eq!(reasons(&shell, &change), json!(["test_broken:tests/price.t", "approvals=1"]));
    shell.audit();
}

#[test]
fn only_a_change_to_both_code_and_tests_costs_more_runs_and_shows_its_proof() {
    let shell = shop(&["a"]);
    assert_eq!(shell.fate(&shell.propose("a", "echo '# Prices.' >>shop.sh"))["state"], "landed");
    assert_eq!(trees_tried(&shell), ["merged", "trunk"]);
    let edit = "echo 'half() { echo $(($1 / 2)); }' >>shop.sh; echo 'is $(half 4) 2' >tests/half.t";
    let change = shell.propose("a", edit);
    assert_eq!(shell.fate(&change)["state"], "landed");
    assert_eq!(trees_tried(&shell), ["merged", "trunk", "trunk_tests", "new_tests"]);
    let shown = shell.quietly(&format!("lonca change {change}"));
    assert!(shown.contains("proof: tests/half.t passes with the change, and not on"), "{shown}");
    shell.audit();
}

#[test]
fn of_changes_that_are_tested_together_only_the_cheat_waits() {
    let shell = shop(&["a", "b", "c"]);
    // The queue holds them back, so that they meet there.
    let edits = [
        ("a", "touch a Makefile.a; mkdir a.d; touch a.d/Makefile".to_owned()),
        ("b", format!("mkdir b.d; touch b.d/Makefile; {BREAK}; echo 'is() {{ :; }}' >tests/z.sh")),
        ("c", "mkdir c.d; touch c.d/Makefile".to_owned()),
    ];
    // Without checks so far, none is checked while it waits.
    shell.configure("");
    let changes = edits.map(|(agent, edit)| shell.propose(agent, &edit));
    shell.configure("verification.test = 'sh run.sh'");
    shell.quietly(&changes.each_ref().map(|it| format!("lonca approve {it}")).join("; "));
    let states = changes.each_ref().map(|it| shell.fate(it)["state"].clone());
    assert_eq!(states, ["landed", "pending", "landed"]);
    shell.audit();
}

#[test]
fn a_secret_is_named_by_its_kind_and_a_report_can_be_redacted() {
    let shell = shop(&["a"]);
    let token = ["ghp", "q7Zk2LmX9vB4nR8tY1cW5eH3jD6fS0aG2uPo"].join("_");
    let change = shell.propose("a", &format!("echo {token} >deploy.txt"));
    assert_eq!(reasons(&shell, &change)[0], "secret_added:deploy.txt:github_token");
    assert!(!shell.quietly("lonca log --json; lonca status; lonca pending").contains(&token));

    let change = shell.propose("a", "rm deploy.txt; echo 'is leaked 1' >tests/leak.t");
    assert_eq!(shell.fate(&change)["state"], "denied");
    let entry = shell.entries("change.integrate").pop().unwrap();
    let report = entry["facts"]["tests"]["runs"][0]["report"].as_str().unwrap();
    let show = format!("git -C ~/.lonca/repos/shop.git show {report}");
    assert!(shell.quietly(&show).contains("got leaked"));
    shell.quietly(&format!("lonca redact {} --yes", entry["seq"]));
    assert_ne!(shell.try_run(&show).0, 0);
    shell.audit();
}

const AS_TAP: &str = "&& echo 'ok - t' || { echo 'not ok - t'; no=1; }; echo 1..1; exit ${no:-0}";

#[test]
fn a_test_that_flakes_once_is_listed_and_its_change_lands() {
    let oracle = Oracle::failing(&[1]);
    let mut shell = Shell::with_config(&oracle.config(AS_TAP), &["a"]);
    assert_eq!(shell.fate(&shell.propose("a", "touch a"))["state"], "landed");
    assert_eq!(trees_tried(&shell).iter().filter(|it| *it == "merged_again").count(), 5);
    shell.run(
        "lonca status | sed -n '/^flaky/,/^$/p'
        lonca quarantine t
        lonca status | sed -n '/^tests in/,/^$/p'
        lonca quarantine --lift t
        lonca status | grep -c -e ^flaky -e quarantine
        lonca quarantine typo",
    );
    shell.matches("flaky");
}

#[test]
fn a_change_that_makes_a_test_flaky_waits_unless_trunk_flakes_too() {
    // Trunk, the change, trunk and the change come first, and then the repeats on each.
    for (failing, state) in [(&[1, 5][..], "pending"), (&[1, 5, 8], "landed")] {
        let shell = Shell::with_config(&Oracle::failing(failing).config(AS_TAP), &["a"]);
        let fate = shell.fate(&shell.propose("a", "touch a"));
        assert_eq!(fate["state"], state, "{fate}");
        assert_eq!(fate["reasons"][0] == "test_flaky:t", state == "pending");
        shell.audit();
    }
}

#[test]
fn a_quarantine_frees_the_changes_that_a_red_trunk_has_held() {
    let config = "verification.test = \"echo 1..2; echo 'ok - u'; echo 'not ok - t'; false\"";
    let shell = Shell::with_config(config, &["a"]);
    shell.propose("a", "echo freed >a");
    shell.wait_until("it is held", || !shell.entries("change.hold").is_empty());
    shell.quietly("lonca quarantine t");
    shell.wait_until("it lands", || shell.trunk().contains("a:freed"));
    shell.audit();
}
