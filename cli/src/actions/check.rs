//! Running the checks on trunk.

use lonca_core::policy::Config;
use lonca_daemon::protocol::{CheckTrunk, Run};
use lonca_daemon::sandbox::Toolchains;

use crate::actions::context::Context;
use crate::agent::sandbox::fallback;
use crate::base::failure::{Exit, Result};

/// Whether trunk is green, and the runs that show it.
pub fn run(context: &mut Context) -> Result<(bool, Vec<Run>)> {
    context.refuse_in_workspace()?;
    let config = context.client.config()?;
    if config.verification.checks().next().is_none() {
        return Err(Exit::Usage
            .because("the policy has no checks")
            .hint("set `[verification] test` with `lonca policy edit`"));
    }
    save_toolchains(context, &config)?;
    try_trunk(context)
}

pub fn try_trunk(context: &mut Context) -> Result<(bool, Vec<Run>)> {
    let (repo, progress) = (context.client.repo()?, context.reporter.progress());
    progress.say("running the checks on trunk");
    let runs = context.client.call(&CheckTrunk { repo })?;
    Ok((runs.last().is_none_or(|run| run.evidence.passed()), runs))
}

/// Tells the daemon of this shell's toolchains, and the user of what checks will have to do
/// without.
pub fn save_toolchains(context: &mut Context, config: &Config) -> Result<Toolchains> {
    let (repo, checkout) = (context.client.repo()?, context.client.cache()?.checkout());
    let home = context.home();
    let toolchains = Toolchains::detect(home, checkout).save(home, &repo, &config.sandbox)?;
    for name in config.sandbox.env.iter().filter(|it| !toolchains.passed().contains(it.as_str())) {
        context.reporter.notice(
            "warning",
            format!("{name} is not set, so sandboxes lack it; set it and run `lonca check`"),
        );
    }
    if config.verification.checks().next().is_some()
        && let Some(cause) = fallback::cause()
    {
        let effect = match config.verification.require_sandbox {
            true => "no change can land",
            false => "checks run agents' code as you, without a sandbox",
        };
        context.reporter.notice("warning", format!("{effect}: {cause}"));
    }
    Ok(toolchains)
}
