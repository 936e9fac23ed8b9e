//! What each name stands for while a test is followed.

use std::collections::BTreeMap;

use tree_sitter::Node;

use super::terms::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ScopeId(usize);

#[derive(Clone)]
pub(super) enum Meaning<'t> {
    /// A value, with the demand that its assignment makes unless something uses it.
    Value(Value, Option<usize>),
    Function(Function<'t>),
}

/// A function of the tests' own.
#[derive(Clone, Copy)]
pub(super) struct Function<'t> {
    pub node: Node<'t>,
    pub file: usize,
    pub scope: ScopeId,
}

#[derive(Default)]
pub(super) struct Scopes<'t>(Vec<(Option<ScopeId>, BTreeMap<&'t str, Meaning<'t>>)>);

impl<'t> Scopes<'t> {
    pub fn open(&mut self, parent: Option<ScopeId>) -> ScopeId {
        self.0.push((parent, BTreeMap::new()));
        ScopeId(self.0.len() - 1)
    }

    pub fn bind(&mut self, scope: ScopeId, name: &'t str, meaning: Meaning<'t>) {
        if let Some((_, names)) = self.0.get_mut(scope.0) {
            names.insert(name, meaning);
        }
    }

    pub fn find(&self, scope: ScopeId, name: &str) -> Option<&Meaning<'t>> {
        let outward =
            std::iter::successors(self.0.get(scope.0), |(parent, _)| self.0.get((*parent)?.0));
        outward.into_iter().find_map(|(_, names)| names.get(name))
    }
}
