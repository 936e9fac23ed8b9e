//! One server for a team, through the real `ssh` and `sshd`, which talk over a pipe.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use lonca_core::Name;
use lonca_daemon::client::Client;
use lonca_daemon::protocol::{GetSessionStatus, GetStatus};

use crate::rig::{Rig, finish, source, storm};
use crate::timing::{Figure, percentile, state, timed};

const AGENTS: usize = 150;
const LEASES_EACH: usize = 5;

pub fn run() {
    let rig = Rig::new(AGENTS * 2);
    rig.write("lonca.toml", "escalate.unobserved_sessions = false\nverification.test = 'true'");
    rig.run("shop", "lonca policy set --config ../lonca.toml");
    let (mut agents, link) = (rig.agents(AGENTS), open_link(&rig));
    agents.iter_mut().for_each(|agent| agent.client = Client::connect(&link).unwrap());
    for (count, each) in [(1, 2000), (20, 1000)] {
        state(
            &format!("decisions over SSH, {count} at a time"),
            storm(&mut agents[..count], each).0,
        );
    }

    for number in 0..AGENTS {
        let symbols = (0..LEASES_EACH).map(|it| format!("{}#f{it}", Rig::file(number)));
        let line = format!("lonca lease acquire -i work {}", Vec::from_iter(symbols).join(" "));
        rig.run(&format!("agent-{number}"), &line);
    }
    let (rate, times) = storm(&mut agents, 100);
    state(&format!("the same by {AGENTS} agents that hold {LEASES_EACH} leases each"), rate);
    state("their 99th percentile", percentile(&times, 99));
    let (mut client, calls) = (Client::connect(&link).unwrap(), 200);
    let repo: Name = "shop".parse().unwrap();
    let whole = GetStatus { repo: repo.clone(), all: false };
    let time = timed(|| (0..calls).for_each(|_| drop(client.call(&whole).unwrap())));
    state("answers to `status` then", Figure::rate(calls, time));
    let status = client.call(&whole).unwrap();
    let bytes = serde_json::to_vec(&status).unwrap().len();
    state("the size of one", Figure(bytes as f64 / 1000.0, " kB"));
    let own = GetSessionStatus { repo, session: status.sessions.into_keys().next().unwrap() };
    let time = timed(|| (0..calls).for_each(|_| drop(client.call(&own).unwrap())));
    state("answers to `session.status`, which a hook asks for", Figure::rate(calls, time));

    let time = timed(|| {
        std::thread::scope(|scope| {
            for number in 0..AGENTS {
                let (rig, folder) = (&rig, format!("agent-{number}"));
                let text = source(number).replacen('+', "-", 1);
                rig.write(&format!("{folder}/{}", Rig::file(number)), &text);
                scope.spawn(move || rig.run(&folder, "lonca propose -i work --auto --wait"));
            }
        });
    });
    state(
        "changes that land when all propose at once, with the check `true`",
        Figure::rate(AGENTS, time),
    );
    finish(&mut as_member(&rig, "lonca daemon stop"));
}

/// Returns the socket at which a member's machine offers the server.
fn open_link(rig: &Rig) -> PathBuf {
    for line in [
        "ssh-keygen -q -t ed25519 -N '' -f host-key",
        "ssh-keygen -q -t ed25519 -N '' -f member-key",
        "lonca server init",
        "lonca server authorize member --key member-key.pub",
    ] {
        rig.run("", line);
    }
    let sshd = "/usr/sbin/sshd -i -f /dev/null -h $HOME/host-key -o StrictModes=no \
                -o AuthorizedKeysFile=$HOME/.ssh/authorized_keys";
    let ssh = format!(
        "#!/bin/sh\nexec /usr/bin/ssh -F /dev/null -i ~/member-key -o UserKnownHostsFile=/dev/null \
         -o StrictHostKeyChecking=no -o \"ProxyCommand={sshd}\" \"$@\"\n"
    );
    rig.write("bin/ssh", &ssh);
    std::fs::set_permissions(rig.path("bin/ssh"), PermissionsExt::from_mode(0o755)).unwrap();
    finish(&mut as_member(rig, "lonca clone ssh://hub/shop copy"));
    let links = std::fs::read_dir(rig.socket().with_file_name("links")).unwrap();
    links.map(|it| it.unwrap().path()).find(|it| it.extension().unwrap() == "sock").unwrap()
}

fn as_member(rig: &Rig, line: &str) -> std::process::Command {
    let mut command = rig.command("", line);
    command
        .env("PATH", format!("{}:{}", rig.path("bin").display(), std::env::var("PATH").unwrap()))
        .env("LONCA_HOME", rig.socket().parent().unwrap())
        .env_remove("LONCA_SOCKET");
    command
}
