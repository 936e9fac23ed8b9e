//! A file cut into a tree of items, with nothing between them but whitespace.
//!
//! ```text
//! list = (gap item)* gap
//! item = content separator? trailer
//! content = head list tail, or plain text
//! ```

mod markers;
mod reader;

use std::ops::Range;

use reader::Reader;

use crate::languages::{Members, Order, Role, Shape};
use crate::syntax::Syntax;

/// An item's full name repeats those of the items around it, so a small file could otherwise ask
/// for gigabytes of names.
const FULL_NAMES_BYTES_MAX: usize = 16 * 1024 * 1024;
const BYTE_ORDER_MARK: char = '\u{feff}';

pub(crate) struct Outline<'a> {
    pub syntax: Syntax<'a>,
    /// The file as one item, whose head is the byte order mark.
    pub root: Item,
}

pub(crate) struct Item {
    pub shape: Shape,
    /// The whitespace before it.
    pub gap: Range<usize>,
    /// From its first comment or attribute to the end of its code.
    pub content: Range<usize>,
    /// Where comments and attributes end.
    pub code_start: usize,
    /// The comment on its last line, if any. What lies between `content` and this is a separator.
    pub trailer: Range<usize>,
    pub list: Option<List>,
}

pub(crate) struct List {
    pub range: Range<usize>,
    pub items: Vec<Item>,
    pub separator: Option<&'static str>,
    pub order: Order,
    /// Whether some of it did not parse, which makes the bounds of the items near there a guess.
    pub has_error: bool,
}

impl<'a> Outline<'a> {
    /// `None` for a file that has no structure which the engine can use.
    pub fn read(path: &str, bytes: &'a [u8]) -> Option<Self> {
        let syntax = Syntax::parse(path, bytes)?;
        let marked = syntax.source.starts_with(BYTE_ORDER_MARK);
        let start = if marked { BYTE_ORDER_MARK.len_utf8() } else { 0 };
        let members = Members {
            nodes: (syntax.language.top)(syntax.root())?,
            ..Members::within(syntax.root(), start..bytes.len(), Order::Open)
        };
        let mut root = Item::plain(Role::Extension, 0..bytes.len());
        root.list = Some(Reader::read(&syntax, &members, 0)?);
        (root.full_names_bytes(0) <= FULL_NAMES_BYTES_MAX).then_some(Self { syntax, root })
    }

    pub fn text(&self, range: Range<usize>) -> &'a str {
        self.syntax.text(range)
    }
}

impl Item {
    fn plain(role: Role, content: Range<usize>) -> Self {
        Self {
            shape: Shape { role, ..Shape::default() },
            gap: content.start..content.start,
            code_start: content.start,
            trailer: content.end..content.end,
            content,
            list: None,
        }
    }

    fn full_names_bytes(&self, inherited: usize) -> usize {
        const SEGMENT_OVERHEAD_BYTES: usize = 16;
        let Shape { name, owner, overload, conditions, .. } = &self.shape;
        let texts = [name, overload].into_iter().chain(owner).chain(conditions);
        let own = inherited + SEGMENT_OVERHEAD_BYTES + texts.map(String::len).sum::<usize>();
        let children = self.children().iter().map(|child| child.full_names_bytes(own));
        children.fold(own, usize::saturating_add)
    }

    pub fn role(&self) -> Role {
        self.shape.role
    }

    /// Whether it is a symbol or a part of one, and so may hold further symbols.
    pub fn defines(&self) -> bool {
        matches!(self.role(), Role::Definition | Role::Extension)
    }

    pub fn span(&self) -> Range<usize> {
        self.content.start..self.trailer.end
    }

    /// Whether it can be followed by the separator of its list. What closes the constants of a
    /// Java enum cannot.
    pub fn takes_separator(&self) -> bool {
        !matches!(self.role(), Role::Comment | Role::Extension)
    }

    pub fn has_separator(&self) -> bool {
        self.content.end < self.trailer.start
    }

    pub fn children(&self) -> &[Item] {
        self.list.as_ref().map_or(&[], |list| &list.items)
    }

    /// The content before its list, or all of it.
    pub fn head(&self) -> Range<usize> {
        self.content.start..self.list.as_ref().map_or(self.content.end, |list| list.range.start)
    }

    /// The content after its list.
    pub fn tail(&self) -> Range<usize> {
        self.list.as_ref().map_or(self.content.end, |list| list.range.end)..self.content.end
    }
}

impl List {
    /// The whitespace after the last item.
    pub fn closing_gap(&self) -> Range<usize> {
        self.items.last().map_or(self.range.start, |item| item.trailer.end)..self.range.end
    }
}

/// `range` without the whitespace at its ends.
pub(crate) fn trimmed(source: &str, range: Range<usize>) -> Range<usize> {
    let text = source.get(range.clone()).unwrap_or_default().trim_ascii_end();
    let end = range.start + text.len();
    end - text.trim_ascii_start().len()..end
}
