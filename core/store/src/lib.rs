//! What the Git objects of a Lonca store determine: the log, the facts of a change, and merges.
