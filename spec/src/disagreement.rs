//! The ways in which a log can differ from the specification.

/// Why the second implementation does not accept an entry.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Disagreement {
    /// The entry is of no known format, or is not one of the format that it states.
    #[error("the second implementation cannot read the entry: {0}")]
    Unreadable(String),
    /// The entry breaks a rule of the chain.
    #[error("the second implementation finds that the entry cannot follow the last: {0}")]
    Chain(String),
    /// The rules give another answer than the recorded one.
    #[error(
        "the entry records `{recorded}` for {action}, but the second implementation decides \
         `{decided}`"
    )]
    Decision {
        /// The name of the entry's operation.
        action: String,
        /// The entry's outcome and reasons.
        recorded: String,
        /// The outcome and reasons that the rules give.
        decided: String,
    },
}
