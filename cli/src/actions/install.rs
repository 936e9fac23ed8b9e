//! Setting up hardened mode. Each step is a shell script, so a dry run shows exactly what would
//! run.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;
use crate::base::text::quoted;
use crate::client::hardened::{HOME, SETTINGS, SOCKET, USER, own_uid};

/// A copy that only root can replace. The user's own could be swapped by an agent.
const PROGRAM: &str = "/usr/local/libexec/lonca/lonca";
const UNIT: &str = "/etc/systemd/system/lonca.service";

pub struct Script {
    pub text: String,
    /// What running it achieved; `None` after a dry run.
    pub outcome: Option<String>,
}

pub fn install(mut users: Vec<String>, is_dry_run: bool) -> Result<Script> {
    if users.is_empty() {
        users.extend(std::env::var(if own_uid() == 0 { "SUDO_USER" } else { "USER" }));
    }
    let uids = users.iter().map(|user| uid_of(user)).collect::<Result<Vec<_>>>()?;
    if uids.is_empty() || uids.contains(&0) {
        return Err(Exit::Usage
            .because(
                "the daemon needs a user to serve, and that cannot be root, \
                who can write any file",
            )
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
    carry_out(&script, is_dry_run, &done)
}

pub fn uninstall(is_dry_run: bool) -> Result<Script> {
    let mut script = format!("rm -f {UNIT} {SETTINGS} {PROGRAM}\n");
    if has_systemd() {
        script = format!(
            "[ ! -e {UNIT} ] || systemctl disable --now lonca\n{script}systemctl daemon-reload\n"
        );
    }
    let done = format!("uninstalled; the repositories stay in {HOME}, with their user {USER}");
    carry_out(&script, is_dry_run, &done)
}

fn carry_out(script: &str, is_dry_run: bool, done: &str) -> Result<Script> {
    let script = format!("set -eu\numask 022\n{script}");
    if is_dry_run {
        return Ok(Script { text: script, outcome: None });
    }
    if !cfg!(target_os = "linux") || own_uid() != 0 {
        return Err(Exit::Failed
            .because("this needs root, on Linux")
            .hint("run it with sudo; --dry-run shows what it would do"));
    }
    let status = Command::new("/bin/sh").args(["-c", &script]).status().at("sh".as_ref())?;
    if !status.success() {
        return Err(Exit::Failed
            .because(format!("a step ended with {status}"))
            .hint("fix that and run it again; --dry-run shows the steps"));
    }
    Ok(Script { text: script, outcome: Some(done.to_owned()) })
}

fn uid_of(user: &str) -> Result<u32> {
    let printed = Command::new("id").args(["-u", "--", user]).output().at("id".as_ref())?.stdout;
    let uid = String::from_utf8_lossy(&printed).trim().parse();
    uid.map_err(|_| Exit::Usage.because(format!("there is no user `{user}`")))
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}
