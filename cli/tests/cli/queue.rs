//! The merge queue, with checks that really run.

use serde_json::{Value, json};

use crate::shell::{Shell, has_sandbox};

#[test]
fn two_changes_that_pass_alone_and_fail_together() {
    let test = "verification.test = 'if [ -e a ] && [ -e b ]; then echo both; exit 3; fi'";
    let mut shell = Shell::with_config(test, &["a", "b"]);
    shell.run(
        "
        cd ../a
        touch a; lonca propose -i a --auto --wait
        cd ../b
        touch b; lonca propose -i b --auto --wait
        lonca change 8
        cd ../shop
        lonca check
        git -C ~/.lonca/repos/shop.git ls-tree --name-only main
        ",
    );
    shell.matches("fail_together");
}

/// Twenty sessions that each change a function of one file. The one numbered `bad` breaks the check.
fn twenty_changes(bad: Option<usize>) -> (Shell, Vec<Value>) {
    let shell = Shell::in_checkout();
    shell.write(
        "src/all.rs",
        (0..20).map(|it| format!("fn f{it}() {{ old{it}_() }}\n")).collect::<String>(),
    );
    // Without checks so far, none is checked while it waits.
    shell.quietly("git add . && git commit -qm all && lonca init");
    for it in 0..20 {
        let new = if bad == Some(it) { "broken" } else { "new" };
        shell.quietly(&format!("lonca session start --agent a{it} --workspace ../a{it}"));
        shell.propose(&format!("a{it}"), &format!("edit src/all.rs old{it}_ {new}"));
    }
    // A check that waits for a file makes the batch the same on a slow machine and a fast one.
    shell.write("../gate/closed", "");
    let test = "while [ -e GATE/closed ]; do sleep 0.05; done; ! grep broken src/all.rs";
    let test =
        test.replace("GATE", shell.path("../gate").canonicalize().unwrap().to_str().unwrap());
    shell.write(
        "../lonca.toml",
        format!("sandbox.read_only = ['~/gate']\nverification.test = '{test}'"),
    );
    shell.quietly("lonca policy set --config ~/lonca.toml");
    let changes: Vec<Value> =
        shell.entries("change.propose").iter().map(|it| it["seq"].clone()).collect();
    let all: String = changes.iter().map(|it| format!(" {it}")).collect();
    shell.quietly(&format!("lonca approve {all} && rm ~/gate/closed"));
    let fates = changes.iter().map(|change| shell.fate(change)).collect();
    shell.audit();
    (shell, fates)
}

#[test]
fn twenty_changes_land_in_two_runs() {
    let (shell, fates) = twenty_changes(None);
    assert!(fates.iter().all(|fate| fate["checked"] == true), "{fates:?}");
    assert!(shell.entries("change.integrate").len() <= 2);
}

#[test]
fn one_bad_change_among_twenty_is_the_only_one_refused() {
    let (shell, fates) = twenty_changes(Some(12));
    assert_eq!(fates[12], json!({ "state": "denied", "reasons": ["check_failed:test"] }));
    assert_eq!(fates.iter().filter(|fate| fate["state"] == "landed").count(), 19);
    assert_eq!(
        shell.quietly("git -C ~/.lonca/repos/shop.git grep -c new main"),
        "main:src/all.rs:19\n"
    );
}

#[test]
fn a_red_trunk_holds_the_queue_and_admits_a_fix() {
    let mut shell = Shell::with_config(
        "verification.test = 'test -e fix || { echo no fix; false; }'",
        &["a", "b"],
    );
    shell.run(
        "
        cd ../a
        touch a; lonca propose -i innocent --auto --wait
        cd ../shop
        lonca status | sed -n '/in the queue/,/^$/p'
        lonca daemon stop; lonca change 5 --wait | head -2
        cd ../b
        touch fix; lonca propose -i fix --auto --wait | cut -d: -f2
        lonca change 5 --wait | sed -n 2p
        ",
    );
    shell.matches("red_trunk");
}

#[test]
fn two_changes_that_fix_trunk_only_together_land_together() {
    let shell = Shell::with_config("verification.test = 'test -e a && test -e b'", &["a", "b"]);
    let first = shell.propose("a", "touch a");
    assert_eq!(shell.fate(&first)["state"], "held");
    assert_eq!(shell.fate(&shell.propose("b", "touch b"))["state"], "landed");
    assert_eq!(shell.fate(&first)["state"], "landed");
    shell.audit();
}

