//! Times, in milliseconds.

pub const NEVER: u64 = (1 << 53) - 1;
pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;
pub const WEEK: u64 = 7 * 24 * 60 * MINUTE;

pub const SIGNATURE_LIFETIME: u64 = 10 * MINUTE;
pub const RATE_WINDOW: u64 = MINUTE;

/// The sum of a time and a span, which stops at [`NEVER`].
pub fn after(time_ms: u64, span_ms: u64) -> u64 {
    time_ms.saturating_add(span_ms).min(NEVER)
}
