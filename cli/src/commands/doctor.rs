//! `lonca doctor`.

use std::path::Path;

use lonca_core::Name;
use lonca_core::policy::Config;
use lonca_daemon::protocol::{Greeting, Hello};
use lonca_daemon::sandbox::{self, Admission, Toolchains};
use serde::Serialize;
use serde_json::json;

use super::backup;
use crate::agent::harness::{self, Invocation};
use crate::agent::needs::Needs;
use crate::agent::sandbox::provide;
use crate::app::App;
use crate::checkout::Checkout;
use crate::failure::{AtPath, Exit, Result};
use crate::hardened;
use crate::humans::Humans;
use crate::output::{listed, quoted};
use crate::preferences::Preferences;
use crate::program::{find_program, output_of};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// It works, with less protection than it could have.
    Warning,
    Failure,
}

#[derive(Serialize)]
struct Finding {
    topic: String,
    level: Level,
    text: String,
    remedy: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, topic: &str, level: Level, text: impl ToString, remedy: &str) {
        let remedy = (level != Level::Ok).then(|| remedy.to_owned());
        self.0.push(Finding { topic: topic.to_owned(), level, text: text.to_string(), remedy });
    }
}

pub fn run(app: &mut App) -> Result {
    app.refuse_in_workspace()?;
    let mut found = Findings::default();
    match app.link.call(&Hello { probe: true }) {
        Ok(greeting) => {
            daemon(&greeting, &mut found);
            for repo in &greeting.repos {
                if let Err(failure) = repository(app, repo, &mut found) {
                    let remedy = "`lonca restore FILE` brings a backup in";
                    found.add(repo.as_str(), Level::Failure, failure.cause, remedy);
                }
            }
        }
        Err(failure) => {
            let remedy = failure.hint.unwrap_or("`lonca daemon` runs it in view".to_owned());
            found.add("daemon", Level::Failure, failure.cause, &remedy);
        }
    }
    harnesses(app, &mut found);
    if let Err(failure) = Preferences::load() {
        found.add("settings", Level::Failure, failure.cause.trim_end(), "correct that line");
    }

    let mut text = String::new();
    for Finding { topic, level, text: what, remedy } in &found.0 {
        text += &format!("{:<8} {topic}: {what}\n", json!(level).as_str().unwrap_or_default());
        text.extend(remedy.iter().map(|remedy| format!("         to mend it: {remedy}\n")));
    }
    let has_failed = found.0.iter().any(|it| it.level == Level::Failure);
    app.output.result(json!({ "ok": !has_failed, "findings": found.0 }), text)?;
    Ok(if has_failed { Exit::Denied } else { Exit::Done })
}

fn daemon(Greeting { version, pid, is_hardened, no_sandbox, .. }: &Greeting, found: &mut Findings) {
    found.add("daemon", Level::Ok, format!("version {version}, process {pid}"), "");
    let (name, meaning) = hardened::mode(*is_hardened);
    let level = if *is_hardened { Level::Ok } else { Level::Warning };
    let remedy = "start agents with `lonca run`, or harden it with `sudo lonca daemon install`";
    found.add("mode", level, format!("{name}: {meaning}"), remedy);
    let for_agents = sandbox::probe().err().map(|cause| cause.to_string());
    for (whose, cause) in [("checks", no_sandbox), ("agents", &for_agents)] {
        match cause {
            None => found.add("sandbox", Level::Ok, format!("bubblewrap works for {whose}"), ""),
            Some(cause) => {
                found.add("sandbox", Level::Failure, format!("{whose} have none"), cause)
            }
        }
    }
}

/// Each harness on the `PATH`, as `lonca run` would start it from here.
fn harnesses(app: &mut App, found: &mut Findings) {
    let config = app.config().unwrap_or_default();
    let checkout = Checkout::find(".".as_ref()).ok().map(|checkout| checkout.root);
    let toolchains = Toolchains::detect(&app.link.home, checkout.clone()).under(&config.sandbox);
    let invocation =
        Invocation { checkout: checkout.as_deref(), workspace: "/".as_ref(), arguments: &[] };
    for harness in harness::ALL {
        let (name, tried) = (harness.name, harness.tried_version);
        let Ok(program) = find_program(name) else { continue };
        match version_of(&program) {
            Some(version) if version == tried => {
                found.add(
                    name,
                    Level::Ok,
                    format!("version {version}, which Lonca was tried with"),
                    "",
                );
            }
            version => {
                let version = version.unwrap_or("unknown".to_owned());
                let text = format!(
                    "version {version}, which was not tried; a tool or host that is new in it taints"
                );
                found.add(
                    name,
                    Level::Warning,
                    text,
                    &format!("if that happens, trust the source or install {tried}"),
                );
            }
        }
        match harness.needs(&invocation) {
            Ok(needs) => {
                let files = provide::user_files(&toolchains, &program, &needs);
                harness_needs(name, &needs, &config, found);
                for (what, remedy) in &files.left_out {
                    found.add(name, Level::Warning, format!("left out: {what}"), remedy);
                }
            }
            Err(failure) => {
                found.add(name, Level::Failure, failure.cause, &failure.hint.unwrap_or_default())
            }
        }
    }
}

