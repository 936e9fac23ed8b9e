//! Digests of all that each engine answers over two large corpora. A digest that changes means that
//! released logs would replay differently: put the change in a later engine instead.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use lonca_core::{Format, Hash, ObjectId, RepoPath, SymbolId};
use lonca_store::{Store, engine_of};
use lonca_symbols::Merged;
use serde_json::{Value, json};

use crate::mirror;

const MERGES_PER_FILE: usize = 4;
const MERGES_PER_PROJECT: usize = 150;

/// The facts of both sides of a merge, and the merge.
fn answers(store: &Store, format: Format, [base, ours, theirs]: [ObjectId; 3]) -> String {
    let engine = engine_of(format);
    let deltas = [ours, theirs].map(|side| store.delta_with(engine, base, side).unwrap());
    let merged = store.merge_with(engine, base, ours, theirs).unwrap();
    json!([deltas, merged.tree, merged.conflicts, merged.unmarked, merged.follows_rename])
        .to_string()
}

/// Numbers that follow from a seed, with no library whose next version could change them.
struct Dice(Hash);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = Hash::of(&self.0.0);
        u32::from_be_bytes(*self.0.0.first_chunk().unwrap()) as usize % bound.max(1)
    }

    /// `text` with some lines deleted, changed, moved or taken from `other`.
    fn edit(&mut self, text: &str, other: &str) -> String {
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        for _ in 0..=self.below(2) {
            let start = self.below(lines.len());
            let end = lines.len().min(start + 1 + self.below(3));
            let from = self.below(other.lines().count());
            let run: Vec<String> = match self.below(5) {
                0 => Vec::new(),
                1 => lines[start..end].iter().map(|it| it.replacen('a', "b", 1)).collect(),
                2 => lines[start..end].iter().rev().cloned().collect(),
                3 => other.split_inclusive('\n').skip(from).take(3).map(str::to_owned).collect(),
                _ => {
                    lines.push(other.to_owned());
                    continue;
                }
            };
            lines.splice(start..end, run);
        }
        lines.concat()
    }
}

#[test]
fn engine_1_over_a_generated_corpus() {
    assert_digests("engine-1-generated.txt", &over_a_generated_corpus(Format::V1));
}

#[test]
fn engine_2_over_a_generated_corpus() {
    assert_digests("engine-2-generated.txt", &over_a_generated_corpus(Format::V2));
}

#[test]
#[ignore = "needs copies of five projects; `cli/tests/real released` gets them"]
fn engine_1_over_real_projects() {
    assert_digests("engine-1-real.txt", &over_real_projects(Format::V1));
}

#[test]
#[ignore = "needs copies of five projects; `cli/tests/real released` gets them"]
fn engine_2_over_real_projects() {
    assert_digests("engine-2-real.txt", &over_real_projects(Format::V2));
}

