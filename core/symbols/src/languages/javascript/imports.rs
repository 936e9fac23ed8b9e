//! `import`, `require`, and the forms of `export` that only list names.

use tree_sitter::Node;

use crate::languages::site::{child_of_kind, parts};
use crate::languages::{Described, Members, Order, Role, Shape, Site};

pub(super) fn describe<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    match site.node.kind() {
        "import_statement" => import(site),
        "export_statement" => export(site),
        "lexical_declaration" | "variable_declaration" => require(site),
        "import_specifier"
        | "export_specifier"
        | "shorthand_property_identifier_pattern"
        | "pair_pattern" => Some((specifier(site), None)),
        _ => None,
    }
}

fn specifier(site: &Site<'_, '_>) -> Shape {
    let bound = ["alias", "value", "name"].into_iter().find_map(|field| site.field(field));
    let bound = site.text(bound.unwrap_or(site.node));
    let prefix = if site.node.kind() == "export_specifier" { "export " } else { "" };
    let name = site.text(site.node).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut shape = Shape::new(Role::Import, "import", name.trim_start_matches("type "));
    shape.overload.extend(child_of_kind(site.node, "type").map(|_| "type"));
    Shape { binds: Some(format!("{prefix}{bound}")), ..shape }
}

/// What `how` takes from a module: a name of its own, a list of names, or both.
fn from_module<'tree>(
    site: &Site<'_, 'tree>,
    how: &str,
    module: Option<Node<'tree>>,
    bound: Option<String>,
    list: Option<Node<'tree>>,
) -> Option<Described<'tree>> {
    let module = module.map(|module| site.unquoted(module)).unwrap_or_default();
    let mut shape = Shape::new(Role::Import, "import", format!("{how} {module}:"));
    shape.overload.extend(child_of_kind(site.node, "type").map(|_| "type"));
    shape.binds = bound;
    let Some(list) = list else {
        // The spelling that the engine gives to the name that a group binds.
        shape.name.extend(shape.binds.as_ref().map(|name| format!("={name}")));
        return Some((shape, None));
    };
    Some((shape, Some(Members::bracketed(list, Some(","), Order::Open)?)))
}

fn import<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let name_in = |node| child_of_kind(node, "identifier").map(|name| site.text(name).to_owned());
    if let Some(clause) = child_of_kind(site.node, "import_require_clause") {
        return from_module(
            site,
            "require",
            child_of_kind(clause, "string"),
            name_in(clause),
            None,
        );
    }
    let module = site.field("source");
    let Some(clause) = child_of_kind(site.node, "import_clause") else {
        return from_module(site, "load", module, None, None);
    };
    match child_of_kind(clause, "namespace_import") {
        Some(all) => from_module(site, &site.compact(clause), module, name_in(all), None),
        None => {
            let list = child_of_kind(clause, "named_imports");
            from_module(site, "import", module, name_in(clause), list)
        }
    }
}

fn export<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let (module, list) = (site.field("source"), child_of_kind(site.node, "export_clause"));
    module.or(list)?;
    let alias = child_of_kind(site.node, "namespace_export").and_then(|all| all.named_child(0));
    let bound = alias.map(|alias| format!("export {}", site.text(alias)));
    from_module(site, "export", module, bound, list)
}

fn require<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let [declarator] = parts(site.node)[..] else { return None };
    let call = declarator.child_by_field_name("value")?;
    call.child_by_field_name("function").filter(|callee| site.text(*callee) == "require")?;
    let [module] = parts(call.child_by_field_name("arguments")?)[..] else { return None };
    let module = Some(Some(module).filter(|module| module.kind() == "string")?);
    let target = declarator.child_by_field_name("name")?;
    match target.kind() {
        "identifier" => from_module(site, "require", module, Some(site.compact(target)), None),
        "object_pattern" => from_module(site, "require", module, None, Some(target)),
        _ => None,
    }
}
