//! What an audit can find.

use std::fmt;

use lonca_core::{ChainError, Decision, Facts, Hash, ObjectId, Seq};
use lonca_store::StoreError;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// Something that does not hold.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The entry at fault, if it is one entry.
    pub seq: Option<Seq>,
    /// What differs.
    #[serde(rename = "message", serialize_with = "as_text")]
    pub fault: Fault,
}

fn as_text<S: Serializer>(fault: &Fault, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(fault)
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seq {
            Some(seq) => write!(f, "entry {seq}: {}", self.fault),
            None => self.fault.fmt(f),
        }
    }
}

/// The ways in which a store can differ from an honest one.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// A record or an object cannot be read.
    #[error(transparent)]
    Unreadable(#[from] StoreError),
    /// A record does not follow the one before it.
    #[error(transparent)]
    Chain(#[from] ChainError),
    /// The rules give another answer.
    #[error("the log says `{recorded}`, but the rules say `{replayed}`")]
    WrongDecision {
        /// The entry's decision.
        recorded: Decision,
        /// The rules'.
        replayed: Decision,
    },
    /// The second implementation gives another answer than the first.
    #[error("the second implementation disagrees: {0}")]
    Disagreement(#[from] Box<lonca_spec::Disagreement>),
    /// The objects show something else.
    #[error("the log has {place} = {recorded}, but the objects give {recomputed}")]
    WrongFacts {
        /// The first field that differs.
        place: String,
        /// Its value in the entry.
        recorded: String,
        /// Its value according to the objects.
        recomputed: String,
    },
    /// Another engine than its format's computed the facts.
    #[error("its facts are of engine {0}, which is not the engine of its format")]
    UnknownEngine(u32),
    /// An object that an entry names is gone.
    #[error("the object {0} is missing")]
    MissingObject(ObjectId),
    /// A ref is not where the log puts it.
    #[error(
        "{name} is {}, but the log puts it at {expected}",
        actual.map_or("missing".to_owned(), |id| format!("at {id}"))
    )]
    WrongRef {
        /// The ref.
        name: String,
        /// Where it belongs.
        expected: ObjectId,
        /// Where it is.
        actual: Option<ObjectId>,
    },
    /// It is another repository's log.
    #[error("its hash is {actual}, and not the root {expected}: this is another log")]
    WrongRoot {
        /// The root that was given.
        expected: Hash,
        /// The hash of entry 0.
        actual: Hash,
    },
    /// An entry that was seen before is gone.
    #[error("no entry has the hash {0}: the log was cut or forked")]
    NotExtended(Hash),
}

impl Fault {
    pub(crate) fn wrong_facts(recorded: &Option<Facts>, recomputed: &Option<Facts>) -> Self {
        first_difference("facts".to_owned(), &json!(recorded), &json!(recomputed))
    }
}

fn first_difference(place: String, recorded: &Value, recomputed: &Value) -> Fault {
    let inner = match (recorded, recomputed) {
        (Value::Object(left), Value::Object(right)) => left.iter().find_map(|(key, left)| {
            right.get(key).filter(|it| *it != left).map(|right| (format!(".{key}"), left, right))
        }),
        (Value::Array(left), Value::Array(right)) => (left.iter().zip(right).enumerate())
            .find(|(_, (left, right))| left != right)
            .map(|(index, (left, right))| (format!("[{index}]"), left, right)),
        _ => None,
    };
    let shown = |value: &Value| value.to_string().chars().take(300).collect();
    match inner {
        Some((step, left, right)) => first_difference(place + &step, left, right),
        None => {
            Fault::WrongFacts { place, recorded: shown(recorded), recomputed: shown(recomputed) }
        }
    }
}
