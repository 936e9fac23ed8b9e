//! Readers for the fields whose type alone would let too much in. Unlike serde's own, those of an
//! `Option` do not take an absent field for `null`.

use std::collections::BTreeSet;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::values::{is_line, is_name};

const TEXT_BYTES_MAX: usize = 100_000;

pub fn line<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    checked(from, "a line", |text: &String| is_line(text))
}

pub fn line_or_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    checked(from, "a line", |text: &Option<String>| text.as_deref().is_none_or(is_line))
}

pub fn name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    checked(from, "a name", |text: &String| is_name(text))
}

pub fn name_or_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    checked(from, "a name", |text: &Option<String>| text.as_deref().is_none_or(is_name))
}

pub fn long_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    checked(from, "a text of 1 to 100,000 bytes without U+0000", |text: &String| {
        (1..=TEXT_BYTES_MAX).contains(&text.len()) && !text.contains('\0')
    })
}

pub fn set<'de, D, T>(from: D) -> Result<BTreeSet<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Ord,
{
    let items = checked(from, "a set", |items: &Vec<T>| items.is_sorted_by(|a, b| a < b))?;
    Ok(items.into_iter().collect())
}

fn checked<'de, D, T>(from: D, kind: &str, is_valid: impl Fn(&T) -> bool) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let value = T::deserialize(from)?;
    if is_valid(&value) { Ok(value) } else { Err(D::Error::custom(format!("expected {kind}"))) }
}
