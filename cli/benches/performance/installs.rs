//! Ten workspaces of a project with installed dependencies. It needs npm and its registry.

use crate::rig::{Rig, disk_usage};
use crate::timing::{Figure, Target, compare, medians, state};

const FILES: usize = 300;
const MANIFEST: &str =
    r#"{ "devDependencies": { "eslint": "9", "jest": "29", "typescript": "5" } }"#;
/// It fails unless the workspace is ready.
const AGENT: &str = "lonca run test -s node_modules/jest/package.json";

pub fn run() {
    let rig = Rig::new(FILES);
    rig.write("shop/package.json", MANIFEST);
    rig.write("shop/.gitignore", "node_modules\n");
    rig.write(
        "lonca.toml",
        "workspace.setup = 'npm install --prefer-offline --no-audit --no-fund --no-save'",
    );
    let remote_helper =
        std::path::Path::new(env!("CARGO_BIN_EXE_git-remote-lonca")).parent().unwrap();
    for command in [
        "npm install --no-audit --no-fund",
        "git add .",
        "git commit -qm Dependencies",
        &format!(
            "git --exec-path={} push -q lonca",
            shlex::try_quote(remote_helper.to_str().unwrap()).unwrap()
        ),
        "lonca policy set --config ../lonca.toml",
    ] {
        rig.run("shop", command);
    }
    let settled = |folder: &str, line: &str| {
        rig.run("", "sync");
        rig.run(folder, line)
    };
    let disk = || Figure(disk_usage(&rig.path(".lonca/workspaces")) / 1e6, " MB");
    let (first, one) = (settled("shop", AGENT), disk());
    for _ in 2..10 {
        settled("shop", AGENT);
    }
    let mut ten = None;
    let [own, baseline] = medians(
        3,
        [
            &mut |_| {
                let time = settled("shop", AGENT);
                ten.get_or_insert_with(disk);
                time
            },
            &mut |round| {
                settled("shop", &format!("git worktree add -q ../w{round}"))
                    + rig.run(&format!("w{round}"), "npm ci --prefer-offline --no-audit --no-fund")
            },
        ],
    );
    compare("disk for ten ready workspaces", ten.unwrap(), (one, "one"), Target::AtMost(2.0));
    let baseline = (baseline, "`git worktree add` and a warm `npm ci`");
    compare("`lonca run` in the tenth to twelfth", own, baseline, Target::AtMost(1.0));
    state("the same in the first", first.into());
}
