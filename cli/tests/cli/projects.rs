//! Two small but real projects, each with eight agents. `cli/tests/real projects` runs these.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use crate::sandbox::Listener;
use crate::shell::Shell;

const AGENTS: usize = 8;

/// Answers with what PostgreSQL says, once or as a server.
const API: &str = r#"
import { createServer } from "node:http";
import pg from "pg";
export async function ask() {
  const client = new pg.Client(process.env.DATABASE_URL);
  await client.connect();
  const { rows } = await client.query("select version()");
  await client.end();
  return rows[0].version;
}
if (process.argv[2] === "dev") {
  createServer(async (_, answer) => answer.end(`${process.env.GREETING} ${await ask()}`))
    .listen(3000, "127.0.0.1", () => console.log("ready"));
}
"#;

const WEB_TEST: &str = r#"
import assert from "node:assert";
import { ask } from "api";
assert.match(await ask(), /^PostgreSQL/);
await assert.rejects(fetch("http://127.0.0.1:UNLISTED/"));
console.log("queried");
"#;

/// A server of the test's own, on a free port of loopback.
struct Postgres {
    port: u16,
    server: Child,
    _folder: tempfile::TempDir,
}

impl Postgres {
    fn start(shell: &Shell) -> Self {
        let (folder, port) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
        );
        let data = folder.path().display();
        // It refuses to run as root.
        let user = format!(
            "cd /; as=; [ $(id -u) != 0 ] || {{ chown postgres {data}; as='setpriv --reuid postgres --regid postgres --clear-groups'; }}"
        );
        shell.quietly(&format!("{user}; $as initdb -U shop -A trust {data}"));
        let serve = format!(
            "{user}; exec $as postgres -D {data} -h 127.0.0.1 -p {port} -k {data} >/dev/null 2>&1"
        );
        let server = shell.command(&serve).spawn().unwrap();
        shell.quietly(&format!("until pg_isready -h 127.0.0.1 -p {port}; do sleep 0.1; done"));
        Self { port, server, _folder: folder }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.server),
            rustix::process::Signal::INT,
        )
        .unwrap();
        self.server.wait().unwrap();
    }
}

