//! A file cut into a tree of items, with nothing between them but whitespace.
//!
//! ```text
//! list = (gap item)* gap
//! item = content separator? trailer
//! content = head list tail, or plain text
//! ```

use std::ops::Range;

use tree_sitter::Node;

use crate::languages::{Members, Order, Role, Shape, Site, Trivia};
use crate::syntax::Syntax;

/// Bounds every recursion over items.
const NESTING_MAX: usize = 32;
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
            node: syntax.root(),
            range: start..bytes.len(),
            separator: None,
            order: Order::Open,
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

/// Turns the children of one node into a list.
struct Reader<'a, 'tree> {
    syntax: &'a Syntax<'a>,
    list: List,
    /// Comments and attributes that wait for their item.
    pending: Vec<Node<'tree>>,
}

impl<'a, 'tree> Reader<'a, 'tree> {
    fn read(syntax: &'a Syntax<'a>, members: &Members<'tree>, depth: usize) -> Option<List> {
        if depth > NESTING_MAX {
            return None;
        }
        let Members { node: parent, ref range, separator, order } = *members;
        let list = List {
            range: range.clone(),
            items: Vec::new(),
            separator,
            order,
            has_error: parent.is_error(),
        };
        let mut reader = Self { syntax, list, pending: Vec::new() };
        for node in parent.children(&mut parent.walk()) {
            let extent = reader.extent(node);
            reader.list.has_error |= node.is_error() || node.is_missing();
            if extent.is_empty() || extent.start < range.start || extent.end > range.end {
                continue;
            }
            if let Some(trivia) = (syntax.language.trivia)(node) {
                reader.take_trivia(node, trivia);
            } else if separator != Some(node.kind()) || !reader.take_separator(&extent) {
                reader.take_item(node, parent, depth)?;
            }
        }
        reader.release(reader.pending.len());
        reader.cover_up_to(range.end);
        Some(reader.list)
    }

    /// A node's range without the whitespace that some grammars include in it.
    fn extent(&self, node: Node<'_>) -> Range<usize> {
        trimmed(self.syntax.source, node.byte_range())
    }

    fn read_up_to(&self) -> usize {
        self.list.closing_gap().start
    }

    fn newlines(&self, range: Range<usize>) -> usize {
        self.syntax.text(range).matches('\n').count()
    }

    fn take_trivia(&mut self, node: Node<'tree>, trivia: Trivia) {
        let extent = self.extent(node);
        let trails = trivia == Trivia::Comment
            && self.pending.is_empty()
            && self.newlines(self.read_up_to()..extent.start) == 0;
        match self.list.items.last_mut() {
            Some(last) if trails => last.trailer.end = extent.end,
            None if trails && self.list.range.start > BYTE_ORDER_MARK.len_utf8() => {
                self.push(Item::plain(Role::Comment, extent));
            }
            _ => self.pending.push(node),
        }
    }

    fn take_separator(&mut self, extent: &Range<usize>) -> bool {
        match self.list.items.last_mut() {
            Some(last) if !last.has_separator() && last.role() != Role::Comment => {
                last.content.end = extent.start;
                last.trailer = extent.end..extent.end;
                self.pending.clear();
                true
            }
            _ => false,
        }
    }

    fn take_item(&mut self, node: Node<'tree>, parent: Node<'tree>, depth: usize) -> Option<()> {
        let extent = self.extent(node);
        self.release(self.detached_from(extent.start));
        let site = Site { node, parent, leading: &self.pending, source: self.syntax.source };
        let (shape, members) = (self.syntax.language.describe)(&site);
        // A comment above a file's first import is about the file, as a licence is.
        if shape.role == Role::Import && depth == 0 && self.list.items.is_empty() {
            self.release(self.first_attribute());
        }
        let start = self.pending.first().map_or(extent.start, |first| self.extent(*first).start);
        self.pending.clear();
        let mut item = Item::plain(shape.role, start..extent.end);
        item.code_start = extent.start;
        item.shape = shape;
        if let Some(mut members) = members {
            members.range.end = members.range.end.min(extent.end);
            item.list = Some(Reader::read(self.syntax, &members, depth + 1)?);
        }
        self.push(item);
        Some(())
    }

    fn first_attribute(&self) -> usize {
        let is_attribute = |node| (self.syntax.language.trivia)(node) == Some(Trivia::Attribute);
        self.pending.iter().copied().position(is_attribute).unwrap_or(self.pending.len())
    }

    /// How many pending comments a blank line parts from the item at `start`.
    fn detached_from(&self, start: usize) -> usize {
        let comments = self.first_attribute();
        let mut next = self.pending.get(comments).map_or(start, Node::start_byte);
        for (index, comment) in self.pending.iter().enumerate().take(comments).rev() {
            if self.newlines(self.extent(*comment).end..next) > 1 {
                return index + 1;
            }
            next = comment.start_byte();
        }
        0
    }

    /// Makes items of their own of the first `count` pending nodes.
    fn release(&mut self, count: usize) {
        for node in self.pending.drain(..count).collect::<Vec<_>>() {
            let is_comment = (self.syntax.language.trivia)(node) == Some(Trivia::Comment);
            let role = if is_comment { Role::Comment } else { Role::Statement };
            self.push(Item::plain(role, self.extent(node)));
        }
    }

    fn push(&mut self, mut item: Item) {
        self.cover_up_to(item.content.start);
        item.gap = self.read_up_to()..item.content.start;
        let is_prose = |item: &Item| {
            matches!(item.role(), Role::Comment | Role::Prologue) && item.shape.name.is_empty()
        };
        let adjoins = is_prose(&item) && self.newlines(item.gap.clone()) < 2;
        match self.list.items.last_mut() {
            // The lines of one comment are one item.
            Some(last) if adjoins && is_prose(last) && last.shape.kind == item.shape.kind => {
                last.content.end = item.content.end;
                last.trailer = item.trailer;
            }
            _ => self.list.items.push(item),
        }
    }

    /// Gives text that no node covers an item, so that gaps hold whitespace alone.
    fn cover_up_to(&mut self, offset: usize) {
        let stray = trimmed(self.syntax.source, self.read_up_to()..offset);
        if !stray.is_empty() {
            let mut item = Item::plain(Role::Statement, stray);
            item.gap.start = self.read_up_to();
            self.list.items.push(item);
        }
    }
}

/// `range` without the whitespace at its ends.
pub(crate) fn trimmed(source: &str, range: Range<usize>) -> Range<usize> {
    let text = source.get(range.clone()).unwrap_or_default().trim_ascii_end();
    let end = range.start + text.len();
    end - text.trim_ascii_start().len()..end
}
