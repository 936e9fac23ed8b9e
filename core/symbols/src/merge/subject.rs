//! What a change of lines is about. Two changes to neighbouring statements often depend on each
//! other, as do two to one paragraph, so changes may touch only if their subjects differ.

use std::ops::Range;

use super::layout::is_literal;
use crate::syntax::{Syntax, is_comment, walk_range};

const ATTRIBUTES: &[&str] =
    &["attribute_item", "attribute_list", "annotation", "marker_annotation", "decorator"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Comments,
    Attributes,
    Code,
}

impl Subject {
    pub fn of(old: (&Syntax<'_>, Range<usize>), new: (&Syntax<'_>, Range<usize>)) -> Self {
        let [(old_code, old_attributes), (new_code, new_attributes)] = [old, new].map(tokens);
        if old_code != new_code {
            Self::Code
        } else if old_attributes != new_attributes {
            Self::Attributes
        } else {
            Self::Comments
        }
    }
}

/// The tokens of the code in `range`, and its attributes.
fn tokens<'a>((syntax, range): (&Syntax<'a>, Range<usize>)) -> (Vec<&'a str>, Vec<&'a str>) {
    let (mut code, mut attributes) = (Vec::new(), Vec::new());
    walk_range(syntax.root(), &range, |node, _| {
        let text = syntax.text(node.start_byte().max(range.start)..node.end_byte().min(range.end));
        let tokens = match node.kind() {
            _ if text.is_empty() || is_comment(node) => return false,
            kind if ATTRIBUTES.contains(&kind) => &mut attributes,
            kind if node.child_count() == 0 || is_literal(kind) => &mut code,
            _ => return true,
        };
        tokens.push(text);
        false
    });
    (code, attributes)
}
