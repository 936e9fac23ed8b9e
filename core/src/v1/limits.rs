//! The windows and caps that format 1 fixes. Changing one changes replayed answers.

use crate::Millis;

/// How long a human has to sign a challenge.
pub(super) const SIGNATURE_LIFETIME: Millis = Millis::minutes(10);

/// How long a session is remembered after its end, so that its agent is told why it is refused.
pub(super) const ENDED_SESSION_MEMORY: Millis = Millis::minutes(24 * 60);

/// How long a revert is remembered.
pub(super) const REVERT_MEMORY: Millis = Millis::minutes(7 * 24 * 60);

/// How many landed changes are remembered.
pub(super) const LANDINGS_MAX: usize = 1000;

/// How many request ids are remembered.
pub(super) const REQUEST_IDS_MAX: usize = 10_000;

/// How many reasons of one code a decision lists.
pub(super) const REASONS_PER_CODE_MAX: usize = 20;