/// The first word of `--version` that starts with a digit.
fn version_of(program: &Path) -> Option<String> {
    let printed = output_of(program, &["--version"])?;
    let words = printed.split_whitespace().map(|word| word.trim_matches(['v', '.', ',']));
    words
        .into_iter()
        .find(|word| word.starts_with(|it: char| it.is_ascii_digit()))
        .map(str::to_owned)
}

fn harness_needs(name: &str, needs: &Needs, config: &Config, found: &mut Findings) {
    let hosts = listed(needs.endpoints.iter().map(|endpoint| &endpoint.host));
    match &needs.signed_in {
        Some(how) => {
            found.add(name, Level::Ok, format!("signed in through {how}; it may reach {hosts}"), "")
        }
        None => found.add(
            name,
            Level::Warning,
            "not signed in",
            &format!("run `{name}` once outside Lonca, and sign in"),
        ),
    }
    let is_untrusted =
        |source: &String| !config.taint.trusted.iter().any(|it| it.as_str() == source);
    let mut is_clean = true;
    for (server, host) in &needs.mcp_servers {
        let host =
            host.as_ref().filter(|it| Admission::by(&config.sandbox.hosts, it, 443).is_none());
        let at_start = host.map(|host| (format!("web:{host}"), "as soon as it connects"));
        let on_use = (format!("mcp:{server}"), "when one of its tools is called");
        for (source, when) in at_start.into_iter().chain([on_use]).filter(|it| is_untrusted(&it.0))
        {
            let remedy = format!("if it is safe, `lonca policy trust {}`", quoted(source));
            found.add(
                name,
                Level::Warning,
                format!("the MCP server {server} taints a session {when}"),
                &remedy,
            );
            is_clean = false;
        }
    }
    if is_clean {
        found.add(
            name,
            Level::Ok,
            "nothing in its set-up taints; a web tool or an unlisted host does",
            "",
        );
    }
}

fn repository(app: &mut App, repo: &Name, found: &mut Findings) -> Result<()> {
    app.use_repo(repo.clone());
    let (topic, status, humans) = (repo.as_str(), app.status()?, Humans::find()?);
    if let Some(why) = &status.frozen {
        let remedy =
            format!("see `lonca log --repo {repo} -n 5`, then `lonca unfreeze --repo {repo}`");
        found.add(topic, Level::Failure, format!("frozen: {why}"), &remedy);
    }
    if !status.has_key {
        let remedy = format!("put the key back, or run `lonca daemon recover --repo {repo}`");
        found.add(topic, Level::Failure, "the daemon lacks the key that signs the log", &remedy);
    }

    if status.queue.red_trunk.is_some() {
        let remedy = format!("`lonca check --repo {repo}` shows what fails");
        found.add(topic, Level::Warning, "trunk is red, so only a fix lands", &remedy);
    }

    let mut can_sign = false;
    for (name, enrolled) in &status.humans {
        let key = humans.key(name, || Some(enrolled.clone())).ok();
        let Some(key) = key.filter(|key| key.public().as_ref() == Ok(enrolled)) else { continue };
        can_sign = true;
        let remedy =
            "`lonca human rotate --key FILE` changes to a FIDO key; then set `require_presence`";
        let (level, how) = match enrolled.is_on_security_key() {
            true if app.config()?.approvals.require_presence => (Level::Ok, "no agent could sign"),
            true => (
                Level::Warning,
                "if its security key needs no touch, an agent outside `lonca run` could sign",
            ),
            false if key.may_ask() => (
                Level::Warning,
                "while the key is in ssh-agent or has no passphrase, an agent outside `lonca run` could sign",
            ),
            false => (Level::Warning, "an agent outside `lonca run` could sign"),
        };
        found.add(topic, level, format!("{how} as {name}"), remedy);
    }
    if !can_sign {
        let remedy = "`lonca human recover`, or have a human run `lonca human enroll`";
        found.add(topic, Level::Failure, "no key of yours is enrolled", remedy);
    }

    let report = if app.link.is_hardened() {
        let folder = tempfile::tempdir().at(&std::env::temp_dir())?;
        backup::write(app, &folder.path().join("bundle"))?;
        backup::audit(&app.output, backup::unbundle(&folder.path().join("bundle"))?.path())?
    } else {
        backup::audit(&app.output, &app.link.home.store(repo))?
    };
    if report.findings.is_empty() {
        found.add(
            topic,
            Level::Ok,
            format!("its log audits, up to entry {}", report.operations.saturating_sub(1)),
            "",
        );
    } else {
        let remedy = "`lonca unfreeze` puts refs back; for anything else, `lonca restore` a backup";
        found.add(topic, Level::Failure, listed(&report.findings), remedy);
    }
    Ok(())
}