/// Like `make`, it builds only if the source is newer than the result.
const BUILD_BY_TIME: &str = r#"
[verification]
caches = ["out"]
build = 'mkdir -p out; if [ ! -e out/built ] || [ source -nt out/built ]; then cp source out/built; echo compiled; fi'
test = 'ls -A . out; [ ! -e script ] || cat script | sh; grep good out/built'
"#;

#[test]
fn a_broken_tree_with_equal_times_and_sizes_fails() {
    let shell = Shell::with_config(BUILD_BY_TIME, &["a"]);
    let write = |text: &str| {
        shell.propose("a", &format!("echo {text} >source && touch -t 202001010000 source"))
    };
    assert_eq!(shell.fate(&write("good"))["state"], "landed");
    let unrelated = shell.propose("a", "touch other");
    assert_eq!(shell.fate(&unrelated)["state"], "landed");
    assert!(!shell.outputs(&unrelated).contains("compiled"));
    assert_eq!(shell.fate(&write("evil"))["state"], "denied");
}

#[test]
fn a_run_that_does_not_land_leaves_nothing_behind() {
    let shell = Shell::with_config(BUILD_BY_TIME, &["a", "b"]);
    assert_eq!(shell.fate(&shell.propose("a", "echo good >source"))["state"], "landed");
    // The same size and time, so that only the file's change time gives it away.
    let poison = "cp -p out/built was; echo evil >out/built; touch -r was out/built; \
                  touch out/planted litter ~/.profile; echo evil >source; mkdir out/x; chmod 0 out/x";
    shell.write("../a/script", poison);
    assert_eq!(shell.fate(&shell.propose("a", "true"))["state"], "denied");
    shell.quietly("(cd ../a && lonca session end) && lonca daemon stop");
    shell.write("../b/script", "ls -A ~; cat source");
    let next = shell.propose("b", "true");
    assert_eq!(shell.fate(&next)["state"], "landed");
    assert_eq!(
        shell.outputs(&next),
        ".:\n.git\nREADME\nout\nscript\nsource\nsrc\n\nout:\nbuilt\ngood\ngood\n"
    );
}

#[test]
fn the_time_limit_ends_every_process_and_long_output_is_capped() {
    if !has_sandbox() {
        return;
    }
    let config = "[verification]\ntimeout_seconds = 2\ntest = '[ ! -e script ] || cat script | sh'";
    let shell = Shell::with_config(config, &["a"]);
    shell.write("../a/script", "yes | head -c 2000000; setsid sleep 987.125 & sleep 987.125");
    let change = shell.propose("a", "true");
    assert_eq!(shell.fate(&change)["reasons"], json!(["check_failed:test"]));
    let output = shell.json(&format!("lonca change {change}"))["runs"][0]["text"].clone();
    let output = output.as_str().unwrap();
    assert!(output.len() < 300_000 && output.contains("bytes left out"));
    assert!(output.ends_with("[killed after 2 seconds]\n"));
    assert_eq!(shell.try_run("grep -l '987[.]125' /proc/[0-9]*/cmdline 2>/dev/null").1, "");
}

#[test]
fn a_running_check_holds_up_no_request_and_a_restart_resumes_it() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    shell.write("../gate/closed", "");
    let gate = shell.path("../gate/closed").canonicalize().unwrap();
    shell.configure(&format!(
        "sandbox.read_only = ['~/gate']\nverification.test = 'while [ -e {} ]; do sleep 0.05; done'",
        gate.display()
    ));
    let change = shell.propose("a", "touch a");
    shell.quietly("until lonca status | grep -q 'running test'; do sleep 0.05; done");
    shell.quietly("cd ../b && lonca lease acquire b -i x && cd ../shop && lonca daemon stop && rm ~/gate/closed");
    assert_eq!(shell.fate(&change)["state"], "landed");
}

#[test]
fn checks_run_without_a_sandbox_only_once_a_human_has_agreed() {
    if !has_sandbox() {
        return;
    }
    let mut shell =
        Shell::with_config("verification.test = 'touch ~/../../../../../ran || true'", &["a"]);
    shell.break_bubblewrap();
    shell.run(
        r"
        (cd ../a; touch a; lonca propose -i a --auto --wait)
        lonca check; test ! -e ~/ran
        lonca check --without-sandbox; test -e ~/ran
        lonca approve 4 --wait
        lonca change 4 --json | grep -o -m1 'sandbox.:.none' | uniq
        printf '\nverification.require_sandbox = true' >>~/lonca.toml; lonca policy set --config ~/lonca.toml 2>&1 | cut -c-40
        (cd ../a; touch b; lonca propose -i b --auto --wait)
        rm ~/bin/bwrap; lonca check; ls ~/.lonca/checks/shop | grep -c without-sandbox
        ",
    );
    shell.matches("no_sandbox");
}
