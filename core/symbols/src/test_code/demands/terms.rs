//! Expressions without their layout, in which a name can stand for all that was assigned to it.

use std::rc::Rc;

use sha2::{Digest, Sha256};

/// A longer value is kept only as its hash, so that `a = a + a` cannot double for ever.
const TERMS_MAX: usize = 512;
const CONSTANTS: &[&str] = &["true", "false", "True", "False", "None", "null", "nil", "undefined"];

pub(super) type Hash = u128;
pub(super) type Value = Vec<Term>;

#[derive(Clone)]
pub(super) struct Term {
    pub kind: Kind,
    pub hash: Hash,
    /// A Bloom filter of the words in it.
    pub words: u128,
    /// Whether it is made of literals alone.
    pub is_constant: bool,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// A name, a number, a keyword or a mark.
    Word(Rc<str>),
    /// A string, without its quotes.
    Text(Rc<str>),
    /// What is inside a pair of brackets, with the first of them.
    Group(char, Rc<[Term]>),
}

impl Term {
    pub fn word(text: &str) -> Self {
        let hash = hash_of_bytes(b'w', text.as_bytes());
        let is_name = text.starts_with(|it: char| it.is_alphabetic() || "_$".contains(it));
        let is_constant = !is_name || CONSTANTS.contains(&text);
        Self { kind: Kind::Word(text.into()), hash, words: 1 << (hash % 128), is_constant }
    }

    pub fn text(text: &str) -> Self {
        let hash = hash_of_bytes(b't', text.as_bytes());
        Self { kind: Kind::Text(text.into()), hash, words: 0, is_constant: true }
    }

    pub fn group(bracket: char, mut inside: Value) -> Self {
        inside.pop_if(|last| last.is(","));
        let (words, is_constant) = (words_of(&inside), is_constant(&inside));
        let hash = hash_of_bytes(bracket as u8, &hash(&inside).to_le_bytes());
        Self { kind: Kind::Group(bracket, inside.into()), hash, words, is_constant }
    }

    pub fn as_word(&self) -> Option<&str> {
        if let Kind::Word(word) = &self.kind { Some(word) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Kind::Text(text) = &self.kind { Some(text) } else { None }
    }

    pub fn is(&self, word: &str) -> bool {
        self.as_word() == Some(word)
    }

    pub fn is_among(&self, words: &[&str]) -> bool {
        self.as_word().is_some_and(|word| words.contains(&word))
    }

    /// What it holds, if it is a group that starts with one of `brackets`.
    pub fn inside(&self, brackets: &str) -> Option<&[Term]> {
        match &self.kind {
            Kind::Group(bracket, inside) if brackets.contains(*bracket) => Some(inside),
            _ => None,
        }
    }
}

fn hash_of_bytes(tag: u8, bytes: &[u8]) -> Hash {
    let digest = Sha256::new().chain_update([tag]).chain_update(bytes).finalize();
    Hash::from_le_bytes(digest.first_chunk().copied().unwrap_or_default())
}

pub(super) fn hash(value: &[Term]) -> Hash {
    combined(value.iter().map(|term| term.hash))
}

pub(super) fn combined(hashes: impl IntoIterator<Item = Hash>) -> Hash {
    hash_of_bytes(b'v', &hashes.into_iter().flat_map(Hash::to_le_bytes).collect::<Vec<_>>())
}

pub(super) fn words_of(value: &[Term]) -> u128 {
    value.iter().fold(0, |words, term| words | term.words)
}

pub(super) fn is_constant(value: &[Term]) -> bool {
    value.iter().all(|term| term.is_constant)
}

pub(super) fn bounded(value: Value) -> Value {
    if value.len() <= TERMS_MAX {
        return value;
    }
    let (hash, words) = (hash(&value), words_of(&value));
    vec![Term { hash, words, ..Term::word("long") }]
}

/// The parts between the commas.
pub(super) fn items(value: &[Term]) -> Vec<&[Term]> {
    value.split(|term| term.is(",")).filter(|item| !item.is_empty()).collect()
}

/// The rows of the table that `value` spells out, and the rest of it as far as that could keep a row
/// from being tried.
pub(super) fn rows(value: &[Term]) -> Option<(Vec<&[Term]>, Value)> {
    const NEUTRAL: &[&str] = &[
        "&",
        ".",
        "!",
        "vec",
        "iter",
        "into_iter",
        "copied",
        "cloned",
        "items",
        "entries",
        "Object",
        "enumerate",
        "each",
        "forEach",
        "for_each",
        "test",
        "it",
        "describe",
    ];
    let is_filled =
        |brackets| move |term: &Term| term.inside(brackets).is_some_and(|it| !it.is_empty());
    let index =
        value.iter().rposition(is_filled("[{")).or(value.iter().position(is_filled("(")))?;
    let (before, [table, after @ ..]) = value.split_at_checked(index)? else { return None };
    let inside = table.inside("([{")?;
    // What stands before braces is a type.
    let before = if table.inside("{").is_some() { &[] } else { before };
    let mut rest: Value = before.iter().chain(after).cloned().collect();
    rest.retain(|it| !it.is_among(NEUTRAL) && it.inside("(").is_none_or(|it| !it.is_empty()));
    if table.inside("(").is_none() || before.is_empty() {
        return Some((items(inside), rest));
    }
    let (rows, inner_rest) = rows(inside)?;
    Some((rows, [rest, inner_rest].concat()))
}

/// The values of a row, in order.
pub(super) fn cells(row: &[Term]) -> Vec<&[Term]> {
    match row {
        [only] => only.inside("([{").map_or(vec![row], items),
        // A case of pytest's with its own id or marks.
        [.., name, cells] if name.is("param") => {
            let cells = items(cells.inside("(").unwrap_or_default());
            cells.into_iter().filter(|it| it.get(1).is_none_or(|it| !it.is("="))).collect()
        }
        _ => row.split(|term| term.is(":")).collect(),
    }
}

/// The value that a record gives the field `name`.
pub(super) fn field<'v>(record: &'v [Term], name: &str) -> Option<&'v [Term]> {
    items(record.last()?.inside("{")?).into_iter().find_map(|item| match item {
        [key, colon, value @ ..]
            if colon.is(":") && (key.is(name) || key.as_text() == Some(name)) =>
        {
            Some(value)
        }
        _ => None,
    })
}
