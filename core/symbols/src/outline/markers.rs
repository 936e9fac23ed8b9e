//! Passes `private:` and `#if` on to the items that follow them.

use super::Item;
use crate::languages::{Marker, Role};

/// Every item keeps a copy of the conditions around it.
const CONDITIONS_BYTES_MAX: usize = 512;

/// `None` if the conditions grow too long.
pub(super) fn apply(items: &mut [Item]) -> Option<()> {
    let (mut access, mut conditions) = ("", Vec::<String>::new());
    for Item { shape, .. } in items {
        match &shape.marker {
            Some(Marker::Access(label)) => access = label,
            Some(Marker::If(condition)) => conditions.push(format!("if:{condition}")),
            Some(Marker::Else(branch)) => {
                conditions.last_mut().into_iter().for_each(|open| open.extend(["+", branch]));
            }
            Some(Marker::EndIf) => drop(conditions.pop()),
            None if matches!(shape.role, Role::Statement | Role::Comment) => {}
            None => {
                shape.access = access;
                shape.conditions.splice(0..0, conditions.iter().cloned());
                // No runner calls a private method.
                let label = Some(access.to_owned()).filter(|label| !label.is_empty());
                shape.testing.conditions.extend(conditions.iter().cloned().chain(label));
            }
        }
        if conditions.iter().map(String::len).sum::<usize>() > CONDITIONS_BYTES_MAX {
            return None;
        }
    }
    Some(())
}
