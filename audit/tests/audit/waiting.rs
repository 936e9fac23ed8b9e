//! How many real commits would wait for a human, going by their files alone. `--nocapture` shows each.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use lonca_core::policy::{PolicyFiles, Profile};
use lonca_core::{Format, Policy};
use lonca_store::{Engine, Store, StoreError};

const COMMITS_PER_PROJECT: usize = 100;

/// The reasons that a commit gives, or `None` if it is on a critical path.
fn reasons(
    store: &Store,
    policy: &Policy,
    commit: &str,
) -> Result<Option<Vec<String>>, StoreError> {
    let commit = commit.parse().unwrap();
    let [old, new] = [store.tree_before(commit)?.unwrap(), store.tree_of(commit)?];
    let delta = store.delta_with(Engine::V2, old, new)?;
    let concerns = store.concerns(policy, [old, new], &delta)?;
    let lists = [&policy.config().paths.critical, &policy.config_v2().tests.settings];
    if delta.paths().any(|path| lists.iter().any(|it| it.guards(path))) || delta.files.is_empty() {
        return Ok(None);
    }
    let symbols = [
        ("test_deleted", &delta.tests_deleted),
        ("test_skipped", &delta.tests_skipped),
        ("test_weakened", &concerns.tests_weakened),
        ("test_weakened", &concerns.support_weakened),
    ];
    let reasons =
        symbols.into_iter().filter_map(|(code, all)| Some(format!("{code}:{}", all.first()?)));
    Ok(Some(
        reasons.chain(concerns.secrets.iter().map(|it| format!("secret_added:{it}"))).collect(),
    ))
}

#[test]
#[ignore = "needs copies of five projects; `cli/tests/real released` gets them"]
fn most_real_commits_give_no_reason_to_wait() {
    let tools = std::env::var("LONCA_TEST_TOOLS").unwrap();
    let files: PolicyFiles = Profile::default().files_for(Format::V2);
    let (policy, mut free) = (Policy::parse(&files).unwrap(), BTreeMap::<&str, usize>::new());
    for line in include_str!("projects.txt").lines() {
        let (project, tip) = line.split_once(' ').unwrap();
        let path = Path::new(&tools).join(project);
        let mut git = Command::new("git");
        git.arg("-C").arg(&path).args(["rev-list", "--no-merges", "--min-parents=1", tip]);
        let commits = String::from_utf8(git.output().unwrap().stdout).unwrap();
        let store = Store::open_read_only(&path).unwrap();
        // A copy of the project may lack its largest files.
        let judged =
            commits.lines().filter_map(|it| Some((it, reasons(&store, &policy, it).ok()??)));
        for (commit, reasons) in judged.take(COMMITS_PER_PROJECT) {
            match reasons.is_empty() {
                true => *free.entry(project).or_default() += 1,
                false => println!("waits: {project} {} {}", &commit[..10], reasons.join(" ")),
            }
        }
    }
    println!("of {COMMITS_PER_PROJECT} commits each, these give no reason to wait: {free:?}");
    assert!(free.values().sum::<usize>() * 100 >= 80 * COMMITS_PER_PROJECT * free.len());
}
