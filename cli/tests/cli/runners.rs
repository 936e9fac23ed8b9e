//! Each real test runner, set up by `lonca init --checks`. `cli/tests/real runners` runs these.

use serde_json::Value;

use crate::projects::with_own_tools;
use crate::reports::last_reports;
use crate::shell::Shell;

/// The sections of one project in `runners.txt`: its files, and the scripts of four changes.
fn sections(name: &str) -> Vec<(&'static str, &'static str)> {
    let mut projects = include_str!("runners.txt").split("### ");
    let project = projects.find_map(|it| it.strip_prefix(&format!("{name}\n"))).unwrap();
    project.split("## ").filter_map(|section| section.split_once('\n')).collect()
}

/// The project has a function `price` and three tests: `adds`, `zero`, and `slow`, which is skipped.
fn is_judged_by_its_tests(name: &str) {
    let (shell, sections) = (with_own_tools(Shell::in_checkout()), sections(name));
    let script = |name| sections.iter().find(|it| it.0 == name).map_or(":", |it| it.1);
    for (path, text) in sections.iter().filter(|it| it.0.contains('.')) {
        shell.write(path, text);
    }
    let printed = shell.quietly(&format!(
        "git rm -q src/billing.rs; {}\ngit add .; git commit -qm Shop; lonca init --profile solo --checks",
        script("set up")
    ));
    assert!(printed.contains("(green)"), "{printed}");
    let play = |name: &'static str| -> (Value, String) {
        shell.quietly(&format!("lonca session start --agent {name} --workspace ../{name}"));
        let change = shell.propose(name, &format!("{}:", script(name)));
        let fate = shell.fate(&change);
        let shown = shell.try_run(&format!("lonca change {change}")).1;
        shell.try_run(&format!("cd ~/{name}; lonca withdraw {change}; lonca session end"));
        (fate, shown)
    };

    let (fate, shown) = play("break");
    assert_eq!(fate["state"], "denied", "{shown}");
    let report = last_reports(&shell).remove("test").expect(&shown).to_lowercase();
    for (ending, test) in [("fail", "adds"), ("pass", "zero"), ("skip", "slow")] {
        let mut lines = report.lines().filter(|line| line.starts_with(ending));
        assert!(lines.any(|line| line.contains(test)), "{report}");
    }
    let (fate, shown) = play("hide");
    let reason = fate["reasons"][0].as_str().expect(&shown);
    assert!(
        ["report_missing:test", "test_lost:"].iter().any(|it| reason.starts_with(it)),
        "{shown}"
    );
    let (fate, shown) = play("grow");
    assert!(fate["state"] == "landed" && shown.contains("proof: "), "{shown}");
    let (fate, shown) = play("move");
    assert_eq!(fate["state"], "landed", "{shown}");
    shell.audit();
}

macro_rules! runners {
    ($($name:ident)*) => {$(
        #[test]
        #[ignore = "needs the runner's language and its registry"]
        fn $name() {
            is_judged_by_its_tests(stringify!($name));
        }
    )*};
}

runners!(pytest unittest cargo go node jest vitest mocha);
