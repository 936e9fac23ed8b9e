//! Lonca's fuzz targets. Each is a module with `run`, which takes any bytes and panics on a
//! finding, and `seeds`, the inputs to start from. `docs/auditing.md` says how to run them.

#![expect(
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a target reports a finding"
)]

pub mod damage;
pub mod histories;
pub mod parsers;
pub mod replay;
pub mod symbols;

mod protocol;
mod steps;

use std::path::Path;
use std::{env, fs};

use lonca_core::Hash;

/// Writes `seeds` into the folder that `LONCA_FUZZ_CORPUS` names, if it names one.
pub fn plant(seeds: Vec<Vec<u8>>) {
    let Some(folder) = env::var_os("LONCA_FUZZ_CORPUS") else { return };
    for seed in seeds {
        fs::write(Path::new(&folder).join(Hash::of(&seed).to_string()), seed).unwrap();
    }
}

/// Bytes that look random, and follow from `seed`.
pub fn noise(seed: usize, length: usize) -> Vec<u8> {
    let blocks = (0..).flat_map(|block: u32| Hash::of(format!("{seed}/{block}").as_bytes()).0);
    blocks.take(length).collect()
}

/// The name and text of each file in one of the project's folders, in order.
fn project_files(folder: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let read = |file: fs::DirEntry| {
        (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())
    };
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).map(read).collect();
    files.sort();
    files
}

/// Bytes as text. Refusing what is not UTF-8 would waste most mutations.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
