//! Follows the tests' own functions: as they are defined, where they are called, and as callbacks.

use tree_sitter::Node;

use super::follow::{Follower, Frame};
use super::grammar;
use super::scopes::{Function, Meaning};
use super::statements::{self, Claim, Subject};
use super::terms::{self, Term, Value};

const CALLS_MAX: usize = 4;
/// What a test or a suite is declared with.
const DECLARERS: &[&str] =
    &["test", "it", "describe", "suite", "context", "specify", "Deno", "RSpec"];
const ITERATORS: &[&str] = &["each", "forEach", "for_each"];

impl<'t> Follower<'t> {
    /// Whether it runs before tests that do not name it.
    pub fn is_set_up(&self, function: Node<'_>) -> bool {
        let source = self.source();
        let name = grammar::function(function).map_or("", |(name, _)| source.text(name));
        name.to_ascii_lowercase().starts_with("setup")
            || grammar::attributes(function)
                .into_iter()
                .any(|it| source.text(it).contains("autouse"))
    }

    fn is_test(&self, function: Node<'_>) -> bool {
        let source = self.source();
        let test = source.test_at(function.start_byte()).and_then(|it| source.tests.get(it));
        let name = grammar::function(function).map_or("", |(name, _)| source.text(name));
        // In C, the name is a macro's call, which has the title in it.
        test.is_some_and(|test| {
            name == test.title || (name.contains('(') && name.contains(&test.title))
        })
    }

    /// Follows a function for its own sake, as a runner or another file would call it.
    pub fn define(&mut self, function: Function<'t>) {
        let (stand_ins, outer) = (self.stand_ins.len(), self.frame.clone());
        let is_test = self.is_test(function.node);
        self.frame.scope = self.scopes.open(Some(function.scope));
        self.frame.exits.clear();
        // It lies inside a test, and nothing says that the test calls it.
        if !is_test && self.source().test_at(function.node.start_byte()).is_some() {
            self.frame.guards.push(Term::word("inner").hash);
        }
        self.calls.push(function.node.id());
        self.bind_parameters(function.node, &[]);
        self.under_attributes(&grammar::attributes(function.node), is_test, &|it| {
            it.body_of(function.node)
        });
        self.calls.pop();
        self.frame = outer;
        if !self.is_set_up(function.node) {
            self.stand_ins.truncate(stand_ins);
        }
    }

    /// Follows a call at `node`, and returns its value. `None` if it is recursive or too deep.
    pub fn call(
        &mut self,
        node: Node<'_>,
        function: Function<'t>,
        arguments: &[Term],
    ) -> Option<Value> {
        if self.calls.contains(&function.node.id()) || self.calls.len() > CALLS_MAX {
            return None;
        }
        let range = function.node.byte_range();
        let inner = Frame {
            file: function.file,
            scope: self.scopes.open(Some(function.scope)),
            caller: self.frame.caller.or(Some((self.frame.file, node.start_byte()))),
            result: Value::new(),
            ..self.frame.clone()
        };
        let outer = std::mem::replace(&mut self.frame, inner);
        if !self.is_test(function.node) {
            self.called.insert((function.file, range.start, range.end));
        }
        let callbacks = std::mem::take(&mut self.callbacks);
        self.calls.push(function.node.id());
        self.bind_parameters(function.node, arguments);
        self.under_attributes(&grammar::attributes(function.node), false, &|it| {
            it.body_of(function.node)
        });
        self.calls.pop();
        self.callbacks = callbacks;
        Some(std::mem::replace(&mut self.frame, outer).result)
    }

    fn body_of(&mut self, function: Node<'t>) {
        grammar::body(grammar::undecorated(function))
            .into_iter()
            .for_each(|body| self.statement(body));
    }

