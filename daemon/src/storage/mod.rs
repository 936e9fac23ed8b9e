//! A repository on the disk: its log, its objects and keys, and the caches beside them.

pub(crate) mod anchor;
pub(crate) mod append;
pub(crate) mod event_buffer;
pub(crate) mod index;
pub(crate) mod kept_refs;
pub(crate) mod keyring;
mod pack_limits;
pub(crate) mod packs;
pub(crate) mod recovery;
pub(crate) mod redact;
pub(crate) mod snapshot;
pub(crate) mod tally;
pub(crate) mod usage;
