//! The specification of Lonca's log formats. The prose is in `format-1.md`, beside this crate's
//! manifest.

/// What Cedar rules see, as a Cedar schema.
pub const CEDAR_SCHEMA: &str = include_str!("../lonca.cedarschema");
