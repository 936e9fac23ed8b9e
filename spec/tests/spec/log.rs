//! A log that is written by hand, with one human.

use lonca_spec::{Disagreement, Replay};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

pub const OPEN_POLICY: &str = "permit(principal, action, resource);";

#[derive(Default)]
pub struct Log {
    replay: Replay,
    hashes: Vec<String>,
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
        let mut signed =
            json!({"human": "ayse", "nonce": nonce, "op": op, "repo": repo, "time_ms": 1000});
        signed.sort_all_objects();
        let sig = key().sign("lonca", HashAlg::Sha512, signed.to_string().as_bytes()).unwrap();
        json!({
            "format": 1,
            "seq": seq,
            "prev": self.hashes.last().unwrap_or(&zeros),
            "time_ms": 1000,
            "request": format!("request-{seq}"),
            "actor": {"kind": "human", "name": "ayse"},
            "op": op,
            "evidence": [],
            "facts": null,
            "decision": {"outcome": outcome, "reasons": reasons},
            "human": {"nonce": nonce, "sig": sig.to_pem(LineEnding::LF).unwrap(), "time_ms": 1000},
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
        "human_key": key().public_key().to_openssh().unwrap(),
        "files": {"config": "", "policy": OPEN_POLICY},
    })
}

fn key() -> PrivateKey {
    Ed25519Keypair::from_seed(&[7; 32]).into()
}
