//! The commands that create, check, freeze and redact a repository.

use lonca_core::{Line, Op, Seq};
use serde_json::json;

use super::ask;
use crate::actions::context::Context;
use crate::actions::init::InitOptions;
use crate::base::failure::Result;
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::commands::args::Init;
use crate::{actions, view};

pub fn init(context: &mut Context, arguments: Init) -> Result<Rendered> {
    let Init { name, import, profile, checks, build, test, without_sandbox } = arguments;
    let created = actions::init::run(
        context,
        InitOptions { name, import, profile, checks, build, test, without_sandbox },
    )?;
    Ok(view::init::render(&context.audience(), created))
}

pub fn status(context: &mut Context, output: &Output) -> Result<Rendered> {
    let overview = actions::status::overview(context)?;
    // A script that polls is no look of the user's.
    if !output.json && context.workspace.is_none() {
        actions::digest::note_look(context, &overview)?;
    }
    Ok(view::status::render(&context.audience(), overview))
}

pub fn check(context: &mut Context, without_sandbox: bool) -> Result<Rendered> {
    Ok(view::check::trunk(&actions::check::run(context, without_sandbox)?))
}

pub fn freeze(context: &mut Context, message: &str) -> Result<Rendered> {
    let op = Op::Freeze { message: Line::flatten(message) };
    ask(context, &context.human()?, op, "frozen; `lonca unfreeze` resumes work")
}

pub fn unfreeze(context: &mut Context) -> Result<Rendered> {
    ask(context, &context.human()?, Op::Unfreeze {}, "work has resumed")
}

pub fn quarantine(context: &mut Context, test: &str, lift: bool) -> Result<Rendered> {
    let (test, known) = (Line::flatten(test), context.client.tests()?);
    if !known.quarantine.contains(&test) && known.flaky.iter().all(|it| it.test != test) {
        let warning = "no test of that name has been seen to flake; a name counts only as \
                       `lonca status` or a failed check spells it";
        context.reporter.notice("warning", warning);
    }
    let done = match lift {
        true => format!("{test} must pass again"),
        false => format!("{test} need not pass, until `lonca quarantine --lift`"),
    };
    ask(context, &context.human()?, Op::TestQuarantine { test, lift }, &done)
}

pub fn redact(
    context: &mut Context,
    seq: Seq,
    message: &str,
    is_confirmed: bool,
) -> Result<Rendered> {
    let decided = actions::redact::run(context, seq, message, is_confirmed)?;
    Ok(context.audience().decision(&decided, json!({}), &format!("redacted entry {seq}")))
}
