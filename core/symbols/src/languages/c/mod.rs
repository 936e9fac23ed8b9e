//! C and C++. The second grammar extends the first, so one description serves both.

mod declarators;
mod preprocessor;
mod test_macros;

use tree_sitter::Node;

use super::site::{child_of_kind, contains, parts};
use super::{
    Described, Language, Layout, Marker, Members, Order, Role, Shape, Site, Trivia, children,
};
use declarators::{Declared, qualified_name};

pub(super) const C: Language = Language {
    identifiers: &["identifier", "type_identifier", "field_identifier", "namespace_identifier"],
    trivia,
    layout: Layout::Free,
    declares_before_use: true,
    ..Language::new(&["c"], || tree_sitter_c::LANGUAGE.into(), |site| describe(site, Dialect::C))
};

pub(super) const CPP: Language = Language {
    extensions: &["cc", "cpp", "cxx", "c++", "hh", "hpp", "hxx", "h++", "ipp", "tpp"],
    grammar: || tree_sitter_cpp::LANGUAGE.into(),
    describe: |site| describe(site, Dialect::Cpp),
    ..C
};

pub(super) const HEADER: Language =
    Language { extensions: &["h"], describe: |site| describe(site, Dialect::Either), ..CPP };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    C,
    Cpp,
    /// Read as C++, but held to the rules of C where it could be C.
    Either,
}

fn trivia(node: Node<'_>, _: &str) -> Option<Trivia> {
    match node.kind() {
        "comment" => Some(Trivia::Comment),
        ";" | ":" => Some(Trivia::Terminator),
        _ => None,
    }
}

fn describe<'tree>(site: &Site<'_, 'tree>, dialect: Dialect) -> Option<Described<'tree>> {
    let node = site.node;
    let mut described = match node.kind() {
        kind if kind.starts_with("preproc_") => return preprocessor::describe(site),
        "access_specifier" => {
            let label = ["public", "protected", "private"]
                .into_iter()
                .find(|label| *label == site.text(node))?;
            return Some((Shape::marking(Marker::Access(label)), None));
        }
        "namespace_definition" => return namespace(site),
        "using_declaration" => return Some((using(site)?, None)),
        "enumerator" => {
            let shape = Shape::declaring(Role::Member, "variant", site.text(site.field("name")?));
            return Some((Shape { signature: node.byte_range(), ..shape }, None));
        }
        "linkage_specification" if site.field("body")?.kind() == "declaration_list" => {
            let members = Members::bracketed(site.field("body")?, None, Order::Open);
            return Some((Shape::new(Role::Extension, "extern", ""), members));
        }
        _ => test_macros::describe(site).or_else(|| declaration(site, dialect))?,
    };
    // The members of a class see each other wherever they stand.
    if !is_in_class(site) {
        described.0.evaluated = node.byte_range();
    }
    Some(described)
}

/// The node that holds the list, seen through any `#if`.
fn container<'tree>(site: &Site<'_, 'tree>) -> Option<Node<'tree>> {
    std::iter::successors(Some(site.parent), Node::parent)
        .find(|outer| !outer.kind().starts_with("preproc_"))
}

fn is_in_class(site: &Site<'_, '_>) -> bool {
    container(site).is_some_and(|list| list.kind() == "field_declaration_list")
}

fn namespace<'tree>(site: &Site<'_, 'tree>) -> Option<Described<'tree>> {
    let written = site.field("name").map(|name| site.compact(name)).unwrap_or_default();
    let mut owner: Vec<_> = written.split("::").map(str::to_owned).collect();
    let shape = Shape::new(Role::Extension, "namespace", owner.pop()?);
    Some((Shape { owner, ..shape }, Members::bracketed(site.field("body")?, None, Order::Open)))
}

fn using(site: &Site<'_, '_>) -> Option<Shape> {
    let path = site.compact(*parts(site.node).last()?);
    Some(if is_in_class(site) {
        Shape::new(Role::Member, "using", path)
    } else if child_of_kind(site.node, "namespace").is_some() {
        Shape::wildcard(&path)
    } else {
        let binds = path.rsplit("::").next().map(str::to_owned);
        Shape { binds, ..Shape::new(Role::Import, "import", path) }
    })
}

