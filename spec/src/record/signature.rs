//! Human keys, "Human signatures", and cosignatures.

use ed25519_dalek::{Signature, VerifyingKey};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{Algorithm, EcdsaCurve, PublicKey, SshSig};

use super::{Operation, Upgrade};
use crate::values::Hash;

const NAMESPACE: &str = "lonca";
const RSA_BITS_MIN: u32 = 2048;

/// A security key ends its signature with a byte of flags and a 32-bit counter.
type Trailer = [u8; 5];

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HumanKey(KeyData);

impl HumanKey {
    pub fn is_security_key(&self) -> bool {
        matches!(self.0, KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_))
    }

    fn has_signed(&self, message: &[u8], signature: &SshSig) -> bool {
        let algorithm_fits = match (&self.0, signature.algorithm()) {
            (KeyData::Rsa(_), Algorithm::Rsa { hash }) => hash.is_some(),
            (key, algorithm) => key.algorithm() == algorithm,
        };
        algorithm_fits
            && signature.reserved().is_empty()
            && PublicKey::from(self.0.clone()).verify(NAMESPACE, message, signature).is_ok()
            && self.check_ed25519_strictly(message, signature).is_some()
    }

    /// `ssh-key` accepts weak Ed25519 keys, for which anyone can sign.
    fn check_ed25519_strictly(&self, message: &[u8], signature: &SshSig) -> Option<()> {
        let signed = SshSig::signed_data(NAMESPACE, signature.hash_alg(), message).ok()?;
        match &self.0 {
            KeyData::Ed25519(key) => verify_strict(key, &signed, signature.signature_bytes()),
            KeyData::SkEd25519(key) => {
                let (bytes, trailer): (_, &Trailer) =
                    signature.signature_bytes().split_last_chunk()?;
                let mut wrapped = Sha256::digest(key.application()).to_vec();
                wrapped.extend(trailer);
                wrapped.extend(Sha256::digest(&signed));
                verify_strict(key.public_key(), &wrapped, bytes)
            }
            _ => Some(()),
        }
    }
}

impl TryFrom<String> for HumanKey {
    type Error = String;

    fn try_from(spelling: String) -> Result<Self, String> {
        let is_supported = |key: &KeyData| match key {
            KeyData::Ed25519(_) | KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_) => true,
            KeyData::Ecdsa(key) => key.curve() == EcdsaCurve::NistP256,
            KeyData::Rsa(key) => key.key_size() >= RSA_BITS_MIN,
            _ => false,
        };
        match PublicKey::from_openssh(&spelling) {
            Ok(key) if is_supported(key.key_data()) => Ok(Self(key.key_data().clone())),
            _ => Err(format!("{spelling:?} is not a human key")),
        }
    }
}

/// The `human` of an entry.
#[derive(Deserialize)]
pub struct HumanSignature {
    pub nonce: String,
    pub time_ms: u64,
    sig: String,
}

impl HumanSignature {
    /// Whether `key` signed this request of the human `name` to the repository `repo`.
    pub fn is_by(&self, key: &HumanKey, name: &str, op: &Operation, repo: &Hash) -> bool {
        let message = json!({
            "human": name,
            "nonce": self.nonce,
            "op": op.whole,
            "repo": repo.0,
            "time_ms": self.time_ms,
        });
        is_signed(message, &self.sig, key)
    }

    pub fn shows_presence(&self) -> bool {
        shows_presence(&self.sig)
    }
}

/// A human's consent to a `format.upgrade` that another asks for.
#[derive(Clone, Deserialize)]
pub struct Cosignature(String);

impl Cosignature {
    /// Whether `key` signed this upgrade of the repository `repo`, as the human `name`.
    pub fn is_by(&self, key: &HumanKey, name: &str, upgrade: &Upgrade, repo: &Hash) -> bool {
        let files = upgrade.files.as_ref();
        let message = json!({
            "files": files.map(|files| json!({"config": files.config, "policy": files.policy})),
            "format": upgrade.format.number(),
            "human": name,
            "replaces": upgrade.replaces,
            "repo": repo.0,
        });
        is_signed(message, &self.0, key)
    }

    pub fn shows_presence(&self) -> bool {
        shows_presence(&self.0)
    }
}

pub(super) fn is_signed(mut message: Value, armoured: &str, key: &HumanKey) -> bool {
    // With its keys sorted, the compact text of serde_json is the canonical one.
    message.sort_all_objects();
    SshSig::from_pem(armoured)
        .is_ok_and(|signature| key.has_signed(message.to_string().as_bytes(), &signature))
}

fn shows_presence(armoured: &str) -> bool {
    SshSig::from_pem(armoured).is_ok_and(|signature| {
        let trailer: Option<&Trailer> = signature.signature_bytes().last_chunk();
        matches!(signature.algorithm(), Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256)
            && trailer.is_some_and(|[flags, ..]| flags & 1 == 1)
    })
}

fn verify_strict(key: &Ed25519PublicKey, message: &[u8], signature: &[u8]) -> Option<()> {
    let key = VerifyingKey::from_bytes(&key.0).ok()?;
    key.verify_strict(message, &Signature::from_slice(signature).ok()?).ok()
}
