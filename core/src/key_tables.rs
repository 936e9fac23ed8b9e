//! Checks many signatures of one key. A check multiplies the key and the curve's base point by two
//! numbers, and both points stay the same throughout a log, so their multiples are looked up.
//!
//! The equation and the refusals are those of `verify_strict`, which a test compares them with.
//! Nothing here is secret, so the time may depend on the input.

use std::sync::LazyLock;

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::traits::Identity;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest, Sha512};

static BASE_POINT: LazyLock<Multiples> = LazyLock::new(|| Multiples::of(ED25519_BASEPOINT_POINT));

#[derive(Debug)]
pub(crate) struct KeyTables {
    key: VerifyingKey,
    negated_key: Multiples,
}

impl KeyTables {
    /// `None` for a weak key, which no signature is valid under.
    pub(crate) fn of(key: VerifyingKey) -> Option<Self> {
        (!key.is_weak()).then(|| Self { key, negated_key: Multiples::of(-key.to_edwards()) })
    }

    /// Whether each signature is valid for its message. Their points are compressed together, which
    /// takes one inversion for all and gives the same bytes.
    pub(crate) fn verdicts(&self, signed: &[(&[u8], Signature)]) -> Vec<bool> {
        if signed.is_empty() {
            return Vec::new();
        }
        let points = Vec::from_iter(signed.iter().map(|(message, it)| self.point(message, it)));
        let compressed = EdwardsPoint::compress_batch_alloc(&points);
        let with_points = signed.iter().zip(points.iter().zip(compressed));
        with_points
            .map(|((_, it), (r, bytes))| bytes.as_bytes() == it.r_bytes() && !r.is_small_order())
            .collect()
    }

    /// RFC 8032's `R = [s]B - [k]A`. An `s` that is not reduced gives the identity, which is of small
    /// order and so refused.
    fn point(&self, message: &[u8], signature: &Signature) -> EdwardsPoint {
        let Some(s) = Scalar::from_canonical_bytes(*signature.s_bytes()).into_option() else {
            return EdwardsPoint::identity();
        };
        let hash = Sha512::new().chain_update(signature.r_bytes()).chain_update(self.key);
        let k = Scalar::from_bytes_mod_order_wide(&hash.chain_update(message).finalize().into());
        // Copied before they are added, so that the processor fetches them from memory side by side.
        let terms = Vec::from_iter(BASE_POINT.terms(&s).chain(self.negated_key.terms(&k)));
        terms.iter().sum()
    }
}

/// A point times each value of each byte of a number. It takes 1.3 MB.
#[derive(Debug)]
struct Multiples(Vec<[EdwardsPoint; 256]>);

impl Multiples {
    fn of(mut unit: EdwardsPoint) -> Self {
        let row = |_| {
            let mut sum = EdwardsPoint::default();
            let row = std::array::from_fn(|_| {
                let next = sum + unit;
                std::mem::replace(&mut sum, next)
            });
            unit = sum;
            row
        };
        Self((0..32).map(row).collect())
    }

    /// The points whose sum is this one times `number`.
    fn terms(&self, number: &Scalar) -> impl Iterator<Item = EdwardsPoint> {
        let rows = self.0.iter().zip(number.to_bytes());
        rows.filter_map(|(row, byte)| row.get(usize::from(byte)).copied())
    }
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;
    use ed25519_dalek::{Signer, SigningKey};

    use super::*;

    /// Whether it is valid, on which both checks must agree.
    fn verdict(tables: &KeyTables, message: &[u8], signature: &Signature) -> bool {
        let is_valid = tables.key.verify_strict(message, signature).is_ok();
        assert_eq!(tables.verdicts(&[(message, *signature)]), [is_valid], "{signature:?}");
        is_valid
    }

    #[test]
    fn a_verdict_does_not_depend_on_the_signatures_beside_it() {
        let signer = SigningKey::from_bytes(&[7; 32]);
        let tables = KeyTables::of(signer.verifying_key()).unwrap();
        let identity = EdwardsPoint::identity().compress().to_bytes();
        let signatures = [
            signer.sign(b"this"),
            signer.sign(b"another"),
            Signature::from_components(identity, [0xff; 32]),
            Signature::from_components(identity, [0; 32]),
            signer.sign(b"this"),
        ];
        let verdicts = tables.verdicts(&signatures.map(|it| (&b"this"[..], it)));
        assert_eq!(verdicts, [true, false, false, false, true]);
        assert!(tables.verdicts(&[]).is_empty());
    }

    #[test]
    fn honest_signatures_pass_and_no_changed_bit_does() {
        let signer = SigningKey::from_bytes(&[7; 32]);
        let tables = KeyTables::of(signer.verifying_key()).unwrap();
        for bit in 0..512_usize {
            let message = bit.to_le_bytes();
            let mut bytes = signer.sign(&message).to_bytes();
            assert!(verdict(&tables, &message, &bytes.into()));
            assert!(!verdict(&tables, b"another", &bytes.into()));
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(!verdict(&tables, &message, &bytes.into()));
        }
    }

    #[test]
    fn a_number_that_is_not_reduced_is_refused() {
        let signer = SigningKey::from_bytes(&[7; 32]);
        let (tables, signature) =
            (KeyTables::of(signer.verifying_key()).unwrap(), signer.sign(b""));
        // The order of the group is one more than minus one.
        let (mut s, mut carry) = (*signature.s_bytes(), 1);
        for (byte, more) in s.iter_mut().zip((-Scalar::ONE).to_bytes()) {
            [*byte, carry] = (u16::from(*byte) + u16::from(more) + u16::from(carry)).to_le_bytes();
        }
        assert_eq!(Scalar::from_bytes_mod_order(s).as_bytes(), signature.s_bytes());
        assert!(!verdict(&tables, b"", &Signature::from_components(*signature.r_bytes(), s)));
    }

    /// Checks of Ed25519 are known to differ on what a key's own holder makes with such points.
    #[test]
    fn points_of_small_order_count_as_they_do_in_verify_strict() {
        let (secret, mut valid) = (Scalar::from(0x5ec2e7_u64), 0);
        for key_torsion in EIGHT_TORSION {
            assert!(KeyTables::of(key_torsion.into()).is_none());
            let key = VerifyingKey::from(EdwardsPoint::mul_base(&secret) + key_torsion);
            let tables = KeyTables::of(key).unwrap();
            for (nonce, torsion) in (0..8_u8).flat_map(|it| EIGHT_TORSION.map(|point| (it, point)))
            {
                let r = (EdwardsPoint::mul_base(&nonce.into()) + torsion).compress().to_bytes();
                let hash = Sha512::new().chain_update(r).chain_update(key).finalize();
                let s =
                    Scalar::from(nonce) + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret;
                let is_valid = verdict(&tables, b"", &Signature::from_components(r, s.to_bytes()));
                assert!(!(is_valid && nonce == 0));
                valid += usize::from(is_valid);
            }
        }
        assert!((8..100).contains(&valid), "{valid}");
    }
}
