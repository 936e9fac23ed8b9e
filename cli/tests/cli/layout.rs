//! Each folder of a crate uses only those before it.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::WalkDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The crate's roots, which may use every module.
const ENTRY_POINTS: [&str; 3] = ["main", "lib", "bin"];

#[test]
fn each_folder_of_the_cli_uses_only_those_before_it() {
    let groups: [&[&str]; 8] = [
        &["base"],
        &["git"],
        &["client"],
        &["workspace"],
        &["agent"],
        &["view"],
        &["actions"],
        &["commands", "mcp", "hook", "ui", "notify"],
    ];
    assert_eq!(violations(&Path::new(ROOT).join("cli/src"), &groups), [""; 0]);
}

#[test]
fn each_folder_of_the_daemon_uses_only_those_before_it() {
    let folders =
        "base transport protocol sandbox storage checkout checks runner repo service server";
    let folders: Vec<&str> = folders.split(' ').collect();
    let groups: Vec<&[&str]> = folders.chunks(1).collect();
    assert_eq!(violations(&Path::new(ROOT).join("daemon/src"), &groups), [""; 0]);
}

#[test]
fn a_use_against_the_order_is_found_however_it_is_spelt() {
    let src = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("main.rs", "use crate::{left, low, right};"),
        ("low/mod.rs", "use super::left;\n// crate::right\nuse self::deep::X;"),
        ("low/deep.rs", "use super::X;\nfn f() { super::super::right::g() }"),
        ("left.rs", "use crate::{\n    low::{self, deep},\n    right::X,\n};"),
        ("right.rs", "use crate::low::X;\nuse crate::Exported;"),
        ("stray.rs", ""),
    ] {
        let path = src.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let expected = [
        "left.rs uses right",
        "low/deep.rs uses right",
        "low/mod.rs uses left",
        "right.rs uses Exported",
        "stray.rs is in no group",
    ];
    assert_eq!(violations(src.path(), &[&["low"], &["left", "right"]]), expected);
}

/// Where the code under `src` breaks the order of `groups`. A top-level module may use itself and
/// the members of earlier groups. An item of the crate's root counts as a violation, since a
/// re-export there would hide which module it is from.
fn violations(src: &Path, groups: &[&[&str]]) -> Vec<String> {
    let rank = |module: &str| groups.iter().position(|group| group.contains(&module));
    let mut found = Vec::new();
    for entry in WalkDir::new(src).sort_by_file_name() {
        let entry = entry.unwrap();
        let file = entry.path().strip_prefix(src).unwrap().to_str().unwrap();
        let Some(module) = file.strip_suffix(".rs") else { continue };
        let module: Vec<&str> = module.trim_end_matches("/mod").split('/').collect();
        if ENTRY_POINTS.contains(&module[0]) {
            continue;
        }
        let Some(own) = rank(module[0]) else {
            found.push(format!("{file} is in no group"));
            continue;
        };
        for used in root_names(&std::fs::read_to_string(entry.path()).unwrap(), module.len()) {
            if used != module[0] && rank(&used).is_none_or(|rank| rank >= own) {
                found.push(format!("{file} uses {used}"));
            }
        }
    }
    found
}

/// The names that `text`, a module `depth` levels down, takes from the crate's root.
fn root_names(text: &str, depth: usize) -> BTreeSet<String> {
    // In an inline module of tests, `super` is the file itself.
    let outside_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut names = BTreeSet::new();
    for (text, root) in [(text, "crate::".to_owned()), (outside_tests, "super::".repeat(depth))] {
        let code: String = text.lines().filter(|it| !it.trim_start().starts_with("//")).collect();
        for (at, _) in code.match_indices(&root).filter(|(at, _)| !code[..*at].ends_with(is_word)) {
            names.extend(first_segments(&code[at + root.len()..]));
        }
    }
    names
}

/// The first name of a path, or of each path in a `{…}` list.
fn first_segments(path: &str) -> Vec<String> {
    let first = |path: &str| path.trim_start().chars().take_while(|it| is_word(*it)).collect();
    let (mut names, mut nesting): (Vec<String>, _) = (vec![first(path)], 0);
    for (at, character) in path.char_indices() {
        nesting += i32::from(character == '{') - i32::from(character == '}');
        match (nesting, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first(&path[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
