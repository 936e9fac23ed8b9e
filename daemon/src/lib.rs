//! The only writer of a Lonca store, and the protocol that clients speak to it.
