//! Reads an expression into terms, with each of the tests' own names replaced by what it stands for.

use tree_sitter::Node;

use super::follow::Follower;
use super::grammar;
use super::scopes::{Function, Meaning};
use super::statements::is_checker;
use super::terms::{self, Term, Value};
use crate::languages::children;
use crate::syntax::is_comment;

/// An expression as far as it has been read.
#[derive(Default)]
struct Reading<'t> {
    /// The terms since the last bracket that is still open.
    terms: Value,
    /// What came before each open bracket: the terms, and the function that it may be a call of.
    outer: Vec<(char, Value, Option<Function<'t>>)>,
    /// The function that the last term names.
    function: Option<Function<'t>>,
    /// Where the value of the last name starts, if nothing but a dot has come since.
    record: Option<usize>,
    /// Whether the last name is that of something imported.
    is_imported: bool,
}

impl<'t> Follower<'t> {
    /// The value, and the callbacks in it.
    pub fn expression(&mut self, node: Node<'t>) -> (Value, Vec<Node<'t>>) {
        let (outer, mut reading) = (std::mem::take(&mut self.callbacks), Reading::default());
        self.read(node, &mut reading);
        let unclosed = reading.outer.into_iter().flat_map(|(_, terms, _)| terms);
        (unclosed.chain(reading.terms).collect(), std::mem::replace(&mut self.callbacks, outer))
    }

    fn read(&mut self, node: Node<'t>, reading: &mut Reading<'t>) {
        let (kind, text) = (node.kind(), self.source().text(node));
        let all = |it: &mut Self, nodes: Vec<Node<'t>>, reading: &mut Reading<'t>| {
            it.deeper(|it| nodes.into_iter().for_each(|node| it.read(node, reading)));
        };
        self.spend(1);
        if is_comment(node) || text.is_empty() || kind == "type_annotation" {
        } else if grammar::is_callback(node) {
            self.callbacks.push(node);
            reading.push(Term::word("callback"));
        } else if let Some(text) = self.plain_string(node) {
            reading.push(Term::text(&text));
        } else if kind == "parenthesized_expression" {
            all(self, grammar::parts(node), reading);
        } else if let ("as_pattern", [value, alias]) = (kind, grammar::parts(node).as_slice()) {
            let value = self.deeper(|it| it.value_of(*value));
            self.bind(self.source().text(*alias), value.clone(), None);
            value.into_iter().for_each(|term| reading.push(term));
        } else if node.child_count() > 0 {
            all(self, children(node), reading);
        } else {
            self.read_token(node, reading);
        }
    }

