//! Pull requests, through the `api` command of the forge's own program, which has the user's login.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::find_program;
use crate::git::checkout::Checkout;
use crate::git::remote::Remote;

/// The most that Gitea gives at once by default.
const PAGE_LENGTH: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Program {
    // For GitHub.
    Gh,
    // For GitLab.
    Glab,
    // For Gitea and Forgejo.
    Tea,
}

pub struct Forge {
    program: Program,
    path: PathBuf,
    /// With its port, if it is reached over HTTP.
    host: String,
    /// Such as `owner/name`.
    project: String,
    /// Where the program runs, and the remote by which `tea` chooses a login there.
    checkout: Option<(PathBuf, String)>,
}

#[derive(Deserialize, Serialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    #[serde(skip)]
    pub body: String,
}

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Gh => "gh",
            Self::Glab => "glab",
            Self::Tea => "tea",
        }
    }

    /// The one that the host's name calls for, or else the only one that is installed.
    fn for_host(host: &str) -> Result<Self> {
        let names = [("github", Self::Gh), ("gitlab", Self::Glab)].into_iter();
        let mut names = names.chain(["gitea", "forgejo", "codeberg"].map(|it| (it, Self::Tea)));
        let installed = Self::value_variants().iter().filter(|it| find_program(it.name()).is_ok());
        match (names.find(|(name, _)| host.contains(name)), &installed.collect::<Vec<_>>()[..]) {
            (Some((_, program)), _) | (None, &[&program]) => Ok(program),
            _ => Err(Exit::Usage
                .because(format!("it is not clear which forge {host} is"))
                .hint("install its program, and name it: --forge gh, --forge glab or --forge tea")),
        }
    }
}

impl Forge {
    pub fn of(
        remote: &Remote,
        checkout: Option<&Checkout>,
        named: Option<Program>,
    ) -> Result<Self> {
        let checkout = checkout.zip(remote.name.as_ref());
        // As it is written, since `insteadOf` may lead to a mirror.
        let written =
            checkout.and_then(|(it, name)| it.ask(&["config", &format!("remote.{name}.url")]).ok());
        let (host, project) = host_and_project(written.as_deref().unwrap_or(remote.name_or_url()))
            .ok_or_else(|| {
                Exit::Usage
                    .because(format!("{} is not a project on a forge", remote.label()))
                    .hint("leave out --pr, or name a remote whose URL has a host")
            })?;
        let program = named.map_or_else(|| Program::for_host(&host), Ok)?;
        let path = find_program(program.name())
            .map_err(|it| it.hint("install it and sign in, or leave out --pr"))?;
        let checkout = checkout.map(|(it, name)| (it.root.clone(), name.clone()));
        Ok(Self { program, path, host, project, checkout })
    }

    /// The open pull request from `branch` of this very project.
    pub fn find(&self, branch: &str) -> Result<Option<PullRequest>> {
        let query = match self.program {
            Program::Gh => {
                let owner = self.project.split('/').next().unwrap_or_default();
                format!("state=open&head={}", encoded(&format!("{owner}:{branch}")))
            }
            Program::Glab => format!("state=opened&source_branch={}", encoded(branch)),
            Program::Tea => format!("state=open&limit={PAGE_LENGTH}"),
        };
        let is_own = |it: &&Value| {
            let at = |pointer| it.pointer(pointer);
            at("/head/ref").or(at("/source_branch")).is_some_and(|name| name == branch)
                && at("/head/repo/id") == at("/base/repo/id")
                && at("/source_project_id") == at("/target_project_id")
        };
        for page in 1.. {
            let listed = self.call("GET", &format!("?{query}&page={page}"), &[])?;
            let listed = listed.as_array().ok_or_else(|| self.refusal(&listed))?;
            if let Some(found) = listed.iter().find(is_own) {
                return self.read(found).map(Some);
            }
            if listed.is_empty() || self.program != Program::Tea {
                break;
            }
        }
        Ok(None)
    }

    pub fn open(&self, [head, base]: [&str; 2], title: &str, body: &str) -> Result<PullRequest> {
        let [from, to, text] = self.field_names();
        self.read(&self.call(
            "POST",
            "",
            &[(from, head), (to, base), ("title", title), (text, body)],
        )?)
    }

    pub fn set_body(&self, request: &PullRequest, body: &str) -> Result<PullRequest> {
        let method = if self.program == Program::Glab { "PUT" } else { "PATCH" };
        let [.., text] = self.field_names();
        self.read(&self.call(method, &format!("/{}", request.number), &[(text, body)])?)
    }

    fn field_names(&self) -> [&'static str; 3] {
        match self.program {
            Program::Gh | Program::Tea => ["head", "base", "body"],
            Program::Glab => ["source_branch", "target_branch", "description"],
        }
    }

    fn read(&self, answer: &Value) -> Result<PullRequest> {
        let either = |one: &str, other: &str| answer.get(one).or(answer.get(other));
        let (number, url) = (either("iid", "number"), either("web_url", "html_url"));
        let found = number.and_then(Value::as_u64).zip(url.and_then(Value::as_str));
        let (number, url) = found.ok_or_else(|| self.refusal(answer))?;
        let body = either("description", "body").and_then(Value::as_str).unwrap_or_default();
        Ok(PullRequest { number, url: url.to_owned(), body: body.to_owned() })
    }

    /// `rest` follows the address of the project's pull requests.
    fn call(&self, method: &str, rest: &str, fields: &[(&str, &str)]) -> Result<Value> {
        let mut command = Command::new(&self.path);
        command.args(["api", "--method", method]).stdin(Stdio::null());
        match (self.program, &self.checkout) {
            (Program::Tea, Some((root, remote))) => {
                command.current_dir(root).args(["--remote", remote])
            }
            (Program::Tea, None) => &mut command,
            _ => command.args(["--hostname", &self.host]),
        };
        // From files, since the programs would fill in placeholders and guess types.
        let folder = tempfile::tempdir().at(&std::env::temp_dir())?;
        for (name, value) in fields {
            let file = folder.path().join(name);
            fs::write(&file, value).at(&file)?;
            command.arg("-F").arg(format!("{name}=@{}", file.display()));
        }
        command.arg(match self.program {
            Program::Glab => format!("projects/{}/merge_requests{rest}", encoded(&self.project)),
            Program::Gh | Program::Tea => format!("repos/{}/pulls{rest}", self.project),
        });
        let output = command.output().at(&self.path)?;
        let answer =
            serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
        answer.ok_or_else(|| {
            self.refusal(
                &String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).trim().into(),
            )
        })
    }

    fn refusal(&self, answer: &Value) -> crate::base::failure::Failure {
        let said = answer.get("message").unwrap_or(answer);
        let (name, said) =
            (self.program.name(), said.as_str().map_or(said.to_string(), Into::into));
        Exit::Failed
            .because(format!("{name} says: {said}"))
            .hint(format!("see that `{name}` is signed in to {}, and run this again", self.host))
    }
}

fn encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

fn host_and_project(remote: &str) -> Option<(String, String)> {
    let url = match remote.split_once(':') {
        Some((host, path)) if !remote.contains("://") => format!("ssh://{host}/{path}"),
        _ => remote.to_owned(),
    };
    let url = Url::parse(&url).ok()?;
    let port = url.port().filter(|_| url.scheme().starts_with("http"));
    let host = url.host_str()?.to_owned() + &port.map(|it| format!(":{it}")).unwrap_or_default();
    let project = url.path().trim_matches('/').trim_end_matches(".git");
    project.contains('/').then(|| (host, project.to_owned()))
}
