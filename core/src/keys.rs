//! The daemon's signatures on entries, and humans' on operations.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use ssh_key::{PublicKey, SshSig};

use crate::record::canonical;
use crate::{Hash, Invalid, Millis, Name, Op, Token};

hex_id!(
    /// The public half of a repository's daemon key.
    DaemonKey, "", 32, "an Ed25519 public key of 64 hex digits"
);

impl DaemonKey {
    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        verifies(&self.0, message, signature)
    }
}

/// `verify_strict` defines validity: the other checks accept weak keys.
fn verifies(key: &[u8; 32], message: &[u8], signature: &[u8]) -> bool {
    match (VerifyingKey::from_bytes(key), Signature::from_slice(signature)) {
        (Ok(key), Ok(signature)) => key.verify_strict(message, &signature).is_ok(),
        _ => false,
    }
}

/// The secret half of a repository's daemon key.
#[derive(Clone)]
pub struct DaemonSigner(SigningKey);

impl DaemonSigner {
    /// The key with this Ed25519 seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// Its public half.
    pub fn public(&self) -> DaemonKey {
        DaemonKey(self.0.verifying_key().to_bytes())
    }

    /// Signs `message`, which starts with a prefix that says what it is.
    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

/// A human's public key, spelled as in `authorized_keys` without the comment.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct HumanKey(String);

impl FromStr for HumanKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // Only its first word is shown, since the text may be a private key given by mistake.
        let first_word = text.split_whitespace().next().unwrap_or_default();
        PublicKey::from_openssh(text.trim())
            .ok()
            .filter(|key| key.key_data().ed25519().is_some())
            .and_then(|key| PublicKey::from(key.key_data().clone()).to_openssh().ok())
            .map(Self)
            .ok_or_else(|| {
                Invalid::new(first_word, "the start of a whole `ssh-ed25519` public key")
            })
    }
}

impl fmt::Display for HumanKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(HumanKey);

/// What the daemon hands a human to sign along with an operation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    /// The repository's id; zeros for entry 0.
    pub repo: Hash,
    /// Makes the signature one of a kind.
    pub nonce: Token,
    /// The daemon's time.
    pub time_ms: Millis,
}

impl Challenge {
    /// The bytes that the human `name` signs to ask for `op`.
    pub fn message(&self, name: &Name, op: &Op) -> String {
        canonical(serde_json::json!({
            "human": name,
            "nonce": self.nonce,
            "op": op,
            "repo": self.repo,
            "time_ms": self.time_ms,
        }))
    }
}

/// A human's signature on one operation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HumanSignature {
    /// The challenge's nonce.
    pub nonce: Token,
    /// The challenge's time.
    pub time_ms: Millis,
    /// An armoured SSHSIG of [`Challenge::message`].
    pub sig: String,
}

impl HumanSignature {
    /// The SSHSIG namespace, which keeps a signature from counting anywhere else.
    pub const NAMESPACE: &str = "lonca";

    pub(crate) fn verifies(&self, key: &HumanKey, repo: Hash, name: &Name, op: &Op) -> bool {
        let challenge = Challenge { repo, nonce: self.nonce.clone(), time_ms: self.time_ms };
        let check = || {
            let key = PublicKey::from_openssh(&key.0).ok()?;
            let sig = SshSig::from_pem(&self.sig).ok()?;
            let message = challenge.message(name, op);
            let signed =
                SshSig::signed_data(Self::NAMESPACE, sig.hash_alg(), message.as_bytes()).ok()?;
            Some(
                sig.namespace() == Self::NAMESPACE
                    && sig.public_key() == key.key_data()
                    && verifies(&key.key_data().ed25519()?.0, &signed, sig.signature_bytes()),
            )
        };
        check().unwrap_or(false)
    }
}
