//! What clients can do to the socket.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::Barrier;

use lonca_core::{Challenge, Claim, HumanSignature, Line, ObjectId, Op, Outcome, Proposal, Token};
use lonca_daemon::client::Identity;
use lonca_daemon::limits::MESSAGE_BYTES_MAX;
use lonca_daemon::protocol::{Credential, GetStatus, Hello, Submit};
use lonca_daemon::{Daemon, ErrorKind, Home, Options};
use serde_json::{Value, json};

use crate::{connect, lease_request, world};

fn exchange(stream: &mut UnixStream, line: &[u8]) -> Value {
    // The daemon hangs up in the middle of a line that is too long.
    let _ = stream.write_all(&[line, b"\n"].concat());
    let mut answer = String::new();
    BufReader::new(stream).read_line(&mut answer).unwrap();
    serde_json::from_str(&answer).unwrap()
}

#[test]
fn of_twenty_that_race_for_a_symbol_one_gets_it() {
    let agents: Vec<String> = (0..20).map(|number| format!("agent{number}")).collect();
    let world = world(&format!("agents = {agents:?}"));
    let start = Barrier::new(20);
    let mut outcomes: Vec<Outcome> = std::thread::scope(|scope| {
        let racers = agents.iter().map(|agent| {
            let (mut client, request, start) =
                (connect(&world), lease_request(&world, agent, "a.rs#f"), &start);
            scope.spawn(move || {
                start.wait();
                client.call(&request).unwrap().decision.outcome
            })
        });
        racers.collect::<Vec<_>>().into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    outcomes.sort();
    assert_eq!(outcomes, [vec![Outcome::Allow], vec![Outcome::Deny; 19]].concat());
    world.audit().unwrap();
}

#[test]
fn a_retry_gets_the_first_answer_also_after_a_restart() {
    let mut world = world(r#"agents = ["a", "b"]"#);
    let by_agent = lease_request(&world, "a", "a.rs#f");
    let release = Op::LeaseRelease { symbols: ["a.rs#f".parse().unwrap()].into() };
    let human = world.identity(&"ayse".parse().unwrap());
    let by_human = connect(&world).request(world.name(), &human, release).unwrap();
    let first = [&by_agent, &by_human].map(|request| connect(&world).call(request).unwrap());

    world.restart().unwrap();
    assert_eq!([&by_agent, &by_human].map(|request| connect(&world).call(request).unwrap()), first);
    let another = Submit { request: by_agent.request, ..lease_request(&world, "b", "a.rs#f") };
    assert_eq!(connect(&world).call(&another).unwrap_err().kind, ErrorKind::Taken);
    assert_eq!(world.state().unwrap().next_seq(), first[1].seq.next());
}

#[test]
fn bad_messages_get_errors_and_the_connection_goes_on() {
    let world = world(r#"agents = ["a"]"#);
    let mut stream = UnixStream::connect(world.home().socket()).unwrap();
    let submit = |from: &str, to: &str| {
        let call =
            json!({ "id": 1, "method": "submit", "params": lease_request(&world, "a", "a.rs#f") });
        call.to_string().replace(from, to).into_bytes()
    };
    for (line, code) in [
        (b"hello".to_vec(), -32700),
        (vec![0xff, 0xfe], -32700),
        ("[".repeat(100_000).into_bytes(), -32700),
        (b"{}".to_vec(), -32600),
        (br#"{"id":1,"method":"trunk.reset"}"#.to_vec(), -32601),
        (br#"{"id":1,"method":"status","params":{"repo":"../keys"}}"#.to_vec(), -32602),
        (br#"{"id":1,"method":"status","params":{"repo":"other"}}"#.to_vec(), 2),
        (submit("600000", "18446744073709551615"), -32602),
        (submit("work", "\\u001b[2J"), -32602),
        (submit("a.rs#f", "a.rs"), -32602),
    ] {
        assert_eq!(
            exchange(&mut stream, &line)["error"]["code"],
            code,
            "{:.80}",
            String::from_utf8_lossy(&line)
        );
    }
    assert_eq!(world.state().unwrap().next_seq().get(), 2);

    let unknown = exchange(&mut stream, &submit("lease.acquire", "lease.steal"));
    assert_eq!(unknown["result"]["reasons"], json!(["unknown_op:lease.steal"]));
    assert_eq!(exchange(&mut stream, &vec![b' '; MESSAGE_BYTES_MAX + 1])["error"]["code"], -32602);
    world.audit().unwrap();
}

#[test]
fn a_proposal_whose_objects_did_not_arrive_gets_no_entry() {
    let world = world(r#"agents = ["a"]"#);
    let trunk = world.state().unwrap().trunk();
    let mut client = connect(&world);
    for (tree, pack) in
        [(ObjectId([1; 20]), &b""[..]), (ObjectId([1; 20]), b"PACK and so on"), (trunk, b"")]
    {
        let proposal = Proposal {
            base: trunk,
            tree,
            claim: Claim::default(),
            intent: Line::flatten(""),
            workspace: None,
            commit: None,
        };
        let request =
            Submit { op: Op::ChangePropose(proposal), ..lease_request(&world, "a", "a#b") };
        client.upload(pack).unwrap();
        assert_eq!(client.call(&request).unwrap_err().kind, ErrorKind::Invalid);
    }
    assert_eq!(world.state().unwrap().next_seq().get(), 2);
}

#[test]
fn a_proposal_whose_predecessor_has_just_landed_is_outdated() {
    let world = world(
        r#"
        profile = "solo"
        agents = ["a"]
        step = [
          { who = "a", op = "change.propose", write = { x = "a" } },
          { who = "daemon", op = "change.integrate" },
        ]"#,
    );
    let first = world.records().unwrap()[3].entry().clone();
    let again =
        Submit { op: first.op, replaces: Some(first.seq), ..lease_request(&world, "a", "a#b") };
    assert_eq!(connect(&world).call(&again).unwrap_err().kind, ErrorKind::Outdated);
}

#[test]
fn a_human_cannot_sign_a_challenge_of_their_own_making() {
    let world = world("");
    let Identity::Human { name, key } = world.identity(&"ayse".parse().unwrap()) else { panic!() };
    let (state, op) = (world.state().unwrap(), Op::Unknown { name: Line::flatten("x") });
    let challenge =
        Challenge { repo: state.id(), nonce: Token::from_bytes([0; 16]), time_ms: state.time_ms() };
    let sig = key.sign(challenge.message(&name, &op).as_bytes()).unwrap();
    let signature = HumanSignature { nonce: challenge.nonce, time_ms: challenge.time_ms, sig };
    let credential = Credential::Human { name, signature };
    let request = Submit { credential, op, ..lease_request(&world, "ayse", "a#b") };
    assert_eq!(connect(&world).call(&request).unwrap_err().kind, ErrorKind::NoCredential);
}

#[test]
fn a_home_has_one_daemon_and_a_socket_one_home() {
    let world = world("");
    let other = tempfile::tempdir().unwrap();
    let same_socket = Home::new(other.path().into(), Some(world.home().socket().into())).unwrap();
    for home in [world.home().clone(), same_socket] {
        assert_eq!(Daemon::start(home, Options::default()).err().unwrap().kind, ErrorKind::Taken);
    }
    assert_eq!(
        connect(&world).call(&Hello { probe: false }).unwrap().repos,
        [world.name().clone()]
    );
}

#[test]
fn calls_sent_ahead_are_answered_in_order_and_the_later_answer_counts() {
    let world = world(r#"agents = ["a"]"#);
    let (mut client, status) =
        (connect(&world), GetStatus { repo: world.name().clone(), all: false });
    for symbol in ["x.rs#f", "x.rs#g"] {
        let request = lease_request(&world, "a", symbol);
        client.foresee(&request);
        client.foresee(&status);
        assert_eq!(client.call(&request).unwrap().decision.outcome, Outcome::Allow);
    }
    assert_eq!(client.call(&status).unwrap().leases.len(), 2);
}