#[test]
#[ignore = "needs a package; `packaging/try` runs it"]
fn the_packaged_program_gives_the_symbols_and_merges_behind_the_digests() {
    let (program, folder) =
        (std::env::var("LONCA_PACKAGED").unwrap(), tempfile::tempdir().unwrap());
    let lonca = |arguments: &[&str]| {
        Command::new(&program).args(arguments).current_dir(&folder).output().unwrap()
    };
    let engine = engine_of(Format::LATEST);
    let cases = each_generated_case(Format::LATEST, |_, path, texts @ [base, ours, theirs]| {
        let own = Path::new(path).file_name().unwrap().to_str().unwrap();
        for (name, text) in [".base", own, ".theirs"].into_iter().zip(texts) {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let merged = match engine.merge(path, base.as_bytes(), ours.as_bytes(), theirs.as_bytes()) {
            Merged::Clean(bytes) => (true, bytes),
            Merged::Conflict { marked, .. } => (false, marked),
        };
        let output = lonca(&["merge-file", ".base", own, ".theirs", "--path", path]);
        assert_eq!((output.status.success(), output.stdout), merged, "{path}");

        let symbols = engine.symbols(own, ours.as_bytes()).into_iter().map(|it| {
            let id = SymbolId::new(RepoPath::from_bytes(own.as_bytes()), &it.name);
            json!({ "id": id, "kind": it.kind, "first_line": it.first_line, "last_line": it.last_line })
        });
        let printed = lonca(&["symbols", own, "--json"]).stdout;
        let printed = serde_json::Deserializer::from_slice(&printed).into_iter::<Value>();
        assert_eq!(
            printed.map(Result::unwrap).collect::<Vec<_>>(),
            [json!(Vec::from_iter(symbols))],
            "{path}"
        );
    });
    assert!(cases.values().flatten().count() > 1000);
}

fn over_a_generated_corpus(format: Format) -> BTreeMap<String, Vec<String>> {
    each_generated_case(format, |store, path, texts| {
        answers(
            store,
            format,
            texts.map(|text| store.write_texts([(path.to_owned(), text)]).unwrap()),
        )
    })
}

/// What `answer` makes of a file's base and two edits of it, for each log that has files. The texts
/// come from the frozen logs, so that new test cases do not change them.
fn each_generated_case<T>(
    format: Format,
    answer: impl Fn(&Store, &str, [&str; 3]) -> T,
) -> BTreeMap<String, Vec<T>> {
    let frozen = format!("../spec/logs/format-{}", u64::from(format));
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join(frozen);
    let (folder, mut digests) = (tempfile::tempdir().unwrap(), BTreeMap::new());
    for line in std::fs::read_to_string(frozen.join("heads.txt")).unwrap().lines() {
        let name = line.split_once(' ').unwrap().1;
        if !["merge-", "compare-", "demands-", "lists", "packages"]
            .iter()
            .any(|it| name.starts_with(it))
        {
            continue;
        }
        mirror(&frozen.join(format!("{name}.bundle")), &folder.path().join(name));
        let store = Store::open_read_only(&folder.path().join(name)).unwrap();
        let trunk = store.tree_of(store.read_ref("refs/heads/main").unwrap().unwrap()).unwrap();
        let read = |id| String::from_utf8(store.read_blob(id).unwrap()).unwrap();
        let files = store.files(trunk).unwrap();
        let texts: Vec<_> =
            files.into_iter().map(|(path, file)| (path.to_string(), read(file.id))).collect();
        let (mut dice, mut all) = (Dice(Hash::of(name.as_bytes())), Vec::new());
        for (path, text) in texts.iter().cycle().take(texts.len() * MERGES_PER_FILE) {
            let [ours, theirs] = [(); 2].map(|()| {
                let other = &texts[dice.below(texts.len())].1;
                dice.edit(text, other)
            });
            all.push(answer(&store, path, [text, &ours, &theirs]));
        }
        digests.insert(name.to_owned(), all);
    }
    digests
}

fn over_real_projects(format: Format) -> BTreeMap<String, Vec<String>> {
    let tools = std::env::var("LONCA_TEST_TOOLS").unwrap();
    let mut digests = BTreeMap::new();
    for line in include_str!("projects.txt").lines() {
        let (project, commit) = line.split_once(' ').unwrap();
        let path = Path::new(&tools).join(project);
        let git = |arguments: &[&str]| {
            let output = Command::new("git").arg("-C").arg(&path).args(arguments).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let store = Store::open_read_only(&path).unwrap();
        let merges = git(&["log", "--merges", "--max-parents=2", "--format=%P", commit]);
        let answer = |parents: &str| {
            let (ours, theirs) = parents.split_once(' ').unwrap();
            let base = git(&["merge-base", ours, theirs]);
            let trees = [base.lines().next()?, ours, theirs]
                .map(|it| store.tree_of(it.parse().unwrap()).unwrap());
            Some(answers(&store, format, trees))
        };
        digests.insert(
            project.to_owned(),
            merges.lines().take(MERGES_PER_PROJECT).filter_map(answer).collect(),
        );
    }
    digests
}

/// Each line of the file has a digest, how many merges it covers, and their name.
fn assert_digests(file: &str, answers: &BTreeMap<String, Vec<String>>) {
    let line = |(name, all): (&String, &Vec<String>)| {
        format!("{} {} {name}\n", Hash::of(all.concat().as_bytes()), all.len())
    };
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/logs").join(file);
    let found: String = answers.iter().map(line).collect();
    // A new engine's file is written once, and never again.
    if !path.exists() && std::env::var_os("CI").is_none() {
        std::fs::write(&path, &found).unwrap();
    }
    assert_eq!(found, std::fs::read_to_string(path).unwrap());
}
