//! Arbitrary messages and packs, for a daemon of the target's own. It must answer each.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use lonca_core::{Claim, Line, ObjectId, Op, Proposal, SessionId, Work};
use lonca_daemon::ErrorKind;
use lonca_daemon::client::{Client, Identity};
use lonca_scenarios::{Scenario, World};
use serde_json::{Value, json};

const STAGE: &str = r#"
config = "paths.critical = []"
agents = ["a"]
files."x.rs" = "fn f() {}\n"
step = [{ who = "a", op = "change.propose", write.y = "y" }]"#;
/// Then the daemon's log is audited and thrown away, so that each input meets much the same state.
const INPUTS_PER_DAEMON: u32 = 300;
/// These may rightly keep their caller waiting, or end the daemon.
const UNANSWERED: [&str; 5] = ["daemon.stop", "session.attend", "events", "watch", "change"];

thread_local! {
    static DAEMON: RefCell<Option<(World, u32)>> = const { RefCell::new(None) };
}

fn with_daemon<T>(work: impl FnOnce(&World) -> T) -> T {
    DAEMON.with_borrow_mut(|daemon| {
        let is_spent = |(world, inputs): &mut (World, u32)| {
            *inputs == INPUTS_PER_DAEMON || !takes_uploads(world)
        };
        if let Some((world, _)) = daemon.take_if(is_spent) {
            world.audit().unwrap();
        }
        let (world, inputs) = daemon.get_or_insert_with(|| {
            let scenario = Scenario::parse(STAGE).unwrap();
            let mut world = scenario.set_up().unwrap();
            scenario.steps.iter().for_each(|step| drop(world.perform(step).unwrap()));
            (world, 0)
        });
        *inputs += 1;
        work(world)
    })
}

/// A message may have ended the agent's session, and then no pack of its would be read.
fn takes_uploads(world: &World) -> bool {
    let Identity::Agent { session, .. } = agent(world) else { return false };
    let state = world.state().unwrap();
    state.admits_work_of(session, state.time_ms()).is_ok()
}

/// Sends a line, and returns whether the daemon had a result for it.
pub(crate) fn message(bytes: &[u8]) -> bool {
    let line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    // Read as the daemon reads it, which takes an array for a struct too.
    #[derive(serde::Deserialize)]
    struct Call {
        #[serde(default, rename = "id")]
        _id: Value,
        method: String,
        #[serde(rename = "params")]
        _params: Option<Value>,
    }
    if serde_json::from_slice(line).is_ok_and(|call: Call| UNANSWERED.contains(&&*call.method)) {
        return false;
    }
    with_daemon(|world| {
        let mut stream = UnixStream::connect(world.home().socket()).unwrap();
        stream.write_all(&[line, b"\n"].concat()).unwrap();
        let mut answers = BufReader::new(stream).lines();
        let reply = loop {
            let answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
            if answer["method"] != "item" {
                break answer;
            }
        };
        assert_ne!(reply.get("result").is_some(), reply["error"]["code"].is_i64(), "{reply}");
        reply.get("result").is_some()
    })
}

/// Proposes a tree with `bytes` as its pack, and returns whether that made an entry.
pub(crate) fn pack(bytes: &[u8]) -> bool {
    with_daemon(|world| {
        let work = Work { base: world.state().unwrap().trunk(), tree: honest_tree(world).0 };
        let op = Op::ChangePropose(Proposal::new(work, Claim::default(), Line::default()));
        let mut client = Client::connect(world.home().socket()).unwrap();
        let request = client.request(world.name(), &agent(world), op).unwrap();
        client.upload(bytes).unwrap();
        client.call(&request).map_err(|it| assert_eq!(it.kind, ErrorKind::Invalid, "{it}")).is_ok()
    })
}

pub(crate) fn honest_pack() -> Vec<u8> {
    with_daemon(|world| honest_tree(world).1)
}

/// Its files are alike, so that the pack holds a delta.
fn honest_tree(world: &World) -> (ObjectId, Vec<u8>) {
    let (store, long) = (world.scratch_store().unwrap(), "a line\n".repeat(40));
    let tree =
        store.write_texts([("a".to_owned(), &long[..]), ("b/c".to_owned(), &long[7..])]).unwrap();
    (tree, lonca_scenarios::pack(&store, tree).unwrap())
}

fn agent(world: &World) -> Identity {
    world.identity(&"a".parse().unwrap())
}

fn session() -> SessionId {
    with_daemon(|world| *world.state().unwrap().sessions().keys().next().unwrap())
}

/// The agent's request for `op`.
pub(crate) fn submission(op: &Op) -> String {
    with_daemon(|world| {
        let mut client = Client::connect(world.home().socket()).unwrap();
        let params = client.request(world.name(), &agent(world), op.clone()).unwrap();
        json!({ "id": 1, "method": "submit", "params": params }).to_string()
    })
}

/// A call of each other method.
pub(crate) fn calls() -> impl Iterator<Item = String> {
    let (session, trunk) = (session(), with_daemon(|world| world.state().unwrap().trunk()));
    let calls = [
        ("daemon.hello", json!({})),
        ("challenge", json!({ "create": false })),
        ("objects.put", json!({ "data": "UEFDSw==" })),
        ("objects.get", json!({ "want": [trunk], "have": [] })),
        ("session.enter", json!({ "session": session, "token": "a" })),
        ("session.taint", json!({ "session": session, "token": "a", "source": "web" })),
        ("session.observe", json!({ "session": session, "token": "a", "seen": ["x"] })),
        ("symbols.changed", json!({ "since": trunk, "symbols": ["x.rs#f"] })),
        ("explain", json!({ "seq": 3 })),
        ("refs", json!({})),
        ("restore", json!({})),
        ("change.copies", json!({ "change": 3 })),
        ("change.diff", json!({ "change": 3 })),
        ("status", json!({ "all": true })),
        ("policy", json!({})),
        ("log", json!({ "first": 1, "last": 3, "tail": 2, "filter": {} })),
    ];
    calls.into_iter().map(|(method, mut params)| {
        params["repo"] = json!("scenario");
        json!({ "id": 1, "method": method, "params": params }).to_string()
    })
}
