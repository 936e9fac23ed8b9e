//! Follows the statements of tests without running them, and lists what each demands.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::grammar;
use super::scopes::{Function, Meaning, ScopeId, Scopes};
use super::source::Source;
use super::statements::{self, Claim, Subject};
use super::terms::{self, Hash, Term, Value};

/// How many nodes one file may cost, with all its rows and calls.
const STEPS_MAX: usize = 400_000;
const DEPTH_MAX: usize = 160;

/// One thing that must go well for a test to pass.
pub(super) struct Demand {
    pub claim: Claim,
    /// What could keep it from being tried, or its failure from counting.
    pub guards: BTreeSet<Hash>,
    pub file: usize,
    /// An offset in the test or helper that makes it.
    pub owner: usize,
    /// Whether it is a demand only of the new version, which may meet others with it.
    pub is_spare: bool,
}

/// Where the walk is.
#[derive(Clone)]
pub(super) struct Frame {
    pub file: usize,
    pub scope: ScopeId,
    /// The file and offset of the statement that called the helper which is being followed.
    pub caller: Option<(usize, usize)>,
    pub guards: Vec<Hash>,
    /// The guards that earlier statements have set up by leaving early.
    pub exits: Vec<Hash>,
    /// What the function gives back.
    pub result: Value,
}

pub(super) struct Follower<'t> {
    sources: &'t [Source<'t>],
    pub scopes: Scopes<'t>,
    tops: Vec<ScopeId>,
    pub frame: Frame,
    /// Each mock or overwritten attribute so far: a filter of the words that it bears on, and its guard.
    pub stand_ins: Vec<(u128, Hash)>,
    /// The functions that are being followed, outermost first.
    pub calls: Vec<usize>,
    /// The file and the bytes of each function that was followed from a call.
    pub called: BTreeSet<(usize, usize, usize)>,
    /// The callbacks of the expression that is being read.
    pub callbacks: Vec<Node<'t>>,
    pub demands: Vec<Demand>,
    steps_left: usize,
    depth: usize,
}

/// The demands of all the files, and the indexes of those that were too large to follow.
pub(super) fn follow<'t>(sources: &'t [Source<'t>]) -> (Vec<Demand>, BTreeSet<usize>) {
    let mut scopes = Scopes::default();
    let tops: Vec<ScopeId> = sources.iter().map(|_| scopes.open(None)).collect();
    let start = |file, scope| {
        let (guards, exits, result) = Default::default();
        Frame { file, scope, caller: None, guards, exits, result }
    };
    let frame = start(0, scopes.open(None));
    let (stand_ins, calls, called, callbacks, demands) = Default::default();
    let mut it = Follower {
        sources,
        scopes,
        tops: tops.clone(),
        frame,
        stand_ins,
        calls,
        called,
        callbacks,
        demands,
        steps_left: 0,
        depth: 0,
    };
    // Helpers go first, since the other files use their names.
    let mut files: Vec<_> = sources.iter().zip(tops).enumerate().collect();
    files.sort_by_key(|(_, (source, _))| !source.tests.is_empty());
    for (file, (source, top)) in &files {
        it.frame = start(*file, *top);
        it.declare_functions(&grammar::parts(source.outline.syntax.root()));
    }
    let mut too_large = BTreeSet::new();
    for (file, (source, top)) in files {
        (it.frame, it.steps_left, it.stand_ins) = (start(file, top), STEPS_MAX, Vec::new());
        it.block(source.outline.syntax.root());
        too_large.extend((it.steps_left == 0).then_some(file));
    }
    // What a helper demands is the business of those who call it.
    for demand in &mut it.demands {
        let before = it.called.range((demand.file, 0, 0)..(demand.file, demand.owner + 1, 0));
        demand.is_spare |= before.rev().any(|(.., end)| demand.owner < *end);
    }
    (it.demands, too_large)
}

