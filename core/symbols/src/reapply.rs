//! For a file whose uncommitted edits have landed, and which has been edited or restored since.

use std::collections::BTreeSet;

use crate::Engine;
use crate::diff::{hunks, is_binary, lines};
use crate::take_back::any_resemble;

/// The result of [`reapply`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reapplied {
    /// The file.
    pub text: Vec<u8>,
    /// Whether some place, which was taken for edited further, may instead have been restored and then
    /// edited.
    pub is_in_doubt: bool,
}

/// `current`, with what `landed` did to `base` put back wherever `current` reads as `base` again.
pub fn reapply(base: &[u8], landed: &[u8], current: &[u8]) -> Reapplied {
    let is_text = ![base, landed, current].into_iter().any(is_binary);
    let reapplied = is_text.then(|| by_lines(base, landed, current)).flatten();
    reapplied.unwrap_or_else(|| Reapplied { text: current.to_vec(), is_in_doubt: false })
}

fn by_lines(base: &[u8], landed: &[u8], current: &[u8]) -> Option<Reapplied> {
    let [base, landed, current] = [base, landed, current].map(lines);
    let written: BTreeSet<usize> =
        hunks(Engine::V2, &base, &landed).into_iter().flat_map(|it| it.new).collect();
    let edited: Vec<_> = hunks(Engine::V2, &base, &current).into_iter().map(|it| it.new).collect();
    let (mut result, mut copied, mut is_in_doubt) = (Vec::new(), 0, false);
    for hunk in hunks(Engine::V2, &landed, &current) {
        let (old, new) = (landed.get(hunk.old.clone())?, current.get(hunk.new.clone())?);
        if !edited.iter().any(|it| it.start <= hunk.new.end && hunk.new.start <= it.end) {
            result.extend([current.get(copied..hunk.new.start)?, old].concat());
            copied = hunk.new.end;
            continue;
        }
        let lost: Vec<&[u8]> =
            written.range(hunk.old).filter_map(|line| landed.get(*line).copied()).collect();
        let is_all_edited = hunk.new.clone().all(|it| edited.iter().any(|by| by.contains(&it)));
        let is_edited_further = is_all_edited && (new.is_empty() || any_resemble(&lost, new));
        is_in_doubt |= !lost.is_empty() && !is_edited_further;
    }
    result.extend(current.get(copied..)?);
    Some(Reapplied { text: result.concat(), is_in_doubt })
}
