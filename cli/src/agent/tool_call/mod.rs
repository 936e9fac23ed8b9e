//! What a tool call does, whichever harness makes it.

pub mod claude;
pub mod codex;
pub mod copilot;
pub mod gemini;
pub mod opencode;

use lonca_core::RepoPath;
use lonca_core::policy::{Config, Taint};
use serde_json::Value;

/// Reads a harness's call: its tool's name and input, and the whole event.
pub type Reader = fn(&str, &Value, &Value) -> ToolCall;

/// What a call does.
pub enum ToolCall {
    /// Changes these files.
    Edit(Vec<(String, Edit)>),
    /// Runs a command, which may write anything.
    Shell(String),
    /// Reads these files or folders.
    Read(Vec<String>),
    /// Brings in content from these sources.
    Outside(Vec<String>),
    /// Neither writes a file nor brings anything in.
    Harmless,
}

/// What happens to one file.
pub enum Edit {
    /// It gets this text.
    Write(String),
    /// Replacements, each in the result of the one before.
    Replace(Vec<Replacement>),
    /// Replacements in order, each after a line that holds the given text.
    Hunks(Vec<(String, Replacement)>),
    /// It is removed.
    Delete,
    /// Anything may happen to the file.
    Unknown,
}

/// One text in the place of another.
#[derive(Default)]
pub struct Replacement {
    /// What is looked for.
    pub old: String,
    /// What takes its place.
    pub new: String,
    /// Whether that is done at every match, or only the first.
    pub is_everywhere: bool,
}

/// Commands that fetch whatever they are pointed at.
const FETCHERS: [&str; 4] = ["curl", "wget", "http", "xh"];

impl ToolCall {
    fn edit(path: String, edit: Edit) -> Self {
        Self::Edit(vec![(path, edit)])
    }

    /// A fetch of the addresses in `text`.
    fn web(text: &str) -> Self {
        let hosts = web_sources(text);
        Self::Outside(if hosts.is_empty() { vec!["web:unknown".to_owned()] } else { hosts })
    }

    fn search() -> Self {
        Self::Outside(vec!["web:search".to_owned()])
    }

    fn mcp(server: &str) -> Self {
        if server == "lonca" {
            Self::Harmless
        } else {
            Self::Outside(vec![format!("mcp:{server}")])
        }
    }

    /// A tool that is neither a server's nor known to be harmless counts as outside content.
    fn by_name(tool: &str, harmless: &str) -> Self {
        match tool.strip_prefix("mcp__").and_then(|rest| rest.rsplit_once("__")) {
            Some((server, _)) => Self::mcp(server),
            None if harmless.split_whitespace().any(|name| name == tool) => Self::Harmless,
            None => Self::Outside(vec![format!("tool:{tool}")]),
        }
    }

    /// Whether files may differ afterwards.
    pub fn may_write(&self) -> bool {
        !matches!(self, Self::Read(_) | Self::Harmless)
    }

    /// The first source that it brings in and that the policy does not trust. `locate` finds
    /// a path of the call's in the workspace.
    pub fn source(
        &self,
        config: &Config,
        locate: impl Fn(&str) -> Option<RepoPath>,
        is_isolated: bool,
    ) -> Option<String> {
        self.source_under(&config.taint, locate, is_isolated)
    }