impl<'t> Follower<'t> {
    pub fn source(&self) -> &'t Source<'t> {
        #[expect(clippy::indexing_slicing, reason = "a frame is only ever made for one of them")]
        &self.sources[self.frame.file]
    }

    /// Does `work` one level deeper, unless a limit has been reached.
    pub fn deeper<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.spend(if self.depth < DEPTH_MAX { 1 } else { usize::MAX });
        if self.steps_left == 0 {
            return T::default();
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub fn spend(&mut self, steps: usize) {
        self.steps_left = self.steps_left.saturating_sub(steps);
    }

    /// What a name means here, or in a changed file that this one imports.
    pub fn meaning(&self, name: &str) -> Option<Meaning<'t>> {
        let source = self.source();
        let original = source.imports.get(name).copied().unwrap_or(name);
        let mut others = self.sources.iter().zip(&self.tops);
        let imported = || {
            others.find_map(|(other, top)| {
                self.scopes
                    .find(*top, original)
                    .filter(|_| other.path != source.path && source.sees(other))
            })
        };
        self.scopes.find(self.frame.scope, name).or_else(imported).cloned()
    }

    pub fn bind(&mut self, name: &'t str, value: Value, demand: Option<usize>) {
        self.scopes.bind(self.frame.scope, name, Meaning::Value(terms::bounded(value), demand));
    }

    pub fn guarded<T>(&mut self, guard: &[Term], work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.frame.guards.len();
        self.frame.guards.extend((!guard.is_empty()).then(|| terms::hash(guard)));
        let result = work(self);
        self.frame.guards.truncate(before);
        result
    }

    /// Notes what the statement at `node` demands.
    pub fn demand(&mut self, node: Node<'_>, statement: &[Term]) {
        statements::claims(statement)
            .into_iter()
            .for_each(|claim| self.note(node, statement, claim));
        let replaced = statements::replaced_words(statement);
        self.stand_ins.extend((replaced != 0).then(|| (replaced, terms::hash(statement))));
    }

    pub fn note(&mut self, node: Node<'_>, statement: &[Term], claim: Claim) {
        let Frame { file, caller, guards, exits, .. } = &self.frame;
        let (file, owner) = caller.unwrap_or((*file, node.start_byte()));
        let words = if claim.is_check { terms::words_of(statement) } else { 0 };
        let stand_ins = self.stand_ins.iter().filter(|(it, _)| it & words != 0).map(|(_, it)| it);
        let guards: BTreeSet<Hash> = guards.iter().chain(exits).chain(stand_ins).copied().collect();
        self.spend(self.stand_ins.len() + guards.len());
        self.demands.push(Demand { claim, guards, file, owner, is_spare: false });
    }

