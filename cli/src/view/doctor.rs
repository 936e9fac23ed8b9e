//! What `lonca doctor` found.

use serde::Serialize;
use serde_json::json;

use crate::base::rendered::Rendered;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// It works, with less protection than it could have.
    Warning,
    Failure,
}

#[derive(Serialize)]
pub struct Finding {
    pub topic: String,
    pub level: Level,
    pub text: String,
    pub remedy: Option<String>,
}

pub fn render(found: &[Finding]) -> Rendered {
    let mut text = String::new();
    for Finding { topic, level, text: what, remedy } in found {
        text += &format!("{:<8} {topic}: {what}\n", json!(level).as_str().unwrap_or_default());
        text.extend(remedy.iter().map(|remedy| format!("         next: {remedy}\n")));
    }
    let has_failed = found.iter().any(|it| it.level == Level::Failure);
    Rendered::new(json!({ "ok": !has_failed, "findings": found }), text).denied_if(has_failed)
}
