//! Markdown, reStructuredText or plain text, as a tree of headings, entries of lists, and other text.

use std::ops::Range;

use crate::diff::lines;
use crate::merge::draft::slice;

const CHANGELOG_WORDS: &[&str] =
    &["change", "news", "history", "release", "relnotes", "whatsnew", "whats-new", "upgrad"];
const PEOPLE_WORDS: &[&str] = &["authors", "contributors", "maintainers", "credits", "thanks"];
/// A plain line above a list ranks below every real heading.
const LABEL_RANK: usize = 50;
const BODY_RANK: usize = 100;
/// It bounds how deep lists nest.
const INDENT_MAX: usize = 64;

/// What a file's name says about it.
#[derive(Clone, Copy)]
pub(super) struct Genre {
    markup: Markup,
    /// Its paragraphs are entries too.
    pub is_changelog: bool,
    /// Each of its lines is an entry.
    lists_people: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Markup {
    Markdown,
    Restructured,
    Plain,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Heading,
    Entry,
    Text,
}

/// Some lines that belong together.
pub(super) struct Block<'a> {
    pub kind: Kind,
    /// A block lies inside the last one before it that has a lower rank.
    pub rank: usize,
    /// The blank lines before it.
    pub gap: &'a [u8],
    pub text: &'a [u8],
    /// Its words, one space apart.
    pub words: Vec<u8>,
    pub children: Vec<usize>,
}

pub(super) struct Document<'a> {
    /// In order, after an empty heading that holds them all.
    pub blocks: Vec<Block<'a>>,
    /// The blank lines after the last.
    pub end: &'a [u8],
}

impl Genre {
    /// `None` if the file is not prose.
    pub fn of(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?.to_ascii_lowercase();
        let has_word = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let (is_changelog, lists_people) = (has_word(CHANGELOG_WORDS), has_word(PEOPLE_WORDS));
        let markup = match name.rsplit_once('.').map(|(_, ending)| ending) {
            Some("md" | "markdown" | "mdown" | "mkd" | "mdx") => Markup::Markdown,
            Some("rst" | "rest") => Markup::Restructured,
            Some("txt" | "text" | "adoc" | "asciidoc" | "rdoc" | "org" | "textile") => {
                Markup::Plain
            }
            None if is_changelog || lists_people || ["readme", "todo"].contains(&&*name) => {
                Markup::Plain
            }
            _ => return None,
        };
        Some(Self { markup, is_changelog, lists_people })
    }
}

impl Block<'_> {
    /// Whether it heads what is still to be released.
    pub fn is_unreleased(&self) -> bool {
        let title = String::from_utf8_lossy(&self.words).to_lowercase();
        let bare = title.trim_matches(|it: char| !it.is_alphanumeric());
        let phrases = ["unreleased", "upcoming", "next release", "next version", "in development"];
        self.kind == Kind::Heading
            && (phrases.iter().any(|it| title.contains(it))
                || ["next", "vnext", "head", "main", "master", "dev", "tbd"].contains(&bare))
    }
}

/// Cuts the versions of one file into blocks.
pub(super) struct Reader {
    genre: Genre,
    /// The ways in which headings have been underlined so far. Their order gives their rank.
    underlines: Vec<(u8, bool)>,
}

impl Reader {
    pub fn new(genre: Genre) -> Self {
        let is_markdown = genre.markup == Markup::Markdown;
        let underlines = if is_markdown { vec![(b'=', false), (b'-', false)] } else { Vec::new() };
        Self { genre, underlines }
    }

