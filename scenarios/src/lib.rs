//! Runs TOML scenarios through a throw-away Lonca daemon and audits their logs.
