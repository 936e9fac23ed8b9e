//! Many agents on one file and one changelog: finished work is never turned away.

use crate::shell::Shell;

#[test]
fn twenty_one_shot_agents_each_land_a_function_and_an_entry() {
    let shell = Shell::in_checkout();
    shell.write("shop.py", "\"\"\"A shop.\"\"\"\n");
    shell.write("NEWS.rst", "News\n====\n\nUnreleased\n----------\n\n- Open the shop.\n");
    shell.quietly("git add .; git commit -qm Shop; lonca init --profile solo --test 'grep -c def shop.py || :'");
    shell.write(
        "../bin/work",
        r#"printf '\n\ndef f%s():\n    return 1\n' $1 >>shop.py
        printf -- '- Add f%s.\n  See the manual.\n' $1 >>NEWS.rst; lonca propose -i f$1 --auto"#,
    );
    shell.quietly(
        r#"for it in $(seq 20); do lonca run -- sh -c "$(cat ~/bin/work)" sh $it & done; wait"#,
    );
    shell.wait_until("the queue is empty", || shell.json("lonca status")["queued"][0].is_null());
    let show = |path| shell.quietly(&format!("git -C ~/.lonca/repos/shop.git show main:{path}"));
    let (code, news) = (show("shop.py"), show("NEWS.rst"));
    for it in 1..=20 {
        assert_eq!(code.matches(&format!("\n\ndef f{it}():\n    return 1\n")).count(), 1, "{code}");
        assert_eq!(
            news.matches(&format!("- Add f{it}.\n  See the manual.\n")).count(),
            1,
            "{news}"
        );
    }
    assert_eq!(news.lines().count(), 47, "{news}");

    let change = &shell.entries("change.integrate")[0]["op"]["changes"][0]["change"];
    shell.quietly(&format!("lonca undo {change} --wait"));
    assert_eq!(show("NEWS.rst").matches("See the manual").count(), 19);
    shell.audit();
}

#[test]
fn a_finished_change_waits_in_line_and_lands_after_its_agent_has_gone() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.run(
        "lonca -C ../a lease acquire src/billing.rs#Client.charge -i 'look into it'
        cd ../b
        edit src/billing.rs debit take; lonca propose -i Take --edits src/billing.rs#Client.charge
        lonca propose -i Take --auto
        lonca session end
        cd ../shop
        lonca pending
        lonca status | sed -n '/^in the queue/,/^$/p'
        lonca -C ../a lease release
        lonca change 7 --wait | head -1",
    );
    shell.matches("in_line");
}

#[test]
fn a_change_in_line_goes_on_when_the_lease_runs_out() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly("lonca -C ../a lease acquire README -i Gone --ttl 3s");
    assert_eq!(shell.fate(&shell.propose("b", "echo More. >>README"))["state"], "landed");
}

#[test]
fn a_name_is_leased_whatever_the_sessions_paths_and_folders() {
    let mut shell = Shell::with_agents("solo", &["a"]);
    shell.run(
        "lonca session start --agent b --paths README --workspace ../b >/dev/null
        lonca -C ../b lease acquire test-db src -i Migrate
        lonca -C ../a lease acquire test-db -i Seed | head -2
        lonca -C ../b lease release test-db
        lonca -C ../a lease acquire test-db -i Seed
        lonca lease release src",
    );
    shell.matches("names");
}

#[test]
fn a_lockfile_that_its_tool_cannot_make_anew_goes_back_with_what_that_said() {
    let shell = Shell::in_checkout();
    shell.install("cargo", "echo 'no such registry'; exit 1");
    let lock = |version| {
        format!(
            "printf '[[package]]\\nname = \"log\"\\nversion = \"{version}\"\\nsource = \"x\"\\n' >Cargo.lock"
        )
    };
    shell.quietly(&format!(
        "{}; git add .; git commit -qm Lock; lonca init --profile solo",
        lock(1)
    ));
    let changes = [("a", 2), ("b", 3)].map(|(agent, version)| {
        shell.quietly(&format!("lonca session start --agent {agent} --workspace ../{agent}"));
        shell.propose(agent, &lock(version))
    });
    let [_, printed] = changes.map(|it| shell.try_run(&format!("lonca approve {it} --wait")).1);
    assert!(
        printed.contains("merge_conflict:Cargo.lock") && printed.contains("cargo update"),
        "{printed}"
    );
    shell.audit();
}
