//! `lonca policy test`.

use std::path::{Path, PathBuf};

use lonca_scenarios::{Failure, Scenario};
use serde_json::json;

use crate::args::PolicyPaths;
use crate::failure::{Exit, Result};
use crate::input::read_text;
use crate::output::{Output, indented};

pub fn run(output: &Output, files: &[PathBuf], paths: &PolicyPaths) -> Result {
    let (mut results, mut text, mut failed) = (Vec::new(), String::new(), 0);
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
            Err(failure @ Failure::Daemon(_)) => return Err(in_file(Exit::Trouble, failure)),
        };
        failed += usize::from(failure.is_some());
        let verdict = if failure.is_some() { "FAILED" } else { "ok" };
        text += &format!("{verdict} {name} (with {config} and {policy})\n");
        text += &indented(failure.as_deref().unwrap_or_default(), 2);
        results.push(json!({ "file": name, "ok": failure.is_none(), "failure": failure }));
    }
    let passed = files.len() - failed;
    text += &format!("{passed} passed, {failed} failed");
    output.result(json!({ "passed": passed, "failed": failed, "scenarios": results }), text)?;
    Ok(if failed == 0 { Exit::Done } else { Exit::Denied })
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
