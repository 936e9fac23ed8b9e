//! Checks on several slots, and on runners.

use serde_json::{Value, json};

use crate::shell::{Shell, has_sandbox};

/// Waits while `~/gate/closed` is there, and fails on a file `bad`.
const GATED: &str = "while [ -e GATE/closed ]; do sleep 0.05; done; ! ls | grep bad";

fn gated(verification: &str, agents: &[&str]) -> Shell {
    let shell = Shell::with_agents("solo", agents);
    shell.write("../gate/closed", "");
    let gate = shell.path("../gate").canonicalize().unwrap();
    let test = GATED.replace("GATE", gate.to_str().unwrap());
    shell.configure(&format!(
        "sandbox.read_only = ['~/gate']\n[verification]\ntest = '{test}'\n{verification}"
    ));
    shell
}

fn slots(shell: &Shell) -> Vec<Value> {
    let (_, printed) = shell.try_run("cd ~/shop; lonca server status --json 2>/dev/null");
    serde_json::from_str::<Value>(&printed).unwrap()["slots"].as_array().unwrap().clone()
}

fn wait_for_busy(shell: &Shell, count: usize) {
    let busy = || slots(shell).iter().filter(|it| it["is_busy"] == true).count();
    shell.wait_until(&format!("{count} slots are busy"), || busy() == count);
}

/// Runners with these names, each with a key of its own, which note their process ids in `~/NAME.pid`.
fn start_runners(shell: &Shell, names: &[&str]) {
    let command = |name: &&str| {
        shell.quietly(&format!(
            "ssh-keygen -q -t ed25519 -N '' -f ~/{name} && \
             lonca server authorize {name} --role runner --key ~/{name}.pub"
        ));
        format!("echo Welcome; echo $$ >~/{name}.pid; exec lonca runner --key ~/{name}")
    };
    let commands: Vec<String> = names.iter().map(command).collect();
    shell.write("../.lonca/server.toml", format!("repos.shop.runners = {}", json!(commands)));
    shell.wait_until("the runners have joined", || slots(shell).len() == names.len());
}

fn signers(entry: &Value) -> Vec<&str> {
    let signed = entry["facts"]["signed"].as_array().into_iter().flatten();
    signed.map(|it| it["runner"].as_str().unwrap()).collect()
}

#[test]
fn slots_search_side_by_side_and_only_the_bad_changes_are_refused() {
    let agents = ["a", "b", "bad1", "c", "d", "e", "bad2", "f", "g"];
    let shell = gated("slots = 4", &agents);
    let changes = agents.map(|agent| shell.propose(agent, &format!("touch {agent}")));
    wait_for_busy(&shell, 4);
    shell.quietly("rm ~/gate/closed");
    for (agent, change) in agents.iter().zip(&changes) {
        let expected = if agent.starts_with("bad") { "denied" } else { "landed" };
        assert_eq!(shell.fate(change)["state"], expected, "{agent}");
    }
    // Each refusal rests on a failure, a pass of trunk and a second failure, as with one slot.
    for entry in
        shell.entries("change.integrate").iter().filter(|it| it["decision"]["outcome"] == "deny")
    {
        let runs = entry["evidence"].as_array().unwrap();
        assert_eq!(Vec::from_iter(runs.iter().map(|it| it["exit"].clone())), [1, 0, 1]);
    }
    wait_for_busy(&shell, 0);
    shell.audit();
}

#[test]
fn a_run_that_has_become_moot_is_cancelled() {
    let shell = gated("slots = 8", &["a", "b", "c"]);
    let changes = ["a", "b", "c"].map(|agent| shell.propose(agent, &format!("touch {agent}")));
    // Trunk, and each of the three prefixes.
    wait_for_busy(&shell, 4);
    shell.quietly("cd ~/c && lonca withdraw && cd ~/b && lonca withdraw");
    wait_for_busy(&shell, 2);
    shell.quietly("lonca freeze");
    shell.quietly("lonca unfreeze && rm ~/gate/closed");
    assert_eq!(shell.fate(&changes[0])["state"], "landed");
}

#[test]
fn changes_that_wait_for_a_human_are_checked_side_by_side() {
    if !has_sandbox() {
        return;
    }
    let shell = gated("slots = 8", &["a", "b"]);
    let changes = [("a", "touch Makefile"), ("b", "touch package.json bad")];
    let changes = changes.map(|(agent, edit)| shell.propose(agent, edit));
    wait_for_busy(&shell, 3);
    shell.quietly("rm ~/gate/closed");
    assert_eq!(changes.map(|it| shell.fate(&it)["state"].clone()), ["pending", "denied"]);
    shell.audit();
}

