//! Writes the logs by which a format is frozen: one for each scenario of the corpus, and one for
//! each language with all of the engine's cases.
//!
//! `cargo run --example freeze spec/logs/format-N`

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;

use lonca_scenarios::{Act, Edit, Scenario, Step};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Texts = BTreeMap<String, String>;

const STEPS: &str = r#"
agents = ["bot"]
step = [{ who = "daemon", op = "change.integrate" }, { who = "ayse", op = "cap.revoke", session = "bot" }]"#;

fn main() -> Result<()> {
    let target = std::path::absolute(std::env::args().nth(1).ok_or("into which folder?")?)?;
    // A frozen log is never made again.
    fs::create_dir(&target)?;
    let mut scenarios = BTreeMap::new();
    for (name, text) in read("corpus")? {
        scenarios.insert(name.replace(".toml", ""), Scenario::parse(&text)?);
    }
    for (name, text) in read("../core/symbols/tests/symbols/cases")? {
        let name = name.trim_end_matches(".txt");
        scenarios.insert(name.replace('.', "-"), from_cases(name, &text)?);
    }

    let mut heads = String::new();
    for (name, scenario) in scenarios {
        let mut world = scenario.set_up()?;
        for step in &scenario.steps {
            world.perform(step)?;
        }
        world.audit()?;
        let mut git = Command::new("git");
        git.arg("-C").arg(world.store_path()).args(["bundle", "create", "--quiet"]);
        if !git.arg(target.join(format!("{name}.bundle"))).arg("--all").status()?.success() {
            return Err(format!("git cannot bundle {name}").into());
        }
        heads += &format!("{} {name}\n", world.state()?.head());
    }
    Ok(fs::write(target.join("heads.txt"), heads)?)
}

fn read(folder: &str) -> Result<Texts> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))?;
    let named = |file: fs::DirEntry| {
        Ok((file.file_name().to_string_lossy().into_owned(), fs::read_to_string(file.path())?))
    };
    files.map(|file| named(file?)).collect()
}

/// Each case becomes a file. One side of all lands, then the other where it merges, then the rest.
fn from_cases(name: &str, cases: &str) -> Result<Scenario> {
    let [mut base, mut ours, mut merging, mut conflicting] = [const { Texts::new() }; 4];
    let mut old = "";
    let cases = format!("\n{cases}");
    for (number, case) in cases.split("\n=== ").skip(1).enumerate() {
        let sections = case.split("\n--- ").skip(1).filter_map(|it| it.split_once('\n'));
        let sections: BTreeMap<&str, &str> = sections.collect();
        // Only in a folder of tests does a helper count as test code.
        let folder = if name.starts_with("demands") { "tests" } else { "src" };
        let path = format!("{folder}/{number}/{}", sections.get("path").unwrap_or(&name).trim());
        old = sections.get("old").unwrap_or(&old);
        for (header, text) in sections {
            let (side, text) = match header {
                "base" | "old" => (&mut base, text.to_owned()),
                "ours" | "new" => (&mut ours, text.to_owned()),
                "theirs" if case.contains("\n--- merged") => (&mut merging, text.to_owned()),
                "theirs" => (&mut conflicting, text.to_owned()),
                "edits" => {
                    base.insert(path.clone(), format!("{old}\n"));
                    (&mut ours, text.lines().fold(old.to_owned(), edited))
                }
                _ => continue,
            };
            side.insert(path.clone(), format!("{text}\n"));
        }
    }
    let mut scenario = Scenario::parse(STEPS)?;
    let land = scenario.steps.remove(0);
    let propose = |who: &str, write| {
        let edit = Edit { write, from_start: true, ..Edit::default() };
        Ok::<_, Box<dyn Error>>(Step::new(who.parse()?, Act::ChangePropose(edit.into())))
    };
    // The engine looks for more in an agent's change.
    scenario.steps.insert(0, propose("bot", ours.clone())?);
    for write in [ours, merging, conflicting].into_iter().filter(|it| !it.is_empty()) {
        scenario.steps.extend([propose("ayse", write)?, land.clone()]);
    }
    let policy = Some("permit(principal, action, resource);".to_owned());
    Ok(Scenario { files: base, config: Some(String::new()), policy, ..scenario })
}

/// `text` after one line `OLD =>> NEW` of a case's edits.
fn edited(text: String, edit: &str) -> String {
    let edit = edit.replace("\\n", "\n");
    let Some((old, new)) = edit.split_once(" =>>") else { return text };
    text.replace(old, new.strip_prefix(' ').unwrap_or(new))
}
