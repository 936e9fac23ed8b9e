//! `lonca init`.

use std::io::IsTerminal;
use std::path::Path;

use lonca_core::policy::Profile;
use lonca_core::{Genesis, Name, Op, Policy};
use lonca_daemon::HumanSigner;
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{Challenged, GetChallenge, Hello};
use serde_json::json;

use super::check;
use crate::app::App;
use crate::args::Init;
use crate::cache::Cache;
use crate::checkout::{Checkout, imported_as};
use crate::failure::{Exit, Result};
use crate::git::git;
use crate::hardened;
use crate::humans::Humans;
use crate::project::Checks;

pub fn run(app: &mut App, Init { name, import, profile, checks, build, test }: Init) -> Result {
    app.refuse_in_workspace()?;
    let named = name.or(app.global.repo.clone());
    let checkout =
        match (Checkout::find(import.as_deref().unwrap_or(".".as_ref())), &import, &named) {
            (Ok(checkout), ..) => Some(checkout),
            (Err(_), None, Some(_)) => None,
            (Err(failure), ..) => {
                return Err(failure.hint(
                "run `lonca init` in a Git checkout or give one with --import; `lonca init NAME` \
                 elsewhere makes an empty repository",
            ));
            }
        };
    let root = checkout.as_ref().map(|checkout| checkout.root.as_path());
    let (branch, commit) = checkout.as_ref().map_or(Ok(("main".parse()?, None)), Checkout::head)?;
    let name = choose_name(app, named, root)?;
    let checks = choose_checks(app, root, checks, build, test)?;
    let (human, key) = founder(app, root)?;
    let human_key = key.public()?;

    let Challenged { challenge, daemon_key } =
        app.link.call(&GetChallenge { repo: name.clone(), create: true })?;
    let cache = Cache::open(&app.link.home, name.clone())?;
    let (trunk, mut pack) = match checkout.as_ref().zip(commit) {
        Some((checkout, commit)) => (commit, checkout.pack(commit, None)?),
        None => {
            let empty = cache.store.write_texts([])?;
            let commit =
                cache.store.write_commit(empty, None, "lonca", challenge.time_ms, "Start")?;
            (commit, Checkout { root: cache.path.clone() }.pack(commit, None)?)
        }
    };
    let files = checks.written_into(profile.files(), root)?;
    let policy = Policy::parse(&files)?;
    let genesis =
        Genesis { name: name.clone(), branch: branch.clone(), trunk, daemon_key, human_key, files };
    let op = Op::RepoInit(genesis);
    let progress = app.output.progress();
    // A spinner would draw over the question for a passphrase.
    if !key.may_ask() {
        progress.spin("importing");
    }
    let receipt = app.submit_with_pack(&Identity::Human { name: human, key }, &op, &mut pack)?;

    drop(progress);
    if let Some(checkout) = &checkout {
        cache.remember_checkout(&checkout.root)?;
        if let Err(failure) = checkout.attach(&name) {
            app.output
                .aside("note", format!("the checkout is not fully set up: {}", failure.cause));
        }
        if checkout.has_uncommitted_work() {
            app.output.aside(
                "note",
                "only commits were imported; uncommitted work stays in the checkout",
            );
        }
    }
    drop(cache);
    app.use_repo(name.clone());
    check::save_toolchains(app, policy.config())?;
    if let copied @ [_, ..] = policy.config().workspace.copy.globs() {
        let copied = copied.join(" ");
        app.output.aside("note", format!("each workspace gets your ignored {copied}, which agents can read and are never proposed; see `[workspace] copy`"));
    }
    let (is_green, checks) = try_checks(app, &checks);
    let greeting = app.link.call(&Hello { probe: false })?;
    let store = greeting.home.join(format!("repos/{name}.git")).display().to_string();
    let (mode, meaning) = hardened::mode(greeting.is_hardened);
    let id = receipt.hash;
    let done = format!(
        "created {name}\n  trunk:  {branch} at {trunk}\n  store:  {store}\n  id:     {id}\n  \
         policy: {profile}: {}\n  checks: {checks}\n  \
         mode:   {mode}: {meaning}\nnext: lonca run --task TEXT claude, or any other agent",
        gist(profile)
    );
    let more = json!({ "repo": name, "id": id, "branch": branch, "trunk": trunk, "store": store, "green": is_green });
    app.report(&op, &receipt, more, &done)
}

