//! What the daemon refuses to take, whatever the rules would say. `docs/limits.md` lists it all.
//! A request past a limit gets no entry, so these can change without a new format.

use std::time::Duration;

use crate::base::{Error, ErrorKind};

/// What the policy means by one.
pub(crate) const MEGABYTE: u64 = 1_000_000;

/// The bytes of one message.
pub const MESSAGE_BYTES_MAX: usize = 16 << 20;
/// The commas of one message, which bound its values and so the memory to parse it.
pub const MESSAGE_VALUES_MAX: usize = 500_000;
/// Past these many bytes a message is large.
pub const SMALL_MESSAGE_BYTES_MAX: usize = 1 << 20;
/// Past these many commas too.
pub const SMALL_MESSAGE_VALUES_MAX: usize = 10_000;
/// The large messages that are handled at once.
pub const LARGE_MESSAGES_MAX: usize = 4;
/// How long the rest of a large message may take to come.
pub const LARGE_MESSAGE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a runner may say nothing, before its job goes to another.
pub const RUNNER_SILENCE_MAX: Duration = Duration::from_secs(30);
/// How often a call that waits looks whether its client has hung up, so that it frees its connection.
pub(crate) const HANG_UP_INTERVAL: Duration = Duration::from_secs(1);
/// The open connections.
pub const CONNECTIONS_MAX: usize = 512;
/// Those that have entered a session.
pub const AGENT_CONNECTIONS_MAX: usize = 448;
/// Those that have entered one session.
pub const SESSION_CONNECTIONS_MAX: usize = 64;
/// One family's requests for an entry, in a minute.
pub const REQUESTS_A_MINUTE_MAX: u32 = 60_000;
/// Its calls of `explain`, each of which replays the log.
pub const EXPLANATIONS_A_MINUTE_MAX: u32 = 60;
/// Its uploads at once that are larger than a small message.
pub const LARGE_UPLOADS_MAX: usize = 4;
/// The changes whose files the daemon holds in memory at once. Others wait.
pub const READINGS_MAX: usize = 4;
/// The processes that parse files.
pub const PARSERS_MAX: usize = 4;
/// The memory of one of those.
pub const PARSER_BYTES_MAX: u64 = 4 << 30;
/// Its processor time.
pub const PARSER_SECONDS_MAX: u64 = 300;
/// The open connections through one port of a sandbox, such as its proxy's. Others wait.
pub const FORWARDS_MAX: usize = 256;
/// The symbols or files that one request on leases or hooks names.
pub const NAMES_MAX: usize = 50_000;
/// The bytes of such a name.
pub const NAME_BYTES_MAX: usize = 8192;
/// The files that one proposal changes.
pub const CHANGE_FILES_MAX: usize = 100_000;
/// The folders above one of those. libgit2 can check out no deeper one.
pub const FOLDER_LEVELS_MAX: usize = 99;
/// The bytes of a proposal's pack, packed and unpacked.
pub const PACK_BYTES_MAX: u64 = 2 << 30;
/// Its objects.
pub const PACK_OBJECTS_MAX: u64 = 1_000_000;
/// The bytes of one of those.
pub const OBJECT_BYTES_MAX: u64 = 256 << 20;

/// Refuses `count` of something if that is past `limit`.
pub(crate) fn require<N: PartialOrd + std::fmt::Display>(
    count: N,
    limit: N,
    what: &str,
) -> Result<(), Error> {
    if count <= limit {
        return Ok(());
    }
    Err(ErrorKind::Invalid.error(format!("past the limit of {limit} {what}; send less at a time")))
}