/// Gives every command these variables of the test's own, by which tools find themselves and
/// their registries.
pub fn with_own_tools(mut shell: Shell) -> Shell {
    let home = std::env::home_dir().unwrap();
    shell.env.extend(
        [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")]
            .map(|(name, usual)| (name.into(), home.join(usual).into())),
    );
    let names = [
        "CARGO_HOME",
        "RUSTUP_HOME",
        "NODE_EXTRA_CA_CERTS",
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
        "PIP_CERT",
    ];
    shell
        .env
        .extend(names.iter().filter_map(|name| Some((name.to_string(), std::env::var_os(name)?))));
    shell
}

/// What each agent printed. They all run at once.
fn run_agents(shell: &Shell, script: &str) -> Vec<String> {
    std::thread::scope(|scope| {
        let run = |agent| {
            format!(
                "lonca run --agent a{agent} --task {agent} sh -ec '{script}; lonca propose -i \"Part $LONCA_TASK\" --auto --wait'"
            )
        };
        let agents: Vec<_> =
            (0..AGENTS).map(|agent| scope.spawn(move || shell.quietly(&run(agent)))).collect();
        agents.into_iter().map(|agent| agent.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs pnpm, its registry and PostgreSQL"]
fn a_pnpm_monorepo_with_secrets_a_database_and_a_dev_server() {
    let mut shell = with_own_tools(Shell::in_checkout());
    let (postgres, unlisted) = (Postgres::start(&shell), Listener::start());
    shell.env.push((
        "DATABASE_URL".into(),
        format!("postgres://shop@127.0.0.1:{}/postgres", postgres.port).into(),
    ));
    for (path, text) in [
        (".gitignore", "node_modules\n.env\n"),
        ("package.json", r#"{ "private": true }"#),
        ("pnpm-workspace.yaml", "packages: [api, web]"),
        (
            "api/package.json",
            r#"{ "name": "api", "type": "module", "main": "api.js", "dependencies": { "pg": "8" }, "scripts": { "dev": "node --env-file=.env api.js dev" } }"#,
        ),
        ("api/api.js", API),
        ("api/.env", "GREETING=hunter2"),
        (
            "web/package.json",
            r#"{ "name": "web", "type": "module", "dependencies": { "api": "workspace:*" }, "scripts": { "test": "node check.js" } }"#,
        ),
        ("web/check.js", &WEB_TEST.replace("UNLISTED", &unlisted.port.to_string())),
    ] {
        shell.write(path, text);
    }
    shell.quietly("pnpm install && git add . && git commit -qm Project && lonca init --checks");
    shell.quietly(&format!(
        r#"EDITOR="sed -i -e 's/^env = .*/env = [\"DATABASE_URL\"]/' -e 's/^services = .*/services.postgres = {}/'" lonca policy edit --yes && lonca check"#,
        postgres.port
    ));

    for printed in run_agents(
        &shell,
        "test -s api/.env; pnpm -r test; echo \"export {};\" >web/part-$LONCA_TASK.js",
    ) {
        assert!(printed.contains("queried") && printed.contains(", green"), "{printed}");
    }
    let run = shell.entries("change.integrate").pop().unwrap()["evidence"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .clone();
    assert_eq!(
        (&run["sandbox"], &run["openings"]["services"][0]),
        (&"bubblewrap".into(), &"postgres".into())
    );

    let mut dev = shell
        .command("exec lonca run --publish 3000 pnpm --filter api dev")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(dev.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address =
        lines.find_map(|line| Some(line.split_once("is at http://")?.1.to_owned())).unwrap();
    lines.find(|line| line == "ready").unwrap();
    let (mut client, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    client
        .write_all(b"GET / HTTP/1.0\r\n\r\n")
        .and_then(|()| client.read_to_string(&mut answer))
        .unwrap();
    shell.quietly(&format!("kill {}", dev.id()));
    dev.wait().unwrap();

    assert!(answer.contains("hunter2 PostgreSQL"), "{answer}");
    assert_eq!(unlisted.visits(), 0);
    assert!(
        !shell
            .quietly("git -C ~/.lonca/repos/shop.git cat-file --batch-all-objects --batch")
            .contains("hunter2")
    );
    assert_eq!(
        shell
            .quietly("lonca clean | grep -c ^remove; lonca pull >/dev/null; ls web/part-* | wc -l"),
        "9\n8\n"
    );
    shell.audit();
}

#[test]
#[ignore = "needs Cargo's registry"]
fn no_workspace_of_a_rust_project_compiles_a_dependency() {
    let shell = with_own_tools(Shell::in_checkout());
    for (path, text) in [
        (".gitignore", "target\n"),
        ("Cargo.toml", "[workspace]\nmembers = ['till']\nresolver = '3'"),
        (
            "till/Cargo.toml",
            "[package]\nname = 'till'\nedition = '2024'\n[dependencies]\nserde_json = '1'",
        ),
        ("till/src/lib.rs", "pub fn total() -> String { serde_json::json!(1).to_string() }"),
    ] {
        shell.write(path, text);
    }
    assert!(
        shell
            .quietly("cargo test && git add . && git commit -qm Project && lonca init --checks")
            .contains("Compiling serde_json")
    );

    let script = r##"mkdir till/tests; echo "#[test] fn total() { assert_eq!(till::total(), \"1\") }" >till/tests/part$LONCA_TASK.rs; cargo test --offline"##;
    for printed in run_agents(&shell, script) {
        let compiled: Vec<_> = printed
            .lines()
            .filter_map(|line| line.trim().strip_prefix("Compiling ")?.split(' ').next())
            .collect();
        assert!(compiled == ["till"] && printed.contains(", green"), "{printed}");
    }
    let copies = |name: &str| {
        shell.quietly(&format!("find ~/.lonca/workspaces -name '{name}-*.rlib' | wc -l"))
    };
    // Each has built its own crate beside the one that it started from.
    assert_eq!([copies("libtill"), copies("libserde_json")], ["9\n", "1\n"]);
    shell.audit();
}
