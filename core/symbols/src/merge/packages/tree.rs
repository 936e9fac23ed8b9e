//! A lockfile or a list of requirements as its tool writes it: one thing a line, and indented.

/// Nothing that a tool writes nests deeper.
const DEPTH_MAX: usize = 32;

/// A line, with the lines that belong to it.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Node<'a> {
    /// The blank lines before it.
    pub gap: &'a str,
    /// In JSON, it has no comma at its end.
    pub line: &'a str,
    pub children: Vec<Node<'a>>,
    /// The line that closes its bracket.
    pub closer: Option<&'a str>,
}

impl<'a> Node<'a> {
    /// `None` unless [`Node::write`] would give the same text again.
    pub fn read(text: &'a str, is_json: bool) -> Option<Self> {
        // Each node that is still open, with its rank. A table's header outranks every other line.
        let (mut open, mut gap) = (vec![(0, Self::default())], 0..0);
        for line in text.split_inclusive('\n') {
            if line.trim().is_empty() {
                gap.end += line.len();
                continue;
            }
            let blank = text.get(gap.clone())?;
            gap = gap.end + line.len()..gap.end + line.len();
            let line = line.trim_end_matches(['\n', '\r']);
            let line = if is_json { line.trim_end_matches(',') } else { line };
            let rank = match line.as_bytes() {
                [b'[', ..] if line.trim_start_matches('[').starts_with("package.") => 2,
                [b'[', ..] => 1,
                _ => 3 + line.len() - line.trim_start().len(),
            };
            let closes = line.trim_start().starts_with([']', '}', ')']);
            close(&mut open, rank + usize::from(closes));
            match closes {
                true => open.last_mut()?.1.closer = Some(line),
                false => open.push((rank, Self { gap: blank, line, ..Self::default() })),
            }
            if open.len() > DEPTH_MAX {
                return None;
            }
        }
        close(&mut open, 1);
        let root = open.pop()?.1;
        Some(root)
            .filter(|root| root.write(is_json, newline_of(text)).trim_end() == text.trim_end())
    }

    pub fn write(&self, is_json: bool, newline: &str) -> String {
        let mut text = String::new();
        for (index, child) in self.children.iter().enumerate() {
            text += &[child.gap, child.line, newline, &child.write(is_json, newline)].concat();
            text.extend(child.closer.iter().flat_map(|closer| [closer, newline]));
            if is_json && index + 1 < self.children.len() {
                text.insert(text.len() - newline.len(), ',');
            }
        }
        text
    }

    /// The first word of its line, without quotes or what follows a requirement's name.
    pub fn word(&self) -> &'a str {
        let line = self.line.trim_start();
        let line = line.strip_prefix("{ name = ").unwrap_or(line).trim_start_matches(['"', '\'']);
        line.split([' ', '"', '\'', '=', '<', '>', '~', '!', ';'])
            .next()
            .unwrap_or_default()
            .trim_end_matches(':')
    }

    /// What follows that word, without the marks around it.
    pub fn value(&self) -> &'a str {
        let rest = self.line.split_once(self.word()).map_or("", |(_, rest)| rest);
        rest.trim_matches([' ', '"', '\'', ':', '=', ','])
    }

    pub fn child(&self, word: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.word() == word)
    }
}

pub(super) fn newline_of(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Ends the open nodes of `rank` and above.
fn close(open: &mut Vec<(usize, Node<'_>)>, rank: usize) {
    while let Some((_, node)) = open.pop_if(|(own, _)| *own >= rank) {
        if let Some((_, parent)) = open.last_mut() {
            parent.children.push(node);
        }
    }
}
