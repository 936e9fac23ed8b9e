//! Leases that look after themselves, and what agents are told.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use lonca_daemon::ErrorKind;
use serde_json::{Value, json};

use crate::shell::Shell;

pub const CHARGE: &str = "src/billing.rs#Client.charge";

#[test]
fn of_two_that_ask_crosswise_exactly_one_gets_both() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    for round in 0..5 {
        let ask = |agent, order| {
            shell
                .command(&format!("lonca -C ../{agent} lease acquire {order} -i x >/dev/null 2>&1"))
                .spawn()
                .unwrap()
        };
        let asks = [ask("a", format!("x{round} y{round}")), ask("b", format!("y{round} x{round}"))];
        assert_eq!(asks.map(|mut it| it.wait().unwrap().code().unwrap()).iter().sum::<i32>(), 1);
        let leases = shell.json("lonca lease list");
        let of_round = |it: &&Value| it["symbol"].as_str().unwrap().contains(&round.to_string());
        let holders: Vec<_> =
            leases.as_array().unwrap().iter().filter(of_round).map(|it| &it["agent"]).collect();
        assert!(holders.len() == 2 && holders[0] == holders[1], "{leases}");
    }
}

#[test]
fn a_waiter_gets_the_lease_when_it_is_free_and_is_told_to_sync() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly(&format!("lonca -C ../a lease acquire {CHARGE} -i first"));
    let mut waiter = shell.command(&format!(
        "lonca -C ../b lease acquire {CHARGE} -i second --wait >~/waited 2>/dev/null"
    ));
    let mut waiter = waiter.spawn().unwrap();
    shell.quietly("until lonca lease list | grep -q 'in line'; do sleep 0.05; done");
    shell.run(
        "
        lonca lease list; lonca daemon stop
        cd ../a
        edit src/billing.rs debit take; lonca propose -i take --auto --wait
        lonca lease release
        ",
    );
    assert!(waiter.wait().unwrap().success());
    shell.run("cat ~/waited");
    shell.matches("waiting_for_a_lease");
}

#[test]
fn a_lease_is_stale_by_where_head_is_however_git_stores_that() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly(
        "cd ~/a; edit src/billing.rs debit take; lonca propose -i take --auto --wait; lonca -C ~/b sync",
    );
    for (git, is_stale) in [
        ("status", false),
        ("pack-refs --all", false),
        ("reset --hard HEAD^", true),
        ("pack-refs --all", true),
        ("switch --detach", true),
    ] {
        let said =
            shell.quietly(&format!("cd ~/b; git {git} >&2; lonca lease acquire {CHARGE} -i x"));
        assert_eq!(said.contains("lonca sync"), is_stale, "after `git {git}`: {said}");
    }
}

#[test]
fn news_comes_once_with_a_lease_that_is_granted_or_denied() {
    let shell = Shell::with_agents("cooperative", &["a", "b"]);
    shell.quietly(&format!("lonca -C ~/a lease acquire {CHARGE} -i a"));
    shell.quietly("lonca -C ~/b lease acquire README -i b");
    for (symbol, status) in [("new", 0), ("README", 1)] {
        shell.quietly(&format!("lonca -C ~/b negotiate ask {CHARGE} -m 'please, {symbol}'"));
        for is_first in [true, false] {
            let (exit, said) = shell.try_run(&format!("lonca -C ~/a lease acquire {symbol} -i a"));
            assert_eq!((exit, said.contains("please")), (status, is_first), "{said}");
        }
    }
}

