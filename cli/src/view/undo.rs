//! What came of an undo or a revert.

use lonca_core::Seq;
use serde_json::json;

use super::{change, policy};
use crate::base::rendered::Rendered;
use crate::base::text::listed;
use crate::client::repo::Decided;
use crate::view::advice::Audience;
use crate::view::change::Submitted;

pub enum Undone {
    /// Trunk has no work of this session or agent.
    NothingOf(String),
    /// There were only waiting changes, and they were withdrawn.
    Withdrawn(Vec<Seq>),
    /// A waiting change could not be withdrawn.
    Refused(Decided),
    Proposed(Submitted),
    Policy(Decided),
}

pub fn render(audience: &Audience, undone: &Undone) -> Rendered {
    match undone {
        Undone::NothingOf(whose) => {
            Rendered::new(json!({ "undone": [] }), format!("trunk has nothing of {whose}"))
        }
        Undone::Withdrawn(changes) => Rendered::new(
            json!({ "undone": [], "withdrawn": changes }),
            format!("withdrew {}", listed(changes)),
        ),
        Undone::Refused(decided) => audience.refusal(decided),
        Undone::Proposed(submitted) => change::submitted(audience, submitted),
        Undone::Policy(decided) => policy::updated(audience, decided),
    }
}
