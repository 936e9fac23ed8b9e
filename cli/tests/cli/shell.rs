//! A shell in a temporary home, which keeps a transcript.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lonca_audit::{Expectations, Report, verify};
use lonca_daemon::client::Client;
use lonca_daemon::protocol::Hello;
use tempfile::TempDir;

const BILLING: &str = "\
pub struct Client;

impl Client {
    pub fn charge(&self) { debit() }
    pub fn refund(&self) { credit() }
}
";

/// `edit FILE OLD NEW` does what `sed -i` would, on any system.
const PRELUDE: &str = r#"exec 2>&1; edit() { sed "s/$2/$3/" "$1" >"$HOME/edited.$$" && cat "$HOME/edited.$$" >"$1"; }"#;

/// Whether a test that needs bubblewrap can run. Where `CI` is set, it must.
pub fn has_sandbox() -> bool {
    lonca_daemon::sandbox::probe().map_or_else(|cause| skip(&cause.to_string()), |()| true)
}

/// The same for a test that needs a program.
pub fn has_program(name: &str) -> bool {
    which::which(name).is_ok() || skip(&format!("{name} is not installed"))
}

/// The system calls by which a command changes files.
pub const WRITING_CALLS: [&str; 6] = ["rename", "renameat2", "link", "unlink", "unlinkat", "mkdir"];

/// `command`, killed as it is about to make the system call `call` for the `nth` time.
pub fn killed_at(call: &str, nth: usize, command: &str) -> String {
    // Not every processor has every call, and `?` lets that pass.
    format!(
        "strace -o /dev/null -e 'trace=?{call}' -e 'inject=?{call}:signal=KILL:when={nth}' {command}"
    )
}

fn skip(cause: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "{cause}");
    // Not by `eprintln!`, which the test runner would swallow.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    writeln!(std::io::stderr(), "SKIPPED {test}: {cause}").unwrap();
    false
}

pub struct Shell {
    root: PathBuf,
    folder: PathBuf,
    transcript: String,
    /// More variables for every command.
    pub env: Vec<(String, OsString)>,
    _home: TempDir,
}

impl Shell {
    /// In `shop`, a checkout with one commit.
    pub fn in_checkout() -> Self {
        let home = tempfile::Builder::new().prefix("lonca").tempdir_in("/tmp").unwrap();
        let root = home.path().canonicalize().unwrap();
        let shell = Self {
            folder: root.join("shop"),
            root,
            transcript: String::new(),
            env: Vec::new(),
            _home: home,
        };
        shell.write(
            "../.gitconfig",
            "[user]\nname = Ayse\nemail = ayse@example.com\n[init]\ndefaultBranch = main\n",
        );
        shell.write("src/billing.rs", BILLING);
        shell.write("README", "A shop.\n");
        shell.quietly("git init -q && git add . && git commit -qm Start");
        if lonca_daemon::sandbox::probe().is_err() {
            shell.write("../.lonca/checks/shop/without-sandbox", "");
        }
        shell
    }

    /// The same under the gate, with a workspace beside it for each agent.
    pub fn with_agents(profile: &str, agents: &[&str]) -> Self {
        let shell = Self::in_checkout();
        shell.quietly(&format!("lonca init --profile {profile}"));
        for agent in agents {
            shell.quietly(&format!("lonca session start --agent {agent} --workspace ../{agent}"));
        }
        shell
    }

    /// Under the solo profile, with this `lonca.toml`.
    pub fn with_config(config: &str, agents: &[&str]) -> Self {
        let shell = Self::with_agents("solo", agents);
        shell.configure(config);
        shell
    }

    pub fn configure(&self, config: &str) {
        self.write("../lonca.toml", format!("escalate.unobserved_sessions = false\n{config}"));
        self.quietly("cd ~/shop && lonca policy set --config ~/lonca.toml");
    }

