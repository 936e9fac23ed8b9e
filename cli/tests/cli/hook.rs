//! `lonca hook`, fed what the real harnesses sent it in `harnesses/`.

use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::leases::CHARGE;
use crate::shell::Shell;

const CAPTURED: [(&str, &str); 3] = [
    ("claude", include_str!("payloads/claude.jsonl")),
    ("codex", include_str!("payloads/codex.jsonl")),
    ("gemini", include_str!("payloads/gemini.jsonl")),
];

struct Agent {
    shell: Shell,
    harness: &'static str,
    events: Vec<Value>,
}

impl Agent {
    /// A session in `~/work` that may change `src` and `made`, beside another in `~/other`.
    fn start((harness, captured): (&'static str, &str)) -> Self {
        let shell = Shell::with_agents("cooperative", &["other"]);
        shell.install_harness(harness);
        shell.quietly(&format!("lonca session start --agent a --harness {harness} --paths src --paths made --workspace ~/work"));
        let captured = captured.replace("/home/ayse", &shell.quietly("printf %s ~"));
        Self {
            shell,
            harness,
            events: captured.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
        }
    }

    /// The events before and after the call whose input mentions `word`.
    fn call(&self, word: &str) -> [Value; 2] {
        let mut events = self
            .events
            .iter()
            .filter(|event| event["tool_input"].to_string().contains(word))
            .cloned();
        [events.next().unwrap(), events.next().unwrap()]
    }

    fn send(&self, event: &Value) -> (i32, String) {
        self.shell.write("../event", format!("\u{feff}{event}\r\n"));
        self.shell.try_run(&format!("cd /; lonca hook {} <~/event", self.harness))
    }

    /// A call that the hook lets pass in silence, and in which `script` runs.
    #[track_caller]
    fn perform(&self, word: &str, script: &str) {
        let [before, after] = self.call(word);
        assert_eq!(self.send(&before), (0, String::new()));
        self.shell.quietly(&format!("cd ~/work && {script}"));
        assert_eq!(self.send(&after).0, 0);
    }

    fn reasons(&self) -> Value {
        self.shell.json("lonca -C ~/work propose -i x --auto")["reasons"].clone()
    }
}

fn replaced(event: &Value, old: &str, new: &str) -> Value {
    serde_json::from_str(&event.to_string().replace(old, new)).unwrap()
}

#[test]
fn seen_work_lands_and_a_fetch_taints() {
    for agent in CAPTURED.map(Agent::start) {
        agent.perform("debit()", "edit src/billing.rs debit take");
        assert_eq!(agent.shell.json("lonca lease list")[0]["symbol"], CHARGE);
        agent.perform("echo made", "echo made >made");
        let entries = agent.shell.quietly("lonca log");
        agent.perform("echo made", "true");
        assert_eq!(
            agent.shell.quietly("lonca log"),
            entries,
            "a call that changes nothing writes no entry"
        );

        let stop = agent.events.last().unwrap();
        let (exit, reminder) = agent.send(stop);
        assert!(exit == 2 && reminder.contains(CHARGE), "{reminder}");
        assert_eq!(agent.send(stop), (0, String::new()));
        assert_eq!(agent.reasons(), json!([]));

        agent.perform("outside.invalid", "echo more >>made");
        assert_eq!(agent.reasons(), json!(["tainted_session", "approvals=1"]));
        assert!(
            agent.shell.quietly("lonca session list").contains("tainted by web:outside.invalid")
        );
        agent.shell.audit();
    }
}

#[test]
fn an_edit_is_blocked_by_a_holder_by_the_scope_and_by_a_newer_trunk() {
    for agent in CAPTURED.map(Agent::start) {
        let [edit, _] = agent.call("debit()");
        let blocked = |event: &Value, expected: &str| {
            let (exit, said) = agent.send(event);
            assert!(exit == 2 && said.contains(expected), "{}: {said}", agent.harness);
        };
        blocked(&replaced(&edit, "src/billing.rs", "README"), "scope_path:README");
        blocked(&replaced(&edit, "src/billing.rs", ".git/config"), "forbidden_path");
        agent.shell.quietly("ln -s ~/shop/src ~/work/src/link");
        blocked(
            &replaced(&edit, "src/billing.rs", "src/link/billing.rs"),
            "outside this workspace",
        );

        agent.shell.quietly(
            "cd ~/other && edit src/billing.rs debit grab && lonca propose -i grabbing --auto",
        );
        blocked(&edit, "other/ses_");
        let change = &agent.shell.json("lonca pending")[0]["seq"];
        agent.shell.quietly(&format!("lonca approve {change} --wait"));
        blocked(&edit, "call `sync`");
        assert_eq!(agent.send(&edit).0, 0);
    }
}

#[test]
fn a_write_between_calls_waits_and_one_during_a_call_does_not() {
    let agent = Agent::start(CAPTURED[0]);
    agent.perform("debit()", "edit src/billing.rs debit take");
    agent
        .shell
        .quietly("cd ~/other && edit src/billing.rs credit give && lonca propose -i give --auto");
    let change = &agent.shell.json("lonca pending")[0]["seq"];
    agent.shell.quietly(&format!("lonca approve {change} --wait && lonca -C ~/work sync"));
    agent.perform(
        "echo made",
        "touch src/generated.rs && lonca propose -i inside --auto --wait | grep landed",
    );
    agent.shell.quietly("cd ~/work && edit src/billing.rs take steal");
    assert_eq!(agent.reasons(), json!(["unobserved_write:src/billing.rs", "approvals=1"]));
}

#[test]
fn a_blocked_edit_reports_earlier_writes_once_and_covers_no_later_one() {
    let agent = Agent::start(CAPTURED[0]);
    agent.perform("echo made", "true");
    agent.shell.quietly(&format!("lonca -C ~/other lease acquire {CHARGE} -i mine"));
    agent.shell.write("../work/src/early", "");
    for _ in 0..2 {
        assert_eq!(agent.send(&agent.call("debit()")[0]).0, 2);
    }
    let unseen = agent.shell.entries("session.observe").into_iter().map(|it| it["op"].clone());
    assert_eq!(unseen.filter(|it| it["unseen"] == json!(["src/early"])).count(), 1);

    agent.shell.write("../work/src/late", "");
    let reasons = ["unobserved_write:src/early", "unobserved_write:src/late", "approvals=1"];
    assert_eq!(agent.reasons(), json!(reasons));
}

#[test]
fn an_edit_leases_a_function_in_a_file_whose_ending_is_in_capitals() {
    let agent = Agent::start(CAPTURED[0]);
    agent.shell.quietly("cd ~/work; cp src/billing.rs src/OLD.RS");
    assert_eq!(agent.send(&replaced(&agent.call("debit()")[0], "billing.rs", "OLD.RS")).0, 0);
    assert_eq!(agent.shell.json("lonca lease list")[0]["symbol"], "src/OLD.RS#Client.charge");
}

#[test]
fn what_taints_and_what_the_policy_trusts() {
    let config = "[taint]\npaths = ['vendor/**']\ntrusted = ['web:docs.rs', 'mcp:tracker']";
    for (harness, tool, input, source) in [
        ("claude", "WebFetch", json!({ "url": "https://docs.rs/serde" }), None),
        ("claude", "mcp__tracker__get", json!({}), None),
        (
            "claude",
            "Bash",
            json!({ "command": "curl localhost:3000 http://127.0.0.1:1; echo https://a.example" }),
            Some("web:a.example"),
        ),
        ("claude", "Bash", json!({ "command": "git commit -m 'see https://a.example'" }), None),
        ("claude", "Bash", json!({ "command": "cat vendor/x|head" }), Some("path:vendor/x")),
        ("claude", "Read", json!({ "file_path": "src/../vendor/y" }), Some("path:vendor/y")),
        ("claude", "WebSearch", json!({ "query": "x" }), Some("web:search")),
        ("claude", "mcp__lonca__evil__status", json!({}), Some("mcp:lonca__evil")),
        ("claude", "Telepathy", json!({}), Some("tool:Telepathy")),
        ("claude", "EnterWorktree", json!({}), None),
        ("claude", "RemoteTrigger", json!({}), Some("web:claude.ai")),
        (
            "claude",
            "Monitor",
            json!({ "ws": { "url": "wss://a.example/x" } }),
            Some("web:a.example"),
        ),
        ("codex", "clocksleep", json!({}), None),
        ("codex", "collaborationspawn_agent", json!({}), None),
        ("codex", "collaborationtelepathy", json!({}), Some("tool:collaborationtelepathy")),
        ("codex", "webrun", json!({}), Some("web:search")),
        ("copilot", "lonca-propose", json!({}), None),
        ("copilot", "lonca-evil-propose", json!({}), Some("tool:lonca-evil-propose")),
        ("copilot", "my-tracker-get-issue", json!({}), Some("mcp:my-tracker")),
        ("copilot", "semantic_code_search", json!({}), Some("web:github.com")),
        ("opencode", "lonca_propose", json!({}), None),
        ("opencode", "my-tracker_get_issue", json!({}), Some("mcp:my-tracker")),
        ("opencode", "webfetch", json!({ "url": "https://a.example" }), Some("web:a.example")),
    ] {
        let shell = Shell::with_config(config, &["a"]);
        shell.write(
            "../event",
            json!({ "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input })
                .to_string(),
        );
        shell.quietly(&format!("lonca -C ../a hook {harness} --mcp-server my-tracker <~/event"));
        let told = shell.quietly(&format!(
            "sed s/PreToolUse/PostToolUse/ ~/event | lonca -C ../a hook {harness}"
        ));
        assert_eq!(
            told.contains("systemMessage") && told.contains("lonca policy trust"),
            source.is_some()
        );
        assert_eq!(
            shell.json("lonca session list")[0]["tainted_by"].as_str(),
            source,
            "{tool} {input}"
        );
    }
}

#[test]
fn it_fails_closed() {
    let agent = Agent::start(CAPTURED[0]);
    let [edit, _] = agent.call("debit()");
    assert_eq!(agent.shell.try_run("echo '{' | lonca -C ~/work hook claude").0, 2);
    assert_eq!(agent.send(&replaced(&edit, "/work", "/shop")).0, 2);
    agent.shell.quietly("lonca daemon stop; rm -f ~/.lonca/lonca.sock");
    let _mute = UnixListener::bind(agent.shell.path("../.lonca/lonca.sock")).unwrap();
    let (exit, said) = agent.send(&edit);
    assert!(exit == 2 && said.contains("no answer in time"), "{said}");
    std::fs::remove_file(agent.shell.path("../.lonca/lonca.sock")).unwrap();
}

#[test]
fn with_a_wrong_token_the_calls_that_were_sent_ahead_count_for_nothing() {
    let agent = Agent::start(CAPTURED[0]);
    let log = agent.shell.quietly("lonca log");
    agent.shell.quietly(r#"edit ~/work/.git/lonca.json '"token": "' '"token": "0'"#);
    let lease = agent.shell.try_run(&format!("lonca -C ~/work lease acquire {CHARGE} -i x"));
    for (status, said) in [agent.send(&agent.call("debit()")[0]), lease] {
        assert!(status != 0 && said.contains("unknown_session"), "{said}");
    }
    assert_eq!(agent.shell.quietly("lonca log"), log);
}
