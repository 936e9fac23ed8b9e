//! Putting a checkout under the gate.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use lonca_core::policy::Profile;
use lonca_core::{Format, Genesis, Name, Op, Policy};
use lonca_daemon::HumanSigner;
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{Challenged, GetChallenge, Hello};
use lonca_daemon::sandbox::Toolchains;

use super::check;
use super::exchange::large_files;
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::client::cache::Cache;
use crate::client::human_keys::HumanKeys;
use crate::client::repo::Decided;
use crate::git::checkout::{Checkout, imported_as};
use crate::git::git;
use crate::view;
use crate::view::init::Created;
use crate::workspace::projects::{self, Checks};

pub struct InitOptions {
    pub name: Option<Name>,
    pub import: Option<PathBuf>,
    pub profile: Profile,
    /// Use the checks that the project's files suggest, without asking.
    pub checks: bool,
    pub build: Option<String>,
    pub test: Option<String>,
    pub without_sandbox: bool,
}

pub fn run(context: &mut Context, options: InitOptions) -> Result<Created> {
    let InitOptions { name, import, profile, checks, build, test, without_sandbox } = options;
    context.refuse_in_workspace()?;
    let named = name.or(context.selection.repo.clone());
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
    let name = choose_name(context, named, root)?;
    let checks = choose_checks(context, root, checks, build, test)?;
    let (human, key) = first_human(context, root)?;
    let human_key = key.public()?;

    let Challenged { challenge, daemon_key } =
        context.client.call(&GetChallenge { repo: name.clone(), create: true })?;
    let cache = Cache::open(context.home(), name.clone())?;
    let (trunk, mut pack) = match checkout.as_ref().zip(commit) {
        Some((checkout, commit)) => (commit, checkout.pack(commit, None)?),
        None => {
            let empty = cache.store.write_texts([])?;
            let commit =
                cache.store.write_commit(empty, None, "lonca", challenge.time_ms, "Start")?;
            (commit, Checkout { root: cache.path.clone() }.pack(commit, None)?)
        }
    };
    let files = checks.written_into(profile.files_for(Format::LATEST), root)?;
    let policy = Policy::parse(&files)?;
    let genesis =
        Genesis { name: name.clone(), branch: branch.clone(), trunk, daemon_key, human_key, files };
    let op = Op::RepoInit(genesis);
    let progress = context.reporter.progress();
    // A spinner would draw over the question for a passphrase.
    if !key.may_ask() {
        progress.spin("importing");
    }
    let receipt =
        context.submit_with_pack(&Identity::Human { name: human, key }, &op, &mut pack)?;

    drop(progress);
    if let Some(checkout) = &checkout {
        cache.remember_checkout(&checkout.root)?;
        if let Err(failure) = checkout.attach(&name) {
            context
                .reporter
                .notice("note", format!("the checkout is not fully set up: {}", failure.cause));
        }
        for filter in checkout.filters(trunk).iter().filter(|name| *name != "lfs") {
            let note = format!(
                "workspaces run no filter but Git LFS, so agents see the files with `filter={filter}` as Git \
                 stores them, and cannot change them"
            );
            context.reporter.notice("note", note);
        }
        if checkout.has_uncommitted_work() {
            context.reporter.notice(
                "note",
                "only commits were imported; uncommitted work stays in the checkout",
            );
        }
    }
    drop(cache);
    context.client.use_repo(name.clone())?;
    if let Some(checkout) = &checkout {
        large_files::keep(&mut context.client, checkout, trunk, None)?;
    }
    let toolchains = check::set_up(context, &policy, without_sandbox)?;
    if let copied @ [_, ..] = policy.config().workspace.copy.globs() {
        let copied = copied.join(" ");
        let note = format!(
            "each workspace gets your ignored {copied}, which agents can read and are never \
             proposed; see `[workspace] copy`"
        );
        context.reporter.notice("note", note);
    }
    let checks: Vec<String> = policy.checks().iter().map(|(_, it)| it.to_string()).collect();
    let is_green = (!checks.is_empty()).then(|| try_checks(context, &policy, &toolchains));
    let greeting = context.client.call(&Hello { probe: false })?;

    Ok(Created {
        decided: Decided { op, receipt },
        name,
        branch,
        trunk,
        profile,
        checks,
        is_green,
        greeting,
    })
}

