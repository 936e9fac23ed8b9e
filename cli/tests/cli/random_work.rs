//! Real workspaces under random edits, Git commands, proposals, syncs, landings and kills.
//!
//! Every line that anybody writes is unique, so the checks compare sets of lines and predict nothing.
//! `LONCA_SEEDS=0..2000` chooses the seeds, and `--nocapture` shows what they did.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Mutex;

use fastrand::Rng;

use crate::shell::{Shell, WRITING_CALLS, has_program, killed_at};

const STEPS: usize = 24;
const FILES: [&str; 4] = ["a.txt", "b.txt", "dir/c.txt", "dir/d.txt"];
/// With these alone, an agent must never conflict with itself.
const HARMLESS: [&str; 2] = ["git add -A; git commit -qm work", "git restore ."];
const OTHERS: [&str; 13] = [
    "git switch -qc branch-$N",
    "git switch -q main",
    "git switch -q -",
    "git switch -qc branch-$N main",
    "git stash -qu",
    "git stash pop -q",
    "git reset -q --hard HEAD~",
    "git reset -q --soft HEAD~",
    "git reset -q HEAD~",
    "git add -A; git commit -q --amend -m amended",
    "git rebase -q main || git rebase --abort",
    "git merge -q --no-edit main || git merge --abort",
    "git reset -q --hard; git clean -qfd",
];

type Lines = BTreeSet<String>;

/// What the agent could see of its work when it proposed.
#[derive(Clone)]
struct Proposed {
    files: Lines,
    /// The lines that its own `git log -p` and `git diff` showed as removed.
    shown_removed: Lines,
    /// Those of them that it had not committed.
    just_removed: Lines,
}

struct Run {
    shell: Shell,
    random: Rng,
    is_alone: bool,
    /// Whether its changes wait until a step approves them.
    is_held: bool,
    written: usize,
    trunk: Lines,
    ever_on_trunk: Lines,
    waiting: Option<(u64, Proposed)>,
    last_proposal: u64,
    story: String,
    counts: BTreeMap<&'static str, usize>,
}

