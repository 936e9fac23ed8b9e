//! `lonca policy show`, `check`, `set`, `edit`, `trust` and `schema`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;

use lonca_core::policy::PolicyFiles;
use lonca_core::{FileChange, Line, Op, Policy, PolicyUpdate, RepoPath, Seq};
use lonca_daemon::protocol::PolicyInForce;
use lonca_store::FileDiff;
use serde_json::json;
use toml_edit::DocumentMut;

use super::policy_check::Trial;
use crate::app::App;
use crate::args::PolicyPaths;
use crate::failure::{AtPath, Exit, Result};
use crate::input::read_text;
use crate::output::{Output, quoted};

pub fn show(app: &mut App) -> Result {
    let files = app.policy_in_force()?.files;
    // Each heading is a comment in its own file's language, so that it can be copied along.
    let text = format!(
        "# ==> lonca.toml <==\n{}\n// ==> policy.cedar <==\n{}",
        files.config, files.policy
    );
    app.output.result(files, text)
}

pub fn schema(output: &Output) -> Result {
    output.result(json!({ "schema": lonca_spec::CEDAR_SCHEMA }), lonca_spec::CEDAR_SCHEMA)
}

pub fn check(app: &mut App, paths: &PolicyPaths) -> Result {
    // An agent is not shown the whole log.
    app.refuse_in_workspace()?;
    let (policy, _) = candidate(app, paths)?;
    let trial = Trial::run(app, &policy)?;
    app.output.result(&trial, trial.to_string())
}

pub fn set(app: &mut App, paths: &PolicyPaths, force: bool) -> Result {
    app.refuse_in_workspace()?;
    let (policy, replaces) = candidate(app, paths)?;
    for problem in policy.lint(lonca_spec::CEDAR_SCHEMA) {
        app.output.aside("warning", problem.to_string());
    }
    update(app, PolicyUpdate { files: policy.files().clone(), replaces, force })
}

pub fn trust(app: &mut App, source: &str) -> Result {
    app.refuse_in_workspace()?;
    let (PolicyInForce { seq, files }, source) = (app.policy_in_force()?, Line::flatten(source));
    let mut trusted = files.config()?.taint.trusted;
    if trusted.contains(&source) {
        return app
            .output
            .result(json!({ "changed": false }), format!("{source} is trusted already"));
    }
    trusted.push(source);
    let mut config: DocumentMut =
        files.config.parse().map_err(|error| Exit::BadInput.because(error))?;
    if let Some(section) = config.entry("taint").or_insert(toml_edit::table()).as_table_like_mut() {
        let list = toml_edit::value(trusted.iter().map(Line::as_str).collect::<toml_edit::Array>());
        *section.entry("trusted").or_insert(toml_edit::Item::None) = list;
    }
    app.output
        .aside("note", "a session that is tainted already stays so, and its changes still wait");
    let files = PolicyFiles { config: config.to_string(), ..files };
    update(app, PolicyUpdate { files, replaces: seq, force: false })
}

pub fn update(app: &mut App, update: PolicyUpdate) -> Result {
    let human = app.human()?;
    super::check::save_toolchains(app, Policy::parse(&update.files)?.config())?;
    app.ask(&human, &Op::PolicyUpdate(update), "the policy is in force")
}

pub fn edit(app: &mut App, is_confirmed: bool) -> Result {
    // Find out now, and not after the editing, that nobody can sign.
    app.human()?;
    let old = app.policy_in_force()?;
    let mut folder =
        tempfile::Builder::new().prefix("lonca-policy-").tempdir().at(&std::env::temp_dir())?;
    let paths = [folder.path().join("lonca.toml"), folder.path().join("policy.cedar")];
    let [config, policy] = &paths;
    std::fs::write(config, &old.files.config).at(config)?;
    std::fs::write(policy, &old.files.policy).at(policy)?;

    let result = edit_and_set(app, &paths, &old, is_confirmed);
    if !matches!(result, Ok(Exit::Done)) {
        folder.disable_cleanup(true);
        let (config, policy) = (quoted(config.display()), quoted(policy.display()));
        app.output.aside(
            "note",
            format!("your edits are kept: lonca policy set --config {config} --policy {policy}"),
        );
    }
    result
}

fn edit_and_set(
    app: &mut App,
    paths: &[PathBuf; 2],
    old: &PolicyInForce,
    is_confirmed: bool,
) -> Result {
    let [config, policy] = paths;
    let edited = loop {
        run_editor(paths)?;
        let read = || -> Result<Policy> {
            Ok(Policy::parse(&PolicyFiles {
                config: read_text(config)?,
                policy: read_text(policy)?,
            })?)
        };
        match read() {
            Ok(edited) => break edited,
            Err(failure) => {
                let is_terminal = std::io::stdin().is_terminal();
                if !is_terminal
                    || !app.output.confirm(&format!("{}\nEdit it again?", failure.cause), false)?
                {
                    return Err(failure);
                }
            }
        }
    };
    if *edited.files() == old.files {
        return app.output.result(json!({ "changed": false }), "nothing was changed");
    }
    let report = format!("{}{}", diff(&old.files, edited.files()), Trial::run(app, &edited)?);
    app.output.aside("changes", format!("\n{report}"));
    if !is_confirmed && !app.output.confirm("Put this policy in force?", false)? {
        return Err(Exit::Denied.because("not confirmed, so the policy in force stays"));
    }
    update(app, PolicyUpdate { files: edited.files().clone(), replaces: old.seq, force: false })
}

/// The setting is a shell command, as it is for Git: `code --wait` is a valid one.
fn run_editor(files: &[PathBuf]) -> Result<()> {
    let mut settings = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor =
        settings.find(|editor| !editor.trim().is_empty()).unwrap_or_else(|| "vi".to_owned());
    let script = format!("{editor} \"$@\"");
    let status =
        Command::new("sh").args(["-c", &script, "editor"]).args(files).status().at("sh".as_ref())?;
    let failure = || {
        Exit::Trouble
            .because(format!("the editor `{editor}` ended with {status}"))
            .hint("set EDITOR")
    };
    status.success().then_some(()).ok_or_else(failure)
}

/// The lines in which two policies differ.
pub fn diff(old: &PolicyFiles, new: &PolicyFiles) -> String {
    file_diffs(old, new).iter().map(|file| format!("=== {}\n{}", file.path, file.hunks)).collect()
}

pub fn file_diffs(old: &PolicyFiles, new: &PolicyFiles) -> Vec<FileDiff> {
    [("lonca.toml", &old.config, &new.config), ("policy.cedar", &old.policy, &new.policy)]
        .into_iter()
        .filter(|(_, old, new)| old != new)
        .map(|(name, old, new)| FileDiff {
            path: RepoPath::from_bytes(name.as_bytes()),
            change: FileChange::Modify,
            hunks: lonca_symbols::unified_diff(old.as_bytes(), new.as_bytes())
                .unwrap_or_else(|| new.clone()),
        })
        .collect()
}

/// The given files, with the one in force for any that was left out, and the entry of that one.
fn candidate(app: &mut App, paths: &PolicyPaths) -> Result<(Policy, Seq)> {
    let read = |path: Option<&Path>| path.map(read_text).transpose();
    let (config, policy) = (read(paths.config.as_deref())?, read(paths.policy.as_deref())?);
    let PolicyInForce { seq, files } = app.policy_in_force()?;
    let files = PolicyFiles {
        config: config.unwrap_or(files.config),
        policy: policy.unwrap_or(files.policy),
    };
    Ok((Policy::parse(&files)?, seq))
}
