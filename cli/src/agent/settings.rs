//! The user's settings files, in whichever syntax, as JSON values. A missing file is empty.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value, json};

use crate::base::failure::{AtPath, Exit, Failure, Result};

pub fn user_home() -> PathBuf {
    env::home_dir().unwrap_or_default()
}

/// Where `variable` says, or else `usual` under the user's home.
pub fn users_path(variable: &str, usual: &str) -> PathBuf {
    let set = env::var_os(variable).filter(|value| !value.is_empty());
    set.and_then(|path| std::path::absolute(path).ok()).unwrap_or_else(|| user_home().join(usual))
}

pub fn read_text(path: &Path) -> Result<String> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(encoding_rs::UTF_8.decode(&bytes.at(path)?).0.into_owned()),
    }
}

/// JSON, with comments and trailing commas.
pub fn read_json(path: &Path) -> Result<Value> {
    parse_json(&read_text(path)?, path)
}

pub fn parse_json(text: &str, origin: &Path) -> Result<Value> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let fields: Option<Map<String, Value>> = jsonc_parser::parse_to_serde_value(text, &options)
        .map_err(|error| malformed(origin, error))?;
    Ok(fields.unwrap_or_default().into())
}

pub fn read_toml(path: &Path) -> Result<Value> {
    toml::from_str(&read_text(path)?).map_err(|error| malformed(path, error))
}

/// A `.env` file. A line that does not parse is skipped, as the harnesses skip it.
pub fn read_dotenv(path: &Path) -> Result<BTreeMap<String, String>> {
    Ok(dotenvy::from_read_iter(read_text(path)?.as_bytes()).flatten().collect())
}

pub fn malformed(path: &Path, error: impl std::fmt::Display) -> Failure {
    Exit::BadInput
        .because(format!("{}: {error}", path.display()))
        .hint("correct that file; Lonca reads it to set the harness up")
}

/// The value under `keys`, or null.
pub fn get<'a>(value: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().try_fold(value, |value, key| value.get(key)).unwrap_or(&Value::Null)
}

/// The string under `keys`, unless it is empty.
pub fn string<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a str> {
    get(value, keys).as_str().filter(|text| !text.is_empty())
}

/// The fields of the object under `keys`.
pub fn fields<'a>(
    value: &'a Value,
    keys: &[&str],
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    get(value, keys).as_object().into_iter().flatten()
}

/// Every string at or inside a value.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// The place under `keys`, with objects made on the way.
pub fn at<'a>(value: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        match value {
            Value::Object(fields) => fields.entry(*key).or_insert(Value::Null),
            other => other,
        }
    })
}

/// Takes a field out of an object.
pub fn remove(value: &mut Value, key: &str) -> Value {
    value.as_object_mut().and_then(|fields| fields.shift_remove(key)).unwrap_or_default()
}

/// Lays `upper` over `lower`, as harnesses layer their settings: objects merge and lists join.
pub fn merge(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(lower), Value::Array(upper)) => lower.extend(upper),
        (lower, upper) => *lower = upper,
    }
}
