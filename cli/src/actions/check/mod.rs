//! Running the checks on trunk, and telling the daemon what they need of this machine.

mod causes;

use std::fs;
use std::io::IsTerminal;

use lonca_core::{Format, Policy};
use lonca_daemon::files::remove;
use lonca_daemon::protocol::CheckTrunk;
use lonca_daemon::sandbox::Toolchains;

use crate::actions::context::Context;
use crate::agent::sandbox::fallback;
use crate::base::failure::{AtPath, Exit, Result};
use crate::view::check::TrunkChecked;
use crate::workspace::{ignored_paths, plain_path};

pub fn run(context: &mut Context, without_sandbox: bool) -> Result<TrunkChecked> {
    context.refuse_in_workspace()?;
    let policy = Policy::parse(&context.client.policy_in_force()?.files)?;
    if policy.checks().is_empty() {
        return Err(Exit::Usage
            .because("the policy has no checks")
            .hint("set `[verification] test` with `lonca policy edit`"));
    }
    // A repository that was moved here has no checkout yet, from which checks get tags and submodules.
    let known = context.client.cache()?.checkout();
    if let (None, Some(here)) = (known, context.client.checkout()?) {
        context.client.cache()?.remember_checkout(&here.root)?;
    }
    let toolchains = set_up(context, &policy, without_sandbox)?;
    try_trunk(context, &policy, &toolchains)
}

pub fn try_trunk(
    context: &mut Context,
    policy: &Policy,
    toolchains: &Toolchains,
) -> Result<TrunkChecked> {
    let (repo, progress) = (context.client.repo()?, context.reporter.progress());
    progress.say("running the checks on trunk");
    let runs = context.client.call(&CheckTrunk { repo })?;
    let is_apart = context.client.connection.is_apart();
    let reported = Some(context.client.tests()?.reported);
    let has_reports = Format::V2 <= context.client.format()?;
    let causes = causes::find(&runs, policy, toolchains, is_apart);
    Ok(TrunkChecked { runs, causes, reported: reported.filter(|_| has_reports) })
}

/// Tells the daemon of this shell's toolchains, and the user of what checks will have to do without.
pub fn set_up(context: &mut Context, policy: &Policy, without_sandbox: bool) -> Result<Toolchains> {
    let toolchains = save_toolchains(context, policy)?;
    if context.client.connection.server().is_some() {
        return Ok(toolchains);
    }
    let settings = &policy.config().sandbox;
    for name in settings.env.iter().filter(|it| !toolchains.passed().contains(it.as_str())) {
        context.reporter.notice(
            "warning",
            format!("{name} is not set, so sandboxes lack it; set it and run `lonca check`"),
        );
    }
    toolchains.registries().left_out().iter().for_each(|it| context.reporter.notice("note", it));
    settle_sandbox(context, policy, without_sandbox).map(|()| toolchains)
}

pub fn save_toolchains(context: &mut Context, policy: &Policy) -> Result<Toolchains> {
    let (repo, checkout) = (context.client.repo()?, context.client.cache()?.checkout());
    let (home, settings, copy) =
        (context.home(), &policy.config().sandbox, &policy.config_v2().verification.copy);
    let ignored = checkout.iter().filter(|_| !copy.globs().is_empty());
    let ignored = ignored.flat_map(|it| ignored_paths(it)).flatten();
    let mut copied: Vec<_> = ignored.collect();
    // Git lists an ignored folder without looking into it, so a file in one is found by its name.
    let named = copy.globs().iter().map(std::path::PathBuf::from);
    let named: Vec<_> =
        named.filter(|it| copied.iter().any(|folder| it.starts_with(folder))).collect();
    copied.extend(named);
    let copied = copied.into_iter().filter(|it| copy.contains(&plain_path(it))).collect();
    let toolchains = Toolchains::detect(home, checkout).with_copied(copied);
    Ok(toolchains.save(home, &repo, settings)?.under(settings))
}

/// Checks run without a sandbox only once a human has agreed, and only until there is one.
fn settle_sandbox(context: &mut Context, policy: &Policy, is_agreed: bool) -> Result<()> {
    let repo = context.client.repo()?;
    let waiver = context.home().sandbox_waiver(&repo);
    let Some(cause) = fallback::cause() else { return remove(&waiver).at(&waiver) };
    let (has_checks, is_required) =
        (!policy.checks().is_empty(), policy.config().verification.require_sandbox);
    let question = format!(
        "Lonca has no sandbox here: {cause}.\nWithout one, checks run agents' code as you, with \
         your key in its reach.\nRun them without a sandbox, and remember this choice?"
    );
    let may_ask = has_checks && !is_required && !waiver.exists() && std::io::stdin().is_terminal();
    if is_agreed || (may_ask && context.reporter.confirm(&question, false)?) {
        let text = "Checks may run without a sandbox. Delete this file to be asked again.\n";
        fs::write(&waiver, text).at(&waiver)?;
    }
    let effect = match waiver.exists() {
        _ if !has_checks => return Ok(()),
        _ if is_required => "no change can land",
        true => "checks run agents' code as you, without a sandbox",
        false => {
            "no change can land, unless `lonca check --without-sandbox` lets checks run as you"
        }
    };
    context.reporter.notice("warning", format!("{effect}: {cause}"));
    Ok(())
}