/// The checks that were given, or those that the project suggests if the user takes them.
fn choose_checks(
    app: &App,
    root: Option<&Path>,
    is_accepted: bool,
    build: Option<String>,
    test: Option<String>,
) -> Result<Checks> {
    let found = root.map(Checks::detect).unwrap_or_default();
    let is_given = build.is_some() || test.is_some();
    let offer =
        format!("This looks like a project for {}:\n{}", found.kinds.join(" and "), found.offer());
    let mut checks = if is_accepted {
        found
    } else if is_given || found.kinds.is_empty() {
        Checks::default()
    } else if !std::io::stdin().is_terminal() {
        app.output.aside(
            "note",
            format!(
                "{offer}`lonca policy edit` sets such checks, and `lonca init --checks` takes them"
            ),
        );
        Checks::default()
    } else if app
        .output
        .confirm(&format!("{offer}Must each change pass these before it lands?"), true)?
    {
        found
    } else {
        Checks::default()
    };
    checks.build = build.map_or(checks.build, |command| vec![command]);
    checks.test = test.map_or(checks.test, |command| vec![command]);
    Ok(checks)
}

/// Runs the checks once, so that a wrong command shows now and not on an agent's first change.
fn try_checks(app: &mut App, checks: &Checks) -> (Option<bool>, String) {
    let commands: Vec<String> = checks.commands().into_iter().map(|(_, command)| command).collect();
    if commands.is_empty() {
        return (None, "none, so changes land untested; `lonca policy edit` sets them".to_owned());
    }
    let (is_green, trouble) = match check::try_trunk(app) {
        Ok((is_green, runs)) => (is_green, check::describe(&runs, check::EXCERPT_LINES)),
        Err(failure) => (false, failure.cause + "\n"),
    };
    if !is_green {
        let advice = "Until they pass, only a change that fixes them lands. `lonca policy edit` changes \
                      the commands, and `lonca check` tries them again.";
        app.output.aside("warning", format!("the checks fail on trunk:\n{trouble}{advice}"));
    }
    (
        Some(is_green),
        format!("{} ({})", commands.join("; "), if is_green { "green" } else { "red" }),
    )
}

fn gist(profile: Profile) -> &'static str {
    match profile {
        Profile::Cooperative => "the changes of an unobserved session wait for you",
        Profile::Solo => "changes land by themselves unless there is a particular doubt",
        Profile::Hardened => "agents may do only what it lists",
    }
}

fn choose_name(app: &mut App, named: Option<Name>, checkout: Option<&Path>) -> Result<Name> {
    let taken = app.link.call(&Hello { probe: false })?.repos;
    let earlier = checkout.and_then(imported_as).filter(|name| taken.contains(name));
    let folder = checkout.and_then(Path::file_name).map(|name| name.to_string_lossy());
    let name =
        (named.or(earlier.clone())).or_else(|| as_name(folder?.trim_end_matches(".git"))).ok_or(
            Exit::Usage
                .because("the folder's name will not do for a repository's")
                .hint("`lonca init NAME`"),
        )?;
    if earlier.as_ref() == Some(&name) {
        return Err(Exit::Usage
            .because(format!("this checkout is already under the gate, as `{name}`"))
            .hint(
                "`lonca status` shows it, and `lonca policy edit` changes its checks and rules",
            ));
    }
    if taken.contains(&name) {
        return Err(Exit::Usage
            .because(format!("there is already a repository `{name}`"))
            .hint("choose another name: `lonca init NAME`"));
    }
    Ok(name)
}

/// The first human. One who has no key yet gets one, named after them.
fn founder(app: &App, checkout: Option<&Path>) -> Result<(Name, Box<dyn HumanSigner>)> {
    let humans = Humans::find()?;
    let known = humans.names();
    let new = match &app.global.signer {
        Some(name) => Some(name.clone()).filter(|name| !known.contains(name)),
        None if known.is_empty() => {
            let email = git(checkout.unwrap_or(".".as_ref()), &["config", "user.email"])
                .unwrap_or_default();
            let email = String::from_utf8_lossy(&email).into_owned();
            let guesses = [email.split('@').next().map(str::to_owned), std::env::var("USER").ok()];
            guesses.into_iter().flatten().chain(["owner".to_owned()]).find_map(|it| as_name(&it))
        }
        None => None,
    };
    if let Some(name) = new {
        let pair = humans.add(&name, None)?;
        app.output.aside("note", format!("made a key for {name}: {}", pair.private.display()));
    }
    let name = humans.choose(app.global.signer.as_ref())?;
    humans.key(&name, || None).map(|key| (name, key))
}

/// Any text as a name, with a dash for each run of what a name may not hold.
pub fn as_name(text: &str) -> Option<Name> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    joined.trim_start_matches(['.', '_', '-']).chars().take(64).collect::<String>().parse().ok()
}
