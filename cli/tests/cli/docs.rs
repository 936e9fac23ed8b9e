//! The manual's examples work, and its reference is the program's own help.

use lonca_core::policy::Profile;
use lonca_core::{Action, Policy};
use strum::IntoEnumIterator;

use crate::shell::Shell;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The fenced blocks of a page, each with its language.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(format!("{ROOT}/docs/{page}")).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.map(|(language, body)| (language.to_owned(), body.to_owned())).collect()
}

#[test]
fn each_rule_in_the_manual_passes_the_scenario_that_follows_it() {
    let (shell, blocks) = (Shell::with_agents("solo", &[]), blocks("policies.md"));
    let examples: Vec<_> = blocks.windows(2).filter(|pair| pair[0].0 == "cedar").collect();
    assert!(examples.len() >= 5);
    for pair in examples {
        shell.write("policy.cedar", format!("permit(principal, action, resource);\n{}", pair[0].1));
        shell.write("example.toml", format!("profile = \"solo\"\n{}", pair[1].1));
        shell.quietly("lonca policy test example.toml");
        assert!(!shell.quietly("lonca policy check --policy policy.cedar").contains("warning"));
    }
}

#[test]
fn the_example_scenario_passes() {
    let shell = Shell::in_checkout();
    let example = blocks("scenarios.md").into_iter().find(|(language, _)| language == "toml");
    shell.write("example.toml", example.unwrap().1);
    shell.quietly("lonca policy test example.toml");
}

#[test]
fn the_schema_has_every_action_and_fits_the_profiles() {
    let schema = Shell::in_checkout().quietly("lonca policy schema");
    for action in Action::iter() {
        assert_eq!(schema.contains(&format!("\"{action}\"")), action.is_evaluated(), "{action}");
    }
    for profile in Profile::iter() {
        assert_eq!(Policy::parse(&profile.files()).unwrap().lint(&schema), []);
    }
}

/// The commands that a help text lists, under whichever headings.
fn commands_in(help: &str) -> Vec<&str> {
    let names = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| name.starts_with(|it: char| it.is_ascii_lowercase())).collect()
}

#[test]
fn the_help_starts_with_a_normal_day_and_has_a_heading_for_every_command() {
    let help = Shell::in_checkout().quietly("lonca --help");
    let first = help.split("\n\n").find(|section| !commands_in(section).is_empty()).unwrap();
    assert_eq!(commands_in(first), ["init", "run", "status", "review", "pull", "push"]);
    assert_eq!(commands_in(help.split_once("Other commands:").unwrap().1), ["help"]);
}

#[test]
fn every_argument_is_explained() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/cli.md")).unwrap();
    let lines: Vec<&str> = page.lines().collect();
    for pair in lines.windows(2) {
        let is_alone = pair[0].starts_with("  <") && !pair[0].trim().contains(' ');
        assert!(!is_alone || pair[1].starts_with("    "), "{}", pair[0]);
    }
}

fn reference(shell: &Shell, command: &str, page: &mut String) {
    let help = shell.quietly(&format!("{command} --help"));
    let own =
        if command == "lonca" { &help } else { help.split("\nGlobal options:").next().unwrap() };
    let own: Vec<&str> = own.lines().map(str::trim_end).collect();
    *page += &format!("\n## {command}\n\n```text\n{}\n```\n", own.join("\n"));
    for name in commands_in(&help).into_iter().filter(|name| *name != "help") {
        reference(shell, &format!("{command} {name}"), page);
    }
}

/// `INSTA_UPDATE=always` writes the page anew, as it does the snapshots.
#[test]
fn the_reference_is_the_help() {
    let path = format!("{ROOT}/docs/cli.md");
    let found = std::fs::read_to_string(&path).unwrap();
    let mut page = found.split("\n## lonca\n").next().unwrap().to_owned();
    reference(&Shell::in_checkout(), "lonca", &mut page);
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&path, &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap(), page);
}
