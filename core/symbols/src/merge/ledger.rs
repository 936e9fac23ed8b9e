//! What one version of a file holds, in the terms that the checks of a merge compare.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::align::{Identity, identity};
use crate::languages::Role;
use crate::outline::{Item, Outline};

/// The identities of an item and of the items around it, outermost first.
pub(super) type Address<'a> = Vec<Identity<'a>>;

/// A name and everything else that two declarations must share to clash.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Binding<'a> {
    pub name: &'a str,
    scope: Vec<&'a str>,
    overloads: Vec<&'a str>,
    is_member: bool,
    is_prototype: bool,
    pub is_extension: bool,
}

pub(super) struct Declaration<'a> {
    conditions: Vec<&'a str>,
    pub offset: usize,
    pub is_import: bool,
    /// Where the name is first written in this, it is declared and not used.
    pub code: Range<usize>,
}

/// The named items at one address.
pub(super) struct Unit<'a> {
    /// Their head, tail and trailer, which is all but their children, and the label above them.
    pub texts: BTreeSet<[&'a str; 4]>,
    pub first: &'a Item,
}

pub(super) struct Ledger<'a> {
    pub outline: &'a Outline<'a>,
    pub units: BTreeMap<Address<'a>, Unit<'a>>,
    pub bindings: BTreeMap<Binding<'a>, Vec<Declaration<'a>>>,
    /// The imports that are not groups, in source order.
    pub imports: Vec<&'a Item>,
    /// The statements of each list that has any, with the offset of the first.
    pub statements: BTreeMap<Address<'a>, (usize, String)>,
    /// The offsets of syntax errors, and of prologues that follow code.
    pub errors: Vec<usize>,
}

#[derive(Clone, Default)]
struct Context<'a> {
    address: Address<'a>,
    scope: Vec<&'a str>,
    overloads: Vec<&'a str>,
    conditions: Vec<&'a str>,
}

impl<'a> Context<'a> {
    /// A binding by `item` in this place, still without its name.
    fn binding(&self, item: &Item) -> Binding<'a> {
        Binding {
            name: "",
            scope: self.scope.clone(),
            overloads: self.overloads.clone(),
            is_member: item.role() == Role::Member,
            is_prototype: item.shape.is_prototype,
            is_extension: item.role() == Role::Extension,
        }
    }
}

impl<'a> Ledger<'a> {
    pub fn new(outline: &'a Outline<'a>) -> Self {
        let mut ledger = Self {
            outline,
            units: BTreeMap::new(),
            bindings: BTreeMap::new(),
            imports: Vec::new(),
            statements: BTreeMap::new(),
            errors: outline.syntax.errors(),
        };
        ledger.list(outline.root.children(), &Context::default());
        ledger
    }

    fn list(&mut self, items: &'a [Item], context: &Context<'a>) {
        let mut follows_code = false;
        for item in items {
            let offset = item.content.start;
            match item.role() {
                Role::Comment => continue,
                Role::Prologue => {
                    self.errors.extend(follows_code.then_some(offset));
                    continue;
                }
                Role::Statement => {
                    let entry = self.statements.entry(context.address.clone());
                    let (_, text) = entry.or_insert((offset, String::new()));
                    text.extend([self.outline.text(item.content.clone()), "\n"]);
                }
                _ => self.named(item, context.clone()),
            }
            follows_code = true;
        }
    }

    fn named(&mut self, item: &'a Item, mut context: Context<'a>) {
        let (shape, offset) = (&item.shape, item.content.start);
        context.conditions.extend(shape.conditions.iter().map(String::as_str));
        if let Some((name, rest)) = shape.owner.split_first().filter(|_| shape.declares_owner) {
            let binding = Binding { name, ..context.binding(item) };
            let conditions = rest.iter().chain([&shape.name]).map(String::as_str).collect();
            let declaration = Declaration { conditions, offset, is_import: false, code: 0..0 };
            self.bindings.entry(binding).or_default().push(declaration);
        }
        context.scope.extend(shape.owner.iter().map(String::as_str));
        if item.role() != Role::Import {
            if !shape.overload.is_empty() && !shape.clashes_across_overloads {
                context.overloads.push(&shape.overload);
            }
            context.address.push(identity(item));
            let unit = self.units.entry(context.address.clone());
            let texts = [item.head(), item.tail(), item.trailer.clone()];
            let [head, tail, trailer] = texts.map(|range| self.outline.text(range));
            let texts = [head, tail, trailer, shape.access];
            unit.or_insert(Unit { texts: BTreeSet::new(), first: item }).texts.insert(texts);
        } else if item.list.is_none() {
            self.imports.push(item);
        }
        if let Some(name) = &shape.binds {
            let binding = Binding { name, ..context.binding(item) };
            let code = item.code_start..item.content.end;
            let declaration = Declaration {
                conditions: context.conditions.clone(),
                offset,
                is_import: item.role() == Role::Import,
                code,
            };
            self.bindings.entry(binding).or_default().push(declaration);
        }
        if item.role() != Role::Import && !shape.name.is_empty() {
            context.scope.push(&shape.name);
        }
        self.list(item.children(), &context);
    }

    /// How many declarations of `binding` are compiled whenever another one is.
    pub fn clashes(&self, binding: &Binding<'a>) -> usize {
        let declarations = self.bindings.get(binding).into_iter().flatten();
        let mut conditions: Vec<_> = declarations.map(|found| &found.conditions).collect();
        let count = conditions.len();
        conditions.sort();
        conditions.dedup_by(|narrow, wide| narrow.starts_with(wide));
        count - conditions.len()
    }
}
