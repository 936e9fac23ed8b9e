//! All that the program prints. Text passes through `printable`, whoever wrote it.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::rc::Rc;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use lonca_core::{printable, printable_json};
use serde::Serialize;
use serde_json::json;

use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::rendered::Rendered;
use crate::base::reporter::{Progress, Reporter};
use crate::base::user_tools;

#[derive(Clone, Default)]
pub struct Output {
    pub json: bool,
    /// Where everything goes instead of the terminal, for a command that runs as a tool.
    pub captured: Option<Rc<RefCell<Captured>>>,
}

/// What a command would have printed.
#[derive(Default)]
pub struct Captured {
    pub text: String,
    /// Its last result, as JSON.
    pub value: serde_json::Value,
}

impl Output {
    /// Prints a result, and returns its exit status.
    pub fn print(&self, Rendered { value, text, exit, has_diff }: Rendered) -> Result {
        let printed =
            if has_diff { self.result_with_diff(value, &text) } else { self.result(value, text) };
        printed.map(|_| exit)
    }

    /// The same through the user's pager, if they are at a terminal.
    pub fn page(&self, rendered: Rendered) -> Result {
        let is_watched = !self.json && io::stdin().is_terminal() && io::stdout().is_terminal();
        if is_watched && user_tools::page(&painted(&rendered.text))? {
            return Ok(rendered.exit);
        }
        self.print(rendered)
    }

    /// Prints a result: `value` on one line with `--json`, and otherwise `text`, unless it is
    /// empty.
    fn result(&self, value: impl Serialize, text: impl AsRef<str>) -> Result {
        let text = text.as_ref().trim_end_matches('\n');
        if let Some(captured) = &self.captured {
            captured.borrow_mut().value = json!(value);
        }
        if self.json {
            self.bytes((printable_json(&json!(value)) + "\n").as_bytes())
        } else if text.is_empty() {
            Ok(Exit::Done)
        } else {
            self.bytes((printable(&text.replace("\r\n", "\n")) + "\n").as_bytes())
        }
    }

    /// Prints a result with its diff's lines in colour if this is a terminal and `NO_COLOR` is not
    /// set.
    fn result_with_diff(&self, value: impl Serialize, text: &str) -> Result {
        if self.json || self.captured.is_some() || !console::colors_enabled() {
            return self.result(value, text);
        }
        self.bytes(painted(text).as_bytes())
    }

    /// Prints exactly these bytes. A reader that has left, such as `head`, is no error.
    pub fn bytes(&self, bytes: &[u8]) -> Result {
        if let Some(captured) = &self.captured {
            captured.borrow_mut().text += &String::from_utf8_lossy(bytes);
            return Ok(Exit::Done);
        }
        let mut stdout = io::stdout();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Exit::Failed.because(format!("cannot print: {error}")))
            }
            _ => Ok(Exit::Done),
        }
    }

    /// Tells the user something that is not the result.
    pub fn notice(&self, label: &str, text: impl AsRef<str>) {
        let line = format!("{label}: {}\n", printable(text.as_ref().trim_end()));
        match &self.captured {
            Some(captured) => captured.borrow_mut().text += &line,
            // If stderr is closed, the notice cannot be shown anywhere.
            None => drop(io::stderr().write_all(line.as_bytes())),
        }
    }

    /// Asks on stderr for a line; `None` if the input has ended.
    pub fn prompt(&self, question: &str) -> Result<Option<String>> {
        let mut answer = String::new();
        let count = write!(io::stderr(), "{} ", printable(question))
            .and_then(|()| io::stdin().read_line(&mut answer))
            .at("the terminal".as_ref())?;
        Ok((count > 0).then(|| answer.trim().to_owned()))
    }

    pub fn failure(&self, Failure { exit, cause, hint }: &Failure) {
        self.notice("error", cause);
        if let Some(hint) = hint {
            self.notice("hint", hint);
        }
        let _ = self.result(json!({ "error": cause, "hint": hint, "exit": *exit as u8 }), "");
    }
}

/// A text with a diff, made safe to print, and in colour if that is wanted.
fn painted(text: &str) -> String {
    let paint = |line: &str| match line.chars().next() {
        Some('+') => style(line).green().to_string(),
        Some('-') => style(line).red().to_string(),
        Some('@') => style(line).cyan().to_string(),
        Some('#' | '=') => style(line).bold().to_string(),
        _ => line.to_owned(),
    };
    printable(&text.replace("\r\n", "\n")).lines().map(|line| paint(line) + "\n").collect()
}

impl Reporter for Output {
    fn send(&self, label: &str, text: &str) {
        self.notice(label, text);
    }

    fn progress(&self) -> Box<dyn Progress> {
        let look = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}");
        let look = look.ok().filter(|_| io::stderr().is_terminal());
        Box::new(Spinner {
            output: self.clone(),
            spinner: look.map(|look| ProgressBar::new_spinner().with_style(look)),
        })
    }

    fn confirm(&self, question: &str, default: bool) -> Result<bool> {
        let answer =
            self.prompt(&format!("{question} {}", if default { "[Y/n]" } else { "[y/N]" }))?;
        Ok(answer.is_some_and(|it| {
            matches!(it.to_lowercase().as_str(), "y" | "yes") || (default && it.is_empty())
        }))
    }
}

/// One line that changes on a terminal, and a line for each step elsewhere.
struct Spinner {
    output: Output,
    spinner: Option<ProgressBar>,
}

impl Progress for Spinner {
    fn say(&self, step: &str) {
        if self.output.captured.is_some() {
            return;
        }
        if self.spinner.is_none() {
            self.output.notice("progress", step);
        }
        self.spin(step);
    }

    fn spin(&self, step: &str) {
        if let Some(spinner) = self.spinner.as_ref().filter(|it| it.message() != step) {
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner.set_message(printable(step));
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