    pub fn read<'a>(&mut self, file: &'a [u8]) -> Document<'a> {
        let (all, mut offset) = (lines(file), 0);
        let mut take = |range: Range<usize>| {
            let length: usize = slice(&all, range).iter().map(|line| line.len()).sum();
            offset += length;
            slice(file, offset - length..offset)
        };
        let (mut blocks, mut done) = (vec![block(Kind::Heading, 0, b"", b"")], 0);
        while let Some(start) = (done..all.len()).find(|at| !is_blank(slice(&all, *at..*at + 1))) {
            let (kind, rank, count) = self.first_block(slice(&all, start..all.len()));
            blocks.push(block(kind, rank, take(done..start), take(start..start + count)));
            done = start + count;
        }
        let mut around = vec![(0, 0)];
        for index in 1..blocks.len() {
            let Some(&Block { kind, rank, .. }) = blocks.get(index) else { break };
            around.retain(|(_, outer)| *outer < rank);
            let parent = around.last().and_then(|(parent, _)| blocks.get_mut(*parent));
            parent.into_iter().for_each(|parent| parent.children.push(index));
            around.extend((kind != Kind::Text).then_some((index, rank)));
        }
        Document { blocks, end: take(done..all.len()) }
    }

    /// Its kind, its rank, and how many lines it has.
    fn first_block(&mut self, lines: &[&[u8]]) -> (Kind, usize, usize) {
        let Genre { markup, lists_people, .. } = self.genre;
        let (first, rest) = lines.split_first().map_or((&b""[..], lines), |it| (*it.0, it.1));
        if let Some((rank, count)) = self.heading(lines) {
            return (Kind::Heading, rank, count);
        }
        let rank = BODY_RANK + indent(first).min(INDENT_MAX);
        if let Some(fence) = self.fence(first) {
            let end = rest.iter().position(|line| line.trim_ascii_start().starts_with(fence));
            return (Kind::Text, rank, end.map_or(lines.len(), |at| at + 2));
        }
        let is_entry = lists_people || is_entry(first);
        // Only Markdown lets an entry go on without indentation.
        let needs_indent = is_entry && (lists_people || markup != Markup::Markdown);
        let goes_on = |at: &usize| {
            let later = slice(lines, *at..lines.len());
            later.first().is_some_and(|line| {
                !is_blank(&[line])
                    && !self::is_entry(line)
                    && self.fence(line).is_none()
                    && self.heading(later).is_none()
                    && (!needs_indent || indent(line) > indent(first))
            })
        };
        let count = 1 + (1..).take_while(goes_on).count();
        let is_above_a_list =
            || rest.iter().find(|line| !is_blank(&[line])).is_some_and(|it| self::is_entry(it));
        match is_entry {
            true => (Kind::Entry, rank, count),
            _ if markup == Markup::Plain
                && (count, rank) == (1, BODY_RANK)
                && is_above_a_list() =>
            {
                (Kind::Heading, LABEL_RANK, 1)
            }
            _ => (Kind::Text, rank, count),
        }
    }

    fn fence<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let start = line.trim_ascii_start().get(..3);
        start.filter(|it| self.genre.markup == Markup::Markdown && matches!(*it, b"```" | b"~~~"))
    }

    /// The rank of the heading that `lines` start with, and how many lines it has.
    fn heading(&mut self, lines: &[&[u8]]) -> Option<(usize, usize)> {
        let (markup, first) = (self.genre.markup, *lines.first()?);
        let mark = first.split(|byte| *byte == b' ').next()?;
        let is_prefix = |byte| (1..=6).contains(&mark.len()) && mark.iter().all(|it| *it == byte);
        if (is_prefix(b'#') && markup != Markup::Restructured)
            || (is_prefix(b'=') && markup == Markup::Plain)
        {
            return Some((mark.len(), 1));
        }
        let rule_at = |at: usize| {
            let line = lines.get(at)?.trim_ascii_end();
            let marks: &[u8] = if markup == Markup::Markdown { b"=-" } else { b"=-~^*+#\"'_`" };
            let mark = *line.first().filter(|it| marks.contains(it))?;
            (line.len() >= 3 && line.iter().all(|it| *it == mark)).then_some(mark)
        };
        let style = match (rule_at(0), rule_at(1), rule_at(2)) {
            (None, Some(mark), _) if indent(first) == 0 && !is_entry(first) => (mark, false),
            (Some(over), None, Some(under)) if over == under && markup != Markup::Markdown => {
                (over, true)
            }
            _ => return None,
        };
        self.underlines.extend(Some(style).filter(|it| !self.underlines.contains(it)));
        Some((1 + self.underlines.iter().position(|it| *it == style)?, 2 + usize::from(style.1)))
    }
}

fn block<'a>(kind: Kind, rank: usize, gap: &'a [u8], text: &'a [u8]) -> Block<'a> {
    // An underline may have any length.
    let counts = |word: &&[u8]| match kind {
        Kind::Heading => !word.iter().all(u8::is_ascii_punctuation),
        _ => !word.is_empty(),
    };
    let words = text.split(u8::is_ascii_whitespace).filter(counts).collect::<Vec<_>>().join(&b' ');
    Block { kind, rank, gap, text, words, children: Vec::new() }
}

fn is_blank(lines: &[&[u8]]) -> bool {
    lines.iter().all(|line| line.trim_ascii().is_empty())
}

fn indent(line: &[u8]) -> usize {
    let start = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t'));
    start.map(|byte| if *byte == b'\t' { 4 } else { 1 }).sum()
}

/// Whether it starts with a bullet or a number, or defines a link.
fn is_entry(line: &[u8]) -> bool {
    let mut words = line.trim_ascii().split(u8::is_ascii_whitespace);
    match (words.next().unwrap_or_default(), words.next()) {
        (_, None) => false,
        (b"-" | b"*" | b"+" | b"#." | [b'[', .., b']', b':'], _) | (b"..", Some([b'_', ..])) => {
            true
        }
        ([digits @ .., b'.' | b')'], _) => {
            (1..=3).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit)
        }
        (first, _) => first == "•".as_bytes(),
    }
}
