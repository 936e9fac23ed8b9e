//! Trying out, editing and setting the policy.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use lonca_core::policy::PolicyFiles;
use lonca_core::{Line, Op, Outcome, Policy, PolicyUpdate, Seq, decide, lockouts};
use lonca_daemon::protocol::PolicyInForce;
use toml_edit::DocumentMut;

use super::check;
use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::input::read_text;
use crate::base::text::quoted;
use crate::base::user_tools;
use crate::client::repo::Decided;
use crate::view;
use crate::view::policy::{Difference, PolicyCheck};

/// The files that stand in for those of the policy.
pub struct PolicyPaths {
    pub config: Option<PathBuf>,
    pub policy: Option<PathBuf>,
}

pub fn check(context: &mut Context, paths: &PolicyPaths) -> Result<PolicyCheck> {
    // This reads the whole log, which an agent may not see.
    context.refuse_in_workspace()?;
    let (policy, _) = candidate(context, paths)?;
    replay(context, &policy)
}

pub fn set(context: &mut Context, paths: &PolicyPaths, force: bool) -> Result<Decided> {
    context.refuse_in_workspace()?;
    let (policy, replaces) = candidate(context, paths)?;
    for problem in policy.lint(lonca_spec::CEDAR_SCHEMA) {
        context.reporter.notice("warning", problem.to_string());
    }
    update(context, PolicyUpdate { files: policy.files().clone(), replaces, force })
}

/// `None` if the source is trusted already.
pub fn trust(context: &mut Context, source: &str) -> Result<Option<Decided>> {
    context.refuse_in_workspace()?;
    let (PolicyInForce { seq, files }, source) =
        (context.client.policy_in_force()?, Line::flatten(source));
    let mut trusted = files.config()?.taint.trusted;
    if trusted.contains(&source) {
        return Ok(None);
    }
    trusted.push(source);
    let mut config: DocumentMut =
        files.config.parse().map_err(|error| Exit::BadInput.because(error))?;
    if let Some(section) = config.entry("taint").or_insert(toml_edit::table()).as_table_like_mut() {
        let list = toml_edit::value(trusted.iter().map(Line::as_str).collect::<toml_edit::Array>());
        *section.entry("trusted").or_insert(toml_edit::Item::None) = list;
    }
    context
        .reporter
        .notice("note", "a session that is tainted already stays so, and its changes still wait");
    let files = PolicyFiles { config: config.to_string(), ..files };
    update(context, PolicyUpdate { files, replaces: seq, force: false }).map(Some)
}

pub fn update(context: &mut Context, update: PolicyUpdate) -> Result<Decided> {
    let human = context.human()?;
    let policy = context.client.parse_policy(&update.files)?;
    check::set_up(context, &policy, false)?;
    context.ask(&human, Op::PolicyUpdate(update))
}

/// `None` if the user changed nothing.
pub fn edit(context: &mut Context, is_confirmed: bool) -> Result<Option<Decided>> {
    // Find out now, and not after the editing, that nobody can sign.
    context.human()?;
    let old = context.client.policy_in_force()?;
    let mut folder =
        tempfile::Builder::new().prefix("lonca-policy-").tempdir().at(&std::env::temp_dir())?;
    let paths = [folder.path().join("lonca.toml"), folder.path().join("policy.cedar")];
    let [config, policy] = &paths;
    std::fs::write(config, &old.files.config).at(config)?;
    std::fs::write(policy, &old.files.policy).at(policy)?;

    let result = edit_and_set(context, &paths, &old, is_confirmed);
    let is_denied = |it: &Decided| it.receipt.decision.outcome == Outcome::Deny;
    if !result.as_ref().is_ok_and(|it| !it.as_ref().is_some_and(is_denied)) {
        folder.disable_cleanup(true);
        let (config, policy) = (quoted(config.display()), quoted(policy.display()));
        context.reporter.notice(
            "note",
            format!("your edits are kept: lonca policy set --config {config} --policy {policy}"),
        );
    }
    result
}

fn edit_and_set(
    context: &mut Context,
    paths: &[PathBuf; 2],
    old: &PolicyInForce,
    is_confirmed: bool,
) -> Result<Option<Decided>> {
    let [config, policy] = paths;
    let edited = loop {
        user_tools::edit(paths)?;
        let mut read = || {
            let files = PolicyFiles { config: read_text(config)?, policy: read_text(policy)? };
            context.client.parse_policy(&files)
        };
        match read() {
            Ok(edited) => break edited,
            Err(failure) => {
                let is_terminal = std::io::stdin().is_terminal();
                if !is_terminal
                    || !context
                        .reporter
                        .confirm(&format!("{}\nEdit it again?", failure.cause), false)?
                {
                    return Err(failure);
                }
            }
        }
    };
    if *edited.files() == old.files {
        return Ok(None);
    }
    let report =
        format!("{}{}", view::policy::diff(&old.files, edited.files()), replay(context, &edited)?);
    context.reporter.notice("changes", format!("\n{report}"));
    if !is_confirmed && !context.reporter.confirm("Put this policy in force?", false)? {
        return Err(Exit::Denied.because("not confirmed, so the policy in force stays"));
    }
    update(context, PolicyUpdate { files: edited.files().clone(), replaces: old.seq, force: false })
        .map(Some)
}

/// The setting is a shell command, as it is for Git: `code --wait` is a valid one.
/// The given files, with the one in force for any that was left out, and the entry of that one.
fn candidate(context: &mut Context, paths: &PolicyPaths) -> Result<(Policy, Seq)> {
    let read = |path: Option<&Path>| path.map(read_text).transpose();
    let (config, policy) = (read(paths.config.as_deref())?, read(paths.policy.as_deref())?);
    let PolicyInForce { seq, files } = context.client.policy_in_force()?;
    let files = PolicyFiles {
        config: config.unwrap_or(files.config),
        policy: policy.unwrap_or(files.policy),
    };
    Ok((context.client.parse_policy(&files)?, seq))
}

/// Decides each entry alone, on the state that the log really had before it.
fn replay(context: &mut Context, policy: &Policy) -> Result<PolicyCheck> {
    let mut differences = Vec::new();
    let state = context.client.replay(None, |state, record| {
        let entry = record.entry();
        let would =
            decide(state, &entry.actor, &entry.op, entry.human.as_ref(), &entry.ctx(policy));
        if would != entry.decision {
            let (actor, was) = (entry.actor.clone(), entry.decision.clone());
            differences.push(Difference { seq: entry.seq, op: entry.op.name(), actor, was, would });
        }
    })?;
    Ok(PolicyCheck {
        entries: state.next_seq().get(),
        differences,
        lockouts: lockouts(&state, policy),
        warnings: policy.lint(lonca_spec::CEDAR_SCHEMA),
    })
}
