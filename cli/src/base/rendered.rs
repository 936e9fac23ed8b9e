//! A result that is ready to print.

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::failure::Exit;

/// One result, as JSON and as text, with the exit status that it calls for.
pub struct Rendered {
    pub value: Value,
    pub text: String,
    pub exit: Exit,
    /// Whether the text has a diff to colour.
    pub has_diff: bool,
}

impl Rendered {
    pub fn new(value: impl Serialize, text: impl Into<String>) -> Self {
        Self { value: json!(value), text: text.into(), exit: Exit::Done, has_diff: false }
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn denied_if(self, is_denied: bool) -> Self {
        if is_denied { self.with_exit(Exit::Denied) } else { self }
    }

    pub fn with_diff(self) -> Self {
        Self { has_diff: true, ..self }
    }
}
