//! The specification of Lonca's log formats.
