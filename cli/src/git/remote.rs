//! A Git remote, reached from one of Lonca's own repositories with the checkout's credentials.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use lonca_core::{Line, Name, ObjectId};
use lonca_daemon::Home;

use crate::base::failure::{Exit, Result};
use crate::git;
use crate::git::checkout::Checkout;

/// The settings that say how to reach a remote and sign in there.
const ACCESS_SETTINGS: &str =
    r"^(credential\.|http\.|ssh\.|protocol\.|core\.(sshcommand|askpass|gitproxy)$)";

pub struct Remote {
    /// What the checkout calls it.
    pub name: Option<String>,
    /// Its branch that goes with trunk.
    pub branch: String,
    url: String,
    push_url: String,
    settings: Vec<(String, String)>,
}

/// The client's copy of all of a store, from which the log is pushed. No sandbox sees it.
pub fn mirror_path(home: &Home, repo: &Name) -> PathBuf {
    home.root().join("mirrors").join(format!("{repo}.git"))
}

impl Remote {
    /// The remote that was typed; or else the upstream of trunk's branch, or `origin`, if any.
    pub fn find(
        checkout: Option<&Checkout>,
        typed: Option<&str>,
        trunk: &str,
    ) -> Result<Option<Self>> {
        let ask = |arguments: &[&str]| checkout?.ask(arguments).ok();
        let upstream = ask(&["config", &format!("branch.{trunk}.remote")]);
        let upstream = upstream.filter(|name| !["lonca", "."].contains(&name.as_str()));
        // A URL that one of the checkout's remotes has stands for that remote.
        let names = typed.and_then(|_| ask(&["remote"])).unwrap_or_default();
        let url_of = |name: &str| ask(&["remote", "get-url", "--", name]);
        let typed = names.lines().find(|name| url_of(name).as_deref() == typed).or(typed);
        let wanted = typed.or(upstream.as_deref()).unwrap_or("origin");
        let named = url_of(wanted);
        if named.is_none() && typed.is_none() {
            return Ok(None);
        }
        let url = named.as_deref().unwrap_or(wanted);
        if url.starts_with("lonca::") {
            return Err(Exit::Usage
                .because(format!("`{wanted}` is the gate itself"))
                .hint("`git push lonca` proposes your commits, and `lonca pull` gets trunk"));
        }
        let here = checkout.filter(|_| named.is_some()).map_or(Path::new("."), |it| &it.root);
        let push_url = ask(&["remote", "get-url", "--push", "--", wanted]);
        let merges = ask(&["config", &format!("branch.{trunk}.merge")]);
        let merges = merges.filter(|_| upstream.as_deref() == Some(wanted));
        let settings =
            ask(&["config", "--null", "--get-regexp", ACCESS_SETTINGS]).unwrap_or_default();
        Ok(Some(Self {
            name: named.is_some().then(|| wanted.to_owned()),
            branch: merges.as_deref().unwrap_or(trunk).trim_start_matches("refs/heads/").to_owned(),
            push_url: absolute(here, push_url.as_deref().unwrap_or(url)),
            url: absolute(here, url),
            settings: (settings.split('\0').filter_map(|setting| setting.split_once('\n')))
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
        }))
    }

    /// Like `find`, but it fails if there is no remote, and uses the URL for pushing.
    pub fn require(checkout: Option<&Checkout>, typed: Option<&str>, trunk: &str) -> Result<Self> {
        let remote = Self::find(checkout, typed, trunk)?.ok_or_else(|| {
            Exit::Usage
                .because("the checkout has no upstream")
                .hint("give a remote's name, URL or path")
        })?;
        Ok(Self { url: remote.push_url.clone(), ..remote })
    }

    /// What the log calls it. A URL may hold a password, which is left out.
    pub fn label(&self) -> Line {
        let url = match self.url.split_once("://") {
            Some((scheme, rest)) => {
                let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let path = path.split('?').next().unwrap_or_default();
                format!("{scheme}://{}{path}", host.rsplit('@').next().unwrap_or_default())
            }
            None => self.url.clone(),
        };
        Line::flatten(self.name.as_ref().unwrap_or(&url))
    }

    /// How the checkout's own Git is told of it.
    pub fn name_or_url(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.url)
    }

    pub fn trunk_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Where its refs that match `patterns` are.
    pub fn list(&self, from: &Path, patterns: &[&str]) -> Result<BTreeMap<String, ObjectId>> {
        let listed =
            git::printed(self.git(from).args(["ls-remote", "--", &self.url]).args(patterns))?;
        let parse = |line: &str| {
            let (id, name) = line.split_once('\t')?;
            Some((name.to_owned(), id.parse().ok()?))
        };
        Ok(String::from_utf8_lossy(&listed).lines().filter_map(parse).collect())
    }

    /// Gets the commits of one of its refs, and returns where that is. It writes no ref, so it needs
    /// no lock.
    pub fn fetch(&self, into: &Path, name: &str) -> Result<Option<ObjectId>> {
        let Some(tip) = self.list(into, &[name])?.remove(name) else { return Ok(None) };
        let mut command = self.git(into);
        // Workspaces borrow objects that no ref here keeps, so nothing may be collected.
        command.args(["fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-recurse-submodules"]);
        git::printed(command.args(["--no-write-fetch-head", "--", &self.url, name]))?;
        git::ask(into, &["cat-file", "-e", &tip.to_string()]).map_err(|_| {
            Exit::Failed.because(format!("{name} was rewritten during the fetch")).hint("try again")
        })?;
        Ok(Some(tip))
    }

    /// Lets the checkout's own Git know where one of this remote's branches is. `from` has the commit.
    pub fn note_in(
        &self,
        checkout: &Checkout,
        from: &Path,
        branch: &str,
        tip: ObjectId,
    ) -> Result<()> {
        let Some(name) = &self.name else { return Ok(()) };
        checkout.fetch(from, &format!("+{tip}:refs/remotes/{name}/{branch}"))
    }

    /// Sends all of `refspecs` or none, and never by force.
    pub fn push(&self, from: &Path, refspecs: &[String]) -> Result<()> {
        let mut command = self.git(from);
        command.args([
            "push",
            "--quiet",
            "--atomic",
            "--no-follow-tags",
            "--no-recurse-submodules",
        ]);
        git::printed(command.args(["--", &self.push_url]).args(refspecs)).map(drop)
    }

    fn git(&self, folder: &Path) -> Command {
        let mut command = git::command(folder);
        // Not as arguments, which every user of the machine can read.
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command
    }
}

/// Git runs in another folder, so a path must not be relative.
fn absolute(here: &Path, url: &str) -> String {
    here.join(url).canonicalize().map_or(url.to_owned(), |path| path.display().to_string())
}
