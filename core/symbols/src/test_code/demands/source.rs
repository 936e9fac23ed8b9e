//! One file of test code, parsed, with its tests and its imports.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tree_sitter::Node;

use super::{TestFile, grammar};
use crate::compare::{RunningTest, running_tests};
use crate::outline::Outline;
use crate::syntax::walk;
use crate::table::Table;
use crate::test_code::inline::{InlineTests, examples, may_have_tests};
use crate::{TOP, is_source};

pub(super) struct Source<'a> {
    pub path: &'a str,
    pub outline: Outline<'a>,
    /// In source order.
    pub tests: Vec<RunningTest>,
    /// The parts of it that are test code.
    test_code: Vec<Range<usize>>,
    /// The examples in its documentation, each with its offset.
    pub examples: Vec<(usize, String)>,
    partition: Vec<(Range<usize>, String)>,
    /// Each name that it imports, with what that is called where it comes from.
    pub imports: BTreeMap<&'a str, &'a str>,
    /// Every word of its imports.
    imported_words: BTreeSet<&'a str>,
}

impl<'a> Source<'a> {
    pub fn read(file: &TestFile<'a>) -> Option<Self> {
        let is_worth_reading =
            is_source(file.path) && (file.is_all_tests || may_have_tests(file.path, file.bytes));
        let outline = is_worth_reading.then(|| Outline::read(file.path, file.bytes))??;
        let inline = InlineTests::of(&outline);
        let examples_in = |docs: Range<usize>| {
            examples(outline.text(docs.clone())).into_iter().map(move |line| (docs.start, line))
        };
        let mut source = Self {
            path: file.path,
            tests: running_tests(&outline),
            test_code: match file.is_all_tests {
                true => vec![outline.root.span()],
                false => inline.items.into_values().collect(),
            },
            examples: inline.docs.into_values().flat_map(examples_in).collect(),
            partition: Table::new(&outline).partition(),
            imports: BTreeMap::new(),
            imported_words: BTreeSet::new(),
            outline,
        };
        source.read_imports();
        Some(source)
    }

    fn read_imports(&mut self) {
        let (mut imports, mut words) = (BTreeMap::new(), BTreeSet::new());
        walk(self.outline.syntax.root(), |node, _| {
            if !self.is_import(node) {
                return true;
            }
            let is_gap = |it: char| !it.is_alphanumeric() && !"_-".contains(it);
            let own: Vec<&str> =
                self.text(node).split(is_gap).filter(|it| !it.is_empty()).collect();
            let renamed = own.array_windows().filter(|[_, word, _]| *word == "as");
            words.extend(own.iter().copied());
            // The place that a name comes from is not itself imported.
            let mut names = own.split(|it| ["from", "import", "require"].contains(it));
            let names = match own.first() {
                Some(&"from") => names.next_back(),
                _ => names.find(|it| !it.is_empty()),
            };
            imports.extend(names.into_iter().flatten().map(|word| (*word, *word)));
            imports.extend(renamed.map(|[name, _, alias]| (*alias, *name)));
            false
        });
        (self.imports, self.imported_words) = (imports, words);
    }

    pub fn is_import(&self, node: Node<'_>) -> bool {
        let value = grammar::assignment(node).and_then(|(_, value)| value).map(|it| self.text(it));
        grammar::is_import(node)
            || value.is_some_and(|it| it.starts_with("require(") || it.starts_with("await import("))
    }

    pub fn text(&self, node: Node<'_>) -> &'a str {
        self.outline.text(node.byte_range())
    }

    /// Whether the names that `other` defines can be used here.
    pub fn sees(&self, other: &Self) -> bool {
        let folder = |path: &'a str| path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut stems = other.path.rsplit('/').filter_map(|name| name.split('.').next());
        let module =
            stems.find(|stem| !["mod", "index", "__init__"].contains(stem)).unwrap_or_default();
        let shares_package = [".go", ".java", ".kt"].iter().any(|end| other.path.ends_with(end));
        module == "conftest"
            || self.imported_words.contains(module)
            || (shares_package && folder(self.path) == folder(other.path))
    }

    pub fn is_test_code(&self, node: Node<'_>) -> bool {
        self.test_code.iter().any(|range| range.contains(&node.start_byte()))
    }

    /// The index of the test that has the byte at `offset`.
    pub fn test_at(&self, offset: usize) -> Option<usize> {
        let index = self.tests.partition_point(|test| test.span.end <= offset);
        self.tests.get(index).filter(|test| test.span.contains(&offset)).map(|_| index)
    }

    pub fn symbol_at(&self, offset: usize) -> &str {
        let index = self.partition.partition_point(|(range, _)| range.end <= offset);
        self.partition.get(index).map_or(TOP, |(_, name)| name)
    }
}
