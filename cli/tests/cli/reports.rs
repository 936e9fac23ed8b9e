//! What Lonca reads from the output and the files of test runners. `runners.rs` tries the real ones.

use crate::shell::Shell;

/// The report of each run on the merged tree in the last integration, by its check.
pub fn last_reports(shell: &Shell) -> std::collections::BTreeMap<String, String> {
    let entry = shell.entries("change.integrate").pop().unwrap();
    let runs = entry["facts"]["tests"]["runs"].as_array().into_iter().flatten();
    let report = |run: &serde_json::Value| {
        let show = format!("git -C ~/.lonca/repos/shop.git show {}", run["report"].as_str()?);
        Some((run["check"].as_str()?.to_owned(), shell.quietly(&show)))
    };
    runs.filter(|run| run["on"] == "merged").filter_map(report).collect()
}

#[test]
fn each_kind_of_report_is_read_and_one_that_is_cut_short_is_none() {
    let (shell, mut config) = (Shell::in_checkout(), "tests.reports = ['*.tap']\n".to_owned());
    let mut expected = Vec::new();
    for case in include_str!("reports.txt").split("### ").skip(1) {
        let (head, body) = case.split_once('\n').unwrap();
        let (name, command) = head.split_once(": ").unwrap();
        let (sample, report) = body.split_once("## report\n").unwrap();
        shell.write(&format!("{name}.txt"), sample);
        let command = command.replace("sample", &format!("{name}.txt"));
        config += &format!("checks.{name}.run = '''{command} '''\n");
        expected.extend((!report.is_empty()).then(|| (name.to_owned(), report.to_owned())));
    }
    shell.quietly("git add .; git commit -qm Samples; lonca init --profile solo");
    shell.configure(&config);
    shell.quietly("lonca run sh -c 'touch note; lonca propose -i Note --auto --wait'");
    assert_eq!(last_reports(&shell), expected.into_iter().collect());
    shell.audit();
}

#[test]
fn an_entry_does_not_grow_with_the_number_of_tests() {
    let config =
        r#"verification.test = 'echo 1..100000; seq 100000 | sed "s/.*/ok & - t&/; $(cat hide)"'"#;
    let shell = Shell::with_config(config, &["a"]);
    let fate = shell.fate(&shell.propose("a", "echo '1,50000s/$/ # SKIP/' >hide"));
    assert_eq!(fate["state"], "pending");
    let entry = shell.entries("change.integrate").pop().unwrap();
    let counts = &entry["facts"]["tests"]["summaries"][0]["counts"];
    assert_eq!([&counts["passed"], &counts["lost"]], [50_000, 50_000]);
    assert!(entry.to_string().len() < 4000, "{entry}");
    shell.audit();
}
