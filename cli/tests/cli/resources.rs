//! What a check or an agent takes of the machine costs only its own change.

use serde_json::json;

use crate::shell::{Shell, has_sandbox};

const RUN_SCRIPT: &str = "verification.test = '[ ! -e script ] || cat script | sh'\n";
/// Each is past one of `LIMITS`, and would then wait for ever.
const GREEDY: [(&str, &str); 3] = [
    ("{ head -c 200000000 /dev/zero | tr '\\0' x; sleep 600; } | tail -n1", "[limits] memory_mb"),
    ("for it in $(seq 100); do sleep 600 & done; wait", "[limits] processes"),
    ("head -c 400000000 /dev/zero >/tmp/big; sleep 600", "[limits] disk_mb"),
];
const LIMITS: &str = "limits = { memory_mb = 150, processes = 60, disk_mb = 20 }";

#[test]
fn a_check_past_a_limit_fails_with_the_setting_to_raise() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_config(&format!("{RUN_SCRIPT}{LIMITS}"), &["a"]);
    for (script, setting) in GREEDY {
        shell.write("../a/script", script);
        let change = shell.propose("a", "true");
        assert_eq!(shell.fate(&change)["reasons"], json!(["check_failed:test"]));
        assert!(shell.outputs(&change).contains(setting), "{}", shell.outputs(&change));
    }
}

#[test]
fn an_agent_past_a_limit_is_ended_and_keeps_its_work() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_config(LIMITS, &[]);
    for (index, (script, setting)) in GREEDY.into_iter().enumerate() {
        let script = shlex::try_quote(&format!("echo edit >file; {script}")).unwrap().into_owned();
        let (exit, printed) =
            shell.try_run(&format!("lonca run --workspace ~/w{index} sh -c {script}"));
        assert!(exit == 137 && printed.contains(setting), "{printed}");
        assert_eq!(shell.quietly(&format!("cat ~/w{index}/file")), "edit\n");
    }
}

#[test]
fn folders_that_are_too_deep_or_locked_hinder_no_later_check() {
    let config = format!("{RUN_SCRIPT}verification.caches = ['out']");
    let shell = Shell::with_config(&config, &["a"]);
    // A path may have 4,096 bytes, so each round moves what there is into a new chain.
    let dig = "chain=$(printf 'd/%.0s' $(seq 1000)); mkdir out; for round in 1 2 3 4; do
        mkdir -p new/$chain; mv out new/$chain; mv new out; done; mkdir -p ~/a/b; chmod 0 ~/a/b ~/a . ~";
    for (exit, state) in [(1, "denied"), (0, "landed")] {
        shell.write("../a/script", format!("{dig}; exit {exit}"));
        assert_eq!(shell.fate(&shell.propose("a", "true"))["state"], state);
    }
    assert_eq!(shell.fate(&shell.propose("a", "lonca sync; rm script"))["state"], "landed");
}

#[test]
fn a_check_that_fills_the_disk_is_parked_and_the_next_change_lands() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::in_checkout();
    shell.write(
        "../fill.sh",
        r#"set -e; export LONCA_HOME=~/small/home; trap 'cd; lonca daemon stop >/dev/null' EXIT
        mount -t tmpfs -o size=150m none ~/small
        lonca init --profile solo --test 'test ! -e fill || yes >out' >/dev/null 2>&1
        for it in fill other; do
            lonca session start --agent $it --workspace ~/$it >/dev/null
            (cd ~/$it; touch $it; lonca propose -i $it --auto --wait 2>/dev/null | head -1)
        done"#,
    );
    let printed = shell.quietly("mkdir ~/small; unshare --map-root-user --mount sh ~/fill.sh");
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].contains("waits for a human") && lines[0].contains("full"), "{printed}");
    assert!(lines[1].ends_with(", green"), "{printed}");
}
