//! What an upgrade will change, and how far it has come.

use lonca_core::policy::PolicyFiles;
use lonca_core::{Format, Name, Upgrade};
use serde_json::json;

use super::advice::Audience;
use super::policy;
use crate::base::rendered::Rendered;
use crate::base::text::listed;
use crate::client::repo::Decided;

/// What users notice of each format, beside the one before it.
const CHANGES: [(Format, &str); 8] = [
    (
        Format::V2,
        "Changelogs, lockfiles and the other files of `[sharing] paths` need no lease. A finished \
         change that meets a lease gets in line, and the line is first come, first served.",
    ),
    (
        Format::V2,
        "An agent's change to a file under `[harnesses] settings` waits for a human. By default \
         those are OpenCode's settings and plugins, and `.worktreeinclude`, whose files new \
         workspaces get from then on.",
    ),
    (
        Format::V2,
        "An agent's change waits for a human if it takes back what somebody else has landed within \
         `[take_backs] window_minutes`, by default a day.",
    ),
    (
        Format::V2,
        "An agent's change waits for a human if it weakens or loses a test, fails trunk's version of \
         one, edits what the checks run, or adds a credential. One that edits both code and tests \
         takes three runs of the checks. A new version number in a manifest no longer waits.",
    ),
    (
        Format::V2,
        "`lonca retry` queues a failed change again. The policy can name more checks in `[checks]`, \
         give them ignored files with `[verification] copy`, and change a sandbox's `[limits]`.",
    ),
    (
        Format::V2,
        "`lonca task` keeps a list of tasks in the log, and `lonca work` works through it.",
    ),
    (
        Format::V2,
        "A change that waits for a human is checked first, and goes back to its agent if it fails. \
         A rejection can carry comments on lines.",
    ),
    (
        Format::V2,
        "A session may have 1,000 children in all, and hold 100,000 leases together with them. \
         `[sessions] children_max` and `[leases] count_max` change that.",
    ),
];

pub enum Upgraded {
    Already,
    Waiting { signed: Vec<Name>, missing: u32 },
    Submitted(Box<Decided>),
}

pub fn preview(repo: &Name, from: Format, upgrade: &Upgrade, in_force: &PolicyFiles) -> String {
    let to = upgrade.format;
    let mut text = format!("{repo} goes from {from} to {to}. There is no way back.\n");
    for (_, change) in CHANGES.iter().filter(|(since, _)| from < *since && *since <= to) {
        text += &format!("- {change}\n");
    }
    text += &format!(
        "- Sessions, leases, waiting changes and their approvals stay. A change in which \
         {to} finds a new reason waits for a human again.\n\
         - Older versions of `lonca` and `lonca-audit` stop at the upgrade's entry, so update them \
         first, in CI too.\n"
    );
    if let Some(files) = &upgrade.files {
        text += "- The policy changes as follows, unless you give --keep-policy:\n";
        text += &policy::diff(in_force, files);
    }
    if !upgrade.cosignatures.is_empty() {
        text += &format!("Signed so far by {}.\n", listed(upgrade.cosignatures.keys()));
    }
    text
}

pub fn render(audience: &Audience, upgraded: &Upgraded) -> Rendered {
    let format = Format::LATEST;
    match upgraded {
        Upgraded::Already => Rendered::new(
            json!({ "changed": false, "format": format }),
            format!("the repository is at {format} already"),
        ),
        Upgraded::Waiting { signed, missing } => Rendered::new(
            json!({ "changed": false, "signed": signed, "missing": missing }),
            format!(
                "signed by {}; the upgrade takes effect once {missing} more of the humans have run \
                 `lonca upgrade`",
                listed(signed)
            ),
        ),
        Upgraded::Submitted(decided) => audience.decision(
            decided,
            json!({ "changed": decided.is_allowed(), "format": format }),
            &format!("the repository is at {format}"),
        ),
    }
}