    /// The same, from the one section of the policy that it reads.
    pub fn source_under(
        &self,
        taint: &Taint,
        locate: impl Fn(&str) -> Option<RepoPath>,
        is_isolated: bool,
    ) -> Option<String> {
        let untrusted = |paths: &[String]| -> Vec<String> {
            let paths = paths.iter().filter(|_| !taint.paths.globs().is_empty());
            let paths = paths.filter_map(|path| locate(path));
            paths
                .filter(|path| taint.paths.guards(path))
                .map(|path| format!("path:{path}"))
                .collect()
        };
        let sources = match self {
            Self::Outside(sources) => sources.clone(),
            Self::Read(paths) => untrusted(paths),
            Self::Shell(command) => {
                let words =
                    shlex::split(&command.replace(['|', ';', '&', '(', ')', '<', '>'], " "))
                        .unwrap_or_default();
                // In Lonca's sandbox the proxy knows, and nothing need be guessed.
                let fetches = !is_isolated
                    && words
                        .iter()
                        .any(|word| FETCHERS.contains(&word.rsplit('/').next().unwrap_or(word)));
                let is_own =
                    |source: &String| ["web:localhost", "web:127.0.0.1"].contains(&source.as_str());
                web_sources(command)
                    .into_iter()
                    .filter(|it| fetches && !is_own(it))
                    .chain(untrusted(&words))
                    .collect()
            }
            Self::Edit(_) | Self::Harmless => Vec::new(),
        };
        sources.into_iter().find(|source| !taint.trusted.iter().any(|it| it.as_str() == source))
    }
}

/// Spells a tool that is named `SERVER-TOOL` or `SERVER_TOOL` as `mcp__SERVER__TOOL`, if the server
/// is Lonca or one of the user's `servers`.
pub fn with_server_apart(tool: &str, servers: &[String]) -> String {
    let of = |server: &str| Some(tool.strip_prefix(server)?.strip_prefix(['-', '_'])?.to_owned());
    let users = servers.iter().filter_map(|server| Some((server.as_str(), of(server)?)));
    // Each of Lonca's tools is one word, so a server named `lonca-x` is not taken for it.
    let own = of("lonca").filter(|name| name.chars().all(|it| it.is_ascii_lowercase()));
    match users.max_by_key(|(server, _)| server.len()).or(own.map(|name| ("lonca", name))) {
        Some((server, name)) => format!("mcp__{server}__{}", name.replace("__", "_")),
        None => tool.to_owned(),
    }
}

/// A field of a tool's input, or nothing.
pub fn text(input: &Value, key: &str) -> String {
    input.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
}

fn web_sources(text: &str) -> Vec<String> {
    let words = text.split(|it: char| it.is_whitespace() || "\"'<>()".contains(it));
    let urls = words.filter_map(|word| {
        word.get(word.find("http")?..)?.trim_end_matches(['.', ',', ';']).parse::<http::Uri>().ok()
    });
    urls.filter(|url| url.scheme().is_some())
        .filter_map(|url| Some(format!("web:{}", url.host()?.to_lowercase())))
        .collect()
}

impl Edit {
    /// What the file will hold; `None` if the harness will refuse the edit, or match it loosely.
    pub fn applied(&self, text: &str) -> Option<String> {
        // Harnesses show the model LF, whatever the file has.
        let as_in_file = |part: &str| {
            if text.contains("\r\n") {
                part.replace("\r\n", "\n").replace('\n', "\r\n")
            } else {
                part.to_owned()
            }
        };
        match self {
            Self::Write(new) => Some(new.clone()),
            Self::Replace(replacements) => {
                replacements.iter().try_fold(text.to_owned(), |text, it| {
                    let (old, new) = (as_in_file(&it.old), as_in_file(&it.new));
                    text.contains(&old).then(|| {
                        text.replacen(&old, &new, if it.is_everywhere { usize::MAX } else { 1 })
                    })
                })
            }
            Self::Hunks(hunks) => {
                let (mut done, mut rest) = (String::new(), text);
                for (after, Replacement { old, new, .. }) in hunks {
                    let (before, from_there) = rest.split_at(rest.find(after.as_str())?);
                    let (between, later) = match old.is_empty() && !new.is_empty() {
                        true => (from_there, ""),
                        false => from_there.split_once(&as_in_file(old))?,
                    };
                    done.extend([before, between, &as_in_file(new)]);
                    rest = later;
                }
                Some(done + rest)
            }
            Self::Delete | Self::Unknown => None,
        }
    }
}
