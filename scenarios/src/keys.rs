//! Keys that follow from their names.

use lonca_core::{Hash, HumanKey, HumanSignature, Name};
use lonca_daemon::{Error, ErrorKind, HumanSigner, KeyFile};
use ssh_key::public::{Ed25519PublicKey, KeyData, SkEd25519};
use ssh_key::{Algorithm, HashAlg, LineEnding, PublicKey, Signature, SshSig};

const APPLICATION: &str = "ssh:";

/// The key that goes by a name in scenarios. One that starts with `fido` is a security key's, which signs as touched or not.
pub fn key_of(name: &Name, is_touched: bool) -> Box<dyn HumanSigner> {
    let key = KeyFile::from_seed(&Hash::of(name.as_str().as_bytes()).0);
    if name.as_str().starts_with("fido") {
        Box::new(SecurityKey { key, is_touched })
    } else {
        Box::new(key)
    }
}

/// What a FIDO key does, in software.
struct SecurityKey {
    key: KeyFile,
    is_touched: bool,
}

impl SecurityKey {
    fn data(&self) -> KeyData {
        KeyData::SkEd25519(SkEd25519::new(
            Ed25519PublicKey(self.key.daemon_signer().public().0),
            APPLICATION,
        ))
    }
}

impl HumanSigner for SecurityKey {
    fn public(&self) -> Result<HumanKey, Error> {
        PublicKey::from(self.data()).to_openssh().map_err(failed)?.parse().map_err(failed)
    }

    fn sign(&self, message: &[u8]) -> Result<String, Error> {
        let data = SshSig::signed_data(HumanSignature::NAMESPACE, HashAlg::Sha512, message)
            .map_err(failed)?;
        let trailer = [u8::from(self.is_touched), 0, 0, 0, 1];
        let signed =
            [&Hash::of(APPLICATION.as_bytes()).0[..], &trailer, &Hash::of(&data).0].concat();
        let bytes = [&self.key.daemon_signer().sign(&signed)[..], &trailer].concat();
        Signature::new(Algorithm::SkEd25519, bytes)
            .and_then(|it| SshSig::new(self.data(), HumanSignature::NAMESPACE, HashAlg::Sha512, it))
            .and_then(|sig| sig.to_pem(LineEnding::LF))
            .map_err(failed)
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    ErrorKind::Failed.error(error)
}
