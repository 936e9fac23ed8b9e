//! "Lockfiles that were made anew", as far as a rule reads them.

use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct Remade {
    pub change: u64,
    pub new_packages: Vec<String>,
}
