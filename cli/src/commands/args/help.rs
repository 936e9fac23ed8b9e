//! `lonca --help`, with its commands under headings. Clap itself can only make one list of them.

use clap::{Command, CommandFactory};

use super::Arguments;

const GROUPS: [(&str, &str); 10] = [
    ("Everyday commands", "init run status review pull push"),
    ("Working through a list of tasks", "task work logs attach stop"),
    ("Reviewing changes", "pending change try advise approve reject retry undo revert ui notify"),
    ("For a team", "clone server runner"),
    ("Sessions and workspaces", "session cap clean discard"),
    ("For an agent in its workspace", "symbols lease negotiate diff propose withdraw sync events"),
    ("History", "log show blame explain"),
    ("Policy and keys", "policy check quarantine human"),
    (
        "Incidents and maintenance",
        "doctor upgrade freeze unfreeze redact backup restore daemon leave",
    ),
    ("For other programs", "mcp hook merge-file completions"),
];
/// The heading of the commands that no group names.
const OTHERS: &str = "Other commands";

pub(super) fn with_headings() -> Command {
    let mut built = Arguments::command();
    built.build();
    let mut rest: Vec<&Command> = built.get_subcommands().filter(|it| !it.is_hide_set()).collect();
    let mut sections = String::new();
    for (heading, names) in GROUPS {
        let take = |name| Some(rest.remove(rest.iter().position(|it| it.get_name() == name)?));
        sections += &section(heading, names.split(' ').filter_map(take));
    }
    sections += &section(OTHERS, rest.into_iter());
    Arguments::command().help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{sections}Global options:\n{{options}}"
    ))
}

/// A heading with its commands, which clap aligns and wraps.
fn section<'a>(heading: &str, commands: impl Iterator<Item = &'a Command>) -> String {
    let commands = commands.enumerate().map(|(order, it)| it.clone().display_order(order));
    let list = Command::new("lonca").subcommands(commands).disable_help_subcommand(true);
    let list = list.max_term_width(100).help_template("{subcommands}").render_help();
    format!("{heading}:\n{list}\n")
}