/// Passes calls from `~/busy.sock` on to the daemon, but answers the first `submit` with `busy`.
fn relay_that_is_busy_once(shell: &Shell) {
    let listener = UnixListener::bind(shell.path("../busy.sock")).unwrap();
    let socket = shell.path("../.lonca/lonca.sock");
    std::thread::spawn(move || {
        let mut refusal = Some(json!({ "error": ErrorKind::Busy.error("wait") }));
        for client in listener.incoming().map(Result::unwrap) {
            let daemon = UnixStream::connect(&socket).unwrap();
            let mut replies = BufReader::new(&daemon).lines().map(Result::unwrap);
            for call in BufReader::new(&client).lines().map_while(Result::ok) {
                if let Some(refusal) = refusal.take_if(|_| call.contains(r#""method":"submit""#)) {
                    writeln!(&client, "{refusal}").unwrap();
                    continue;
                }
                writeln!(&daemon, "{call}").unwrap();
                for reply in &mut replies {
                    writeln!(&client, "{reply}").unwrap();
                    if serde_json::from_str::<Value>(&reply).unwrap().get("id").is_some() {
                        break;
                    }
                }
            }
        }
    });
}

#[test]
fn news_comes_once_with_a_lease_that_is_asked_for_again() {
    let shell = Shell::with_agents("cooperative", &["a", "b"]);
    shell.quietly(&format!("lonca -C ~/a lease acquire {CHARGE} -i a"));
    shell.quietly(&format!("lonca -C ~/b negotiate ask {CHARGE} -m please"));
    relay_that_is_busy_once(&shell);
    let (exit, said) =
        shell.try_run("LONCA_SOCKET=~/busy.sock lonca -C ~/a lease acquire README -i a");
    assert_eq!((exit, said.matches("please").count()), (0, 1), "{said}");
}

#[test]
fn agents_negotiate_and_hear_what_concerns_them() {
    let mut shell = Shell::with_agents("cooperative", &["a", "b"]);
    shell.write("../a/src/billing.rs", "pub struct Client;\nimpl Client {\n    pub fn charge(&self) { debit() }\n    pub fn refund(&self) { self.charge() }\n}\n");
    shell.quietly(
        "lonca -C ../a propose -i uses --auto && lonca approve 4 --wait && lonca -C ../b sync",
    );
    shell.run(&format!(
        "
        lonca -C ../a lease acquire {CHARGE} src/billing.rs#Client.refund -i both
        lonca -C ../b negotiate ask {CHARGE} -m 'need an amount'
        lonca -C ../a negotiate decline {CHARGE} -m 'one moment'
        lonca -C ../a negotiate give {CHARGE}
        (cd ../b; edit src/billing.rs 'charge(&self' 'charge(\\&self, amount: u8'; lonca propose -i amount --auto >/dev/null)
        lonca reject 11 -m 'say more'; lonca -C ../b propose -i 'take an amount' --auto >~/out; head -1 ~/out
        lonca approve 13 --wait; lonca lease release src/billing.rs#Client.refund; lonca daemon stop
        lonca -C ../a events
        lonca -C ../b events --after 5 --json | cut -d, -f4
        "
    ));
    shell.matches("negotiation");
}

#[test]
fn events_are_pushed_with_a_failing_checks_output_and_outlast_a_restart() {
    let shell = Shell::with_config("verification.test = '! ls bad'", &["a"]);
    let mut follower = shell
        .command("exec lonca -C ../a events --follow --json")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    shell.quietly("cd ../a && touch bad && lonca propose -i bad --auto");
    assert_eq!(next()["output"], "$ ! ls bad\nbad\n");
    shell.quietly("lonca daemon stop; lonca -C ../a lease acquire x -i x --ttl 100ms");
    let lost = next();
    assert_eq!([&lost["event"], &lost["cause"]], ["lease_lost", "expired"]);
    follower.kill().and_then(|()| follower.wait()).unwrap();
}

#[test]
fn the_advice_on_each_common_denial_works() {
    let shell = Shell::with_agents("solo", &["b"]);
    shell.quietly("lonca session start --agent a --paths src --workspace ../a");
    // Runs what is denied for `reason`, and returns the commands that its advice names.
    let advice = |command: &str, reason: &str| -> Vec<String> {
        let (exit, printed) = shell.try_run(&format!("cd ../a && {command}"));
        let advice =
            printed.lines().skip_while(|line| !line.trim_start().starts_with(reason)).nth(1);
        assert!(exit == 1 && advice.is_some(), "{printed}");
        advice.unwrap().split('`').skip(1).step_by(2).map(str::to_owned).collect()
    };
    let follow =
        |commands: &[String]| shell.quietly(&format!("cd ../a && {}", commands.join(" && ")));
    let settle =
        || shell.quietly("until ! lonca status | grep -q 'in the queue'; do sleep 0.05; done");
    let propose = format!("lonca propose -i \"it's done\" --edits {CHARGE} --wait");

    shell.quietly("cd ../a && edit src/billing.rs debit one && echo more >>README");
    follow(&advice(&propose, "scope_path"));
    follow(&advice(&propose, "lease_missing"));
    shell.quietly("cd ../a && edit src/billing.rs credit two");
    follow(&advice(&propose, "claim_mismatch"));
    settle();

    shell.quietly("cd ../b && lonca lease acquire 'src/new.rs#f' -i x --ttl 1s");
    follow(&advice("lonca lease acquire 'src/new.rs#f' -i 'my turn'", "lease_held")[..1]);

    shell.quietly("lonca -C ../a lease release && cd ../b && lonca sync && edit src/billing.rs one three && lonca propose -i x --auto --wait");
    let steps = advice(
        "edit src/billing.rs one four && lonca propose -i four --auto --wait",
        "merge_conflict",
    );
    shell.try_run(&format!("cd ../a && {}", steps[0]));
    let steps = advice(&steps[1], "conflict_markers");
    shell.quietly("cd ../a && grep -v -e '^[<=>|]' -e three -e '{ one' src/billing.rs >~/settled && cp ~/settled src/billing.rs");
    follow(&steps);
    settle();

    let resume = advice(
        "lonca session end >/dev/null; edit src/billing.rs two five; lonca propose -i five --auto",
        "session_ended",
    );
    shell.quietly(&format!("{} && lonca -C ../a propose -i five --auto --wait", resume[0]));
    let trunk = shell.quietly("git -C ~/.lonca/repos/shop.git show main:src/billing.rs");
    assert!(trunk.contains("four()") && trunk.contains("five()"), "{trunk}");
    shell.audit();
}
