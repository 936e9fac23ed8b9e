//! `lonca daemon`.

use lonca_core::{DaemonKey, Op};
use serde_json::json;

use crate::actions;
use crate::actions::context::Context;
use crate::actions::install::{self, Script};
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::commands::args::Daemon;

pub fn serve(context: &Context, output: &Output) -> Result {
    let daemon = actions::daemon::start(context, |failure| {
        Output::default().notice("notify", failure.cause)
    })?;
    let socket = context.home().socket().display().to_string();
    output.print(Rendered::new(json!({ "socket": socket }), format!("listening at {socket}")))?;
    daemon.serve()?;
    Ok(Exit::Done)
}

pub fn run(context: &mut Context, command: Daemon) -> Result<Rendered> {
    match command {
        Daemon::Stop => {
            let stopped = actions::daemon::stop(context)?;
            let text = if stopped { "the daemon has stopped" } else { "no daemon is running" };
            Ok(Rendered::new(json!({ "stopped": stopped }), text))
        }
        Daemon::Rotate => switch_key(context, |key| Op::DaemonRotate { key }),
        Daemon::Recover => switch_key(context, |key| Op::DaemonRecover { key }),
        Daemon::Install { users, dry_run } => install::install(users, dry_run).map(script),
        Daemon::Uninstall { dry_run } => install::uninstall(dry_run).map(script),
    }
}

fn switch_key(context: &mut Context, op: fn(DaemonKey) -> Op) -> Result<Rendered> {
    let (key, decided) = actions::daemon::switch_key(context, op)?;
    Ok(context.audience().decision(
        &decided,
        json!({}),
        &format!("the log is signed by {key} from now on"),
    ))
}

fn script(Script { text, outcome }: Script) -> Rendered {
    Rendered::new(json!({ "script": text }), outcome.unwrap_or(text))
}