    /// Every line on trunk, as `FILE:LINE`.
    pub fn trunk(&self) -> String {
        self.quietly("git -C ~/.lonca/repos/shop.git grep -e '' main | cut -d: -f2-")
    }

    /// The log's entries for one operation.
    pub fn entries(&self, op: &str) -> Vec<serde_json::Value> {
        let log = self.quietly("cd ~/shop && lonca log --json");
        let records = log.lines().map(|it| serde_json::from_str::<serde_json::Value>(it).unwrap());
        records.map(|it| it["entry"].clone()).filter(|entry| entry["op"]["op"] == op).collect()
    }

    /// Proposes what `edit` does in an agent's workspace, and returns the change's number.
    #[track_caller]
    pub fn propose(&self, agent: &str, edit: &str) -> serde_json::Value {
        let script =
            format!("cd ~/{agent} && {{ {edit}; }} >/dev/null && lonca propose -i {agent} --auto");
        self.json(&script)["change"].clone()
    }

    /// Where a change stands once the queue is done with it.
    pub fn fate(&self, change: &serde_json::Value) -> serde_json::Value {
        let (_, printed) =
            self.try_run(&format!("lonca change {change} --wait --json 2>/dev/null"));
        serde_json::from_str::<serde_json::Value>(&printed).unwrap()["fate"].clone()
    }

