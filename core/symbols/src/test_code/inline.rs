//! Tests that live inside source files: Rust's test items, and examples in documentation.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::languages::Role;
use crate::outline::{Item, Outline};

/// The names of the items from the file down to one, each with how many of that name came before.
type Place = Vec<(String, usize)>;

/// The pieces of one source file that are tests.
#[derive(Default)]
pub(super) struct InlineTests {
    /// Items that are compiled only for tests, each with the whitespace before it.
    pub items: BTreeMap<Place, Range<usize>>,
    /// The documentation of each item that has any.
    pub docs: BTreeMap<Place, Range<usize>>,
    /// Where each list of other items ends.
    ends: BTreeMap<Place, usize>,
}

/// The source file `code` with the tests that `tests` has inside it, in place of its own. Where only
/// their tests differ that is `tests` itself, and where those do not it is `code`.
pub fn with_tests_of(path: &str, code: &[u8], tests: &[u8]) -> Vec<u8> {
    let read =
        |bytes| Outline::read(path, bytes).map(|it| (InlineTests::of(&it), it.syntax.source));
    let both = [code, tests]
        .iter()
        .any(|it| may_have_tests(path, it))
        .then(|| read(code).zip(read(tests)));
    let Some(((own, source), (other, other_source))) = both.flatten() else { return code.to_vec() };
    let text = |range: &Range<usize>| other_source.get(range.clone()).unwrap_or_default();

    let mut edits: Vec<(Range<usize>, &str)> = Vec::new();
    for (place, range) in &own.items {
        edits.push((range.clone(), other.items.get(place).map_or("", text)));
    }
    let mut missing: Vec<_> =
        other.items.iter().filter(|(it, _)| !own.items.contains_key(*it)).collect();
    missing.sort_by_key(|(_, range)| range.start);
    for (place, range) in missing {
        let end = place.split_last().and_then(|(_, around)| own.ends.get(around));
        edits.extend(end.into_iter().flat_map(|&end| {
            // At the start of a file it had no line break before it.
            [(end..end, if range.start == 0 { "\n" } else { "" }), (end..end, text(range))]
        }));
    }
    for (place, range) in &own.docs {
        let own_examples = examples(source.get(range.clone()).unwrap_or_default());
        let docs = other.docs.get(place).map(text).filter(|it| examples(it) != own_examples);
        edits.extend(docs.map(|docs| (range.clone(), docs)));
    }
    let mixed = edited(source, edits);
    if mixed.split_whitespace().eq(other_source.split_whitespace()) && mixed != source {
        return tests.to_vec();
    }
    mixed.into_bytes()
}

/// It saves parsing most source files.
pub(super) fn may_have_tests(path: &str, bytes: &[u8]) -> bool {
    let text = str::from_utf8(bytes).unwrap_or_default();
    (path.ends_with(".rs") && (text.contains("test") || text.contains("```")))
        || (path.ends_with(".py") && text.contains(">>> "))
}

fn edited(source: &str, mut edits: Vec<(Range<usize>, &str)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut copied) = (String::new(), 0);
    for (range, text) in edits {
        result += source.get(copied..range.start).unwrap_or_default();
        result += text;
        copied = copied.max(range.end);
    }
    result + source.get(copied..).unwrap_or_default()
}

impl InlineTests {
    pub fn of(outline: &Outline<'_>) -> Self {
        let mut found = Self::default();
        found.search(outline, &outline.root, &Place::new());
        found
    }

    fn search(&mut self, outline: &Outline<'_>, around: &Item, place: &Place) {
        self.ends
            .extend(around.list.as_ref().map(|list| (place.clone(), list.closing_gap().start)));
        let mut seen = BTreeMap::new();
        for item in around.children() {
            let name = format!("{} {} {}", item.shape.kind, item.shape.name, item.shape.overload);
            let leading = outline.text(item.content.start..item.code_start);
            let is_for_tests =
                leading.lines().map(str::trim).any(|line| {
                    line.starts_with("#[cfg(test)") || line.starts_with("#[cfg(all(test")
                }) || (item.shape.testing.body.is_some() && leading.contains("#["));
            let count = seen.entry((name.clone(), is_for_tests)).or_insert(0);
            let place = [place.clone(), vec![(name, *count)]].concat();
            *count += 1;
            if is_for_tests {
                self.items.insert(place, item.gap.start..item.trailer.end);
                continue;
            }
            self.docs.extend(docs_of(outline, item).map(|range| (place.clone(), range)));
            if item.defines() {
                self.search(outline, item, &place);
            }
        }
    }
}

/// A module's documentation, the `///` lines above an item, or a function's docstring.
fn docs_of(outline: &Outline<'_>, item: &Item) -> Option<Range<usize>> {
    if item.role() == Role::Prologue && item.shape.kind == "docs" {
        return Some(item.content.clone());
    }
    let leading = outline.text(item.content.start..item.code_start);
    if let Some((first, last)) = leading.find("///").zip(leading.rfind("///")) {
        let end = last + leading.get(last..)?.lines().next()?.len();
        return Some(item.content.start + first..item.content.start + end);
    }
    let node =
        outline.syntax.root().descendant_for_byte_range(item.code_start, item.content.end)?;
    let function = node.child_by_field_name("definition").unwrap_or(node);
    let body = function.child_by_field_name("body").filter(|_| item.list.is_none())?;
    let first = body.named_children(&mut body.walk()).find(|it| !it.is_extra())?;
    (first.child(0)?.kind() == "string").then(|| first.byte_range())
}

/// The lines of the examples in a piece of documentation, without whitespace. In Python a line goes
/// with what it is said to print, and in Rust with what its fence says about running it.
pub(super) fn examples(docs: &str) -> Vec<String> {
    let (mut found, mut fence, mut is_printing) = (Vec::<String>::new(), None, false);
    for line in docs.lines().map(str::trim) {
        let rust = line.strip_prefix("///").or(line.strip_prefix("//!"));
        let code: String = rust.unwrap_or(line).split_whitespace().collect();
        let code = code.trim_end_matches("\"\"\"").replace('"', "'");
        match (rust, code.strip_prefix("```"), &fence) {
            (Some(_), Some(info), None) => fence = Some(info.replace("rust", "")),
            (Some(_), Some(_), Some(_)) => fence = None,
            (Some(_), None, Some(info)) => found.push(format!("{info} {code}")),
            (None, ..) if code.starts_with(">>>") => {
                found.push(code);
                is_printing = true;
            }
            (None, ..) if is_printing && !code.is_empty() => {
                found.last_mut().into_iter().for_each(|last| *last += &format!(" {code}"));
            }
            _ => is_printing = false,
        }
    }
    found
}
