//! Whether a repository can be worked in and signed for, and whether its log passes an audit.

use lonca_audit::{Fault, Finding, Report};
use lonca_core::{Name, RecordError};
use lonca_daemon::protocol::GetServer;
use lonca_daemon::sandbox::Toolchains;
use lonca_store::StoreError;

use super::Findings;
use crate::actions::backup;
use crate::actions::context::Context;
use crate::base::failure::{AtPath, Result};
use crate::base::text::listed;
use crate::client::human_keys::HumanKeys;
use crate::view::doctor::Level;

const RESTORE: &str = "the store is damaged; `lonca restore FILE` brings a backup in";

pub(super) fn examine(context: &mut Context, repo: &Name, found: &mut Findings) {
    let reached = context.client.use_repo(repo.clone());
    if let Err(failure) = reached.and_then(|()| examine_set_up(context, repo, found)) {
        let remedy = "mend that, and run `lonca daemon stop`; the next command starts afresh";
        found.add(
            repo.as_str(),
            Level::Failure,
            failure.cause,
            failure.hint.as_deref().unwrap_or(remedy),
        );
    }
    audit(context, repo, found);
}

fn examine_set_up(context: &mut Context, repo: &Name, found: &mut Findings) -> Result<()> {
    let (topic, status, humans) = (repo.as_str(), context.client.status()?, HumanKeys::find()?);
    if let Some(why) = &status.frozen {
        let remedy =
            format!("see `lonca log --repo {repo} -n 5`, then `lonca unfreeze --repo {repo}`");
        found.add(topic, Level::Failure, format!("frozen: {why}"), &remedy);
    }
    if !status.has_key {
        let remedy = format!("put the key back, or run `lonca daemon recover --repo {repo}`");
        found.add(topic, Level::Failure, "the daemon lacks the key that signs the log", &remedy);
    }

    if status.queue.red_trunk.is_some() {
        let remedy = format!("`lonca check --repo {repo}` shows what fails");
        found.add(topic, Level::Warning, "trunk is red, so only a fix lands", &remedy);
    }

    for (subject, problem) in
        context.client.call_if_known(&GetServer { repo: repo.clone() })?.problems
    {
        let remedy = "mend that on the daemon's machine, which tries again by itself";
        found.add(topic, Level::Failure, format!("{subject}: {}", problem.trim_end()), remedy);
    }

    let settings = context.client.config()?.sandbox;
    let toolchains =
        Toolchains::detect(context.home(), None).with_values(context.home(), repo, &settings);
    let toolchains = toolchains.under(&settings);
    for (file, keys) in toolchains.registries().other_keys() {
        let text = format!("sandboxes get {} without {}", file.display(), listed(keys));
        found.add(topic, Level::Ok, text, "");
    }
    for sentence in toolchains.registries().left_out() {
        let (what, remedy) = sentence.split_once("; ").unwrap_or((sentence, "correct it"));
        found.add(topic, Level::Warning, what, remedy);
    }

    let mut can_sign = false;
    for (name, enrolled) in &status.humans {
        let key = humans.key(name, || Some(enrolled.clone())).ok();
        let Some(key) = key.filter(|key| key.public().as_ref() == Ok(enrolled)) else { continue };
        can_sign = true;
        let remedy =
            "`lonca human rotate --key FILE` changes to a FIDO key; then set `require_presence`";
        let (level, how) = match enrolled.is_on_security_key() {
            true if context.client.config()?.approvals.require_presence => {
                (Level::Ok, "no agent could sign")
            }
            true => (
                Level::Warning,
                "if its security key needs no touch, an agent outside `lonca run` could sign",
            ),
            false if key.may_ask() => (
                Level::Warning,
                "while the key is in ssh-agent or has no passphrase, \
                 an agent outside `lonca run` could sign",
            ),
            false => (Level::Warning, "an agent outside `lonca run` could sign"),
        };
        found.add(topic, level, format!("{how} as {name}"), remedy);
    }
    if !can_sign {
        let remedy = "`lonca human recover`, or have a human run `lonca human enroll`";
        found.add(topic, Level::Failure, "no key of yours is enrolled", remedy);
    }

    Ok(())
}

/// Only an audit can show that a store is damaged, so nothing else advises a restore.
fn audit(context: &mut Context, repo: &Name, found: &mut Findings) {
    let (level, text, remedy) = match report_on(context, repo) {
        Ok(report) if report.findings.is_empty() => {
            let last = report.operations.saturating_sub(1);
            (Level::Ok, format!("its log audits, up to entry {last}"), "")
        }
        // Those that name no entry are about trunk or the policy ref.
        Ok(report) if report.findings.iter().all(|it| it.seq.is_none()) => {
            (Level::Failure, listed(&report.findings), "`lonca unfreeze` puts the refs back")
        }
        Ok(report) if report.findings.iter().any(needs_another_version) => (
            Level::Failure,
            listed(&report.findings),
            "use the version of Lonca that last opened it",
        ),
        Ok(report) => (Level::Failure, listed(&report.findings), RESTORE),
        Err(failure) => {
            let remedy = "`lonca-audit verify` on the store shows whether it is damaged";
            (Level::Failure, format!("it could not be audited: {}", failure.cause), remedy)
        }
    };
    found.add(repo.as_str(), level, text, remedy);
}

fn needs_another_version(finding: &Finding) -> bool {
    matches!(
        finding.fault,
        Fault::Unreadable(
            StoreError::Record(RecordError::UnknownFormat(_)) | StoreError::UnreadablePolicy(..)
        )
    )
}

fn report_on(context: &mut Context, repo: &Name) -> Result<Report> {
    if !context.client.connection.is_apart() {
        return backup::audit(&*context.reporter, &context.home().store(repo));
    }
    let folder = tempfile::tempdir().at(&std::env::temp_dir())?;
    backup::write(context, &folder.path().join("bundle"))?;
    backup::audit(&*context.reporter, backup::unbundle(&folder.path().join("bundle"))?.path())
}
