//! Raising a repository to the latest format. Each human who must sign runs it in turn, and the last
//! of them submits the one entry.

use lonca_core::policy::{PolicyFiles, Profile};
use lonca_core::{Decision, Format, Op, Outcome, Policy, Reason, Upgrade};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{KeepUpgrade, PolicyInForce, RehearseUpgrade};

use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::view;
use crate::view::upgrade::Upgraded;

pub fn run(context: &mut Context, keeps_policy: bool, is_confirmed: bool) -> Result<Upgraded> {
    context.refuse_in_workspace()?;
    let formats = context.client.formats()?;
    if formats.log == Format::LATEST {
        return Ok(Upgraded::Already);
    }
    let (human, key) = context.human_key()?;
    let (repo, in_force) = (context.client.repo()?, context.client.policy_in_force()?);
    let mut upgrade = match formats.draft {
        Some(draft) if !keeps_policy || draft.files.is_none() => draft,
        _ => new_upgrade(&in_force, formats.log, keeps_policy),
    };
    // Whoever submits it signs the entry itself, and is no cosigner.
    upgrade.cosignatures.remove(&human);
    let rehearsal =
        RehearseUpgrade { repo: repo.clone(), human: human.clone(), upgrade: upgrade.clone() };
    let missing = signatures_missing(&context.client.call(&rehearsal)?)?;

    let preview = view::upgrade::preview(&repo, formats.log, &upgrade, &in_force.files);
    context.reporter.notice("upgrade", preview);
    context.reporter.require_consent(is_confirmed)?;
    if missing == 0 {
        let who = Identity::Human { name: human, key };
        return Ok(Upgraded::Submitted(Box::new(context.ask(&who, Op::FormatUpgrade(upgrade))?)));
    }
    let message = upgrade.message(context.client.status()?.id, &human);
    upgrade.cosignatures.insert(human, key.sign(message.as_bytes())?);
    let signed = upgrade.cosignatures.keys().cloned().collect();
    context.client.call(&KeepUpgrade { repo, upgrade })?;
    Ok(Upgraded::Waiting { signed, missing })
}

fn new_upgrade(in_force: &PolicyInForce, from: Format, keeps_policy: bool) -> Upgrade {
    let files = (!keeps_policy).then(|| with_new_settings(&in_force.files, from)).flatten();
    Upgrade::new(Format::LATEST, in_force.seq, files)
}

/// The user's files, with what `lonca init` has come to write since the format `from` at their end.
/// TOML lets no key be given twice, so if the result parses, it replaces nothing of the user's.
fn with_new_settings(own: &PolicyFiles, from: Format) -> Option<PolicyFiles> {
    let [old, new] = [from, Format::LATEST].map(|it| Profile::default().files_for(it).config);
    let added = new.strip_prefix(&old).filter(|added| !added.is_empty())?;
    let files = PolicyFiles { config: format!("{}{added}", own.config), ..own.clone() };
    Policy::parse_as(&files, Format::LATEST).is_ok().then_some(files)
}

/// How many more humans must sign. It fails if anything else stands in the way.
fn signatures_missing(rehearsed: &Decision) -> Result<u32> {
    match rehearsed.reasons.as_slice() {
        _ if rehearsed.outcome == Outcome::Allow => Ok(0),
        [Reason::SignaturesMissing(missing)] => Ok(*missing),
        reasons => {
            let hint = match reasons {
                [Reason::Frozen] => "`lonca unfreeze` comes first",
                _ => {
                    "it takes an enrolled human who may update the policy; see `lonca policy show`"
                }
            };
            let cause = format!("the upgrade would be denied: {}", listed(reasons));
            Err(Exit::Denied.because(cause).hint(hint))
        }
    }
}
