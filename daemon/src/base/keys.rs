//! OpenSSH key files, for the daemon and for humans.

use std::io::Write;
use std::path::Path;

use lonca_core::{DaemonSigner, HumanKey, HumanSignature};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};
use tempfile::NamedTempFile;

use crate::base::home::{create_private_folder, sync};
use crate::base::{AtPath, Error, ErrorKind};

/// Bytes from the system's source of randomness.
pub fn random_bytes<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| ErrorKind::Failed.error(format!("no random numbers: {error}")))?;
    Ok(bytes)
}

/// An Ed25519 private key without a passphrase.
pub struct KeyFile(Ed25519Keypair);

impl KeyFile {
    /// The key with this seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Ed25519Keypair::from_seed(seed))
    }

    /// Makes a new key and stores it, for its owner alone. It never replaces a file.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let key = Self::from_seed(&random_bytes()?);
        let text = key.private().to_openssh(LineEnding::LF).map_err(failed)?;
        let folder = path.parent().unwrap_or(path);
        create_private_folder(folder)?;
        let mut file = NamedTempFile::new_in(folder).at(folder)?;
        file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all()).at(path)?;
        file.persist_noclobber(path).map_err(|failure| failure.error).at(path)?;
        sync(folder)?;
        Ok(key)
    }

    /// Reads a key.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let key = PrivateKey::from_openssh(std::fs::read(path).at(path)?).ok();
        key.and_then(|key| key.key_data().ed25519().cloned()).map(Self).ok_or_else(|| {
            ErrorKind::NoCredential.error(format!(
                "{} is not an OpenSSH Ed25519 private key without a passphrase",
                path.display()
            ))
        })
    }

    /// The key as the signer of a log.
    pub fn daemon_signer(&self) -> DaemonSigner {
        DaemonSigner::from_seed(&self.0.private.to_bytes())
    }

    fn private(&self) -> PrivateKey {
        self.0.clone().into()
    }
}

/// Something that signs as a human.
pub trait HumanSigner: Send + Sync {
    /// Its public half.
    fn public(&self) -> Result<HumanKey, Error>;

    /// An armoured SSHSIG of `message`, in Lonca's namespace.
    fn sign(&self, message: &[u8]) -> Result<String, Error>;

    /// Whether signing may ask the human for something, who should then know what for.
    fn may_ask(&self) -> bool {
        false
    }
}

impl HumanSigner for KeyFile {
    fn public(&self) -> Result<HumanKey, Error> {
        self.private().public_key().to_openssh().map_err(failed)?.parse().map_err(failed)
    }

    fn sign(&self, message: &[u8]) -> Result<String, Error> {
        let sig = self.private().sign(HumanSignature::NAMESPACE, HashAlg::Sha512, message);
        sig.and_then(|sig| sig.to_pem(LineEnding::LF)).map_err(failed)
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    ErrorKind::Failed.error(format!("cannot use the key: {error}"))
}
