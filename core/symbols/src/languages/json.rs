//! JSON, with comments. Each key of an object is a symbol, and an array merges by lines.

use super::site::parts;
use super::{Described, Language, Members, Order, Role, Shape, Site};

pub(super) const JSON: Language = Language {
    // The grammar accepts any number of values in a file.
    faults: |root, _| parts(root).iter().skip(1).map(|value| value.start_byte()).collect(),
    ..Language::new(&["json", "jsonc"], || tree_sitter_json::LANGUAGE.into(), describe)
};

fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let (shape, value) = match site.node.kind() {
        "object" => (Shape::new(Role::Extension, "object", ""), site.node),
        "pair" => {
            let name = site.unquoted(site.field("key")?);
            (Shape::declaring(Role::Definition, "key", name), site.field("value")?)
        }
        _ => return None,
    };
    let object = Some(value).filter(|value| value.kind() == "object");
    Some((shape, object.and_then(|object| Members::bracketed(object, Some(","), Order::Open))))
}
