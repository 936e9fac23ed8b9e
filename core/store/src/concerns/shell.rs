//! Shell scripts and recipes, read only as far as it takes to see what they start.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

/// Words that come before the program which a command really runs.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "exec", "env", "time", "timeout",
    "nice", "nohup", "command", "xvfb-run", "uv", "poetry", "pipenv", "pdm", "hatch", "bundle", "npx",
    "bunx", "cross-env", "dotenv", "c8", "nyc", "run",
];

pub(super) fn pattern(text: &str) -> Regex {
    #[expect(clippy::expect_used, reason = "the patterns are constants, and tests use each")]
    Regex::new(text).expect("a valid pattern")
}

/// Each simple command of a script, from its program on.
pub(super) fn commands(script: &str) -> Vec<Vec<String>> {
    // A folder that a script works out is taken to be one of those that it could be in.
    static COMPUTED_FOLDER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:\$\([^)]*\)|\$\{[^}]*\}|\$[0-9A-Za-z_]+)("?)/"#));
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\(([0-9A-Z_]+)\)"));
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"[;|&()`]+"));

    let script = script.replace("\r\n", "\n").replace("\\\n", " ");
    let script = COMPUTED_FOLDER.replace_all(&script, ".$1/");
    let script = VARIABLE.replace_all(&script, "$$$1");
    let mut commands = Vec::new();
    for line in SEPARATOR.replace_all(&script, " ; ").lines() {
        let words = shlex::split(line)
            .unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        let is_prefix = |word: &&String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|it: char| it == '-' || it.is_ascii_digit())
        };
        let own = words.split(|word| word == ";");
        commands.extend(own.map(|it| it.iter().skip_while(is_prefix).cloned().collect::<Vec<_>>()));
    }
    commands
}

/// The recipes that make or just runs for `targets`, or for its first if none is given.
pub(super) fn recipes(file: &str, targets: &[&str]) -> String {
    let (file, mut rules) = (file.replace("\r\n", "\n").replace("\\\n", " "), Vec::new());
    for line in file.lines() {
        if let Some((_, _, recipe)) = rules.last_mut().filter(|_| line.starts_with(['\t', ' '])) {
            *recipe = format!("{recipe}\n{}", line.trim().trim_start_matches(['@', '-', '+']));
        } else if let Some((names, rest)) =
            line.split_once(':').filter(|(_, it)| !it.starts_with('='))
            && !line.starts_with(['#', '.'])
        {
            let (needs, recipe) = rest.split_once(';').unwrap_or((rest, ""));
            rules.push((names.trim_start_matches('@'), needs, recipe.to_owned()));
        }
    }
    let first = rules.iter().take(usize::from(targets.is_empty()));
    let mut unread: Vec<&str> =
        first.flat_map(|it| it.0.split_whitespace()).chain(targets.iter().copied()).collect();
    let (mut read, mut script) = (BTreeSet::new(), String::new());
    while let Some(target) = unread.pop() {
        if read.insert(target) {
            for (_, needs, recipe) in
                rules.iter().filter(|it| it.0.split_whitespace().any(|it| it == target))
            {
                unread.extend(needs.split_whitespace());
                script += &format!("{recipe}\n");
            }
        }
    }
    script
}
