//! The daemon's signatures on entries, and humans' on operations.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bincode::{Decode, Encode};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use ssh_key::public::KeyData;
use ssh_key::{Algorithm, EcdsaCurve, PublicKey, SshSig};

use crate::key_tables::KeyTables;
use crate::record::canonical;
use crate::{Hash, Invalid, Millis, Name, Op, Token};

hex_id!(
    /// The public half of a repository's daemon key.
    DaemonKey, "", 32, "an Ed25519 public key of 64 hex digits"
);

impl DaemonKey {
    /// The key, unpacked once for many signatures. `None` if it is no point of the curve.
    pub fn verifier(&self) -> Option<DaemonVerifier> {
        VerifyingKey::from_bytes(&self.0).ok().map(|key| DaemonVerifier { key, tables: None })
    }

    /// The same for thousands of signatures. It takes milliseconds to make, and then well under half the time for each.
    pub fn bulk_verifier(&self) -> Option<DaemonVerifier> {
        let key = self.verifier()?.key;
        Some(DaemonVerifier { key, tables: KeyTables::of(key).map(Arc::new) })
    }
}

/// A [`DaemonKey`] that is ready to check signatures.
#[derive(Debug, Clone)]
pub struct DaemonVerifier {
    key: VerifyingKey,
    tables: Option<Arc<KeyTables>>,
}

impl DaemonVerifier {
    pub(crate) fn key(&self) -> DaemonKey {
        DaemonKey(self.key.to_bytes())
    }

    /// Whether each signature is valid for its message.
    pub(crate) fn verdicts(&self, signed: &[(&[u8], Signature)]) -> Vec<bool> {
        let alone =
            |(message, it): &(&[u8], Signature)| is_valid(&self.key, message, &it.to_bytes());
        match &self.tables {
            Some(tables) => tables.verdicts(signed),
            None => signed.iter().map(alone).collect(),
        }
    }
}

fn verifies(key: &[u8; 32], message: &[u8], signature: &[u8]) -> bool {
    VerifyingKey::from_bytes(key).is_ok_and(|key| is_valid(&key, message, signature))
}

/// `verify_strict` defines validity: the other checks accept weak keys.
fn is_valid(key: &VerifyingKey, message: &[u8], signature: &[u8]) -> bool {
    Signature::from_slice(signature).is_ok_and(|it| key.verify_strict(message, &it).is_ok())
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
            .filter(|key| is_supported(key.key_data()))
            .and_then(|key| PublicKey::from(key.key_data().clone()).to_openssh().ok())
            .map(Self)
            .ok_or_else(|| {
                Invalid::new(first_word, "the start of a whole public key: Ed25519, ECDSA P-256, or RSA of 2048 bits or more")
            })
    }
}

fn is_supported(key: &KeyData) -> bool {
    match key.algorithm() {
        Algorithm::Ed25519 | Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256 => true,
        Algorithm::Ecdsa { curve } => curve == EcdsaCurve::NistP256,
        _ => key.rsa().is_some_and(|key| key.key_size() >= 2048),
    }
}

impl HumanKey {
    /// Whether it is on a FIDO security key, which can say that somebody touched it.
    pub fn is_on_security_key(&self) -> bool {
        self.0.starts_with("sk-")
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
        key.has_signed(&challenge.message(name, op), &self.sig)
    }
}

impl HumanKey {
    /// Whether `sig` is this key's armoured SSHSIG of `message`.
    pub(crate) fn has_signed(&self, message: &str, sig: &str) -> bool {
        let check = || {
            let key = PublicKey::from_openssh(&self.0).ok()?;
            let sig = SshSig::from_pem(sig).ok()?;
            let (signed, bytes) = (
                SshSig::signed_data(HumanSignature::NAMESPACE, sig.hash_alg(), message.as_bytes())
                    .ok()?,
                sig.signature_bytes(),
            );
            let is_valid = match key.key_data() {
                KeyData::Ed25519(key) => verifies(&key.0, &signed, bytes),
                KeyData::SkEd25519(key) => {
                    let (signature, trailer) = bytes.split_last_chunk::<SECURITY_KEY_TRAILER>()?;
                    let application = Hash::of(key.application().as_bytes());
                    verifies(
                        &key.public_key().0,
                        &[&application.0[..], trailer, &Hash::of(&signed).0].concat(),
                        signature,
                    )
                }
                _ => key.verify(HumanSignature::NAMESPACE, message.as_bytes(), &sig).is_ok(),
            };
            let is_keys_own = sig.public_key() == key.key_data()
                && (key.key_data().is_rsa() || sig.algorithm() == key.algorithm());
            Some(is_valid && is_keys_own && sig.namespace() == HumanSignature::NAMESPACE)
        };
        check().unwrap_or(false)
    }
}

/// Whether a security key says that somebody touched it. Only a valid signature vouches for that.
pub(crate) fn shows_presence(sig: &str) -> bool {
    SshSig::from_pem(sig).is_ok_and(|sig| {
        let trailer = sig.signature_bytes().last_chunk::<SECURITY_KEY_TRAILER>();
        matches!(sig.algorithm(), Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256)
            && trailer.is_some_and(|[flags, ..]| flags & 1 == 1)
    })
}

/// A byte of flags and a counter, which follow a security key's signature.
const SECURITY_KEY_TRAILER: usize = 5;
