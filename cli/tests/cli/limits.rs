//! The figures of `docs/limits.md`, each tried at the limit and just past it, with a cap on the memory and
//! the time of every program. `large_limits.rs` has those that take long, and the daemon's `bounds.rs` those
//! that need its clock.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use lonca_core::SessionId;
use lonca_daemon::client::Client;
use lonca_daemon::limits::*;
use lonca_daemon::protocol::{Enter, Hello};
use lonca_daemon::{Error, ErrorKind};

use crate::shell::Shell;

const HELLO: &str = r#"{"id":1,"method":"daemon.hello""#;

/// A repository whose daemon and commands each have 4 GiB and ten minutes of processor time.
pub fn capped(agents: &[&str]) -> Shell {
    let shell = Shell::in_checkout();
    shell.install(
        "lonca",
        &format!("ulimit -d 4194304; ulimit -t 600; exec {} \"$@\"", env!("CARGO_BIN_EXE_lonca")),
    );
    shell.quietly("lonca init --profile solo");
    for agent in agents {
        shell.quietly(&format!("lonca session start --agent {agent} --workspace ../{agent}"));
    }
    shell
}

impl Shell {
    /// `script` must exit with 3 and print `refusal` for one more than `limit`, and then pass for `limit`.
    #[track_caller]
    pub fn has_limit(
        &self,
        limit: impl TryInto<u64>,
        refusal: &str,
        script: impl Fn(u64) -> String,
    ) {
        let limit = limit.try_into().ok().unwrap();
        let (exit, printed) = self.try_run(&script(limit + 1));
        assert!(exit == 3 && printed.contains(refusal), "exit {exit}: {printed:.2000}");
        let (exit, printed) = self.try_run(&script(limit));
        assert!(exit == 0, "exit {exit}: {printed:.2000}");
    }
}

fn connect(shell: &Shell) -> UnixStream {
    UnixStream::connect(shell.path("../.lonca/lonca.sock")).unwrap()
}

