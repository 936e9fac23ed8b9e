//! An entry as the log stores it: hashed, signed, and spelled in exactly one way.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{DaemonKey, DaemonSigner, DaemonVerifier, Entry, Format, Hash};

/// Facts that take more bytes than this go in a blob, and the entry holds their hash.
const INLINE_FACTS_BYTES_MAX: usize = 16 * 1024;

/// An entry with its hash and the daemon's signature.
#[derive(Debug, Clone, Eq)]
pub struct Record {
    entry: Entry,
    hash: Hash,
    sig: [u8; 64],
    spelling: Spelling,
    /// A key that is known to have signed it.
    signer: Option<DaemonKey>,
}

/// The bytes of a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    /// Its line of `op.json`, without the newline.
    pub line: String,
    /// Its facts, if they are too large for the line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<String>,
}

/// Why a line is not a record.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// It is not JSON of a record's shape.
    #[error("the record does not parse: {0}")]
    Syntax(#[from] serde_json::Error),
    /// A later Lonca wrote it.
    #[error("the entry has format {0}, which this version of Lonca does not know; upgrade Lonca")]
    UnknownFormat(u64),
    /// Its blob of facts is not there.
    #[error("the entry's facts are in the blob {0}, which is missing")]
    FactsMissing(Hash),
    /// It was edited.
    #[error("the record's hash is {recorded}, but its entry hashes to {actual}")]
    WrongHash {
        /// The hash in the line.
        recorded: Hash,
        /// The hash of the entry in the line.
        actual: Hash,
    },
    /// It means the right thing in the wrong bytes.
    #[error("the record is not in canonical form")]
    NotCanonical,
    /// It says something that its own format cannot.
    #[error("the entry has {0}, and uses a word of {1}")]
    LaterWord(Format, Format),
}

/// What a line of the log holds.
#[derive(Deserialize)]
struct Stored<E> {
    entry: E,
    hash: Hash,
    sig: String,
}

impl Stored<Entry> {
    fn with_facts(
        line: &str,
        facts_blob: impl FnOnce(Hash) -> Option<String>,
    ) -> Result<Self, RecordError> {
        let Stored::<Value> { mut entry, hash, sig } = serde_json::from_str(line)?;
        // Ask this first, since a later format may have any shape.
        if let Some(number) = entry.get("format").and_then(Value::as_u64) {
            Format::try_from(number)?;
        }
        if let Some(facts) = entry.get_mut("facts")
            && let Some(blob) = facts.get("blob")
        {
            let blob = Hash::deserialize(blob)?;
            *facts =
                serde_json::from_str(&facts_blob(blob).ok_or(RecordError::FactsMissing(blob))?)?;
        }
        Ok(Self { entry: serde_json::from_value(entry)?, hash, sig })
    }
}

impl Record {
    /// Signs an entry.
    pub fn sign(entry: Entry, signer: &DaemonSigner) -> Self {
        let record = Self::assemble(entry, |hash| signer.sign(signed_text(hash).as_bytes()));
        Self { signer: Some(signer.public()), ..record }
    }

    /// Reads a line of the log. `facts_blob` finds large facts by their hash.
    pub fn parse(
        line: &str,
        facts_blob: impl FnOnce(Hash) -> Option<String>,
    ) -> Result<Self, RecordError> {
        // Only an entry with large facts, or a faulty one, needs the slow way.
        let Stored { entry, hash, sig } =
            serde_json::from_str(line).or_else(|_| Stored::with_facts(line, facts_blob))?;
        let sig = hex::FromHex::from_hex(sig).map_err(|_| RecordError::NotCanonical)?;
        let record = Self::assemble(entry, |_| sig);
        if record.entry.format < record.entry.since() {
            return Err(RecordError::LaterWord(record.entry.format, record.entry.since()));
        }
        if record.hash != hash {
            return Err(RecordError::WrongHash { recorded: hash, actual: record.hash });
        }
        if record.spelling.line != line {
            return Err(RecordError::NotCanonical);
        }
        Ok(record)
    }

    fn assemble(entry: Entry, sign: impl FnOnce(Hash) -> [u8; 64]) -> Self {
        let (text, facts) = entry.spell();
        let hash = Hash::of(text.as_bytes());
        let sig = sign(hash);
        let line = format!(r#"{{"entry":{text},"hash":"{hash}","sig":"{}"}}"#, hex::encode(sig));
        Self { entry, hash, sig, spelling: Spelling { line, facts }, signer: None }
    }

    /// The entry.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The entry's hash.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// The bytes to store.
    pub fn spelling(&self) -> &Spelling {
        &self.spelling
    }

    /// Whether `key` signed it. If so, the chain need not check that again, so that this can be done
    /// on another thread.
    pub fn check_signature_ahead(&mut self, key: &DaemonVerifier) -> bool {
        self.signer = None;
        Self::check_signatures_ahead([&mut *self], key);
        self.signer.is_some()
    }

    /// The same for those of `records` that have yet to pass, which is quicker than one by one.
    pub fn check_signatures_ahead<'a>(
        records: impl IntoIterator<Item = &'a mut Self>,
        key: &DaemonVerifier,
    ) {
        let records = Vec::from_iter(records.into_iter().filter(|it| it.signer.is_none()));
        let texts = Vec::from_iter(records.iter().map(|it| signed_text(it.hash)));
        let signed = texts.iter().zip(&records).map(|(text, it)| (text.as_bytes(), it.sig.into()));
        let verdicts = key.verdicts(&Vec::from_iter(signed));
        for (record, is_valid) in records.into_iter().zip(verdicts) {
            record.signer = is_valid.then(|| key.key());
        }
    }

    pub(crate) fn is_signed_by(&self, key: &DaemonKey) -> bool {
        let verifies = |key: DaemonVerifier| {
            key.verdicts(&[(signed_text(self.hash).as_bytes(), self.sig.into())]) == [true]
        };
        self.signer == Some(*key) || key.verifier().is_some_and(verifies)
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.spelling == other.spelling
    }
}

impl Serialize for Record {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.spelling.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spelling { line, facts } = Spelling::deserialize(deserializer)?;
        Self::parse(&line, |_| facts).map_err(serde::de::Error::custom)
    }
}

impl Entry {
    /// The SHA-256 of its canonical bytes.
    pub fn hash(&self) -> Hash {
        Hash::of(self.spell().0.as_bytes())
    }

    /// Its canonical text, and that of its facts if they go in a blob.
    fn spell(&self) -> (String, Option<String>) {
        let mut entry = json!(self);
        let mut blob = None;
        if let Some(facts) = entry.get_mut("facts").filter(|facts| !facts.is_null()) {
            let text = canonical(facts.clone());
            if text.len() > INLINE_FACTS_BYTES_MAX {
                *facts = json!({ "blob": Hash::of(text.as_bytes()) });
                blob = Some(text);
            }
        }
        (canonical(entry), blob)
    }
}

fn signed_text(hash: Hash) -> String {
    format!("lonca-entry:{hash}")
}

/// RFC 8785. Every key is ASCII and every number an integer below 2^53, and for such values
/// that is `serde_json`'s compact form with sorted keys.
pub(crate) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    // A `Value` always has a text, and `Display` would write it more slowly.
    serde_json::to_string(&value).unwrap_or_default()
}
