//! The part of the `lonca` program that reads what harnesses send. It does no I/O, and is a library
//! so that it can be fuzzed.

pub mod deed;
