//! Which files are tests, or there for tests, going by the names that projects give them.

use crate::languages::{Language, Layout};

#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "test", "tests", "__tests__", "testdata", "test_data", "test-data", "testutil", "testutils",
    "test_utils", "test-utils", "testfixtures", "fixtures", "__fixtures__", "__mocks__",
    "snapshots", "__snapshots__", "golden", "goldens", "e2e",
];
/// Words of a file's name.
const WORDS: &[&str] =
    &["test", "tests", "conftest", "testutil", "testutils", "testhelper", "testhelpers"];
/// More such words, which in the name of a source file often mean something else.
const DATA_WORDS: &[&str] = &["snap", "golden", "expected", "fixture", "fixtures", "approved"];
/// Endings of a class's name, in languages that name a file after its class.
const CLASS_ENDINGS: &[&str] = &["Test", "Tests", "TestCase", "IT"];

/// Whether the whole file is a test, or a helper, fixture or golden file of tests.
pub fn is_test_path(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_among = |list: &[&str], word: &str| list.iter().any(|it| it.eq_ignore_ascii_case(word));
    let has_word = |list| name.split(['.', '_', '-']).any(|word| is_among(list, word));
    let is_class = matches!(extension, "java" | "kt" | "cs" | "php" | "swift");
    let is_test_folder = |folder: &str| {
        is_among(FOLDERS, folder)
            || folder.ends_with("Tests")
            || (folder == "spec" && matches!(extension, "rb" | "js" | "ts"))
    };
    if is_among(&["readme", "license", ""], stem) || folders.starts_with(".github") {
        return false;
    }
    folders.split('/').any(is_test_folder)
        || match is_source(path) {
            true if extension == "go" => stem.ends_with("_test"),
            true if is_class => CLASS_ENDINGS.iter().any(|ending| stem.ends_with(ending)),
            true => has_word(WORDS) || stem.ends_with(".spec") || stem.ends_with("_spec"),
            false => {
                let is_prose = matches!(extension, "md" | "rst" | "adoc" | "html");
                !is_prose && (has_word(DATA_WORDS) || (has_word(WORDS) && !name.contains("config")))
            }
        }
}

/// Whether it is in a programming language that the engine reads.
pub fn is_source(path: &str) -> bool {
    Language::of(path).is_some_and(|language| language.layout != Layout::Exact)
}
