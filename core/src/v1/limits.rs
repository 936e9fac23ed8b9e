//! The windows and caps that format 1 fixes. Changing one changes replayed answers.

use crate::Millis;

/// How long a human has to sign a challenge.
pub(super) const SIGNATURE_LIFETIME: Millis = Millis::minutes(10);

/// How long a session is remembered after its end, so that its workspace can be resumed.
pub(super) const ENDED_SESSION_MEMORY: Millis = Millis::minutes(14 * 24 * 60);

/// How long a revert is remembered.
pub(super) const REVERT_MEMORY: Millis = Millis::minutes(7 * 24 * 60);

/// The window of a session's `rate`.
pub(super) const RATE_WINDOW: Millis = Millis::minutes(1);

/// How long the place in line lasts that a `negotiate` takes, and the leases that it may lead to.
pub(super) const ASKED_LEASE_TTL: Millis = Millis::minutes(10);

/// How many generations a family of sessions may have, the first included.
pub(super) const GENERATIONS_MAX: usize = 8;

/// How many of a family's sessions may run at once.
pub(super) const FAMILY_MAX: usize = 64;

/// How many written files a session remembers.
pub(super) const WRITES_MAX: usize = 20_000;

/// How many landed changes are remembered.
pub(super) const LANDINGS_MAX: usize = 1000;

/// How many request ids are remembered.
pub(super) const REQUEST_IDS_MAX: usize = 10_000;

/// How many reasons of one code a decision lists.
pub(super) const REASONS_PER_CODE_MAX: usize = 20;
