//! The gate as a Git remote. The protocol is that of gitremote-helpers(7), on stdin and stdout.

use std::io::BufRead;
use std::path::PathBuf;

use lonca_core::{Line, Name};
use lonca_daemon::protocol::Status;

use crate::actions::context::Context;
use crate::actions::exchange::gate;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::output::Output;
use crate::git::checkout::Checkout;

pub fn run(context: &mut Context, output: &Output, remote: &str, repo: Name) -> Result {
    context.client.use_repo(repo)?;
    let folder = PathBuf::from(std::env::var_os("GIT_DIR").unwrap_or(".".into()));
    let checkout = Checkout { root: std::path::absolute(&folder).at(&folder)? };
    let (status, mut batch) = (context.client.status()?, Vec::new());
    let (trunk, name) = (status.trunk, format!("refs/heads/{}", status.branch));
    for line in std::io::stdin().lock().lines() {
        let line = line.at("git".as_ref())?;
        let answer = match line.as_str() {
            "capabilities" => "fetch\npush\noption\n\n".to_owned(),
            "list" => format!("{trunk} {name}\n@{name} HEAD\n\n"),
            // The gate merges, so a push need not be on top of trunk. Git is shown the last commit
            // that both have, or it would refuse by itself.
            "list for-push" => {
                checkout.satisfy_lfs_hook(remote)?;
                let shared = gate::shared_commit(context, &checkout, &name, trunk)?;
                format!("{shared} {name}\n\n")
            }
            "" if batch.is_empty() => break,
            "" => {
                let answers = batch
                    .drain(..)
                    .map(|request: String| answer(context, &checkout, &status, &request));
                answers.collect::<Result<String>>()? + "\n"
            }
            // Git then refuses `--dry-run`, and does without the other options.
            option if option.starts_with("option ") => "unsupported\n".to_owned(),
            _ => {
                batch.push(line);
                continue;
            }
        };
        output.bytes(answer.as_bytes())?;
    }
    Ok(Exit::Done)
}

fn answer(
    context: &mut Context,
    checkout: &Checkout,
    status: &Status,
    request: &str,
) -> Result<String> {
    let Some((source, target)) = request.strip_prefix("push ").and_then(|it| it.rsplit_once(':'))
    else {
        return gate::fetch(context, checkout, status.trunk).map(|()| String::new());
    };
    let refusal = match checkout.commit(source.trim_start_matches('+')) {
        _ if target.strip_prefix("refs/heads/") != Some(&status.branch) => {
            Some(format!("Lonca has only trunk: git push lonca HEAD:{}", status.branch))
        }
        None => Some("trunk cannot be deleted".to_owned()),
        Some(commit) => gate::propose(context, checkout, status.trunk, commit)?,
    };
    Ok(refusal.map_or(format!("ok {target}\n"), |why| {
        format!("error {target} {}\n", Line::flatten(&why))
    }))
}