fn answer(stream: &UnixStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

fn exchange(shell: &Shell, line: &str) -> String {
    let mut stream = connect(shell);
    // It hangs up in the middle of one that is too long.
    let _ = stream.write_all(format!("{line}\n").as_bytes());
    answer(&stream)
}

fn client(shell: &Shell) -> Client {
    Client::connect(&shell.path("../.lonca/lonca.sock")).unwrap()
}

fn enter(shell: &Shell, session: SessionId) -> Result<Client, Error> {
    let mut client = client(shell);
    client.call(&Enter { repo: "shop".parse().unwrap(), session, token: None }).map(|()| client)
}

fn session_of(shell: &Shell, agent: &str) -> SessionId {
    shell.json(&format!("lonca -C ~/{agent} status"))["workspace"]["session"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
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
fn connections() {
    let shell = capped(&[]);
    // The daemon opens two of its own, by which it notifies the user. A notice shows that it has both.
    shell.write("../.config/lonca/config.toml", "notify = 'touch ~/told'");
    shell.quietly("git -C ~/.lonca/repos/shop.git update-ref refs/heads/main refs/lonca/oplog");
    shell.wait_until("the user is told", || shell.path("../told").exists());

    let sessions =
        |from: usize| (from..).map(|it| SessionId([(it / SESSION_CONNECTIONS_MAX) as u8; 8]));
    let mut held = Vec::from_iter(
        sessions(0).take(SESSION_CONNECTIONS_MAX).map(|it| enter(&shell, it).unwrap()),
    );
    let refusal = enter(&shell, SessionId([0; 8])).err().unwrap();
    assert!(
        refusal.kind == ErrorKind::Busy && refusal.message.contains("64 connections of a session")
    );

    let more = sessions(held.len()).take(AGENT_CONNECTIONS_MAX - held.len());
    held.extend(more.map(|it| enter(&shell, it).unwrap()));
    assert!(
        enter(&shell, SessionId([99; 8]))
            .err()
            .unwrap()
            .message
            .contains("448 connections of sessions")
    );
    shell.quietly("lonca freeze");

    // One that has hung up is counted until the daemon has noticed.
    for _ in 0..1000 {
        let mut client = client(&shell);
        held.extend(client.call(&Hello { probe: false }).is_ok().then_some(client));
    }
    assert_eq!(held.len() + 2, CONNECTIONS_MAX);
    assert!(answer(&connect(&shell)).contains("512 connections"));
}

#[test]
fn the_bytes_values_and_nesting_of_a_message() {
    let shell = capped(&[]);
    let of_bytes = |count: usize| format!("{HELLO}}}{}", " ".repeat(count - HELLO.len() - 2));
    let of_values =
        |count: usize| format!(r#"{HELLO},"params":{{"x":[{}0]}}}}"#, "0,".repeat(count - 2));
    let of_levels = |count: usize| {
        format!(r#"{HELLO},"params":{{"x":{}{}}}}}"#, "[".repeat(count - 2), "]".repeat(count - 2))
    };
    let messages: [(&dyn Fn(usize) -> String, _, _); 3] = [
        (&of_bytes, MESSAGE_BYTES_MAX, "16777216 bytes in a message"),
        (&of_values, MESSAGE_VALUES_MAX, "500000 values in a message"),
        (&of_levels, 127, "recursion limit"),
    ];
    for (message, limit, refusal) in messages {
        assert!(exchange(&shell, &message(limit)).contains("\"result\""), "{refusal}");
        assert!(exchange(&shell, &message(limit + 1)).contains(refusal), "{refusal}");
    }
}

#[test]
fn large_messages_at_once() {
    let shell = capped(&[]);
    let padding = " ".repeat(2 * SMALL_MESSAGE_BYTES_MAX);
    let stalled = [(); LARGE_MESSAGES_MAX].map(|()| connect(&shell));
    stalled.iter().for_each(|mut it| it.write_all(padding.as_bytes()).unwrap());
    let of_bytes = |count: usize| format!("{HELLO}}}{}", &padding[..count - HELLO.len() - 2]);
    let of_values =
        |count: usize| format!(r#"{HELLO},"params":{{"x":[{}0]}}}}"#, "0,".repeat(count - 2));
    for (small, large) in [
        (of_bytes(SMALL_MESSAGE_BYTES_MAX), of_bytes(SMALL_MESSAGE_BYTES_MAX + 1)),
        (of_values(SMALL_MESSAGE_VALUES_MAX), of_values(SMALL_MESSAGE_VALUES_MAX + 1)),
    ] {
        assert!(exchange(&shell, &small).contains("\"result\""));
        assert!(exchange(&shell, &large).contains("4 large messages at once"));
    }
    // They lose their places when their time is up.
    assert!(stalled.iter().all(|it| answer(it).contains("did not come whole")));
    assert!(exchange(&shell, &of_bytes(SMALL_MESSAGE_BYTES_MAX + 1)).contains("\"result\""));
}

#[test]
fn large_uploads_of_a_family_at_once() {
    let shell = capped(&["a", "b"]);
    let upload = |agent, bytes: usize| {
        let mut client = enter(&shell, session_of(&shell, agent))?;
        client.upload(&*vec![0; bytes]).map(|()| client)
    };
    let _held = [(); LARGE_UPLOADS_MAX].map(|()| upload("a", SMALL_MESSAGE_BYTES_MAX + 1).unwrap());
    assert_eq!(upload("a", SMALL_MESSAGE_BYTES_MAX + 1).err().unwrap().kind, ErrorKind::Busy);
    assert!(
        upload("a", SMALL_MESSAGE_BYTES_MAX).is_ok()
            && upload("b", 2 * SMALL_MESSAGE_BYTES_MAX).is_ok()
    );
}

#[test]
fn the_lengths_of_names_and_texts() {
    let shell = capped(&["a"]);
    let zeros = |count: u64| format!("$(printf %0{count}d 0)");
    shell.has_limit(NAME_BYTES_MAX, "8192 bytes in a symbol", |count| {
        format!("lonca -C ~/a lease acquire README#{} -i x", zeros(count - 7))
    });
    shell.has_limit(100_000, "100,000 bytes", |count| format!("lonca task add {}", zeros(count)));
    shell.has_limit(1 << 20, "1 MiB", |count| {
        format!("head -c {count} /dev/zero | tr '\\0' '\\n' >~/lonca.toml; lonca policy check --config ~/lonca.toml")
    });
    for count in [500, 501] {
        shell.quietly(&format!("lonca -C ~/a lease acquire README -i {}", zeros(count)));
        let intent = shell.entries("lease.acquire").pop().unwrap()["op"]["intent"].clone();
        assert_eq!(
            (intent.as_str().unwrap().chars().count(), intent == "0".repeat(500)),
            (500, count == 500)
        );
    }
}

#[test]
fn the_depth_of_a_rule() {
    let shell = capped(&[]);
    // The rule around them is three levels more.
    shell.has_limit(256 - 3, "depth", |count| {
        let [open, close] = ["(", ")"].map(|it| it.repeat(count as usize));
        shell.write(
            "../policy.cedar",
            format!("permit(principal, action, resource) when {{ {open}true{close} }};"),
        );
        "lonca policy check --policy ~/policy.cedar".to_owned()
    });
}

#[test]
fn levels_of_folders() {
    let shell = capped(&["a", "b"]);
    shell.configure("verification.test = 'true'");
    let deep = |count: u64| {
        format!("rm -rf d; d={}; mkdir -p $d; echo deep >${{d}}file", "d/".repeat(count as usize))
    };
    let (exit, printed) =
        shell.try_run(&format!("{}; git add .; git commit -qm Deep; git push lonca", deep(100)));
    assert!(exit != 0 && printed.contains("99 folders above d/d/"), "{printed}");
    shell.has_limit(FOLDER_LEVELS_MAX, "d/file is more than 99 folders deep", |count| {
        format!("cd ~/a; {}; lonca propose -i x --auto --wait", deep(count))
    });
    // Others can go on working with it.
    shell.quietly(
        "cd ~/b; lonca sync; echo more >>$(find d -type f); lonca propose -i y --auto --wait",
    );
    shell.quietly("lonca session start --agent c --workspace ~/c; grep -rq more ~/c/d");
}

#[test]
fn a_file_past_the_limit_is_refused_by_name_and_unread() {
    let shell = capped(&["a"]);
    // To read it would take hours.
    shell.quietly("cd ~/a; touch kept; truncate -s 4T dump.bin");
    for command in ["diff", "propose -i x --auto"] {
        let (exit, printed) = shell.try_run(&format!("lonca -C ~/a {command}"));
        assert!(exit == 3 && printed.contains("dump.bin is larger than 256 MiB"), "{printed}");
    }
    shell.quietly("cd ~/a; echo dump.bin >>.git/info/exclude; lonca propose -i x --auto --wait");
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
fn a_checks_stored_output() {
    let shell = capped(&["a"]);
    let command = r#"head -c $(cat count 2>/dev/null || echo 0) /dev/zero | tr "\0" y"#;
    shell.configure(&format!("verification.test = '{command}'"));
    // The output starts with the command.
    let (head, whole) = ((32 << 10) - command.len() - 3, (256 << 10) - command.len() - 3);
    for (count, gap) in [(whole, None), (whole + 1, Some(head))] {
        let change = shell.propose("a", &format!("echo {count} >count"));
        assert_eq!(shell.fate(&change)["state"], "landed");
        let output = shell.outputs(&change).replace("\n[1 bytes left out]", "!");
        assert_eq!((output.matches('y').count(), output.find('!')), (whole, gap));
    }
}

#[test]
fn the_manual_has_the_limits_that_hold() {
    let page = include_str!("../../../docs/limits.md").replace(',', "");
    let counts = [
        MESSAGE_VALUES_MAX,
        CONNECTIONS_MAX,
        AGENT_CONNECTIONS_MAX,
        SESSION_CONNECTIONS_MAX,
        FORWARDS_MAX,
        NAMES_MAX,
        NAME_BYTES_MAX,
        CHANGE_FILES_MAX,
        FOLDER_LEVELS_MAX,
    ];
    let others = [
        REQUESTS_A_MINUTE_MAX.to_string(),
        EXPLANATIONS_A_MINUTE_MAX.to_string(),
        PACK_OBJECTS_MAX.to_string(),
        format!("{} MiB", MESSAGE_BYTES_MAX >> 20),
        format!("{} MiB", OBJECT_BYTES_MAX >> 20),
        format!("{} GiB", PACK_BYTES_MAX >> 30),
        format!("{} GiB", PARSER_BYTES_MAX >> 30),
        format!("{PARSER_SECONDS_MAX} seconds"),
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