    /// What the runs of a change printed, without their commands.
    pub fn outputs(&self, change: &serde_json::Value) -> String {
        let runs = self.json(&format!("lonca change {change}"))["runs"].clone();
        let texts = runs.as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap());
        texts.map(|text| text.split_once('\n').unwrap().1).collect()
    }

    /// Puts a shell script first on the `PATH`.
    pub fn install(&self, name: &str, script: &str) {
        self.write(&format!("../bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        self.quietly(&format!("chmod +x ~/bin/{name}"));
    }

    /// Stands in for a harness with a program that runs the session's task as a shell script.
    pub fn install_harness(&self, name: &str) {
        let hook = serde_json::json!({ "key": "/<session-flags>/", "currentHash": "x" });
        let hooks =
            serde_json::json!({ "id": 2, "result": { "data": [{ "hooks": vec![hook; 4] }] } });
        let answers = format!("*app-server) echo '{hooks}';; --version) echo '{name} v9.9.9.';;");
        self.install(name, &format!("case $* in {answers} *) eval \"$LONCA_TASK\" 2>&1;; esac"));
    }

    /// What `script` prints as that harness's task. Lonca's own messages go to `~/said`.
    #[track_caller]
    pub fn as_harness(&self, command: &str, script: &str) -> String {
        self.quietly(&format!(
            "lonca run --task {} {command} 2>~/said",
            shlex::try_quote(script).unwrap()
        ))
    }

    /// Makes `bwrap` fail for the daemon and for every later command.
    pub fn break_bubblewrap(&self) {
        self.install("bwrap", "echo 'bwrap: no permission' >&2; exit 1");
        self.quietly("cd ~; lonca daemon stop");
    }

    /// The daemon's process id.
    pub fn daemon(&self) -> u32 {
        self.quietly("cd ~/shop; lonca status");
        let mut client = Client::connect(&self.root.join(".lonca/lonca.sock")).unwrap();
        client.call(&Hello { probe: false }).unwrap().pid
    }

    pub fn kill_daemon(&self) {
        let hello = Client::connect(&self.root.join(".lonca/lonca.sock"))
            .and_then(|mut client| client.call(&Hello { probe: false }));
        // It may be down from the last kill.
        hello.into_iter().for_each(|it| drop(self.try_run(&format!("kill -KILL {}", it.pid))));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(&self.folder)
            .and_then(|()| fs::create_dir_all(path.parent().unwrap()))
            .unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn command(&self, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_lonca")).parent().unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("{PRELUDE}\n{script}")])
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("HOME", &self.root)
            .env("TMPDIR", &self.root)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .envs(self.env.iter().cloned());
        command.env(
            "PATH",
            format!(
                "{}/bin:{}:{}",
                self.root.display(),
                programs.display(),
                std::env::var("PATH").unwrap()
            ),
        );
        command
    }

    /// The exit status, and stdout with stderr.
    pub fn try_run(&self, script: &str) -> (i32, String) {
        let output = self.command(script).output().unwrap();
        (output.status.code().unwrap_or(137), String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs what must succeed, outside the transcript.
    #[track_caller]
    pub fn quietly(&self, script: &str) -> String {
        let (exit, printed) = self.try_run(script);
        assert_eq!(exit, 0, "{script}\n{printed}");
        printed
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.quietly(&format!("{script} --json 2>/dev/null"))).unwrap()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, is_so: impl Fn() -> bool) {
        for _ in 0..2400 {
            if is_so() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("waited in vain until {what}\n{}", self.try_run("lonca log").1);
    }

    /// Runs each line as a command. A line `cd FOLDER` holds for the lines after it.
    pub fn run(&mut self, lines: &str) {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            self.transcript += &format!("$ {line}\n");
            if let Some(folder) = line.strip_prefix("cd ") {
                self.folder = self.folder.join(folder).canonicalize().unwrap();
                continue;
            }
            let (exit, printed) = self.try_run(line);
            self.transcript += &printed;
            if exit != 0 {
                self.transcript += &format!("[exit {exit}]\n");
            }
        }
    }

    /// Audits every store, and compares the transcript with the snapshot `name`.
    pub fn matches(&self, name: &str) {
        self.audit();
        let transcript = self.transcript.replace(self.root.to_str().unwrap(), "~");
        let filters = vec![
            (r"(?m)^progress: .*\n", ""),
            // What `doctor` says of the harnesses that this machine happens to have.
            (r"(?m)^\w+ +(claude|codex|copilot|gemini|opencode): .*\n( +next: .*\n)?", ""),
            (r"\(\[?[\d.]+s, (bubblewrap|no sandbox)\)", "([time], [sandbox])"),
            (r"\b[0-9a-f]{64}\b", "[hash]"),
            (r"\b[0-9a-f]{40}\b", "[commit]"),
            (r"\b[0-9a-f]{7}\.\.[0-9a-f]{7}\b", "[commits]"),
            (r"\b(ses|lse)_[0-9a-f]{16}\b", "${1}_[id]"),
            (r"(\d+[a-z]+ )?\d+[a-z]+ left", "[time] left"),
            (r"\(for \d+[a-z]+( \d+[a-z]+)*\)", "(for [time])"),
            (r"\(\d+\.\ds, ", "([time], "),
            (r"\b\d{13}\b", "[ms]"),
            (r"last looked, [^:]+ ago", "last looked, [time] ago"),
            (r"(agents ran for) \d+s", "$1 [time]"),
            (r"has waited [^,]+", "has waited [time]"),
            (r"lonca-policy-\w+", "lonca-policy-[random]"),
            (r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp256) \S+", "[key]"),
            (r"version [\d.]+, process \d+", "version [version], process [pid]"),
        ];
        insta::with_settings!({ filters => filters, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, transcript);
        });
    }

    /// What the auditor says of `shop`.
    pub fn report(&self) -> Report {
        verify(&self.root.join(".lonca/repos/shop.git"), Expectations::default()).unwrap()
    }

    pub fn audit(&self) {
        for store in fs::read_dir(self.root.join(".lonca/repos")).into_iter().flatten() {
            let findings = verify(
                &store.unwrap().path(),
                Expectations { cross_check: true, ..Expectations::default() },
            )
            .unwrap()
            .findings;
            assert!(findings.is_empty(), "{findings:?}");
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.folder = self.root.clone();
        self.try_run("ls .lonca/runs/*/worker-* && lonca work --stop; lonca daemon stop");
    }
}
