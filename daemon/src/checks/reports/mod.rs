//! Which tests a command ran, and how each ended.
//!
//! The command is the user's and may be any script, so runners are asked for a report through their
//! environment. All that the command then wrote or printed is searched for one.

mod cargo;
mod files;
mod go;
mod node;
mod tap;
mod totals;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use lonca_core::{Line, PathSet, RepoPath};
use lonca_store::{Ending, Report};
use regex::Regex;
use walkdir::WalkDir;

use crate::base::files::{Folder, remove, touch_on_next_tick};

/// pytest fills in the variable only when a test has started it, and such a report is not read.
const PYTEST_REPORT: &str = "pytest$PYTEST_CURRENT_TEST.new";
const FILE_BYTES_MAX: u64 = 256 << 20;
/// Other people's code, which may be large and holds no report.
const UNSEARCHED: [&str; 5] = [".git", "node_modules", ".venv", "venv", ".tox"];

/// A runner started, and did not get to the end of its report.
#[derive(Debug)]
struct Incomplete;

/// The tests that have been read so far.
#[derive(Default)]
struct Tests {
    report: Report,
    /// How often each name has come.
    repeats: BTreeMap<Line, usize>,
}

/// The folder in which one command's runners leave their reports.
pub(super) struct ReportFolder {
    path: PathBuf,
    /// By the file system's clock: later than all that earlier commands wrote.
    made: (i64, i64),
}

impl ReportFolder {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        remove(&path).and_then(|()| fs::create_dir(&path))?;
        let folder = Folder::new(&path);
        folder.write(
            "hooks/sitecustomize.py".as_ref(),
            include_bytes!("hooks/sitecustomize.py"),
            false,
        )?;
        folder.write("hooks/runners.cjs".as_ref(), include_bytes!("hooks/runners.cjs"), false)?;
        let made = touch_on_next_tick(&path)?;
        Ok(Self { path, made: (made.ctime(), made.ctime_nsec()) })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// pytest has one name for its report, so each is moved aside before the next run replaces it.
    pub(super) fn make_room(&self) {
        let taken = |_| self.path.read_dir().map(Iterator::count);
        let newest = self.path.join(PYTEST_REPORT);
        if let Ok(count) = newest.symlink_metadata().and_then(taken) {
            drop(fs::rename(newest, self.path.join(format!("pytest-{count:06}.xml"))));
        }
    }

    /// The report of the command that has just ended, if it gave a complete one.
    pub(super) fn read(&self, tree: &Path, named: &PathSet, output: &[u8]) -> Option<Report> {
        static COLOUR: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)|\r"));
        self.make_room();
        let mut tests = Tests::default();
        for path in
            self.written_in(&self.path, 1, |it| it.extension().is_some_and(|it| it != "new"))
        {
            files::read(&text_of(&path)?, &mut tests).ok()?;
        }
        let is_named = |path: &Path| {
            let path = path.strip_prefix(tree).unwrap_or(path).as_os_str();
            !named.globs().is_empty() && named.contains(&RepoPath::from_bytes(path.as_bytes()))
        };
        for path in self.written_in(tree, usize::MAX, |it| {
            is_named(it) || it.extension().is_some_and(|it| it == "xml")
        }) {
            let text = text_of(&path).unwrap_or_default();
            if is_named(&path) || files::is_junit(&text) {
                files::read(&text, &mut tests).ok()?;
            }
        }
        let output = String::from_utf8_lossy(output);
        let output = COLOUR.replace_all(&output, "");
        [cargo::read, go::read, node::read, tap::read]
            .iter()
            .try_for_each(|read| read(&output, &mut tests))
            .ok()?;
        if tests.report.is_empty() {
            totals::read(&output, &mut tests);
        }
        Some(tests.report).filter(|report| !report.is_empty())
    }

    /// The plain files that the command has written. No link is followed, since it made those too.
    fn written_in(
        &self,
        folder: &Path,
        depth: usize,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let all = WalkDir::new(folder).follow_root_links(false).max_depth(depth).into_iter();
        let all =
            all.filter_entry(|it| !UNSEARCHED.iter().any(|name| it.file_name() == *name)).flatten();
        let is_new = |found: fs::Metadata| self.made <= (found.ctime(), found.ctime_nsec());
        let wanted = all.filter(|it| {
            it.file_type().is_file() && is_wanted(it.path()) && it.metadata().is_ok_and(is_new)
        });
        let mut paths: Vec<_> = wanted.map(walkdir::DirEntry::into_path).collect();
        paths.sort();
        paths
    }
}

