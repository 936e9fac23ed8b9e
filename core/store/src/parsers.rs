//! Every call that gives a file's bytes to a parser or a diff. Those are C and `unsafe` code, and an
//! agent chooses the bytes, so a store can have another process make the calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bincode::config::standard;
use bincode::{BorrowDecode, Decode, Encode};
use lonca_symbols::{ChangedLines, Edit, Engine, Fate, FileDelta, Lockfile, Merged, TestFile};

use crate::{Store, StoreError};

/// Something that has [`answer`] called elsewhere.
pub trait Parsers: Send + Sync {
    /// What `answer` gives for `question`, or why there is no answer.
    fn ask(&self, question: &[u8]) -> Result<Vec<u8>, ParserFailure>;
}

/// Why a parser gave no answer, such as that it crashed. It says nothing about the files.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParserFailure(pub String);

/// Gives each call a method of `Store`, and a variant of `Question` by which it can be sent.
macro_rules! calls {
    ($($variant:ident: fn $name:ident($($argument:ident: $type:ty),*) -> $reply:ty $body:block)*) => {
        #[derive(Encode, BorrowDecode)]
        enum Question<'a> {
            $($variant($($type),*),)*
        }

        /// Answers what a store has asked of its [`Parsers`]. Both ends must be the same program.
        pub fn answer(question: &[u8]) -> Result<Vec<u8>, ParserFailure> {
            match bincode::borrow_decode_from_slice(question, standard()).map_err(garbled)?.0 {
                $(Question::$variant($($argument),*) => encode::<$reply>($body),)*
            }
        }

        impl Store {
            $(pub(crate) fn $name<'a>(&self, of: &str, $($argument: $type),*) -> Result<$reply, StoreError> {
                match &self.parsers {
                    None => Ok($body),
                    Some(parsers) => ask(&**parsers, Question::$variant($($argument),*))
                        .map_err(|failure| StoreError::Parser(of.to_owned(), failure)),
                }
            })*
        }
    };
}

// Each method's first argument is what is being read, for the error.
calls! {
    Compare: fn compare(engine: Engine, path: &'a str, versions: [Option<&'a [u8]>; 2]) -> FileDelta {
        let [old, new] = versions;
        engine.compare(path, old, new)
    }
    Merge: fn merge_texts(engine: Engine, path: &'a str, by_union: bool, versions: [&'a [u8]; 3]) -> Merged {
        let [base, ours, theirs] = versions;
        let merge = if by_union { Engine::merge_by_union } else { Engine::merge };
        merge(engine, path, base, ours, theirs)
    }
    References: fn references(engine: Engine, path: &'a str, bytes: &'a [u8]) -> BTreeMap<String, BTreeSet<String>> {
        engine.references(path, bytes)
    }
    Packages: fn packages(path: &'a str, bytes: &'a [u8]) -> Option<BTreeSet<(String, String)>> {
        Lockfile::of(path).and_then(|kind| kind.packages(bytes))
    }
    Fates: fn fates(old: Vec<TestFile<'a>>, new: Vec<TestFile<'a>>) -> BTreeMap<(String, String), Fate> {
        lonca_symbols::fates(&old, &new)
    }
    WithTestsOf: fn with_tests_of(path: &'a str, code: &'a [u8], tests: &'a [u8]) -> Vec<u8> {
        lonca_symbols::with_tests_of(path, code, tests)
    }
    ChangedLines: fn changed_lines(edit: Edit<'a>) -> ChangedLines {
        ChangedLines::of(edit)
    }
    TakesBack: fn takes_back_any(files: Vec<(&'a str, Edit<'a>, Edit<'a>)>, changed: Arc<ChangedLines>) -> bool {
        files.into_iter().any(|(path, landed, proposed)| {
            lonca_symbols::takes_back(path, landed, proposed, &changed)
        })
    }
    Diff: fn unified_diff(edit: Edit<'a>) -> Option<String> {
        lonca_symbols::unified_diff(edit.old, edit.new)
    }
    DiffBySymbol: fn diff_by_symbol(path: &'a str, edit: Edit<'a>) -> Option<String> {
        lonca_symbols::diff_by_symbol(path, edit.old, edit.new)
    }
}

impl Store {
    /// The same store, which has `parsers` read its files and does not do so itself.
    #[must_use]
    pub fn with_parsers(self, parsers: Arc<dyn Parsers>) -> Self {
        Self { parsers: Some(parsers), ..self }
    }
}

fn ask<Reply: Decode<()>>(
    parsers: &dyn Parsers,
    question: Question,
) -> Result<Reply, ParserFailure> {
    // A parser that an agent has taken over must not get the asker to allocate what it likes.
    const REPLY_BYTES_MAX: usize = 2 << 30;
    let (reply, config) = (parsers.ask(&encode(question)?)?, standard());
    let decoded = bincode::decode_from_slice(&reply, config.with_limit::<REPLY_BYTES_MAX>());
    Ok(decoded.map_err(garbled)?.0)
}

fn encode<T: Encode>(value: T) -> Result<Vec<u8>, ParserFailure> {
    bincode::encode_to_vec(value, standard()).map_err(garbled)
}

fn garbled(error: impl std::fmt::Display) -> ParserFailure {
    ParserFailure(format!(
        "the parser's process and its caller do not understand each other: {error}"
    ))
}