    fn parameter_names(&self, function: Node<'t>) -> Vec<&'t str> {
        let names = grammar::parameters(function).into_iter().flat_map(grammar::bound_names);
        names.map(|name| self.source().text(name)).collect()
    }

    fn bind_parameters(&mut self, function: Node<'t>, arguments: &[Term]) {
        let is_named = |it: &&[Term]| matches!(it, [_, equals, ..] if equals.is("="));
        let (named, unnamed): (Vec<_>, Vec<_>) =
            terms::items(arguments).into_iter().partition(is_named);
        let mut unnamed = unnamed.into_iter();
        for parameter in grammar::parameters(function) {
            let takes_the_rest = ["*", "..."].iter().any(|it| {
                self.source().text(parameter).contains(it)
                    && grammar::bound_names(parameter).len() == 1
                    && parameter.kind() != "parameter_declaration"
            });
            for name in grammar::bound_names(parameter)
                .into_iter()
                .map(|it| self.source().text(it))
                .collect::<Vec<_>>()
            {
                let given = match name {
                    "self" | "cls" => None,
                    _ if takes_the_rest => Some(arguments).filter(|it| !it.is_empty()),
                    _ => unnamed.next().or(named
                        .iter()
                        .find(|it| it.first().is_some_and(|it| it.is(name)))
                        .and_then(|it| it.get(2..))),
                };
                let value = match (given, grammar::default_of(parameter), self.meaning(name)) {
                    (Some(given), ..) => Some(given.to_vec()),
                    (_, Some(default), _) => Some(self.value_of(default)),
                    // As pytest does with a fixture.
                    (.., Some(Meaning::Function(fixture))) => self.call(parameter, fixture, &[]),
                    _ => None,
                };
                let value =
                    value.filter(|it| !it.is_empty()).unwrap_or_else(|| vec![Term::word(name)]);
                self.bind(name, value, None);
            }
        }
    }

    /// Does `work` for each row that the attributes give, under those that could change its outcome.
    pub fn under_attributes(
        &mut self,
        attributes: &[Node<'t>],
        is_test: bool,
        work: &dyn Fn(&mut Self),
    ) {
        let Some((&node, rest)) = attributes.split_first() else { return work(self) };
        let go_on = |it: &mut Self| it.deeper(|it| it.under_attributes(rest, is_test, work));
        if !self.source().is_test_code(node) {
            return go_on(self);
        }
        let (attribute, text) = (self.value_of(node), self.source().text(node));
        let name = text.split('(').next().unwrap_or_default();
        let arguments =
            terms::items(attribute.last().and_then(|it| it.inside("(")).unwrap_or_default());
        let check = |it: &mut Self, what: &[Term]| {
            it.note(
                node,
                what,
                Claim { hash: terms::hash(what), is_check: true, subject: Subject::None },
            );
        };
        if let (true, [_, rows, ..]) = (name.ends_with("parametrize"), arguments.as_slice()) {
            let list =
                grammar::parts(node).first().and_then(|call| call.child_by_field_name("arguments"));
            let names =
                list.and_then(|it| it.named_child(0)).map_or("", |it| self.source().text(it));
            let names = names.split(|it: char| !it.is_alphanumeric() && it != '_');
            self.for_each_row(&names.filter(|it| !it.is_empty()).collect::<Vec<_>>(), rows, &go_on);
        } else if ["case", "Case", "Source", "Data"].iter().any(|it| name.contains(it)) {
            let rows = terms::rows(&attribute).filter(|_| text.contains('{'));
            rows.map_or(vec![attribute.as_slice()], |(rows, _)| rows)
                .into_iter()
                .for_each(|row| check(self, row));
            go_on(self);
        } else if name.contains("should_panic")
            || (name.ends_with("Test") && text.contains("expected"))
        {
            check(self, &attribute);
            self.guarded(&attribute, go_on);
        } else if node.kind() != "decorator"
            || ["mark.", "fixture", "method"].iter().any(|it| name.contains(it))
        {
            go_on(self);
        } else if is_test && statements::replaced_words(&attribute) == 0 {
            self.guarded(&attribute, go_on);
        } else {
            self.demand(node, &attribute);
            go_on(self);
        }
    }

    /// Follows the callbacks of a statement. Returns whether it does no more than declare or repeat them.
    pub fn follow_callbacks(&mut self, statement: &[Term], callbacks: Vec<Node<'t>>) -> bool {
        if callbacks.is_empty() {
            return false;
        }
        let first = statement.first().and_then(Term::as_word).unwrap_or_default();
        let is_hook = first.starts_with("before") || first.starts_with("after");
        let is_subtest = matches!(statement, [.., dot, name, _] if dot.is(".") && name.is_among(&["Run", "test"]));
        let declares = is_hook || is_subtest || DECLARERS.contains(&first);
        let table = statement
            .split_last()
            .map(|(_, it)| it)
            .filter(|it| it.iter().any(|it| it.is_among(ITERATORS)));
        for callback in callbacks {
            let (stand_ins, outer) = (self.stand_ins.len(), self.frame.clone());
            // What a hook assigns, the tests after it see.
            if !is_hook {
                self.frame.scope = self.scopes.open(Some(outer.scope));
            }
            let names = self.parameter_names(callback);
            names.iter().for_each(|name| self.bind(name, vec![Term::word(name)], None));
            let work = |it: &mut Self| it.body_of(callback);
            match table {
                Some(table) => self.for_each_row(&names, table, &work),
                None => self.guarded(if declares { &[] } else { statement }, work),
            }
            self.frame = outer;
            if !is_hook {
                self.stand_ins.truncate(stand_ins);
            }
        }
        declares || table.is_some()
    }
}