fn declaration<'tree>(site: &Site<'_, 'tree>, dialect: Dialect) -> Option<Described<'tree>> {
    let mut node = site.node;
    while matches!(node.kind(), "template_declaration" | "linkage_specification") {
        node = *parts(node).last()?;
    }
    let whole = site.node.byte_range();
    let declarator = match node.kind() {
        "alias_declaration" | "concept_definition" | "namespace_alias_definition" => {
            let name = site.text(node.child_by_field_name("name")?);
            return Some((
                Shape { signature: whole, ..Shape::declaring(Role::Definition, "type", name) },
                None,
            ));
        }
        "function_definition" => node.child_by_field_name("declarator"),
        // Beside a macro that the grammar cannot place, the name is a guess.
        "declaration" | "field_declaration" | "type_definition"
            if !children(node).iter().any(|child| child.is_error() || child.is_missing()) =>
        {
            node.child_by_field_name("declarator")
        }
        _ => return record(site, node, None),
    };
    let specifier = node.child_by_field_name("type");
    let Some(declarator) = declarator else { return record(site, specifier?, None) };
    let declared = Declared::of(declarator)?;
    let is_typedef = node.kind() == "type_definition";
    if is_typedef
        && let Some(found) = specifier
            .and_then(|inner| record(site, inner, Some(declared.name)))
            .filter(|found| found.1.is_some())
    {
        return Some(found);
    }
    let body = node.child_by_field_name("body");
    let is_member = is_in_class(site);
    let (owner, name) = qualified_name(site, declared.name)?;
    let (role, kind) = match declared.function {
        _ if is_typedef => (Role::Definition, "type"),
        Some(_) if is_member || !owner.is_empty() => (Role::Definition, "method"),
        Some(_) => (Role::Definition, "function"),
        // `class EXPORTED Name { … }` reads as a function without parameters.
        None if body.is_some() => (Role::Definition, record_kind(specifier?)?),
        None if is_member => (Role::Member, "field"),
        None => (Role::Definition, "variable"),
    };
    let mut shape = Shape { owner, ..Shape::declaring(role, kind, &name) };
    let ends = [
        child_of_kind(node, "field_initializer_list"),
        body,
        declarator.child_by_field_name("value"),
        node.child_by_field_name("default_value"),
    ];
    shape.signature =
        whole.start..ends.into_iter().flatten().next().map_or(whole.end, |end| end.start_byte());
    shape.is_prototype = match kind {
        "function" | "method" => node.kind() != "function_definition",
        _ => children(node).iter().any(|word| site.text(*word) == "extern"),
    };
    if let Some(function) = declared.function.filter(|_| !is_typedef) {
        let parameters = declarators::overload(site, function)?;
        test_macros::read_function(site, &parameters, body, &mut shape);
        if dialect != Dialect::C {
            shape.overload = parameters;
            let is_global = container(site).is_none_or(|list| {
                list.parent().is_none_or(|outer| outer.kind() != "namespace_definition")
            });
            shape.clashes_across_overloads =
                dialect == Dialect::Either && kind == "function" && is_global;
        }
    }
    Some((shape, None))
}

fn record_kind(specifier: Node<'_>) -> Option<&'static str> {
    let keyword = specifier.kind().strip_suffix("_specifier")?;
    ["struct", "class", "union", "enum"].into_iter().find(|kind| *kind == keyword)
}

/// A struct, class, union or enum, under the name that a `typedef` gives it if there is one.
fn record<'tree>(
    site: &Site<'_, 'tree>,
    node: Node<'tree>,
    alias: Option<Node<'tree>>,
) -> Option<Described<'tree>> {
    let kind = record_kind(node)?;
    let written = alias.or(node.child_by_field_name("name"))?;
    let (owner, name) = qualified_name(site, written)?;
    let Some(body) = node.child_by_field_name("body") else {
        return Some((
            Shape { is_prototype: true, ..Shape::declaring(Role::Member, kind, &name) },
            None,
        ));
    };
    let mut shape = Shape { owner, ..Shape::declaring(Role::Definition, kind, &name) };
    shape.signature = site.node.start_byte()..body.start_byte();
    shape.overload.extend(written.child_by_field_name("arguments").map(|list| site.compact(list)));
    // Plain data is laid out and initialised by position, and a plain enum is a row of numbers.
    let is_order_free = match kind {
        "enum" => {
            child_of_kind(node, "class").is_some() && !contains(body, |inner| inner.kind() == "=")
        }
        "class" => true,
        _ => parts(body).into_iter().any(|member| {
            let declared = member.child_by_field_name("declarator").and_then(Declared::of);
            member.kind() == "template_declaration"
                || declared.is_some_and(|found| found.function.is_some())
        }),
    };
    // The tests of a fixture stand outside it, so its skips are taken to hold for all beside it.
    if site.text(body).contains("GTEST_SKIP") {
        shape.testing.conditions = test_macros::skips(site, body);
        shape.testing.governs_siblings = true;
    }
    let order = if is_order_free { Order::Free } else { Order::Fixed };
    Some((shape, Members::bracketed(body, (kind == "enum").then_some(","), order)))
}
