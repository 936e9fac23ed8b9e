//! The daemon as a process.

use std::collections::BTreeMap;
use std::sync::mpsc;

use lonca_daemon::client::Client;
use lonca_daemon::protocol::Hello;
use serde_json::Value;

use crate::shell::Shell;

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
