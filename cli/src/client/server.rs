//! A team's server, and which of this home's repositories are on one.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use lonca_core::{Hash, Name};
use lonca_daemon::{Error, ErrorKind, Home};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::json_file;

/// `ssh://[USER@]HOST[:PORT]/NAME`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Server {
    url: Url,
    pub repo: Name,
}

impl FromStr for Server {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |it: &Url| it.scheme() == "ssh" && it.has_host() && it.password().is_none();
        let url = Url::parse(text.trim()).ok().filter(is_plain);
        let repo = url.as_ref().and_then(|it| it.path().trim_matches('/').parse().ok());
        let expected =
            "give ssh://[USER@]HOST[:PORT]/NAME, where NAME is a repository's and no path";
        url.zip(repo).map(|(url, repo)| Self { url, repo }).ok_or(expected)
    }
}

impl TryFrom<String> for Server {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Server> for String {
    fn from(server: Server) -> Self {
        server.url.into()
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Server {
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// The user's own `ssh`, which starts the relay there. A forced command takes that one's place.
    pub fn ssh(&self, options: &[String]) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-T", "-x", "-a", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"]);
        ssh.args(options.iter().flat_map(|option| ["-o", option]));
        let user = Some(self.url.username()).filter(|it| !it.is_empty());
        ssh.args(user.iter().flat_map(|user| ["-l", user]));
        ssh.args(self.url.port().iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        ssh.args(["--", self.host(), "lonca", "server", "relay", self.repo.as_str()]);
        ssh
    }

    /// A file of the link to it. The name is short, since a socket's path must be.
    pub fn link_file(&self, home: &Home, kind: &str) -> PathBuf {
        let id: String =
            Hash::of(self.url.as_str().as_bytes()).to_string().chars().take(8).collect();
        links_folder(home).join(id).with_extension(kind)
    }
}

pub fn links_folder(home: &Home) -> PathBuf {
    home.root().join("links")
}

/// Refuses a program on `place` that is of another release series, and says which one to upgrade.
pub fn require_same_series(place: &str, version: &str) -> Result<(), Error> {
    let own = env!("CARGO_PKG_VERSION");
    let (theirs, ours) = (Version::parse(version).ok(), Version::parse(own).ok());
    let (older, newer, upgrade) =
        if theirs < ours { (version, &ours, place) } else { (own, &theirs, "this machine") };
    if VersionReq::parse(older)
        .ok()
        .zip(newer.as_ref())
        .is_some_and(|(it, newer)| it.matches(newer))
    {
        return Ok(());
    }
    Err(ErrorKind::Outdated.error(format!(
        "Lonca is version {version} on {place} and {own} here; upgrade it on {upgrade}"
    )))
}

/// Where a repository of this home is served. It goes before a store of that name.
#[derive(Serialize, Deserialize)]
pub struct Route {
    pub server: Server,
    /// The repository's id, so that no other takes over its cache and its workspaces.
    pub id: Hash,
}

impl Route {
    pub fn find(home: &Home, repo: &Name) -> Result<Option<Self>> {
        let path = Self::file(home, repo);
        let read = |path: &Path| {
            serde_json::from_slice(&fs::read(path).at(path)?).map_err(|error| {
                Exit::Failed
                    .because(format!("{} is damaged: {error}", path.display()))
                    .hint("delete it, and run `lonca server use` with the server's address")
            })
        };
        path.exists().then(|| read(&path)).transpose()
    }

    /// The repositories that have one.
    pub fn names(home: &Home) -> Vec<Name> {
        let files = fs::read_dir(folder(home)).into_iter().flatten().flatten();
        files
            .filter_map(|it| it.file_name().to_str()?.strip_suffix(".json")?.parse().ok())
            .collect()
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        home.create()?;
        fs::create_dir_all(folder(home)).at(&folder(home))?;
        json_file::write(&Self::file(home, &self.server.repo), self)
    }

    pub fn file(home: &Home, repo: &Name) -> PathBuf {
        folder(home).join(format!("{repo}.json"))
    }
}

fn folder(home: &Home) -> PathBuf {
    home.root().join("servers")
}
