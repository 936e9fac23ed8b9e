//! `lonca daemon install` and `uninstall`. Each is a shell script, so that `--dry-run` shows
//! exactly what would run.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::failure::{AtPath, Exit, Result};
use crate::hardened::{HOME, SETTINGS, SOCKET, USER, own_uid};
use crate::output::{Output, quoted};
use crate::program::own_program;

/// A copy that only root can replace. The user's own could be swapped by an agent.
const PROGRAM: &str = "/usr/local/libexec/lonca/lonca";
const UNIT: &str = "/etc/systemd/system/lonca.service";

pub fn install(output: &Output, mut users: Vec<String>, is_dry_run: bool) -> Result {
    if users.is_empty() {
        users.extend(std::env::var(if own_uid() == 0 { "SUDO_USER" } else { "USER" }));
    }
    let uids = users.iter().map(|user| uid_of(user)).collect::<Result<Vec<_>>>()?;
    if uids.is_empty() || uids.contains(&0) {
        return Err(Exit::Usage
            .because("the daemon needs a user to serve, and nothing is closed to root")
            .hint("name the user who runs the agents: `lonca daemon install --user NAME`"));
    }
    let (uids, own) = (json!(uids), quoted(own_program()?.display()));
    let mut script = format!(
        r#"id {USER} >/dev/null 2>&1 || useradd --system --user-group --home-dir {HOME} --shell /usr/sbin/nologin {USER}
install -d -o {USER} -g {USER} -m 700 {HOME}
install -d -o {USER} -g {USER} -m 755 /run/lonca
install -d -m 755 /etc/lonca /etc/systemd/system
[ {own} = {PROGRAM} ] || install -D -m 755 {own} {PROGRAM}
printf '{{"daemon":%s,"users":{uids}}}\n' "$(id -u {USER})" >{SETTINGS}
cat >{UNIT} <<'UNIT'
[Unit]
Description=Lonca, a gatekeeper for AI coding agents

[Service]
User={USER}
Environment=LONCA_HOME={HOME} LONCA_SOCKET={SOCKET}
ExecStart={PROGRAM} daemon
RuntimeDirectory=lonca
Restart=on-failure
NoNewPrivileges=yes
ProtectSystem=full
ProtectHome=yes

[Install]
WantedBy=multi-user.target
UNIT
"#
    );
    let mut done = format!("the hardened daemon serves {}", users.join(", "));
    if has_systemd() {
        script += "systemctl daemon-reload\nsystemctl enable lonca\nsystemctl restart lonca\n";
    } else {
        done = format!("installed, but systemd does not run here; start the daemon as {UNIT} says");
    }
    carry_out(output, &script, is_dry_run, &done)
}

pub fn uninstall(output: &Output, is_dry_run: bool) -> Result {
    let mut script = format!("rm -f {UNIT} {SETTINGS} {PROGRAM}\n");
    if has_systemd() {
        script = format!(
            "[ ! -e {UNIT} ] || systemctl disable --now lonca\n{script}systemctl daemon-reload\n"
        );
    }
    let done = format!("uninstalled; the repositories stay in {HOME}, with their user {USER}");
    carry_out(output, &script, is_dry_run, &done)
}

fn carry_out(output: &Output, script: &str, is_dry_run: bool, done: &str) -> Result {
    let script = format!("set -eu\numask 022\n{script}");
    if is_dry_run {
        return output.result(json!({ "script": script }), &script);
    }
    if !cfg!(target_os = "linux") || own_uid() != 0 {
        return Err(Exit::Trouble
            .because("this takes root, on Linux")
            .hint("run it with sudo; --dry-run shows what it would do"));
    }
    let status = Command::new("/bin/sh").args(["-c", &script]).status().at("sh".as_ref())?;
    if !status.success() {
        return Err(Exit::Trouble
            .because(format!("a step ended with {status}"))
            .hint("mend that and run it again; --dry-run shows the steps"));
    }
    output.result(json!({ "script": script }), done)
}

fn uid_of(user: &str) -> Result<u32> {
    let printed = Command::new("id").args(["-u", "--", user]).output().at("id".as_ref())?.stdout;
    let uid = String::from_utf8_lossy(&printed).trim().parse();
    uid.map_err(|_| Exit::Usage.because(format!("there is no user `{user}`")))
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}