#[test]
fn a_change_waits_for_a_runner_and_lands_under_its_signature() {
    if !has_sandbox() {
        return;
    }
    let config = "[verification]\nrequire_runner = true\ncaches = ['out']\n\
                  test = 'mkdir -p out; ls out; touch out/built; git log --format=%s -1'";
    let mut shell = Shell::with_config(config, &["a"]);
    let first = shell.propose("a", "touch a");
    shell.write("../.lonca/server.toml", "repos.shop.runners = ['lonca runner']");
    shell.wait_until("the runner is refused", || shell.try_run("lonca server status").0 == 1);
    shell.run(
        r#"
        lonca server status
        lonca server authorize builder --role runner --key "$(lonca runner --print-key)"
        "#,
    );
    assert_eq!(shell.fate(&first)["state"], "landed");
    let second = shell.propose("a", "lonca sync; touch b");
    assert_eq!(shell.fate(&second)["state"], "landed");
    assert_eq!(shell.outputs(&second), "built\na\n");
    assert!(shell.entries("change.integrate").iter().all(|it| signers(it) == ["builder"]));
    shell.run(
        "
        lonca server revoke builder; while lonca server status | grep -q 'the runner builder'; do sleep 0.1; done
        lonca check
        ",
    );
    shell.matches("runner");
}

#[test]
fn the_work_of_a_runner_that_dies_or_hangs_goes_to_another() {
    if !has_sandbox() {
        return;
    }
    let shell = gated("slots = 0", &["a"]);
    start_runners(&shell, &["one", "two", "three"]);
    let change = shell.propose("a", "touch a");
    wait_for_busy(&shell, 2);
    let busy = slots(&shell).into_iter().filter(|it| it["is_busy"] == true);
    let busy: Vec<String> = busy.map(|it| it["runner"].as_str().unwrap().to_owned()).collect();
    shell.quietly(&format!(
        "kill -KILL $(cat ~/{}.pid); kill -STOP $(cat ~/{}.pid); rm ~/gate/closed",
        busy[0], busy[1]
    ));
    assert_eq!(shell.fate(&change)["state"], "landed");
    assert_eq!(shell.entries("change.integrate").len(), 1);
    assert_eq!(shell.entries("change.park").len(), 0);
    shell.audit();
}

#[test]
fn a_runner_fetches_large_files_and_its_report_is_signed() {
    if !has_sandbox() {
        return;
    }
    let config = "tests.reports = ['report.tap']\n[verification]\nrequire_runner = true\n\
                  test = 'cat big.bin; { echo 1..$(ls tests | wc -l); ls tests | sed s/^/ok\\ /; } >report.tap'";
    let shell = Shell::in_checkout();
    shell.write("tests/adds", "");
    shell.quietly(
        "git lfs install --local && git lfs track '*.bin' && echo large >big.bin && git add . && \
         git commit -qm more && lonca init --profile solo && rm -r .git/lfs && \
         lonca session start --agent a --workspace ../a",
    );
    shell.configure(config);
    start_runners(&shell, &["one"]);
    let change = shell.propose("a", "touch code tests/rounds");
    assert_eq!(shell.fate(&change)["state"], "landed");
    assert_eq!(shell.outputs(&change), "large\n");
    let entry = &shell.entries("change.integrate")[0];
    assert!(entry["facts"]["signed"].as_array().unwrap().iter().all(|it| it["report"].is_string()));
    assert_eq!(signers(entry), ["one", "one"]);
    shell.audit();
}

#[test]
fn a_runner_on_which_everything_fails_has_no_good_change_refused() {
    if !has_sandbox() {
        return;
    }
    let config =
        "sandbox.env = ['TOOL']\nverification = { slots = 0, test = 'test $TOOL = there' }";
    let shell = Shell::with_config(config, &["a"]);
    shell.quietly(
        r#"lonca server authorize builder --role runner --key "$(lonca runner --print-key)""#,
    );
    let runners =
        "repos.shop.runners = ['TOOL=there lonca runner', 'sleep 1; TOOL=missing lonca runner']";
    shell.write("../.lonca/server.toml", runners);
    shell.wait_until("both have joined", || slots(&shell).len() == 2);
    for file in ["a", "b", "c", "d"] {
        let change = shell.propose("a", &format!("lonca sync; touch {file}"));
        // Trunk may be taken for red, until it is tried on the other.
        shell.wait_until("it has landed", || {
            let state = shell.fate(&change)["state"].clone();
            assert_ne!(state, "denied");
            shell.try_run("lonca check");
            state == "landed"
        });
    }
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.write("../.lonca/server.toml", "[repos.shop]\nrunner = 'lonca runner'\n");
    shell.run("lonca server status");
    shell.write(
        "../.lonca/server.toml",
        "\u{feff}[repos.shop]\r\nrunners = ['echo no way >&2; false']\r\n",
    );
    shell.wait_until("it has failed", || shell.try_run("lonca server status").1.contains("no way"));
    shell.run("lonca server status");
    shell.matches("server_settings");
}
