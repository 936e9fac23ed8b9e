//! "Signed runs": an item of an integration's `signed`.

use serde::Deserialize;
use serde_json::json;

use super::signature::is_signed;
use super::{HumanKey, Run, fields};
use crate::values::Hash;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedRun {
    #[serde(deserialize_with = "fields::name")]
    pub runner: String,
    pub run: Run,
    /// The attribute stops serde from taking an absent field for `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub report: Option<String>,
    sig: String,
}

impl SignedRun {
    /// Whether `key` signed this run and its report for the repository `repo`.
    pub fn is_by(&self, key: &HumanKey, repo: &Hash) -> bool {
        let message = json!({"repo": repo.0, "report": self.report, "run": self.run.whole});
        is_signed(message, &self.sig, key)
    }
}
