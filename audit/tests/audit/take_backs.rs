//! Engine 2's fact `takes_back`, over the histories of real projects. `--nocapture` shows the counts.

use std::path::Path;
use std::process::Command;

use lonca_core::ObjectId;
use lonca_store::Store;

const COMMITS_PER_PROJECT: usize = 400;
/// Each commit is compared with so many before it, as if all had landed in one night.
const EARLIER: usize = 20;

#[test]
#[ignore = "needs copies of five projects; `cli/tests/real released` gets them"]
fn reverts_are_found_and_few_other_commits_would_wait() {
    let tools = std::env::var("LONCA_TEST_TOOLS").unwrap();
    let (mut commits, mut waiting, mut reverts, mut found) = (0, 0, 0, 0);
    for line in include_str!("projects.txt").lines() {
        let (project, tip) = line.split_once(' ').unwrap();
        let path = Path::new(&tools).join(project);
        let log = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.arg("-C").arg(&path).args(["log", "--min-parents=1", tip]).args(arguments);
            String::from_utf8_lossy(&git.output().unwrap().stdout).into_owned()
        };
        let store = Store::open_read_only(&path).unwrap();
        let trees = |commit: &str| {
            let commit: ObjectId = commit.parse().ok()?;
            Some((store.tree_before(commit).ok()??, store.tree_of(commit).ok()?))
        };
        let takes_back = |later: &str, earlier: &[&str]| {
            let (old, new) = trees(later).unwrap();
            // A copy of the project may lack its largest files.
            let Ok(mut later) = store.later_change(old, new) else { return false };
            let mut earlier = earlier.iter().filter_map(|it| trees(it));
            earlier.any(|(old, new)| store.takes_back(&mut later, old, new).unwrap_or(false))
        };

        let history = log(&["--first-parent", "--format=%H %ae"]);
        let history: Vec<_> = history.lines().filter_map(|it| it.split_once(' ')).collect();
        for window in history.windows(1 + EARLIER).take(COMMITS_PER_PROJECT) {
            let (commit, author) = window[0];
            let others: Vec<_> = window.iter().filter(|it| it.1 != author).map(|it| it.0).collect();
            commits += 1;
            if takes_back(commit, &others) {
                println!("waits: {project} {commit}");
                waiting += 1;
            }
        }
        for message in log(&["--no-merges", "-z", "--format=%H %B"]).split_terminator('\0') {
            // A squashed commit may quote a revert of something that never landed.
            let is_revert = message[41..].starts_with("Revert");
            let reverted = message.split_once("This reverts commit ").and_then(|it| it.1.get(..40));
            if let Some(reverted) = reverted.filter(|it| is_revert && trees(it).is_some()) {
                reverts += 1;
                match takes_back(&message[..40], &[reverted]) {
                    true => found += 1,
                    false => println!("missed: {project} {}", &message[..40]),
                }
            }
        }
    }
    println!(
        "{found} of {reverts} reverts were found, and {waiting} of {commits} commits would wait"
    );
    assert!(found * 10 >= reverts * 9 && waiting * 10 <= commits);
}
