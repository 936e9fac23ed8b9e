//! All that the program prints. Text passes through `printable`, whoever wrote it.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::rc::Rc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use lonca_core::{Millis, printable};
use serde::Serialize;
use serde_json::json;

use crate::failure::{AtPath, Exit, Failure, Result};

#[derive(Clone)]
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
    /// Prints a result: `value` on one line with `--json`, and otherwise `text`, unless it is empty.
    pub fn result(&self, value: impl Serialize, text: impl AsRef<str>) -> Result {
        let text = text.as_ref().trim_end_matches('\n');
        if let Some(captured) = &self.captured {
            captured.borrow_mut().value = json!(value);
        }
        if self.json {
            self.bytes(format!("{}\n", json!(value)).as_bytes())
        } else if text.is_empty() {
            Ok(Exit::Done)
        } else {
            self.bytes((printable(&text.replace("\r\n", "\n")) + "\n").as_bytes())
        }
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
                Err(Exit::Trouble.because(format!("cannot print: {error}")))
            }
            _ => Ok(Exit::Done),
        }
    }

    /// Tells the user something that is not the result.
    pub fn aside(&self, label: &str, text: impl AsRef<str>) {
        let line = format!("{label}: {}\n", printable(text.as_ref().trim_end()));
        match &self.captured {
            Some(captured) => captured.borrow_mut().text += &line,
            // With stderr closed too, there is nobody left to tell.
            None => drop(io::stderr().write_all(line.as_bytes())),
        }
    }

    /// Shows that long work goes on, until the result is dropped.
    pub fn progress(&self) -> Progress {
        let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}");
        let style = style.ok().filter(|_| io::stderr().is_terminal());
        Progress {
            output: self.clone(),
            spinner: style.map(|style| ProgressBar::new_spinner().with_style(style)),
        }
    }

    /// Asks a question on stderr. An empty answer is `default`, and no answer is a no.
    pub fn confirm(&self, question: &str, default: bool) -> Result<bool> {
        let mut answer = String::new();
        write!(
            io::stderr(),
            "{} {} ",
            printable(question),
            if default { "[Y/n]" } else { "[y/N]" }
        )
        .and_then(|()| io::stdin().read_line(&mut answer))
        .at("the terminal".as_ref())?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
            || (default && answer == "\n"))
    }

    pub fn failure(&self, Failure { exit, cause, hint }: &Failure) {
        self.aside("error", cause);
        if let Some(hint) = hint {
            self.aside("hint", hint);
        }
        let _ = self.result(json!({ "error": cause, "hint": hint, "exit": *exit as u8 }), "");
    }
}

/// One line that changes on a terminal, and a line for each step elsewhere.
pub struct Progress {
    output: Output,
    spinner: Option<ProgressBar>,
}

impl Progress {
    pub fn say(&self, step: &str) {
        if self.output.captured.is_some() {
            return;
        }
        let Some(spinner) = &self.spinner else { return self.output.aside("progress", step) };
        spinner.enable_steady_tick(Duration::from_millis(120));
        spinner.set_message(printable(step));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// A length of time in its two largest units: `1h 59m`.
pub fn span(length: Millis) -> String {
    let whole = humantime::format_duration(Duration::from_secs(length.get() / 1000)).to_string();
    whole.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Items with commas between them.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A word as a shell must be given it.
pub fn quoted(word: impl ToString) -> String {
    let word = word.to_string();
    shlex::try_quote(&word).map_or_else(|_| word.clone(), String::from)
}

/// Items as words for a shell.
pub fn words<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// Each line of `text`, moved to the right.
pub fn indented(text: &str, columns: usize) -> String {
    text.lines().map(|line| format!("{:columns$}{line}\n", "")).collect()
}
