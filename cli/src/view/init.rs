//! A new repository.

use lonca_core::policy::Profile;
use lonca_core::{Line, Name, ObjectId};
use lonca_daemon::protocol::Greeting;
use serde_json::json;

use crate::base::rendered::Rendered;
use crate::client::hardened;
use crate::client::repo::Decided;
use crate::view::advice::Audience;

pub struct Created {
    pub decided: Decided,
    pub name: Name,
    pub branch: Line,
    pub trunk: ObjectId,
    pub profile: Profile,
    pub checks: Vec<String>,
    /// `None` if there are no checks.
    pub is_green: Option<bool>,
    pub greeting: Greeting,
}

pub fn render(audience: &Audience, created: Created) -> Rendered {
    let Created { decided, name, branch, trunk, profile, checks, is_green, greeting } = created;
    let checks = match is_green {
        None => "none, so changes land untested; `lonca policy edit` sets them".to_owned(),
        Some(is_green) => {
            format!("{} ({})", checks.join("; "), if is_green { "green" } else { "red" })
        }
    };
    let store = greeting.home.join(format!("repos/{name}.git")).display().to_string();
    let (mode, meaning) = hardened::mode(greeting.is_hardened);
    let id = decided.receipt.hash;
    let done = format!(
        "created {name}\n  trunk:  {branch} at {trunk}\n  store:  {store}\n  id:     {id}\n  \
         policy: {profile}: {}\n  checks: {checks}\n  \
         mode:   {mode}: {meaning}\nnext: lonca run --task TEXT claude, or any other agent",
        summary(profile)
    );
    let more = json!({
        "repo": name, "id": id, "branch": branch, "trunk": trunk, "store": store, "green": is_green,
    });
    audience.decision(&decided, more, &done)
}

fn summary(profile: Profile) -> &'static str {
    match profile {
        Profile::Cooperative => "the changes of an unobserved session wait for you",
        Profile::Solo => "changes land by themselves unless a rule asks for review",
        Profile::Hardened => "agents may do only what it lists",
    }
}
