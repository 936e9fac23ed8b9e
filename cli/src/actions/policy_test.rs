//! Running scenarios against a policy.

use std::path::{Path, PathBuf};

use lonca_scenarios::{Failure, Scenario};

use super::policy::PolicyPaths;
use crate::base::failure::{Exit, Result};
use crate::base::input::read_text;
use crate::view::policy::ScenarioResult;

pub fn run(files: &[PathBuf], paths: &PolicyPaths) -> Result<Vec<ScenarioResult>> {
    let mut results = Vec::new();
    for file in files {
        let name = file.display().to_string();
        let in_file = |exit: Exit, failure: Failure| exit.because(format!("{name}: {failure}"));
        let mut scenario =
            Scenario::parse(&read_text(file)?).map_err(|it| in_file(Exit::BadInput, it))?;
        let config = choose(&mut scenario.config, paths.config.as_deref(), "lonca.toml")?;
        let policy = choose(&mut scenario.policy, paths.policy.as_deref(), "policy.cedar")?;

        let failure = match scenario.run() {
            Ok(()) => None,
            Err(Failure::Unexpected(difference)) => Some(difference),
            Err(failure @ Failure::Invalid(_)) => return Err(in_file(Exit::BadInput, failure)),
            Err(failure @ Failure::Daemon(_)) => return Err(in_file(Exit::Failed, failure)),
        };
        results.push(ScenarioResult { file: name, config, policy, failure });
    }
    Ok(results)
}

/// Fills in one of a scenario's policy files, and says where it came from, so that nobody takes a
/// run against the wrong rules for a pass.
fn choose(own: &mut Option<String>, flag: Option<&Path>, usual_name: &str) -> Result<String> {
    let nearby = Some(Path::new(usual_name)).filter(|path| own.is_none() && path.exists());
    Ok(match flag.or(nearby) {
        Some(path) => {
            *own = Some(read_text(path)?);
            path.display().to_string()
        }
        None if own.is_some() => format!("its own {usual_name}"),
        None => format!("its profile's {usual_name}"),
    })
}
