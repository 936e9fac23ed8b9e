//! A merged text that may still hold conflicts.

use std::ops::Range;

use super::three::Three;
use crate::diff::lines;

#[derive(Default)]
pub(super) struct Draft {
    text: Vec<u8>,
    pub conflicts: Vec<Conflict>,
}

/// Bytes of our file and of theirs that compete for one place in the draft.
pub(super) struct Conflict {
    at: usize,
    pub ours: Range<usize>,
    pub theirs: Range<usize>,
}

impl Draft {
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        self.text.extend_from_slice(bytes.as_ref());
    }

    pub fn push_conflict(&mut self, ours: Range<usize>, theirs: Range<usize>) {
        self.conflicts.push(Conflict { at: self.text.len(), ours, theirs });
    }

    /// Takes back the indentation of an unfinished line.
    pub fn unindent(&mut self) {
        let floor = self.conflicts.last().map_or(0, |conflict| conflict.at);
        while self.text.len() > floor && matches!(self.text.last(), Some(b' ' | b'\t')) {
            self.text.pop();
        }
    }

    /// The text, if there is no conflict.
    pub fn clean(&self) -> Option<&[u8]> {
        self.conflicts.is_empty().then_some(&self.text)
    }

    /// The text with each conflict widened to whole lines and put between markers.
    pub fn marked(&self, files: Three<&[u8]>) -> Vec<u8> {
        let is_crlf = lines(files.ours).first().is_some_and(|line| line.ends_with(b"\r\n"));
        let mut writer = Writer {
            output: Vec::new(),
            block: None,
            newline: if is_crlf { b"\r\n" } else { b"\n" },
        };
        let mut written = 0;
        for conflict in &self.conflicts {
            writer.shared(slice(&self.text, written..conflict.at));
            writer.competing([
                slice(files.ours, conflict.ours.clone()),
                slice(files.theirs, conflict.theirs.clone()),
            ]);
            written = conflict.at;
        }
        writer.shared(slice(&self.text, written..self.text.len()));
        writer.close();
        writer.output
    }
}

pub(super) fn slice<T>(all: &[T], range: Range<usize>) -> &[T] {
    all.get(range).unwrap_or_default()
}

struct Writer {
    output: Vec<u8>,
    /// Our text and theirs in the block that is still open.
    block: Option<[Vec<u8>; 2]>,
    newline: &'static [u8],
}

impl Writer {
    fn shared(&mut self, bytes: &[u8]) {
        for line in lines(bytes) {
            match &mut self.block {
                Some(sides) if sides.iter().any(|side| is_unfinished(side)) => {
                    sides.iter_mut().for_each(|side| side.extend_from_slice(line));
                }
                _ => {
                    self.close();
                    self.output.extend_from_slice(line);
                }
            }
        }
    }

    fn competing(&mut self, texts: [&[u8]; 2]) {
        let sides = self.block.get_or_insert_with(|| {
            let line_start = self.output.iter().rposition(|byte| *byte == b'\n');
            let begun = self.output.split_off(line_start.map_or(0, |at| at + 1));
            [begun.clone(), begun]
        });
        sides.iter_mut().zip(texts).for_each(|(side, text)| side.extend_from_slice(text));
    }

    fn close(&mut self) {
        let Some([ours, theirs]) = self.block.take() else { return };
        for (marker, side) in
            [("<<<<<<< ours", ours), ("=======", theirs), (">>>>>>> theirs", vec![])]
        {
            self.output.extend_from_slice(marker.as_bytes());
            self.output.extend_from_slice(self.newline);
            self.output.extend_from_slice(&side);
            if is_unfinished(&side) {
                self.output.extend_from_slice(self.newline);
            }
        }
    }
}

fn is_unfinished(text: &[u8]) -> bool {
    text.last().is_some_and(|byte| *byte != b'\n')
}
