//! Nonces that only this daemon can make, so that nobody signs ahead for a later time. Half of a
//! nonce is random and half vouches for the rest, so none has to be remembered.

use lonca_core::{Challenge, DaemonSigner, Hash, HumanSignature, Millis, Token};

use crate::base::{Error, random_bytes};

pub(crate) fn issue(
    signer: &DaemonSigner,
    repo: Hash,
    time_ms: Millis,
) -> Result<Challenge, Error> {
    Ok(Challenge { repo, nonce: nonce(signer, random_bytes()?, time_ms), time_ms })
}

pub(crate) fn was_issued(signer: &DaemonSigner, signature: &HumanSignature) -> bool {
    let random = signature.nonce.as_str().get(..16).and_then(|it| hex::FromHex::from_hex(it).ok());
    random.is_some_and(|random| nonce(signer, random, signature.time_ms) == signature.nonce)
}

fn nonce(signer: &DaemonSigner, random: [u8; 8], time_ms: Millis) -> Token {
    let message = format!("lonca-nonce:{}:{time_ms}", hex::encode(random));
    let voucher = Hash::of(&signer.sign(message.as_bytes())).0;
    let mut bytes = random.into_iter().chain(voucher);
    Token::from_bytes(std::array::from_fn(|_| bytes.next().unwrap_or_default()))
}
