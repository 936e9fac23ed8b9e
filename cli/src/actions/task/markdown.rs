//! Tasks as a Markdown list: one for each item at the top level, with all that is inside the item.

use std::ops::Range;

use lonca_core::{Hash, Line};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_normalization::UnicodeNormalization;

use super::import::Item;
use crate::base::failure::{Exit, Result};

pub(super) fn read(text: &str) -> Result<Vec<Item>> {
    // Word processors and web pages leave these where a space is meant.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    let (mut items, mut code, mut depth) = (Vec::new(), Vec::new(), 0);
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for (event, range) in Parser::new_ext(&text, options).into_offset_iter() {
        match event {
            Event::Start(Tag::Item) => {
                items.extend((depth == 0).then_some(range));
                depth += 1;
            }
            Event::End(TagEnd::Item) => depth -= 1,
            Event::Start(Tag::CodeBlock(_)) => code.push(range),
            _ => {}
        }
    }
    let items: Vec<Item> = items.into_iter().map(|range| item(&text, range, &code)).collect();
    let items: Vec<Item> = items.into_iter().filter(|it| !it.text.is_empty()).collect();
    if items.is_empty() {
        return Err(Exit::BadInput.because("there is no list in it").hint(
            "start each task with `- ` or `1. `, or give the output of `gh issue list --json number,title,body,url`",
        ));
    }
    for (index, name) in
        items.iter().enumerate().filter_map(|(at, it)| Some((at, it.name.as_ref()?)))
    {
        if items.iter().take(index).any(|it| it.name.as_ref() == Some(name)) {
            return Err(Exit::BadInput
                .because(format!("two items have `id: {name}`"))
                .hint("rename one"));
        }
    }
    Ok(items)
}

fn item(text: &str, range: Range<usize>, code: &[Range<usize>]) -> Item {
    let (mut kept, mut name, mut after) = (Vec::new(), None, Vec::new());
    let (mut start, mut margin, mut is_done) = (range.start, 0, false);
    for (index, whole) in text.get(range).unwrap_or_default().split_inclusive('\n').enumerate() {
        let is_code = code.iter().any(|block| block.contains(&(start + whole.len() - 1)));
        start += whole.len();
        let line = whole.trim_end();
        if index == 0 {
            let content =
                line.trim_start().split_once([' ', '\t']).unwrap_or_default().1.trim_start();
            let ticked = content.strip_prefix("[x]").or(content.strip_prefix("[X]"));
            let ticked = ticked.filter(|rest| !rest.starts_with('('));
            (margin, is_done) = (line.len() - content.len(), ticked.is_some());
            kept.push(ticked.or(content.strip_prefix("[ ]")).unwrap_or(content).trim_start());
            continue;
        }
        match field(line).filter(|_| !is_code) {
            Some((key, value)) if key.eq_ignore_ascii_case("id") && !value.contains(' ') => {
                name = Some(value.to_owned())
            }
            Some((key, value)) if key.eq_ignore_ascii_case("after") => {
                let names = value.split([',', ' ']).filter(|it| !it.is_empty());
                after.extend(names.map(|it| it.trim_matches(['`', '#']).to_owned()));
            }
            _ => {
                let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
                kept.push(line.get(indent.min(margin)..).unwrap_or(line));
            }
        }
    }
    let text = kept.join("\n").trim().to_owned();
    // Wrapping or indenting it anew, or saving its accents another way, makes no other task of it.
    let words: String = text.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect();
    let key = Line::flatten(&Hash::of(words.as_bytes()).to_string());
    Item { text, name, key, source: None, after, is_done }
}

/// The two parts of `KEY: VALUE`, which may be an item of an inner list.
fn field(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.trim_start_matches([' ', '\t', '-', '*', '+']).split_once(':')?;
    Some((key.trim_end(), value.trim().trim_matches('`'))).filter(|(_, value)| !value.is_empty())
}
