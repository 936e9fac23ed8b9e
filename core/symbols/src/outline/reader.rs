//! Turns syntax nodes into items, and decides which item each comment belongs to.

use std::ops::Range;

use tree_sitter::Node;

use super::{BYTE_ORDER_MARK, Item, List, markers, trimmed};
use crate::languages::{Members, Role, Site, Trivia, children};
use crate::syntax::Syntax;

/// Bounds every recursion over items.
const NESTING_MAX: usize = 32;

/// Turns the children of one node into a list.
pub(super) struct Reader<'a, 'tree> {
    syntax: &'a Syntax<'a>,
    list: List,
    /// Comments and attributes that wait for their item.
    pending: Vec<Node<'tree>>,
}

impl<'a, 'tree> Reader<'a, 'tree> {
    /// `None` if lists are nested too deeply.
    pub fn read(syntax: &'a Syntax<'a>, members: &Members<'tree>, depth: usize) -> Option<List> {
        if depth > NESTING_MAX {
            return None;
        }
        let Members { parent, ref nodes, ref range, separator, order, .. } = *members;
        let list = List {
            range: range.clone(),
            items: Vec::new(),
            separator,
            order,
            has_error: parent.is_error(),
        };
        let mut reader = Self { syntax, list, pending: Vec::new() };
        for (index, &node) in nodes.iter().enumerate() {
            reader.list.has_error |= node.is_error() || node.is_missing();
            let Some(extent) = reader.unread(node) else { continue };
            if separator == Some(node.kind()) && reader.take_separator(&extent) {
                continue;
            }
            match reader.trivia(node) {
                Some(Trivia::Terminator) if reader.take_terminator(&extent) => {}
                Some(trivia @ (Trivia::Comment | Trivia::Attribute)) => {
                    reader.take_trivia(node, trivia)
                }
                _ => reader.take_item(node, parent, nodes.get(index + 1..)?, depth)?,
            }
        }
        reader.release(reader.pending.len());
        reader.cover_up_to(range.end);
        markers::apply(&mut reader.list.items)?;
        Some(reader.list)
    }

    /// A node's range in the list, without the whitespace that some grammars include in it.
    fn extent(&self, node: Node<'_>) -> Range<usize> {
        let end = node.end_byte().min(self.list.range.end);
        trimmed(self.syntax.source, node.start_byte().min(end)..end)
    }

    /// The extent of a node that is in the list, and that no item has taken in.
    fn unread(&self, node: Node<'_>) -> Option<Range<usize>> {
        Some(self.extent(node)).filter(|extent| {
            extent.start >= self.read_up_to() && !is_blank(self.syntax.text(extent.clone()))
        })
    }

    fn trivia(&self, node: Node<'_>) -> Option<Trivia> {
        (self.syntax.language.trivia)(node, self.syntax.text(node.byte_range()))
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

    fn take_terminator(&mut self, extent: &Range<usize>) -> bool {
        match self.list.items.last_mut() {
            Some(last)
                if self.pending.is_empty()
                    && last.span() == last.content
                    && last.role() != Role::Comment =>
            {
                last.content.end = extent.end;
                last.trailer = extent.end..extent.end;
                true
            }
            _ => false,
        }
    }

    fn take_item(
        &mut self,
        node: Node<'tree>,
        parent: Node<'tree>,
        following: &[Node<'tree>],
        depth: usize,
    ) -> Option<()> {
        let (source, mut extent) = (self.syntax.source, self.extent(node));
        self.release(self.detached_from(extent.start));
        let site = Site { node, parent, leading: &self.pending, following, source };
        // What an import that did not parse brings in is a guess, so it cannot join the set.
        let (shape, members) = (self.syntax.language.describe)(&site)
            .filter(|(shape, _)| shape.role != Role::Import || !node.has_error())
            .unwrap_or_default();
        // A comment above a file's first import is about the file, as a licence is.
        if shape.role == Role::Import && depth == 0 && self.list.items.is_empty() {
            self.release(self.first_attribute());
        }
        if shape.owner.len() > NESTING_MAX {
            return None;
        }
        let strays = self.stray_comments(node);
        let own_end = strays.first().map_or(extent.end, Node::start_byte);
        let end = members.as_ref().and_then(|members| members.item_end).unwrap_or(own_end);
        extent = trimmed(source, extent.start..end.min(self.list.range.end));
        let start = self.pending.first().map_or(extent.start, |first| self.extent(*first).start);
        self.pending.clear();
        let mut item = Item::plain(shape.role, start..extent.end);
        item.code_start = extent.start;
        item.shape = shape;
        if let Some(mut members) = members.filter(|members| members.range.start <= extent.end) {
            members.range.end = members.range.end.clamp(members.range.start, extent.end);
            item.list = Some(Reader::read(self.syntax, &members, depth + 1)?);
        }
        self.push(item);
        for comment in strays {
            if self.unread(comment).is_some() {
                self.take_trivia(comment, Trivia::Comment);
            }
        }
        Some(())
    }

    /// The comments at the very end of `node` that are not indented under it. Where no bracket
    /// closes a block, a grammar puts there what is written about the next item.
    fn stray_comments(&self, node: Node<'tree>) -> Vec<Node<'tree>> {
        let mut strays = Vec::new();
        let mut inner = children(node);
        while let Some(last) = inner.pop() {
            if self.trivia(last) != Some(Trivia::Comment) {
                inner = children(last);
            } else if last.start_position().column <= node.start_position().column {
                strays.push(last);
            } else {
                break;
            }
        }
        strays.reverse();
        strays
    }

    fn first_attribute(&self) -> usize {
        let is_attribute = |node| self.trivia(node) == Some(Trivia::Attribute);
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
            let is_comment = self.trivia(node) == Some(Trivia::Comment);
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
        if !is_blank(self.syntax.text(stray.clone())) {
            let mut item = Item::plain(Role::Statement, stray);
            item.gap.start = self.read_up_to();
            self.list.items.push(item);
        }
    }
}

/// Whether text is nothing but whitespace and the backslashes that continue a line.
fn is_blank(text: &str) -> bool {
    text.split_ascii_whitespace().all(|word| word == "\\")
}