/// The checks that were given, or those that the project suggests if the user takes them.
fn choose_checks(
    context: &Context,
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
        context.reporter.notice(
            "note",
            format!(
                "{offer}`lonca policy edit` sets such checks, and `lonca init --checks` takes them"
            ),
        );
        Checks::default()
    } else if context
        .reporter
        .confirm(&format!("{offer}Must each change pass these before it lands?"), true)?
    {
        found
    } else {
        Checks::default()
    };
    checks.build = build.map_or(checks.build, |command| vec![command]);
    checks.test = test.map_or(checks.test, |command| vec![command]);
    let env_files = root.map(projects::env_files).unwrap_or_default();
    if !env_files.is_empty() && !checks.commands().is_empty() {
        checks.copy = offer_env_files(context, env_files, is_accepted)?;
    }
    Ok(checks)
}

/// They may hold secrets, so no flag takes this offer.
fn offer_env_files(context: &Context, files: Vec<String>, never_asks: bool) -> Result<Vec<String>> {
    let (names, risk) = (listed(&files), "A check's output is stored, and `lonca push` sends it");
    if never_asks || !std::io::stdin().is_terminal() {
        let note = format!(
            "checks do not get your ignored {names}; `[verification] copy = {files:?}` gives it to \
             them. {risk}"
        );
        context.reporter.notice("note", note);
        return Ok(Vec::new());
    }
    let question = format!("Do the tests need your ignored {names}? {risk}.\nGive it to checks?");
    Ok(if context.reporter.confirm(&question, false)? { files } else { Vec::new() })
}

/// Runs the checks once, so that a wrong command shows now and not on an agent's first change.
fn try_checks(context: &mut Context, policy: &Policy, toolchains: &Toolchains) -> bool {
    let (is_green, trouble) = match check::try_trunk(context, policy, toolchains) {
        Ok(checked) => (checked.is_green(), checked.describe(view::check::EXCERPT_LINES)),
        Err(failure) => (false, failure.cause + "\n"),
    };
    if !is_green {
        let advice = "Until they pass, only a change that fixes them lands. `lonca policy edit` changes \
                      the commands, and `lonca check` tries them again.";
        context.reporter.notice("warning", format!("the checks fail on trunk:\n{trouble}{advice}"));
    }
    is_green
}

fn choose_name(
    context: &mut Context,
    named: Option<Name>,
    checkout: Option<&Path>,
) -> Result<Name> {
    let taken = context.client.names()?;
    context.client.connection.use_server(None);
    let earlier = checkout.and_then(imported_as).filter(|name| taken.contains(name));
    let folder = checkout.and_then(Path::file_name).map(|name| name.to_string_lossy());
    let name =
        (named.or(earlier.clone())).or_else(|| as_name(folder?.trim_end_matches(".git"))).ok_or(
            Exit::Usage
                .because("the folder's name is not a valid repository name")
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
fn first_human(context: &Context, checkout: Option<&Path>) -> Result<(Name, Box<dyn HumanSigner>)> {
    let humans = HumanKeys::find()?;
    let known = humans.names();
    let new = match &context.selection.signer {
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
        context
            .reporter
            .notice("note", format!("made a key for {name}: {}", pair.private.display()));
    }
    let name = humans.choose(context.selection.signer.as_ref())?;
    humans.key(&name, || None).map(|key| (name, key))
}

/// Any text as a name, with a dash for each run of what a name may not hold.
pub fn as_name(text: &str) -> Option<Name> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    joined.trim_start_matches(['.', '_', '-']).chars().take(64).collect::<String>().parse().ok()
}
