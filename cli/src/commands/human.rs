//! `lonca human`.

use std::path::Path;

use lonca_core::{HumanKey, Name, Op};
use serde_json::json;

use crate::app::App;
use crate::failure::{Exit, Result};
use crate::humans::Humans;
use crate::input::read_text;

pub fn keygen(app: &App, name: &Name) -> Result {
    app.refuse_in_workspace()?;
    let humans = Humans::find()?;
    humans.create(name)?;
    let (private, public) = (humans.private_key(name), humans.public_key(name));
    let (private, public) = (private.to_string_lossy(), public.to_string_lossy());
    app.output.result(
        json!({ "name": name, "private_key": private, "public_key": public }),
        format!("made a key for {name}\n  private: {private}\n  public:  {public}"),
    )
}

pub fn enroll(app: &mut App, name: Name, path: &Path) -> Result {
    let key: HumanKey = read_text(path)?.parse().map_err(|error| {
        Exit::BadInput
            .because(format!("{}: {error}", path.display()))
            .hint("give the .pub file that `lonca human keygen` or `ssh-keygen -t ed25519` wrote")
    })?;
    let done = format!("{name} is enrolled");
    app.ask(&app.human()?, &Op::HumanEnroll { name, key }, &done)
}
