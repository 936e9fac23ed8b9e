//! `lonca notify`.

use lonca_daemon::{Clock, SystemClock};
use serde_json::json;

use crate::actions;
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::output::Output;
use crate::base::preferences::Preferences;
use crate::base::rendered::Rendered;
use crate::client::server::Route;

pub fn run(context: &mut Context, output: &Output) -> Result {
    context.refuse_in_workspace()?;
    if Preferences::load()?.notify.is_none() {
        let path = Preferences::path()?;
        return Err(Exit::Usage
            .because("no command is set")
            .hint(format!("put `notify = 'COMMAND'` in {}", path.display())));
    }
    if !Route::names(context.home()).is_empty() {
        context.client.repo()?;
    }
    if !context.client.connection.is_apart() {
        let text = "the daemon runs your `notify` command by itself, so this is not needed";
        return output.print(Rendered::new(json!({ "watching": false }), text));
    }
    actions::notify::watch(
        context.client.connection.another(),
        SystemClock::default().wall(),
        |failure| Output::default().notice("notify", failure.cause),
    )
}
