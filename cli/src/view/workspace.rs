//! A workspace's diff, proposal and sync, and the workspaces that `lonca clean` looked at.

use std::collections::BTreeSet;

use indicatif::HumanBytes;
use lonca_core::{Delta, ObjectId, SessionId, SymbolId, Work};
use lonca_store::FileDiff;
use serde::Serialize;
use serde_json::json;

use super::{change, describe};
use crate::base::rendered::Rendered;
use crate::base::text::counted;
use crate::client::repo::Decided;
use crate::view::advice::Audience;
use crate::view::change::Submitted;

pub struct LocalDiff {
    pub work: Work,
    pub delta: Delta,
    pub patch: Option<Vec<FileDiff>>,
}

pub enum Proposed {
    LacksLeases(Decided),
    Submitted(Submitted),
}

pub enum Synced {
    AlreadyAt(ObjectId),
    Moved { trunk: ObjectId, updated: usize, conflicts: BTreeSet<SymbolId> },
}

#[derive(Serialize)]
pub struct Cleaned {
    pub workspace: String,
    pub session: SessionId,
    pub bytes: u64,
    /// Why it was not removed.
    pub kept: Option<String>,
}

pub fn diff(LocalDiff { work, delta, patch }: &LocalDiff) -> Rendered {
    let (mut text, mut value) = (describe::delta(delta), describe::delta_json(delta));
    value.extend([("base".into(), json!(work.base)), ("tree".into(), json!(work.tree))]);
    if let Some(patch) = patch {
        text += &describe::patch(patch);
        value.insert("diff".into(), json!(patch));
    }
    Rendered::new(value, text).with_diff()
}

pub fn proposed(audience: &Audience, proposed: &Proposed) -> Rendered {
    match proposed {
        Proposed::LacksLeases(decided) => audience.refusal(decided),
        Proposed::Submitted(submitted) => change::submitted(audience, submitted),
    }
}

pub fn synced(synced: &Synced) -> Rendered {
    let (trunk, updated, conflicts) = match synced {
        Synced::AlreadyAt(trunk) => {
            let value = json!({ "base": trunk, "updated": 0, "conflicts": [] });
            return Rendered::new(value, format!("already at trunk, {trunk}"));
        }
        Synced::Moved { trunk, updated, conflicts } => (trunk, updated, conflicts),
    };
    let mut text = format!("synced to {trunk}: {} updated\n", counted(*updated, "file"));
    for symbol in conflicts {
        text += &format!("  conflict in {symbol}\n");
    }
    if !conflicts.is_empty() {
        text += "Settle each before you propose. Between markers, `ours` is trunk and `theirs` is \
                 this workspace.\nWhere markers cannot go, the version that exists here was kept; \
                 trunk's is in HEAD.";
    }
    Rendered::new(json!({ "base": trunk, "updated": updated, "conflicts": conflicts }), text)
        .denied_if(!conflicts.is_empty())
}

pub fn cleaned(all: &[Cleaned], is_dry_run: bool) -> Rendered {
    let line = |Cleaned { workspace, bytes, kept, .. }: &Cleaned| match kept {
        Some(why) => format!("keep   {workspace} ({}): {why}\n", HumanBytes(*bytes)),
        None => format!("remove {workspace} ({})\n", HumanBytes(*bytes)),
    };
    let lines: String = all.iter().map(line).collect();
    let freed = HumanBytes(all.iter().filter(|it| it.kept.is_none()).map(|it| it.bytes).sum());
    Rendered::new(
        all,
        format!("{lines}{} {freed}", if is_dry_run { "would free" } else { "freed" }),
    )
}
