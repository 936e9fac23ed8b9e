//! Lonca's rules: the log's entries, the state they add up to, and the pure function that decides.