#[test]
fn no_edit_is_lost_and_trunk_loses_only_what_the_agent_removed() {
    if !has_program("strace") {
        return;
    }
    let seeds = std::env::var("LONCA_SEEDS").unwrap_or("0..12".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());
    let (totals, failed) = (Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            match std::panic::catch_unwind(|| Run::new(seed).play()) {
                Ok(counts) => counts.into_iter().for_each(|(what, count)| {
                    *totals.lock().unwrap().entry(what).or_insert(0) += count;
                }),
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
    let totals = totals.into_inner().unwrap();
    println!("{totals:#?}");
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
    assert!(totals["own landings"] > 0 && totals["kills"] > 0, "{totals:?}");
}

impl Run {
    fn new(seed: u64) -> Self {
        let (shell, mut random) = (Shell::in_checkout(), Rng::with_seed(seed));
        for (number, file) in FILES.iter().enumerate().take(3) {
            shell
                .write(file, (0..8).map(|it| format!("line-0-{number}{it}\n")).collect::<String>());
        }
        let (is_alone, is_held) = (seed.is_multiple_of(4), random.bool());
        // The gate's own guard is off, so that it hides no fault of the workspace's.
        shell.write(
            "../lonca.toml",
            "escalate.unobserved_sessions = false\ntake_backs.window_minutes = 0",
        );
        shell.quietly(&format!(
            "git add -A; git commit -qm Files; lonca init; lonca policy set --config ~/lonca.toml
            lonca session start --agent me --workspace ~/me {}
            {} lonca session start --agent other --workspace ~/other",
            if is_held { "--hold" } else { "" },
            if is_alone { ":" } else { "" },
        ));
        let mut it = Self {
            shell,
            random,
            is_alone,
            is_held,
            written: 0,
            trunk: Lines::new(),
            ever_on_trunk: Lines::new(),
            waiting: None,
            last_proposal: 0,
            story: format!("seed {seed}\n"),
            counts: BTreeMap::new(),
        };
        it.read_trunk();
        it
    }

    fn play(mut self) -> BTreeMap<&'static str, usize> {
        for _ in 0..STEPS {
            match self.random.usize(..20) {
                0..=6 => self.edit("me"),
                7..=10 => self.git(),
                11..=13 => self.propose(),
                14..=15 => self.sync(),
                16 if self.waiting.is_some() => self.land(),
                16 => self.settle(),
                _ if self.is_alone => self.land(),
                _ => self.other_lands(),
            }
        }
        self.land();
        self.counts
    }

    fn edit(&mut self, who: &str) {
        let name = FILES[self.random.usize(..FILES.len())];
        let path = format!("../{who}/{name}");
        let text = fs::read_to_string(self.shell.path(&path)).unwrap_or_default();
        let mut lines: Vec<String> = text.lines().map(|it| format!("{it}\n")).collect();
        self.written += 1;
        let (at, new) =
            (self.random.usize(..=lines.len()), format!("line-{who}-{}\n", self.written));
        let kind = self.random.usize(..12);
        // Markers are the business of `settle`.
        let end =
            at + usize::from(kind >= 6 && lines.get(at).is_some_and(|it| it.starts_with("line")));
        let removed: String = lines.splice(at..end, (kind < 9).then_some(new.clone())).collect();
        if kind == 11 {
            let _ = fs::remove_file(self.shell.path(&path));
            self.story += &format!("{who} removes {name}\n");
        } else {
            self.shell.write(&path, lines.concat());
            self.story +=
                &format!("{who} edits {name}:{at} -{removed:?} +{:?}\n", (kind < 9).then_some(new));
        }
    }

    fn git(&mut self) {
        let others = if self.is_alone { &[][..] } else { &OTHERS };
        let commands = [&HARMLESS, &HARMLESS[..1], others].concat();
        let command = commands[self.random.usize(..commands.len())];
        self.written += 1;
        self.run(&format!("N={}; {command}", self.written));
        self.count("Git commands");
    }

    /// Keeps both sides of every conflict.
    fn settle(&mut self) {
        let before = self.files();
        for file in FILES.map(|it| format!("../me/{it}")) {
            if let Ok(text) = fs::read_to_string(self.shell.path(&file)) {
                let lines = text.split_inclusive('\n').filter(|it| it.starts_with("line"));
                self.shell.write(&file, lines.collect::<String>());
            }
        }
        assert_eq!(self.files(), before);
        self.run("git add -A");
        self.command(&format!("lonca sync --keep {}", FILES.join(" --keep ")), false);
    }

    fn sync(&mut self) {
        if self.command("lonca sync", true).1.contains("conflict in") && self.random.bool() {
            self.count("conflicts");
            self.settle();
        }
    }

    fn propose(&mut self) {
        let show = "git log -p --no-merges --author=^me; git log -p --remerge-diff --committer=^me";
        let removed = |text: String| lines_in(text.lines().filter_map(|it| it.strip_prefix('-')));
        let (files, state) = (self.files(), "git rev-parse HEAD; git ls-files --stage");
        let diff = &removed(self.look("git diff --no-renames HEAD")) - &files;
        let shown_removed = &removed(self.look(&show.replace("-p", "-p --no-renames"))) | &diff;
        let (before, was_cut_short) = (self.look(state), self.is_cut_short());
        let (exit, _) = self.command("lonca propose -i work --auto --wait", true);

        let entry = self.shell.try_run("lonca log --op change.propose --actor me -n 1 --json").1;
        let entry: serde_json::Value = serde_json::from_str(&entry).unwrap_or_default();
        let (seq, outcome) =
            (entry["entry"]["seq"].as_u64(), &entry["entry"]["decision"]["outcome"]);
        let Some(seq) = seq.filter(|it| *it > self.last_proposal && outcome != "deny") else {
            let is_unchanged = exit == 137 || was_cut_short || self.look(state) == before;
            return self.check(is_unchanged, "a refused proposal changed HEAD or the index");
        };
        self.last_proposal = seq;
        let just_removed = if was_cut_short { Lines::new() } else { diff };
        self.waiting = Some((seq, Proposed { files, shown_removed, just_removed }));
        let is_clean = exit == 137 || self.look("git status --porcelain").is_empty();
        self.check(is_clean, "proposed work shows as uncommitted");
        if !self.is_held {
            self.land();
        }
    }

    fn land(&mut self) {
        let Some((seq, proposed)) = self.waiting.take() else { return };
        let (_, said) = self.run(&format!(
            "cd ~/shop; lonca approve {seq} >/dev/null; lonca change {seq} --wait | head -9"
        ));
        let (before, ever) = (self.trunk.clone(), self.ever_on_trunk.clone());
        self.read_trunk();
        if !said.contains("landed as") {
            return self
                .check(self.trunk == before && !self.is_alone, "a lone agent's change failed");
        }
        self.count("own landings");
        let unseen = &(&before - &self.trunk) - &proposed.shown_removed;
        self.check(unseen.is_empty(), &format!("trunk lost {unseen:?}, which Git did not show"));
        let missing = &(&proposed.files - &ever) - &self.trunk;
        self.check(missing.is_empty(), &format!("{missing:?} did not land"));
        let stayed = &proposed.just_removed & &self.trunk;
        self.check(stayed.is_empty(), &format!("{stayed:?} stayed on trunk"));
    }

    /// Where the agent's leases keep another agent out, a human makes the edit.
    fn other_lands(&mut self) {
        let by_agent = self.waiting.is_none() && self.random.bool();
        let (who, prepare, land) = match by_agent {
            true => (
                "other",
                // Or its change would wait for them to run out.
                "lonca -C ~/me lease release; lonca sync",
                "lonca propose -i other --auto --wait || git reset -q --hard",
            ),
            false => (
                "shop",
                "git pull -q --ff-only lonca",
                "git add -A; git commit -qm human; git push -q lonca",
            ),
        };
        self.run(&format!("cd ~/{who}; {prepare}"));
        self.edit(who);
        self.run(&format!("cd ~/{who}; {land}"));
        self.read_trunk();
        self.count("others' turns");
    }

    /// Runs a command of Lonca's, perhaps kills it, and checks that it has lost nothing.
    fn command(&mut self, command: &str, may_be_killed: bool) -> (i32, String) {
        let commits =
            "git rev-list --branches HEAD --glob=refs/lonca/landed; git stash list --format=%H";
        let (before, commits_before) = (self.files(), self.look(commits));
        let in_head = lines_in(self.look("git grep -h line HEAD").lines());
        let was_cut_short = self.is_cut_short();
        let command = match may_be_killed && self.random.usize(..4) == 0 {
            true => {
                let call = WRITING_CALLS[self.random.usize(..4)];
                killed_at(
                    call,
                    self.random.usize(1..=if call == "renameat2" { 2 } else { 7 }),
                    command,
                )
            }
            false => command.to_owned(),
        };
        let (exit, said) = self.run(&command);
        self.count(if exit == 137 { "kills" } else { "commands of Lonca's" });
        self.check([0, 1, 137].contains(&exit), "it failed");
        self.check(!(self.is_alone && said.contains("conflict")), "a lone agent has a conflict");

        let (after, trunk) = (self.files(), self.trunk_now());
        let lost = &(&before - &after) - &(&(&self.ever_on_trunk | &trunk) - &trunk);
        self.check(lost.is_empty(), &format!("{lost:?} are gone from the workspace"));
        let back = &(&after - &before) & &in_head;
        let may_be_back = exit == 137 || was_cut_short || said.contains("conflict in");
        self.check(back.is_empty() || may_be_back, &format!("{back:?} were deleted, and are back"));
        let commits_after = self.look(commits);
        for commit in commits_before.lines().filter(|it| !commits_after.contains(it)) {
            let subject = self.look(&format!("git log -1 --format='%cn: %s' {commit}"));
            let was_never_proposed = was_cut_short && subject == "lonca: work\n";
            self.check(
                subject == "lonca: Merge trunk\n" || was_never_proposed,
                &format!("the commit {commit} was dropped"),
            );
        }
        (exit, said)
    }

    fn is_cut_short(&self) -> bool {
        ["sync", "proposing"]
            .iter()
            .any(|it| self.shell.path(&format!("../me/.git/lonca-{it}.json")).exists())
    }

    fn files(&self) -> Lines {
        let texts = FILES.map(|it| fs::read_to_string(self.shell.path(&format!("../me/{it}"))));
        lines_in(texts.iter().flatten().flat_map(|text| text.lines()))
    }

    fn trunk_now(&self) -> Lines {
        let store = git2::Repository::open(self.shell.path("../.lonca/repos/shop.git")).unwrap();
        let blobs = FILES.iter().flat_map(|it| store.revparse_single(&format!("main:{it}")));
        let bytes: Vec<u8> =
            blobs.flat_map(|it| it.as_blob().unwrap().content().to_vec()).collect();
        lines_in(String::from_utf8(bytes).unwrap().lines())
    }

    fn read_trunk(&mut self) {
        self.trunk = self.trunk_now();
        self.ever_on_trunk.extend(self.trunk.clone());
    }

    fn look(&self, script: &str) -> String {
        self.shell.try_run(&format!("cd ~/me; export GIT_OPTIONAL_LOCKS=0; {script}")).1
    }

    fn run(&mut self, script: &str) -> (i32, String) {
        let (exit, said) = self.shell.try_run(&format!("cd ~/me; {script}"));
        self.story += &format!("$ {script}\n{said}[{exit}]\n");
        (exit, said)
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    #[track_caller]
    fn check(&self, holds: bool, fault: &str) {
        assert!(holds, "{}FAULT: {fault}", self.story);
    }
}

fn lines_in<'a>(lines: impl Iterator<Item = &'a str>) -> Lines {
    lines.filter(|it| it.starts_with("line")).map(str::to_owned).collect()
}
