//! Past a limit the refusal is clear, and no client holds the others up.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use lonca_daemon::ErrorKind;
use lonca_daemon::client::Client;
use lonca_daemon::limits::*;
use lonca_daemon::protocol::{Enter, Hello};

use crate::shell::Shell;

fn connect(shell: &Shell) -> UnixStream {
    UnixStream::connect(shell.path("../.lonca/lonca.sock")).unwrap()
}

fn answer(stream: &UnixStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn clients_that_stall_or_never_read_hold_nobody_up() {
    let shell = Shell::with_agents("solo", &["a"]);
    let (mut stalled, mut deaf) = (connect(&shell), connect(&shell));
    stalled.write_all(br#"{"id":1,"method":"sta"#).unwrap();
    deaf.set_nonblocking(true).unwrap();
    // Until its answers have filled one way of the socket, and its calls the other.
    while deaf.write_all(b"{\"id\":1,\"method\":\"log\",\"params\":{\"repo\":\"shop\"}}\n").is_ok()
    {
    }
    shell.quietly("cd ~/a; touch a; lonca propose -i a --auto --wait; cd ~; lonca daemon stop");
}

#[test]
fn a_session_cannot_take_all_the_connections() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    let session = shell.json("lonca -C ~/a status")["workspace"]["session"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let (mut held, call) =
        (Vec::new(), Enter { repo: "shop".parse().unwrap(), session, token: None });
    let refusal = loop {
        let mut client = Client::connect(&shell.path("../.lonca/lonca.sock")).unwrap();
        match client.call(&call) {
            Ok(()) => held.push(client),
            Err(error) => break error,
        }
        assert!(held.len() <= SESSION_CONNECTIONS_MAX);
    };
    assert_eq!(refusal.kind, ErrorKind::Busy);
    shell.quietly("lonca -C ~/b lease acquire README -i x");
    held[0].call(&Hello { probe: false }).unwrap();
}

#[test]
fn a_message_of_too_many_values_is_not_parsed() {
    let shell = Shell::with_agents("solo", &[]);
    let mut stream = connect(&shell);
    writeln!(stream, "[{}0]", "0,".repeat(MESSAGE_VALUES_MAX + 1)).unwrap();
    assert!(answer(&stream).contains("past the limit of 500000 values in a message"));
}

#[test]
fn a_change_past_a_limit_gets_no_entry_and_stays_in_its_workspace() {
    let mut shell = Shell::with_agents("solo", &["a"]);
    shell.quietly(&format!(
        "head -c {} /dev/zero >zeros; git add .; git commit -qm Zeros",
        OBJECT_BYTES_MAX + 1
    ));
    shell.run(&format!(
        r#"
        git push -q lonca
        lonca -C ~/a lease acquire "README#$(printf %0{NAME_BYTES_MAX}d 0)" -i x
        lonca log
        "#
    ));
    shell.matches("past_a_limit");
}

#[test]
fn the_manual_has_the_limits_that_hold() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/limits.md"))
        .unwrap()
        .replace(',', "");
    let counts = [
        MESSAGE_VALUES_MAX,
        CONNECTIONS_MAX,
        SESSION_CONNECTIONS_MAX,
        NAMES_MAX,
        NAME_BYTES_MAX,
        CHANGE_FILES_MAX,
    ];
    let others = [
        REQUESTS_A_MINUTE_MAX.to_string(),
        PACK_OBJECTS_MAX.to_string(),
        format!("{} MiB", MESSAGE_BYTES_MAX >> 20),
        format!("{} MiB", OBJECT_BYTES_MAX >> 20),
        format!("{} GiB", PACK_BYTES_MAX >> 30),
    ];
    for limit in counts.map(|count| count.to_string()).into_iter().chain(others) {
        assert!(page.contains(&format!("| {limit}")), "{limit}");
    }
}

#[test]
fn a_daemon_that_is_older_is_named_with_the_remedy() {
    let shell = Shell::in_checkout();
    let listener = std::os::unix::net::UnixListener::bind(shell.path("../old.sock")).unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        answer(&stream);
        writeln!(stream, r#"{{"id":1,"result":{{"version":"0.0.9","pid":1,"repos":[],"home":"/","is_hardened":false}}}}"#).unwrap();
    });
    let (exit, printed) = shell.try_run("LONCA_SOCKET=~/old.sock lonca status");
    assert!(
        exit == 4 && printed.contains("0.0.9") && printed.contains("`lonca daemon stop`"),
        "{printed}"
    );
}