    /// The content of a string that computes nothing, however it is quoted or split over lines.
    fn plain_string(&self, node: Node<'_>) -> Option<String> {
        let is_string = node.is_named()
            && node.kind().contains("string")
            && !node.kind().starts_with("string_")
            || node.kind() == "string_literal";
        let parts = Some(node).filter(|_| is_string).map(grammar::parts)?;
        if node.kind() == "concatenated_string" {
            return parts.into_iter().map(|part| self.plain_string(part)).collect();
        }
        let computes = |part: &Node<'_>| {
            part.kind().contains("interpolation") || part.kind().contains("substitution")
        };
        let text = Some(self.source().text(node)).filter(|_| !parts.iter().any(computes))?;
        let (prefix, quoted) = text.split_at(text.find(['"', '\'', '`'])?);
        let quote = quoted.chars().next()?;
        let content = quoted.trim_end_matches('#').trim_matches(quote).replace("\r\n", "\n");
        let bytes = if prefix.contains(['b', 'B']) { "\0" } else { "" };
        let content = content.replace("\\\"", "\"").replace("\\'", "'");
        Some([bytes, content.trim_end_matches('\\').trim_end_matches(['"', '\''])].concat())
    }

    fn read_token(&mut self, node: Node<'t>, reading: &mut Reading<'t>) {
        let text = self.source().text(node);
        match text {
            ";" | "mut" => {}
            _ if matches!(node.kind(), "string_start" | "string_end") => {}
            "(" | "[" | "{" | "${" => {
                let before = std::mem::take(&mut reading.terms);
                reading.outer.push((text.chars().last().unwrap_or('('), before, reading.function));
                reading.forget();
            }
            ")" | "]" | "}" if !reading.outer.is_empty() => self.close_bracket(node, reading),
            "." | "::" => {
                let is_module = reading.terms.last().is_some_and(|last| {
                    last.as_word().is_some_and(|it| it.starts_with(char::is_lowercase))
                        && (text == "::" || (reading.is_imported && !is_checker(last)))
                });
                // How a name is imported says nothing about a test.
                if is_module {
                    reading.terms.pop();
                    reading.forget();
                } else {
                    reading.terms.push(Term::word(text));
                }
            }
            _ if node.is_named() && text.starts_with(|it: char| it.is_ascii_digit()) => {
                reading.push(Term::word(&text.replace('_', "").to_ascii_lowercase()));
            }
            _ if node.kind().contains("identifier") || grammar::is_variable(node) => {
                self.read_name(node, reading)
            }
            _ => reading.push(Term::word(text)),
        }
    }

    fn close_bracket(&mut self, node: Node<'t>, reading: &mut Reading<'t>) {
        let Some((bracket, before, function)) = reading.outer.pop() else { return };
        let inside = std::mem::replace(&mut reading.terms, before);
        let result =
            function.filter(|_| bracket == '(').and_then(|it| self.call(node, it, &inside));
        let Some(result) = result else { return reading.push(Term::group(bracket, inside)) };
        let is_method = matches!(reading.terms.as_slice(), [.., dot, _] if dot.is("."));
        reading.terms.truncate(reading.terms.len().saturating_sub(if is_method { 3 } else { 1 }));
        reading.terms.extend(result);
        reading.forget();
    }

    fn read_name(&mut self, node: Node<'t>, reading: &mut Reading<'t>) {
        let source = self.source();
        let name = source.text(node);
        let is_key = node.parent().is_some_and(|parent| match parent.kind() {
            "keyword_argument" | "pair" | "field_initializer" => {
                parent.named_child(0) == Some(node) && !source.path.ends_with(".py")
                    || parent.child_by_field_name("name") == Some(node)
            }
            "literal_element" => parent.next_sibling().is_some_and(|it| it.kind() == ":"),
            _ => false,
        });
        let (is_member, is_own_member) = match reading.terms.as_slice() {
            [.., owner, dot] if dot.is_among(&[".", "::"]) => {
                (true, owner.is_among(&["self", "this"]))
            }
            _ => (false, false),
        };
        if let Some(start) = reading.record.filter(|_| is_member)
            && let Some(record) = reading.terms.get(start..reading.terms.len() - 1)
            && let Some(value) = terms::field(record, name).map(<[Term]>::to_vec)
        {
            reading.terms.splice(start.., value);
            return;
        }
        match self.meaning(name).filter(|_| !is_key && (!is_member || is_own_member)) {
            Some(Meaning::Value(value, demand)) => {
                demand
                    .and_then(|it| self.demands.get_mut(it))
                    .into_iter()
                    .for_each(|it| it.is_spare = true);
                self.spend(value.len());
                reading.forget();
                reading.record = Some(reading.terms.len());
                reading.terms.extend(value);
            }
            Some(Meaning::Function(function)) => {
                reading.push(Term::word(name));
                reading.function = Some(function);
            }
            None => {
                let original = source.imports.get(name).filter(|_| !is_member && !is_key);
                reading.push(Term::word(original.unwrap_or(&name)));
                reading.is_imported = original.is_some();
            }
        }
    }
}

impl Reading<'_> {
    fn push(&mut self, term: Term) {
        self.terms.push(term);
        self.forget();
    }

    fn forget(&mut self) {
        (self.function, self.record, self.is_imported) = (None, None, false);
    }
}
