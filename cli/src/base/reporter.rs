//! How a long action tells the user something, or asks them, without knowing where that goes.

use crate::base::failure::{Exit, Result};

pub trait Reporter {
    /// Passes on something that is not the result.
    fn send(&self, label: &str, text: &str);

    /// Shows that long work is going on, until the result is dropped.
    fn progress(&self) -> Box<dyn Progress>;

    /// Asks a question. An empty answer is `default`, and no answer is a no.
    fn confirm(&self, question: &str, default: bool) -> Result<bool>;
}

pub trait Progress {
    /// Reports a step.
    fn say(&self, step: &str);

    /// Reports a step that is worth showing only on a terminal.
    fn spin(&self, step: &str);
}

impl dyn Reporter {
    pub fn notice(&self, label: &str, text: impl AsRef<str>) {
        self.send(label, text.as_ref());
    }

    /// Fails unless the user has said yes, now or by `--yes`.
    pub fn require_consent(&self, is_given: bool) -> Result<()> {
        if is_given || self.confirm("Go ahead?", false)? {
            return Ok(());
        }
        Err(Exit::Denied
            .because("not confirmed, so nothing was done")
            .hint("--yes goes ahead without asking"))
    }
}

/// Shows nothing, and answers every question with no.
pub struct Silent;

impl Reporter for Silent {
    fn send(&self, _: &str, _: &str) {}

    fn progress(&self) -> Box<dyn Progress> {
        Box::new(Self)
    }

    fn confirm(&self, _: &str, _: bool) -> Result<bool> {
        Ok(false)
    }
}

impl Progress for Silent {
    fn say(&self, _: &str) {}

    fn spin(&self, _: &str) {}
}
