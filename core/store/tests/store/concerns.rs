//! What engine 2 finds about the files that judge a change.

use lonca_core::policy::PolicyFiles;
use lonca_core::{Concerns, Policy};
use lonca_store::Engine;

use crate::{Files, Fixture};

fn concerns(command: &str, old: Files, new: Files) -> Concerns {
    let (it, config) = (Fixture::new(), format!("verification.test = '''{command} '''"));
    let policy = Policy::parse(&PolicyFiles { config, policy: String::new() }).unwrap();
    let [old, new] = [old, new].map(|files| it.tree(files));
    let delta = it.store.delta_with(Engine::V2, old, new).unwrap();
    it.store.concerns(&policy, [old, new], &delta).unwrap()
}

const PROJECT: Files = &[
    (
        "Makefile",
        "all: lint\n\t@./ci/run\nlint:\n\t$(PYTHON) ci/lint.py src\ndocs:\n\tsh ci/docs.sh\n",
    ),
    (
        "ci/run",
        "x:#!/bin/bash\r\n. \"$(dirname \"$0\")/env.sh\"\r\nexec pytest -c ci/fast.ini tests/\r\n",
    ),
    ("ci/link", "l:run"),
    ("ci/docs.sh", "true\n"),
    ("ci/env.sh", "export A=1\n"),
    ("ci/fast.ini", "[pytest]\n"),
    ("ci/lint.py", "pass\n"),
    ("ruff.toml", "\n"),
    ("src/lib.rs", "fn f() {}\n"),
    ("web/jest.config.js", "module.exports = { setupFiles: ['<rootDir>/boot'] };\n"),
    ("web/boot.js", "\n"),
    ("web/gen.js", "\n"),
    ("web/package.json", r#"{ "scripts": { "pretest": "node gen.js", "test": "jest" } }"#),
];

#[test]
fn a_script_is_what_a_command_executes_through_any_others() {
    let texts: Vec<_> = PROJECT.iter().map(|(_, text)| format!("{text}#")).collect();
    let edited: Vec<_> = PROJECT.iter().zip(&texts).map(|(it, text)| (it.0, &**text)).collect();
    for (command, expected) in [
        ("grep x src/lib.rs && pytest ci/lint.py", ""),
        ("sh -ec 'bash -o pipefail ci/docs.sh src/lib.rs'", "ci/docs.sh"),
        ("A=1 timeout 60 uv run python3.12 -X dev ci/lint.py src/lib.rs", "ci/lint.py"),
        ("python -m ci.lint", "ci/lint.py"),
        ("ruff check src/lib.rs", "ruff.toml"),
        ("ci/link", "ci/env.sh ci/fast.ini ci/link ci/run"),
        ("make", "ci/env.sh ci/fast.ini ci/lint.py ci/run"),
        ("make docs", "ci/docs.sh"),
        ("cd web && npm test", "web/boot.js web/gen.js web/jest.config.js"),
    ] {
        let found = concerns(command, PROJECT, &edited).check_files;
        let found: Vec<_> = found.iter().map(ToString::to_string).collect();
        assert_eq!(found.join(" "), expected, "{command}");
    }
}

#[test]
fn a_manifest_is_judged_by_its_keys() {
    let cargo = "[package]\nname = 'a'\nversion = '1.0.0'\n[dependencies]\nb = { version = '2' }\n";
    let lock = "[[package]]\nname = 'a'\nversion = '1'\n[[package]]\nname = 'b'\nversion = '2'\nsource = 'x'\n";
    let npm = r#"{ "description": "old", "scripts": { "version": "true" } }"#;
    let pom = "<project><version>1</version><parent><version>2</version></parent></project>";
    for (path, text, old, new, is_description) in [
        ("Cargo.toml", cargo, "1.0.0", "1.1.0", true),
        ("Cargo.toml", cargo, "\n", "\r\n", true),
        ("Cargo.toml", cargo, "'2'", "'3'", false),
        ("Cargo.toml", cargo, "name", "autotests = false\nname", false),
        ("Cargo.toml", cargo, "1.0.0'", "1.1.0", false),
        ("Cargo.lock", lock, "'1'", "'5'", true),
        ("Cargo.lock", lock, "'2'", "'5'", false),
        ("web/package.json", npm, "old", "new", true),
        ("web/package.json", npm, "true", "false", false),
        ("pom.xml", pom, "1", "3", true),
        ("pom.xml", pom, "2", "3", false),
    ] {
        let found = concerns("true", &[(path, text)], &[(path, &text.replace(old, new))]);
        assert_eq!(found.descriptions.len(), usize::from(is_description), "{path}: {new}");
    }
}

#[test]
fn a_secret_that_only_moves_is_not_added() {
    let token = ["ghp", "q7Zk2LmX9vB4nR8tY1cW5eH3jD6fS0aG2uPo"].join("_");
    assert_eq!(concerns("true", &[], &[("a", &token)]).secrets.len(), 1);
    assert!(concerns("true", &[("a", &token)], &[("b", &token)]).is_empty());
}

#[test]
fn data_beside_the_code_belongs_to_the_tests_if_only_they_name_it() {
    for (code, is_fixture) in [("x = 1\n", true), ("x = open('rows.json')\n", false)] {
        let test = ("test_shop.py", "def test_rows():\n    assert open('rows.json')\n");
        let [old, new] = ["[1, 2]", "[1]"].map(|it| [("rows.json", it), ("shop.py", code), test]);
        assert_eq!(concerns("true", &old, &new).support_weakened.len(), usize::from(is_fixture));
    }
}
