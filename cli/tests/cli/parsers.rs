//! The processes that parse files for the daemon.
#![cfg(target_os = "linux")]

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lonca_daemon::limits::{PARSER_BYTES_MAX, PARSER_SECONDS_MAX, PARSERS_MAX};
use lonca_daemon::{Daemon, Home, Options};

use crate::shell::Shell;

impl Shell {
    /// The ids of the daemon's parsers.
    pub fn parsers(&self) -> Vec<String> {
        let children =
            self.quietly(&format!("cat /proc/{}/task/*/children 2>/dev/null; true", self.daemon()));
        let is_parser = |id: &String| {
            std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|it| it.ends_with(b"\0parser\0"))
        };
        children.split_whitespace().map(str::to_owned).filter(is_parser).collect()
    }
}

#[test]
fn a_few_serve_many_agents_and_each_has_a_cap_no_file_and_no_variable() {
    let agents = ["a", "b", "c", "d", "e", "f"];
    let shell = Shell::with_agents("solo", &agents);
    shell.quietly("for a in a b c d e f; do (cd ~/$a; echo 'fn f() {}' >$a.rs; lonca propose -i x --auto --wait) & done; wait");
    shell.fate(&shell.propose("a", "touch last"));
    let parsers = shell.parsers();
    assert!((1..=PARSERS_MAX).contains(&parsers.len()), "{parsers:?}");
    let shown = shell
        .quietly(&format!("cd /proc/{}; tr -s ' ' <limits; wc -c <environ; ls -l fd", parsers[0]));
    for line in [
        format!("Max data size {PARSER_BYTES_MAX} {PARSER_BYTES_MAX} bytes"),
        format!("Max cpu time {PARSER_SECONDS_MAX} "),
        "Max open files 0 0 files".to_owned(),
        "\n0\n".to_owned(),
    ] {
        assert!(shown.contains(&line), "{line}: {shown}");
    }
    assert!(!shown.contains("/keys") && !shown.contains("/repos"), "{shown}");

    // One that is killed while it has nothing to do costs nobody anything.
    shell.quietly(&format!("kill -KILL {}", parsers.join(" ")));
    shell.wait_until("they have died", || shell.parsers().is_empty());
    assert_eq!(shell.fate(&shell.propose("b", "touch more"))["state"], "landed");
    assert_eq!(shell.trunk().matches("fn f() {}").count(), agents.len());
    shell.audit();
}

#[test]
fn a_crash_is_an_error_for_one_change_and_never_an_answer_in_the_log() {
    let shell = Shell::with_agents("cooperative", &["a", "b"]);
    let waiting = shell.propose("a", "echo 'fn a() {}' >a.rs");
    shell.quietly("lonca daemon stop");
    let crashes = Arc::new(AtomicBool::new(true));
    let (home, own) = (Home::new(shell.path("../.lonca"), None).unwrap(), Arc::clone(&crashes));
    let parser = move || {
        let script = if own.load(Ordering::SeqCst) { "kill -SEGV $$" } else { "exec $0 parser" };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, env!("CARGO_BIN_EXE_lonca")]);
        command
    };
    let _daemon = Daemon::start_with_parsers(home, Options::default(), parser).unwrap();

    let (exit, printed) =
        shell.try_run("cd ~/b; echo 'fn b() {}' >b.rs; lonca propose -i b --auto");
    assert!(exit == 4 && printed.contains("cannot read b.rs: its parser crashed"), "{printed}");
    assert_eq!(shell.entries("change.propose").len(), 1);
    shell.quietly(&format!("lonca approve {waiting}"));
    let fate = shell.fate(&waiting);
    assert!(fate["reasons"].to_string().contains("parked"), "{fate}");
    assert!(
        shell.entries("change.park")[0]["op"]["cause"]
            .as_str()
            .unwrap()
            .contains("cannot read a.rs")
    );
    assert_eq!(shell.entries("change.integrate").len(), 0);

    crashes.store(false, Ordering::SeqCst);
    let other = shell.propose("b", "true");
    shell.quietly(&format!("lonca approve {waiting} {other} --wait"));
    assert!(shell.trunk().contains("fn a()") && shell.trunk().contains("fn b()"));
    shell.audit();
}
