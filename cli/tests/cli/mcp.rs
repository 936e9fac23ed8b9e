//! `lonca mcp`, spoken to line by line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::leases::CHARGE;
use crate::shell::Shell;

struct Server(Child, Lines<BufReader<ChildStdout>>);

impl Server {
    fn start(shell: &Shell, agent: &str) -> Self {
        let mut command = shell.command(&format!("exec lonca -C ../{agent} mcp 2>/dev/null"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut server = Self(child, lines);
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        assert!(
            server.request("initialize", hello)["instructions"].as_str().unwrap().contains("Lease")
        );
        server.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    fn send(&mut self, message: Value) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        serde_json::from_str::<Value>(&self.1.next().unwrap().unwrap()).unwrap()["result"].clone()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn an_agent_is_one_session_through_tools_and_commands() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    let (mut a, mut b) = (Server::start(&shell, "a"), Server::start(&shell, "b"));
    let tools = a.request("tools/list", json!({}))["tools"].clone();
    let names: Vec<_> =
        tools.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "change",
            "diff",
            "events",
            "lease",
            "negotiate",
            "propose",
            "status",
            "suggest",
            "symbols",
            "sync"
        ]
    );

    shell.quietly(&format!("lonca -C ../a lease acquire {CHARGE} -i first"));
    let lease = json!({ "symbols": [CHARGE], "intent": "x" });
    assert_eq!(a.call("lease", lease.clone())["structuredContent"]["outcome"], "allow");
    let denied = b.call("lease", lease);
    assert_eq!(
        [&denied["isError"], &denied["structuredContent"]["outcome"]],
        [&json!(false), &json!("deny")]
    );
    assert!(denied["content"][0]["text"].as_str().unwrap().contains("negotiate ask"));
    assert_eq!(b.call("symbols", json!({ "file": "missing" }))["isError"], true);

    b.call("negotiate", json!({ "action": "ask", "symbols": [CHARGE], "message": "please" }));
    shell.quietly("cd ../a && edit src/billing.rs debit take");
    let landed = &a.call("propose", json!({ "intent": "take" }))["structuredContent"];
    assert_eq!(landed["fate"]["state"], "landed");
    assert!(landed["text"].as_str().unwrap().contains("news: ses_"), "{landed}");
    a.call("lease", json!({ "action": "release" }));
    assert!(
        b.call("events", json!({ "wait": true }))["content"][0]["text"]
            .as_str()
            .unwrap()
            .contains("turn")
    );
    shell.audit();
}

#[test]
fn an_agent_that_is_there_keeps_its_lease_and_a_killed_one_frees_it() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    let server = Server::start(&shell, "a");
    shell.quietly("lonca -C ../a lease acquire x -i x --ttl 3s");
    // Each renewal comes when half of a lifetime has gone.
    shell.quietly("until [ $(lonca log | grep -c lease.renew) -ge 6 ]; do lonca lease list | grep -q x# || exit 1; sleep 0.3; done");
    assert_eq!(shell.try_run("lonca -C ../b lease acquire x -i x").0, 1);
    drop(server);
    shell.quietly("lonca -C ../b lease acquire x -i x --wait");
    shell.audit();
}
