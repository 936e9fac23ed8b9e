//! The code and data that judge a change: which of it there is, and what it demands.

mod data;
mod demands;
mod inline;
mod paths;

pub use data::retains;
pub use demands::{Fate, TestFile, fates};
pub use inline::with_tests_of;
pub use paths::{is_source, is_test_path};
