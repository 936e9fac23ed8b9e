//! What has happened since the user last looked.

use lonca_core::{Cost, Line, Millis, Seq};
use serde::Serialize;

use crate::base::text::{dollars, indented, span};

#[derive(Default, Serialize)]
pub struct Digest {
    /// When they last looked, if they ever have.
    pub since_ms: Option<Millis>,
    /// Each change that has landed.
    pub landed: Vec<Seq>,
    /// A line on each of the last of those.
    #[serde(skip)]
    pub last_landed: Vec<String>,
    pub waiting: Vec<String>,
    pub failed: Vec<String>,
    /// Each worker that has stopped before its list was done, with the cause.
    pub stopped: Vec<(Seq, Line)>,
    /// How long the agents ran that have ended since.
    pub worked_ms: Option<Millis>,
    #[serde(rename = "cost_microdollars")]
    pub cost: Option<Cost>,
}

impl Digest {
    /// It is empty if nothing has happened.
    pub fn text(&self, now: Millis) -> String {
        let mut landed = self.last_landed.clone();
        let earlier = self.landed.len().saturating_sub(landed.len());
        landed
            .extend((earlier > 0).then(|| format!("and {earlier} more, which `lonca log` shows")));
        let lists = [
            (self.landed.len(), "landed", &landed),
            (self.waiting.len(), "waiting for you, in `lonca review`", &self.waiting),
            (self.failed.len(), "failed", &self.failed),
        ];
        let mut text = String::new();
        for (count, title, lines) in lists.into_iter().filter(|(count, ..)| *count > 0) {
            text += &format!("{count} {title}:\n{}", indented(&lines.join("\n"), 2));
        }
        text.extend(
            self.stopped.iter().map(|(id, cause)| format!("worker {id} stopped: {cause}\n")),
        );
        if let Some(worked_ms) = self.worked_ms {
            let cost = self.cost.map(|cost| format!(", and cost {}", dollars(cost)));
            text += &format!("agents ran for {}{}\n", span(worked_ms), cost.unwrap_or_default());
        }
        let title = match self.since_ms {
            _ if text.is_empty() => return text,
            Some(since_ms) => format!("since you last looked, {} ago", span(now.since(since_ms))),
            None => "so far".to_owned(),
        };
        format!("{title}:\n{}\n", indented(&text, 2))
    }
}
