//! `lonca policy`.

use std::path::PathBuf;

use lonca_core::Line;

use super::args;
use crate::actions::context::Context;
use crate::actions::{self, policy};
use crate::base::failure::Result;
use crate::base::rendered::Rendered;
use crate::view;

pub fn show(context: &mut Context) -> Result<Rendered> {
    Ok(view::policy::files(&context.client.policy_in_force()?.files))
}

pub fn check(context: &mut Context, paths: args::PolicyPaths) -> Result<Rendered> {
    let found = policy::check(context, &paths.into())?;
    Ok(Rendered::new(&found, found.to_string()))
}

pub fn set(context: &mut Context, paths: args::PolicyPaths, force: bool) -> Result<Rendered> {
    let decided = policy::set(context, &paths.into(), force)?;
    Ok(view::policy::updated(&context.audience(), &decided))
}

pub fn edit(context: &mut Context, is_confirmed: bool) -> Result<Rendered> {
    Ok(match policy::edit(context, is_confirmed)? {
        Some(decided) => view::policy::updated(&context.audience(), &decided),
        None => view::policy::unchanged("nothing was changed"),
    })
}

pub fn trust(context: &mut Context, source: &str) -> Result<Rendered> {
    Ok(match policy::trust(context, source)? {
        Some(decided) => view::policy::updated(&context.audience(), &decided),
        None => view::policy::unchanged(&format!("{} is trusted already", Line::flatten(source))),
    })
}

pub fn test(scenarios: &[PathBuf], paths: args::PolicyPaths) -> Result<Rendered> {
    Ok(view::policy::scenarios(&actions::policy_test::run(scenarios, &paths.into())?))
}

impl From<args::PolicyPaths> for policy::PolicyPaths {
    fn from(args::PolicyPaths { config, policy }: args::PolicyPaths) -> Self {
        Self { config, policy }
    }
}