    /// Returns the functions.
    fn declare_functions(&mut self, statements: &[Node<'t>]) -> Vec<Function<'t>> {
        let (source, mut functions) = (self.source(), Vec::new());
        for &statement in statements.iter().filter(|it| source.is_test_code(**it)) {
            if grammar::is_wrapper(statement) {
                functions
                    .extend(self.deeper(|it| it.declare_functions(&grammar::parts(statement))));
            } else if let Some((name, node)) = grammar::function(statement) {
                let function = Function { node, file: self.frame.file, scope: self.frame.scope };
                self.scopes.bind(self.frame.scope, source.text(name), Meaning::Function(function));
                functions.push(function);
            }
        }
        functions
    }

    /// Functions are followed last, since they see all that the block has set up by its end.
    pub fn block(&mut self, block: Node<'t>) {
        let statements = grammar::parts(block);
        let functions = self.declare_functions(&statements);
        statements.into_iter().for_each(|statement| self.statement(statement));
        let (set_ups, others): (Vec<_>, Vec<_>) =
            functions.into_iter().partition(|it| self.is_set_up(it.node));
        for function in set_ups.into_iter().chain(others) {
            self.deeper(|it| it.define(function));
        }
    }

    pub fn statement(&mut self, node: Node<'t>) {
        self.deeper(|it| it.dispatch(node));
    }

    fn dispatch(&mut self, node: Node<'t>) {
        let (source, inner) = (self.source(), grammar::undecorated(node));
        if grammar::is_container(inner) {
            return self.container(node);
        }
        let is_idle =
            grammar::is_attribute(node) || grammar::is_type(node) || source.is_import(node);
        if is_idle || !source.is_test_code(node) || grammar::function(node).is_some() {
            return;
        }
        let declarators = grammar::declarators(node);
        if grammar::is_block(node) {
            self.block(node);
        } else if grammar::is_wrapper(node) {
            grammar::parts(node).into_iter().for_each(|part| self.statement(part));
        } else if !declarators.is_empty() {
            declarators.into_iter().for_each(|part| self.statement(part));
        } else if let Some((target, value)) = grammar::assignment(node) {
            value.into_iter().for_each(|value| self.assign(node, target, value));
        } else if let Some((target, collection)) = grammar::iteration(node) {
            self.iterate(node, target, collection);
        } else if grammar::is_exit(node) || node.kind() == "yield" {
            self.leave(node);
        } else if let Some(branches) = grammar::branches(node) {
            self.compound(node, branches);
        } else {
            self.simple(node);
        }
    }

    fn container(&mut self, node: Node<'t>) {
        let (outer, stand_ins) = (self.frame.scope, self.stand_ins.len());
        self.frame.scope = self.scopes.open(Some(outer));
        let body = grammar::body(grammar::undecorated(node));
        self.under_attributes(&grammar::attributes(node), false, &|it| {
            body.into_iter().for_each(|body| it.block(body))
        });
        self.frame.scope = outer;
        self.stand_ins.truncate(stand_ins);
    }

    fn simple(&mut self, node: Node<'t>) {
        let (statement, callbacks) = self.expression(node);
        if !self.follow_callbacks(&statement, callbacks) {
            self.demand(node, &statement);
        }
        // A block's last expression is its value.
        if node.next_named_sibling().is_none()
            && node.parent().is_some_and(|it| grammar::is_block(it) || grammar::is_callback(it))
        {
            self.give_back(&statement);
        }
        if statements::exits(&statement) {
            self.note_exit();
        }
    }

    pub fn value_of(&mut self, node: Node<'t>) -> Value {
        let (value, callbacks) = self.expression(node);
        self.follow_callbacks(&value, callbacks);
        value
    }

    fn assign(&mut self, node: Node<'t>, target: Node<'t>, value: Node<'t>) {
        let (source, value) = (self.source(), self.value_of(value));
        let claim = |statement: &[Term]| Claim {
            hash: terms::hash(statement),
            is_check: false,
            subject: Subject::None,
        };
        if grammar::is_part(target) {
            let target = self.value_of(target);
            let statement = [target.as_slice(), &value].concat();
            if !matches!(target.as_slice(), [first, .., last] if first.is("module") && last.is("exports"))
            {
                self.note(node, &statement, claim(&statement));
            }
            let attribute = target.last().filter(|it| it.as_word().is_some());
            return self.stand_ins.extend(attribute.map(|it| (it.words, terms::hash(&statement))));
        }
        let names: Vec<_> =
            grammar::bound_names(target).into_iter().map(|it| source.text(it)).collect();
        self.note(node, &value, claim(&value));
        // A constant that no test here uses may be one that other files do.
        let matters = !terms::is_constant(&value) || source.tests.is_empty();
        self.demands.last_mut().into_iter().for_each(|it| it.is_spare = !matters);
        self.bind_row(&names, &value, self.demands.len().checked_sub(1));
    }

    /// Gives each name its part of `row`.
    pub fn bind_row(&mut self, names: &[&'t str], row: &[Term], demand: Option<usize>) {
        let cells = terms::cells(row);
        for (index, name) in names.iter().enumerate() {
            let cell = cells.get(index).copied().filter(|_| cells.len() == names.len());
            let value = match terms::field(row, name).or(cell) {
                _ if names.len() == 1 => row.to_vec(),
                Some(cell) => cell.to_vec(),
                None => [row, &[Term::word(&index.to_string())]].concat(),
            };
            self.bind(name, value, demand);
        }
    }

    fn iterate(&mut self, node: Node<'t>, target: Node<'t>, collection: Node<'t>) {
        let (source, collection) = (self.source(), self.value_of(collection));
        let mut names: Vec<_> =
            grammar::bound_names(target).into_iter().map(|it| source.text(it)).collect();
        // Go's first name is the row's index or key.
        if target.kind() == "expression_list" && names.len() == 2 {
            names.remove(0);
        }
        self.for_each_row(&names, &collection, &|it| {
            grammar::body(node).into_iter().for_each(|body| it.statement(body))
        });
    }

    /// Does `work` for each row if the rows are spelled out, and otherwise once for any of them.
    pub fn for_each_row(
        &mut self,
        names: &[&'t str],
        collection: &[Term],
        work: &dyn Fn(&mut Self),
    ) {
        let (rows, guard) =
            terms::rows(collection).unwrap_or((vec![collection], collection.to_vec()));
        let (exits, stand_ins, mut returns) =
            (self.frame.exits.len(), self.stand_ins.len(), Vec::new());
        for row in rows {
            self.bind_row(names, row, None);
            self.guarded(&guard, |it| it.deeper(work));
            returns = self.frame.exits.split_off(exits.min(self.frame.exits.len()));
            self.stand_ins.truncate(stand_ins);
        }
        // Any row may have left the function, and which one did must not depend on their order.
        self.frame.exits.extend((!returns.is_empty()).then(|| Term::word("row").hash));
    }

    fn leave(&mut self, node: Node<'t>) {
        for part in grammar::parts(node) {
            let (value, callbacks) = self.expression(part);
            if !self.follow_callbacks(&value, callbacks) {
                let first = self.demands.len();
                self.demand(node, &value);
                // A caller makes its own demands of the value.
                let own = self.demands.iter_mut().skip(first).filter(|it| !it.claim.is_check);
                own.for_each(|it| it.is_spare = self.frame.caller.is_some());
            }
            self.give_back(&value);
        }
        if node.kind() != "yield" {
            self.note_exit();
        }
    }

    fn give_back(&mut self, value: &[Term]) {
        // The caller would make the same check a second time.
        if !statements::claims(value).iter().any(|claim| claim.is_check) {
            self.frame.result = terms::bounded([&self.frame.result, value].concat());
        }
    }

    fn note_exit(&mut self) {
        self.frame.exits.push(terms::combined(self.frame.guards.iter().copied()));
    }

    /// What comes before a branch guards it. `with` also demands what it enters.
    fn compound(&mut self, node: Node<'t>, branches: Vec<(Node<'t>, bool)>) {
        let is_handler =
            |it: &Node<'_>| it.kind().starts_with("except") || it.kind().starts_with("catch");
        let only_tidies =
            node.kind().starts_with("try") && !branches.iter().any(|(it, _)| is_handler(it));
        let mut header = Value::new();
        for (child, holds_statements) in branches {
            if !holds_statements {
                header.extend(self.value_of(child).into_iter().filter(|it| !it.is(":")));
                continue;
            }
            let is_subtest = header.iter().any(|it| it.is("subTest"));
            if node.kind() == "with_statement" && !is_subtest {
                self.demand(node, &header);
            }
            if node.child_by_field_name("alternative") == Some(child) {
                header.push(Term::word("else"));
            }
            let is_first = node.child_by_field_name("initializer") == Some(child);
            let guard = if only_tidies || is_subtest || is_first { &[] } else { header.as_slice() };
            self.guarded(guard, |it| it.statement(child));
        }
    }
}