/// Adds to `env` what asks each runner for a report, in the folder that the command sees at `folder`.
pub(super) fn ask_runners(env: &mut BTreeMap<String, OsString>, folder: &Path, is_repeat: bool) {
    let folder = folder.display();
    for (name, separator, value) in [
        ("PYTEST_ADDOPTS", " ", format!(r#""--junitxml={folder}/{PYTEST_REPORT}""#)),
        ("PYTHONPATH", ":", format!("{folder}/hooks")),
        ("NODE_OPTIONS", " ", format!(r#"--require "{folder}/hooks/runners.cjs""#)),
        // Go would answer a repeat from its cache.
        ("GOFLAGS", " ", format!("-test.v{}", if is_repeat { " -count=1" } else { "" })),
    ] {
        let all = env.entry(name.to_owned()).or_default();
        all.extend([if all.is_empty() { "" } else { separator }, &value].map(OsString::from));
    }
}

fn text_of(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|found| found.len() <= FILE_BYTES_MAX)?;
    Some(encoding_rs::UTF_8.decode(&fs::read(path).ok()?).0.into_owned())
}

fn pattern(text: &str) -> Regex {
    #[expect(clippy::expect_used, reason = "the patterns are constants, and tests use each")]
    Regex::new(text).expect("a valid pattern")
}

fn failure<'a>(lines: impl IntoIterator<Item = &'a str>) -> Ending {
    const LINES_MAX: usize = 20;
    Ending::Failed(Line::flatten(&lines.into_iter().take(LINES_MAX).collect::<Vec<_>>().join(" ")))
}

impl Tests {
    /// Adds a test under its suites. A name that has come before gets a number.
    fn add<'a>(&mut self, path: impl IntoIterator<Item = &'a str>, ending: Ending) {
        /// It leaves room in a line for the number.
        const CHARS_MAX: usize = 400;
        let name = path.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("::");
        let name = Line::flatten(&name.chars().take(CHARS_MAX).collect::<String>());
        let count = self.repeats.entry(name.clone()).or_default();
        *count += 1;
        let name = if *count == 1 { name } else { Line::flatten(&format!("{name} #{count}")) };
        self.report.insert(name, ending);
    }

    /// Adds tests of which a runner has said only how many passed, failed and were skipped.
    fn add_unnamed(&mut self, runner: &str, [passed, failed, skipped]: [usize; 3]) {
        const COUNT_MAX: usize = 1_000_000;
        let kinds = [
            (passed, "passed", Ending::Passed),
            (failed, "failed", failure([])),
            (skipped, "skipped", Ending::Skipped),
        ];
        for (count, word, ending) in kinds {
            for _ in 0..count.min(COUNT_MAX.saturating_sub(self.report.len())) {
                self.add([runner, &format!("(unnamed, {word})")], ending.clone());
            }
        }
    }
}

/// The number before `word` in a line of totals.
fn count_of(word: &str, line: &str) -> usize {
    let words: Vec<&str> = line.split(|it: char| !it.is_ascii_alphanumeric()).collect();
    words
        .array_windows()
        .find(|[_, it]| *it == word)
        .and_then(|[count, _]| count.parse().ok())
        .unwrap_or(0)
}
