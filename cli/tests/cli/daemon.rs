//! The daemon as a process.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use lonca_daemon::client::Client;
use lonca_daemon::protocol::Hello;
use serde_json::Value;

use crate::shell::{Shell, has_program};

#[test]
fn kill_9_loses_no_answered_request_and_does_none_twice() {
    const AGENTS: [&str; 4] = ["a", "b", "c", "d"];
    const REQUESTS: usize = 25;
    let shell = &Shell::with_agents("solo", &AGENTS);
    let (sender, receipts) = mpsc::channel();
    let mut answered = BTreeMap::new();
    std::thread::scope(|scope| {
        for agent in AGENTS {
            let sender = sender.clone();
            scope.spawn(move || {
                for number in 0..REQUESTS {
                    let command =
                        format!("cd ../{agent} && lonca lease acquire '{agent}.rs#f{number}' -i x");
                    sender.send(shell.json(&command)).unwrap();
                }
            });
        }
        drop(sender);
        for receipt in receipts {
            answered.insert(receipt["seq"].as_u64().unwrap(), receipt["hash"].clone());
            if answered.len() % 20 == 10
                && let Ok(mut client) = Client::connect(&shell.path("../.lonca/lonca.sock"))
                && let Ok(greeting) = client.call(&Hello { probe: false })
            {
                shell.quietly(&format!("kill -9 {}", greeting.pid));
            }
        }
    });

    let log = shell.quietly("lonca log --json");
    let records =
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).skip(1 + AGENTS.len());
    let logged: BTreeMap<_, _> =
        records.map(|it| (it["entry"]["seq"].as_u64().unwrap(), it["hash"].clone())).collect();
    assert_eq!(logged.len(), AGENTS.len() * REQUESTS);
    assert_eq!(logged, answered);
    assert!(
        shell.quietly("grep -c 'to replay' ~/.lonca/daemon.log").trim().parse::<u32>().unwrap()
            >= 2
    );
    shell.audit();
}

#[test]
fn twenty_sessions_start_at_once_when_no_daemon_runs() {
    let shell = Shell::with_agents("solo", &[]);
    shell.quietly("lonca daemon stop");
    let mut starts: Vec<_> = (0..20)
        .map(|number| {
            shell
                .command(&format!("lonca session start --agent a{number} >/dev/null"))
                .spawn()
                .unwrap()
        })
        .collect();
    assert!(starts.iter_mut().all(|start| start.wait().unwrap().success()));
    assert_eq!(shell.json("lonca session list").as_array().unwrap().len(), 20);
}

#[test]
fn starting_and_stopping() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.run(
        "
        lonca daemon
        lonca daemon stop
        lonca daemon stop
        LONCA_SOCKET=~/missing/socket lonca status
        lonca log
        ",
    );
    shell.matches("starting_and_stopping");
}

/// What the daemon does for a proposal and its landing, as strace sees it.
#[test]
fn objects_are_synced_before_their_ref_and_the_ref_before_the_answer() {
    if !has_program("strace") {
        return;
    }
    let shell = Shell::with_agents("solo", &["a"]);
    shell.quietly("lonca daemon stop");
    let calls = "fsync,fdatasync,rename,renameat,renameat2,link,linkat,write,sendto";
    let strace = format!("exec strace -f -z -y -s 64 -e trace={calls} -o ~/trace lonca daemon");
    let mut daemon = shell.command(&strace).stdout(Stdio::null()).spawn().unwrap();
    while Client::connect(&shell.path("../.lonca/lonca.sock")).is_err() {
        assert_eq!(daemon.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    shell.quietly("cd ~/a; touch new; lonca propose -i new --auto --wait; cd; lonca daemon stop");
    daemon.wait().unwrap();

    let (mut synced, mut unsynced_names) = (BTreeSet::new(), Vec::<&str>::new());
    let (mut durable_refs, mut answers) = (Vec::new(), 0);
    let trace = shell.quietly("cat ~/trace");
    for call in trace.lines() {
        let paths: Vec<&str> =
            call.split(['"', '<', '>']).filter_map(|it| it.split("shop.git/").nth(1)).collect();
        match paths[..] {
            [path] if call.contains("sync(") => {
                synced.insert(path);
                let is_within = |name: &mut &str| Path::new(name).parent() == Some(path.as_ref());
                let names = unsynced_names.extract_if(.., is_within);
                durable_refs.extend(names.filter_map(|name| name.strip_prefix("refs/")));
            }
            [from, to] if call.contains(" rename") || call.contains(" link") => {
                assert!(synced.remove(from), "not synced before it is named: {call}");
                assert!(!to.starts_with("refs/") || unsynced_names.is_empty(), "{call}");
                unsynced_names.push(to);
            }
            _ if call.contains(r#"\"result\":{\"seq\""#) => {
                answers += 1;
                let entries = durable_refs.iter().filter(|name| **name == "lonca/oplog").count();
                assert!(answers <= entries, "answered before it is durable: {call}");
            }
            _ => {}
        }
    }
    assert_eq!(answers, 2);
    assert_eq!(
        durable_refs.join(" "),
        "lonca/oplog lonca/proposals/3 lonca/oplog lonca/merges/4 lonca/oplog heads/main"
    );
}
