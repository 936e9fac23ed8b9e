//! A home on the build folder's disk, with the real programs and agents that speak the protocol.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use lonca_core::{
    LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Millis, Op, Outcome, SymbolId,
};
use lonca_daemon::client::{Client, Identity};
use lonca_daemon::protocol::Hello;
use lonca_daemon::{ErrorKind, random_bytes};
use tempfile::TempDir;

use crate::timing::{Figure, timed};

/// A copy, as installing makes one. The linker's own file lies in the page cache in small pieces, and
/// starts slower until it has been read from the disk again.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installed");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir(&folder).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_git-remote-lonca"), folder.join("git-remote-lonca")).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_lonca"), folder.join("lonca")).unwrap();
    folder.join("lonca")
});

pub struct Rig {
    home: TempDir,
    /// Apart from the home, since a socket's path must be short.
    sockets: TempDir,
}

/// A Rust file of ten functions.
pub fn source(seed: usize) -> String {
    (0..10)
        .map(|it| format!("pub fn f{it}(x: u64) -> u64 {{\n    x * {seed} + {it}\n}}\n\n"))
        .collect()
}

impl Rig {
    /// With a checkout `shop` of so many files, a hundred to a folder, under the solo profile.
    pub fn new(files: usize) -> Self {
        let rig = Self {
            home: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            sockets: tempfile::tempdir().unwrap(),
        };
        rig.write(".gitconfig", "[user]\nname = a\nemail = a@example.com\n[core]\nfsync = all\n[gc]\nauto = 0\n[maintenance]\nauto = false");
        (0..files).for_each(|file| rig.write(&format!("shop/{}", Self::file(file)), &source(file)));
        for command in [
            "git init -qb main",
            "git -c core.fsync=none add .",
            "git commit -qm Start",
            "git repack -adq",
            "lonca init --profile solo",
        ] {
            rig.run("shop", command);
        }
        rig
    }

    pub fn file(number: usize) -> String {
        format!("d{}/f{number}.rs", number / 100)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| std::fs::write(path, text))
            .unwrap();
    }

    /// The words of `line` as a command in `folder`, with no shell around it.
    pub fn command(&self, folder: &str, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command =
            Command::new(if words[0] == "lonca" { INSTALLED.as_path() } else { words[0].as_ref() });
        command.args(&words[1..]).current_dir(self.path(folder)).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .envs(std::env::var_os("NODE_EXTRA_CA_CERTS").map(|it| ("NODE_EXTRA_CA_CERTS", it)))
            .env("LONCA_SOCKET", self.socket());
        command
    }

    pub fn run(&self, folder: &str, line: &str) -> Duration {
        finish(&mut self.command(folder, line))
    }

    pub fn socket(&self) -> PathBuf {
        self.sockets.path().join("socket")
    }

    pub fn daemon_pid(&self) -> u32 {
        Client::connect(&self.socket()).unwrap().call(&Hello { probe: false }).unwrap().pid
    }

    /// Starts a session whose workspace is the folder `name`.
    pub fn agent(&self, name: &str) -> Agent {
        self.run(
            "",
            &format!("lonca session start --agent {name} --harness claude --workspace {name}"),
        );
        let marker: serde_json::Value = serde_json::from_slice(
            &std::fs::read(self.path(name).join(".git/lonca.json")).unwrap(),
        )
        .unwrap();
        let text = |key: &str| marker[key].as_str().unwrap().to_owned();
        Agent {
            client: Client::connect(&self.socket()).unwrap(),
            identity: Identity::Agent {
                session: text("session").parse().unwrap(),
                token: text("token"),
            },
            symbol: format!("src/{name}.rs#Client.charge").parse().unwrap(),
            holds: false,
        }
    }

    pub fn agents(&self, count: usize) -> Vec<Agent> {
        (0..count).map(|number| self.agent(&format!("agent-{number}"))).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.run("", "lonca daemon stop");
    }
}

/// How long a command takes, which must succeed.
pub fn finish(command: &mut Command) -> Duration {
    timed(|| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
    })
}

pub struct Agent {
    pub client: Client,
    identity: Identity,
    symbol: SymbolId,
    holds: bool,
}

impl Agent {
    /// Takes its lease or frees it, and returns how long the durable answer took.
    pub fn decide(&mut self) -> Duration {
        self.holds = !self.holds;
        let op = match self.holds {
            false => Op::LeaseRelease { symbols: [self.symbol.clone()].into() },
            true => Op::LeaseAcquire(LeaseRequest {
                set: LeaseSetId(random_bytes().unwrap()),
                items: vec![LeaseItem { symbol: self.symbol.clone(), kind: LeaseKind::Edit }],
                intent: Line::flatten("reject amounts that are not positive"),
                ttl_ms: Millis::minutes(60),
                until_landed: false,
            }),
        };
        let request = self.client.request(&"shop".parse().unwrap(), &self.identity, op).unwrap();
        timed(|| {
            loop {
                match self.client.call(&request) {
                    // A fast disk lets one session reach its limit of requests in a minute.
                    Err(error) if error.kind == ErrorKind::Busy => {
                        std::thread::sleep(Duration::from_millis(100))
                    }
                    answer => break assert_eq!(answer.unwrap().decision.outcome, Outcome::Allow),
                }
            }
        })
    }
}

/// Has every agent ask `each` times, all at once. Returns their joint rate, and each answer's time.
pub fn storm(agents: &mut [Agent], each: usize) -> (Figure, Vec<Duration>) {
    let mut times = Vec::new();
    let whole = timed(|| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = agents
                .iter_mut()
                .map(|agent| scope.spawn(|| (0..each).map(|_| agent.decide()).collect::<Vec<_>>()))
                .collect();
            times = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
        });
    });
    (Figure::rate(times.len(), whole), times)
}

/// A process's anonymous memory at this moment; none once it has gone.
pub fn memory_mb(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
    });
    kib.unwrap_or(0.0) * 1024.0 / 1e6
}

/// Does `work`, and returns the most anonymous memory that a process was seen to have meanwhile.
pub fn peak_memory(pid: u32, work: impl FnOnce() + Send) -> Figure {
    std::thread::scope(|scope| {
        let (working, mut peak) = (scope.spawn(work), memory_mb(pid));
        while !working.is_finished() {
            std::thread::sleep(Duration::from_millis(20));
            peak = peak.max(memory_mb(pid));
        }
        Figure(peak, " MB")
    })
}

/// The bytes of the disk that a folder takes.
pub fn disk_usage(folder: &Path) -> f64 {
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|file| file.metadata().ok());
    files.map(|found| std::os::unix::fs::MetadataExt::blocks(&found) * 512).sum::<u64>() as f64
}
