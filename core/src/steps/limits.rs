//! The windows and caps that every format shares. Changing one changes replayed answers.

use crate::Millis;

/// How long a human has to sign a challenge.
pub(crate) const SIGNATURE_LIFETIME: Millis = Millis::minutes(10);

/// How long a session is remembered after its end, so that its workspace can be resumed.
pub(crate) const ENDED_SESSION_MEMORY: Millis = Millis::minutes(14 * 24 * 60);

/// How long a revert is remembered.
pub(crate) const REVERT_MEMORY: Millis = Millis::minutes(7 * 24 * 60);

/// The window of a session's `rate`.
pub(crate) const RATE_WINDOW: Millis = Millis::minutes(1);

/// How long the place in line lasts that a `negotiate` takes, and the leases that it may lead to.
pub(crate) const ASKED_LEASE_TTL: Millis = Millis::minutes(10);

/// How many generations a family of sessions may have, the first included.
pub(crate) const GENERATIONS_MAX: usize = 8;

/// How many of a family's sessions may run at once.
pub(crate) const FAMILY_MAX: usize = 64;

/// How many written files a session remembers.
pub(crate) const WRITES_MAX: usize = 20_000;

/// How many landed changes are remembered.
pub(crate) const LANDINGS_MAX: usize = 1000;

/// How many request ids are remembered.
pub(crate) const REQUEST_IDS_MAX: usize = 10_000;

/// How many reasons of one code a decision lists.
pub(crate) const REASONS_PER_CODE_MAX: usize = 20;
