//! Putting landed work that no commit has back into a tree from which it was restored away.

use lonca_core::ObjectId;
use lonca_store::{File, Store};
use lonca_symbols::Reapplied;

use crate::base::failure::Result;

/// [`lonca_symbols::reapply`] for whole trees. It is `None` if that is in doubt of a file that
/// `may_be_restored`.
pub(super) fn reapply(
    store: &Store,
    [base, landed, current]: [ObjectId; 3],
    may_be_restored: bool,
) -> Result<Option<ObjectId>> {
    let mut files = Vec::new();
    for (path, edit) in store.file_edits(base, landed)? {
        match (edit.new, store.file_at(current, &path)?) {
            (_, now) if now == edit.old => files.push((path, edit.new)),
            (Some(new), Some(now)) if now != new => {
                let old = edit.old.map_or(Ok(Some(Vec::new())), |it| store.content(it))?;
                let (Some(old), Some(new), Some(text)) =
                    (old, store.content(new)?, store.content(now)?)
                else {
                    continue;
                };
                let Reapplied { text, is_in_doubt, .. } = lonca_symbols::reapply(&old, &new, &text);
                if is_in_doubt && may_be_restored {
                    return Ok(None);
                }
                files.push((path, Some(File { id: store.write_blob(&text)?, ..now })));
            }
            _ => {}
        }
    }
    let (tree, collisions) = store.write_tree(Some(current), files)?;
    Ok(collisions.is_empty().then_some(tree))
}
