//! A log that is written by hand, in which one human asks.

use ed25519_dalek::{Signer as _, SigningKey};
use lonca_spec::{Disagreement, Replay};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::public::{KeyData, SkEd25519};
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, Signature, SshSig};

pub const OPEN_POLICY: &str = "permit(principal, action, resource);";
pub const FIRST_KEY: Key = Key::Plain(7);

pub struct Log {
    replay: Replay,
    hashes: Vec<String>,
    /// That of the last entry, and so of the next.
    pub format: u64,
    /// What the human signs with.
    pub key: Key,
    /// The time of the next entry.
    pub time_ms: u64,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            replay: Replay::default(),
            hashes: Vec::new(),
            format: 1,
            key: FIRST_KEY,
            time_ms: 1000,
        }
    }
}

impl Log {
    pub fn initialized() -> Self {
        let mut log = Self::default();
        log.step(&log.entry(init(), "allow", &[])).unwrap();
        log
    }

    /// The next entry: the human signs `op`, and gets this answer.
    pub fn entry(&self, op: Value, outcome: &str, reasons: &[&str]) -> Value {
        let zeros = "0".repeat(64);
        let seq = self.hashes.len();
        let nonce = format!("nonce-{seq}");
        let repo = self.hashes.first().unwrap_or(&zeros);
        let now = self.time_ms;
        let signed =
            json!({"human": "ayse", "nonce": nonce, "op": op, "repo": repo, "time_ms": now});
        json!({
            "format": self.format,
            "seq": seq,
            "prev": self.hashes.last().unwrap_or(&zeros),
            "time_ms": now,
            "request": format!("request-{seq}"),
            "actor": {"kind": "human", "name": "ayse"},
            "op": op,
            "evidence": [],
            "facts": null,
            "decision": {"outcome": outcome, "reasons": reasons},
            "human": {"nonce": nonce, "sig": self.key.sign(signed), "time_ms": now},
        })
    }

    pub fn hash(&self, seq: usize) -> &str {
        &self.hashes[seq]
    }

    pub fn next_seq(&self) -> usize {
        self.hashes.len()
    }

    pub fn step(&mut self, entry: &Value) -> Result<(), Disagreement> {
        let hash = hex::encode(Sha256::digest(entry.to_string()));
        let result = self.replay.step(entry, &hash);
        if matches!(result, Ok(()) | Err(Disagreement::Decision { .. })) {
            self.hashes.push(hash);
            self.format = entry["format"].as_u64().unwrap();
        }
        result
    }
}

pub fn init() -> Value {
    json!({
        "op": "repo.init",
        "name": "demo",
        "branch": "main",
        "trunk": "1".repeat(40),
        "daemon_key": "2".repeat(64),
        "human_key": FIRST_KEY.public(),
        "files": {"config": "", "policy": OPEN_POLICY},
    })
}

/// An Ed25519 key, made from one byte.
#[derive(Clone, Copy)]
pub enum Key {
    Plain(u8),
    Security { seed: u8, is_touched: bool },
}

impl Key {
    pub fn public(self) -> String {
        PublicKey::from(self.data()).to_openssh().unwrap()
    }

    /// The armoured signature of the canonical text of `message`.
    pub fn sign(self, mut message: Value) -> String {
        message.sort_all_objects();
        let message = message.to_string().into_bytes();
        let signature = match self {
            Self::Plain(seed) => {
                PrivateKey::from(pair(seed)).sign("lonca", HashAlg::Sha512, &message).unwrap()
            }
            Self::Security { seed, is_touched } => {
                let trailer = [u8::from(is_touched), 0, 0, 0, 1];
                let signed = SshSig::signed_data("lonca", HashAlg::Sha512, &message).unwrap();
                let wrapped =
                    [&Sha256::digest("ssh:")[..], &trailer, &Sha256::digest(signed)[..]].concat();
                let mut bytes =
                    SigningKey::from_bytes(&[seed; 32]).sign(&wrapped).to_bytes().to_vec();
                bytes.extend(trailer);
                let signature = Signature::new(Algorithm::SkEd25519, bytes).unwrap();
                SshSig::new(self.data(), "lonca", HashAlg::Sha512, signature).unwrap()
            }
        };
        signature.to_pem(LineEnding::LF).unwrap()
    }

    fn data(self) -> KeyData {
        match self {
            Self::Plain(seed) => KeyData::Ed25519(pair(seed).public),
            Self::Security { seed, .. } => {
                KeyData::SkEd25519(SkEd25519::new(pair(seed).public, "ssh:"))
            }
        }
    }
}

fn pair(seed: u8) -> Ed25519Keypair {
    Ed25519Keypair::from_seed(&[seed; 32])
}
