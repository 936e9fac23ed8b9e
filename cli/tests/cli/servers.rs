//! A team's server. A script stands in for `ssh` and `sshd` here, and `team.rs` has the real ones.

use lonca_core::{HumanKey, Name};
use lonca_daemon::ErrorKind;
use lonca_daemon::client::Client;
use lonca_daemon::protocol::{
    CheckCommit, Enter, EnterLink, GetChallenge, GetEvents, GetLog, GetObjects, GetStatus, Hello,
    Restore, Stop,
};

use crate::shell::{Shell, has_sandbox};

/// Does what `sshd` would for the key `~/id.pub`, on the account whose home is `ROOT/HOST`. A user
/// without a key has a shell there.
const SSH: &str = r#"
while [ "$1" != -- ]; do shift; done
account=ROOT/$2; shift 2
[ ! -e "$account/down" ] || { echo "ssh: connect to host: No route to host" >&2; exit 255; }
echo $$ >>~/ssh.pids
command=$*
if [ -e ~/id.pub ]; then
    command=$(grep -F "$(cut -d' ' -f2 ~/id.pub)" "$account/.ssh/authorized_keys" | cut -d'"' -f2)
    [ -n "$command" ] || { echo "Permission denied (publickey)." >&2; exit 255; }
fi
echo 'Welcome, says .bashrc'
cd "$account" && exec env -u LONCA_HOME -u LONCA_SOCKET HOME="$account" SSH_ORIGINAL_COMMAND="$*" sh -c "exec $command"
"#;

/// Ayse's checkout, a server's account `hub`, and teammates with a home and an SSH key each.
struct Team(Shell);

impl Team {
    fn new(config: &str) -> Self {
        let shell = Shell::with_config(config, &[]);
        let root = shell.path("..").canonicalize().unwrap();
        shell.install("ssh", &SSH.replace("ROOT", root.to_str().unwrap()));
        // `be NAME COMMAND` runs it in that one's home, or in their checkout.
        shell.install(
            "be",
            &format!(
                "export HOME={}/$1; shift; cd ~/shop 2>/dev/null || cd; eval \"$*\"",
                root.display()
            ),
        );
        shell.quietly(
            "for it in hub standby bora cem; do mkdir ~/$it; cp ~/.gitconfig ~/$it; done
             for it in bora cem; do ssh-keygen -q -t ed25519 -N '' -f ~/$it/id; done
             be hub lonca server init",
        );
        if lonca_daemon::sandbox::probe().is_err() {
            shell.write("../hub/.lonca/checks/shop/without-sandbox", "");
        }
        Self(shell)
    }

    /// The repository is on the server, and Bora has a checkout and is enrolled.
    fn at_work(config: &str) -> Self {
        let team = Self::new(config);
        team.0.quietly(
            "set -e; lonca server move ssh://hub/shop
             lonca server authorize bora --key ~/bora/id.pub
             be bora 'lonca clone ssh://hub/shop && lonca human keygen bora'
             lonca human enroll bora --key ~/bora/.config/lonca/humans/bora.pub",
        );
        team
    }

    fn audit(&self, host: &str) {
        let store = self.0.path(&format!("../{host}/.lonca/repos/shop.git"));
        let expected = lonca_audit::Expectations { cross_check: true, ..Default::default() };
        let findings = lonca_audit::verify(&store, expected).unwrap().findings;
        assert!(findings.is_empty(), "{findings:?}");
    }

    /// A connection to the server's daemon, as the relay makes one for Cem's key.
    fn as_cem(&self) -> Client {
        let key: HumanKey = self.0.quietly("cat ~/cem/id.pub").parse().unwrap();
        let mut client = Client::connect(&self.0.path("../hub/.lonca/lonca.sock")).unwrap();
        client.call(&EnterLink { repo: shop(), key: Some(key) }).unwrap();
        client
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.0.try_run(
            "lonca daemon stop; for it in bora cem hub standby; do be $it lonca daemon stop; done",
        );
    }
}

fn shop() -> Name {
    "shop".parse().unwrap()
}

#[test]
fn a_repository_moves_to_a_server_and_teammates_see_each_others_leases() {
    let mut team = Team::new("verification.test = 'true'");
    team.0.run(
        r"
        lonca session start --agent early --workspace ../early >/dev/null; lonca server move ssh://hub/shop
        cd ../early
        lonca session end >/dev/null
        cd ../shop
        lonca server move ssh://hub/other
        lonca server move ssh://hub/shop
        be bora lonca clone ssh://hub/shop
        lonca server authorize bora --key ~/bora/id.pub
        be bora lonca clone ssh://hub/shop
        be bora lonca human keygen bora >/dev/null; lonca human enroll bora --key ~/bora/.config/lonca/humans/bora.pub
        lonca session start --agent a --workspace ../a >/dev/null; cd ../a; lonca lease acquire src/billing.rs#Client.charge -i mine
        be bora 'lonca session start --agent b --workspace ../b >/dev/null; cd ../b; lonca lease acquire src/billing.rs#Client.charge -i theirs'
        be bora 'cd ../b; touch b; lonca propose -i b --auto --wait'
        lonca pull; ls
        be bora 'touch own; git add own; git commit -qm Own; git push -q lonca'
        be bora lonca status | sed -n '/^shop/,/server/p'
        be bora lonca doctor | grep -i 'mode\|audits'
        lonca server status
        wc -l <~/bora/ssh.pids; ls ~/bora/.lonca | grep -c repos
        ",
    );
    team.audit("hub");
    team.0.matches("server");
}

#[test]
fn a_key_gets_no_further_than_its_role() {
    let mut team = Team::at_work("");
    team.0.quietly("be hub 'mkdir other; cd other; git init -q; lonca init'");
    team.0.quietly("be cem lonca human keygen cem; lonca human enroll cem --key ~/cem/.config/lonca/humans/cem.pub");
    team.0.run(
        "
        lonca server authorize cem --role reader --key ~/cem/id.pub
        be cem lonca clone ssh://hub/other
        be cem lonca clone ssh://hub/missing
        be cem ssh -- hub cat .lonca/keys/shop.key
        be cem lonca clone ssh://hub/shop
        be cem lonca log -n 1
        be cem lonca freeze
        be cem lonca session start --agent c
        be cem 'touch own; git add own; git commit -qm Own; git push -q lonca'
        be bora lonca init again --import ~/bora/shop >/dev/null 2>&1; ls ~/hub/.lonca/repos
        ",
    );
    team.0.matches("roles");

    let forbidden = Some(ErrorKind::Forbidden);
    let status = |repo| GetStatus { repo, all: false };
    let mut reader = team.as_cem();
    assert_eq!(reader.call(&Hello { probe: false }).unwrap().repos, [shop()]);
    assert_eq!(reader.call(&status("other".parse().unwrap())).err().map(|it| it.kind), forbidden);
    let trunk = reader.call(&status(shop())).unwrap().trunk;
    assert_eq!(
        reader.call(&EnterLink { repo: shop(), key: None }).err().map(|it| it.kind),
        forbidden
    );

    team.0.quietly("lonca server authorize cem --role member --key ~/cem/id.pub");
    let mut member = team.as_cem();
    let unsigned = CheckCommit { repo: shop(), commit: trunk, credential: None };
    assert_eq!(member.call(&unsigned).unwrap_err().kind, ErrorKind::NoCredential);
    let mut create =
        |name: &str| member.call(&GetChallenge { repo: name.parse().unwrap(), create: true });
    assert_eq!(create("other").unwrap_err(), create("missing").unwrap_err());
    assert_eq!(member.call(&Stop {}).err().map(|it| it.kind), forbidden);
    assert_eq!(member.call(&Restore { repo: shop() }).err().map(|it| it.kind), forbidden);

    team.0.quietly("lonca server authorize cem --role runner --key ~/cem/id.pub");
    assert_eq!(member.call(&status(shop())).unwrap_err().kind, ErrorKind::Unavailable);
    let (mut runner, objects) =
        (team.as_cem(), GetObjects { repo: shop(), want: vec![trunk], have: vec![] });
    assert_eq!(runner.call(&objects).err().map(|it| it.kind), forbidden);
    let log = GetLog::matching(shop(), Default::default());
    assert_eq!(runner.call(&log).err().map(|it| it.kind), forbidden);
}

#[test]
fn revoking_a_key_ends_its_connections_and_keeps_the_accounts_own_keys() {
    let team = Team::new("");
    let shell = &team.0;
    shell.write("../hub/.ssh/authorized_keys", "# Mine\r\nssh-ed25519 AAAA admin");
    shell.quietly(
        "lonca server move ssh://hub/shop && lonca server authorize bora --key ~/bora/id.pub && \
         be bora lonca clone ssh://hub/shop",
    );
    let mut follower =
        shell.command("be bora 'lonca events --follow' >~/followed 2>&1").spawn().unwrap();
    shell.quietly("lonca server revoke bora");
    assert_eq!(follower.wait().unwrap().code(), Some(4));
    // Either `sshd` or the daemon turns it away, whichever it reaches first.
    let said = shell.quietly("cat ~/followed");
    assert!(said.contains("Permission denied") || said.contains("role"), "{said}");
    assert_eq!(
        shell.quietly("cat ~/hub/.ssh/authorized_keys"),
        "# Mine\r\nssh-ed25519 AAAA admin\n"
    );
}

#[test]
fn an_agent_outlives_a_cut_link_and_a_killed_server_but_not_its_own_end() {
    if !has_sandbox() {
        return;
    }
    let team = Team::at_work("verification.test = 'true'\nsandbox.read_only = ['~/gate']");
    let (shell, gate) = (&team.0, team.0.path("../bora/gate"));
    shell.write("../bora/gate/closed", "");
    let script = format!(
        "lonca lease acquire README -i early; echo kept >>README; \
         while [ -e {}/closed ]; do sleep 0.05; done; lonca propose -i late --auto --wait",
        gate.canonicalize().unwrap().display()
    );
    shell.write("../bora/gate/agent", script);
    let mut agent =
        shell.command("be bora 'lonca run sh ~/gate/agent' >~/said 2>&1").spawn().unwrap();
    shell.wait_until("it has its lease", || !shell.entries("lease.acquire").is_empty());
    shell.quietly(
        "touch ~/hub/down; kill -KILL $(cat ~/bora/ssh.pids); sleep 1; rm ~/bora/gate/closed",
    );
    let (exit, said) = shell.try_run("be bora lonca status");
    assert!(exit == 4 && said.contains("hub"), "{said}");
    let hub = Client::connect(&shell.path("../hub/.lonca/lonca.sock"));
    let pid = hub.unwrap().call(&Hello { probe: false }).unwrap().pid;
    shell.quietly(&format!("kill -KILL {pid}; rm ~/hub/down"));
    assert!(agent.wait().unwrap().success(), "{}", shell.quietly("cat ~/said"));
    assert_eq!(shell.quietly("lonca pull >/dev/null; cat README"), "A shop.\nkept\n");
    assert_eq!(shell.entries("change.propose").len(), 1);

    let waiter =
        "exec be bora 'exec lonca run sh -c \"lonca lease acquire README -i x; sleep 600\"'";
    let mut agent = shell.command(waiter).spawn().unwrap();
    shell.wait_until("it has its lease", || shell.entries("lease.acquire").len() > 1);
    agent.kill().and_then(|()| agent.wait()).unwrap();
    shell.wait_until("its session has ended", || shell.entries("session.end").len() == 2);
    team.audit("hub");
}

#[test]
fn news_that_was_sent_into_a_cut_link_is_sent_again() {
    let team = Team::at_work("");
    team.0.quietly("lonca server authorize cem --key ~/cem/id.pub");
    let session = team.0.json("lonca session start --agent a --workspace ../a")["session"].clone();
    let session = serde_json::from_value(session).unwrap();
    team.0.quietly(&format!("lonca session end {session}"));
    let news = |client: &mut Client| {
        let (call, mut count) = (
            GetEvents { repo: shop(), after: None, wait_ms: Default::default(), follow: false },
            0,
        );
        let counted = client.stream(&call, |_| {
            count += 1;
            Ok::<_, lonca_daemon::Error>(())
        });
        counted.map(|_| count).unwrap()
    };
    let [mut cut, mut whole] = [team.as_cem(), team.as_cem()];
    for client in [&mut cut, &mut whole] {
        client.call(&Enter { repo: shop(), session, token: None }).unwrap();
    }
    assert_eq!([news(&mut cut), news(&mut whole), news(&mut whole)], [1, 1, 0]);
}

#[test]
fn tasks_and_reviews_work_through_a_server() {
    if !has_sandbox() {
        return;
    }
    let team = Team::at_work("verification.test = 'true'");
    let shell = &team.0;
    shell.quietly("lonca task add plain && lonca task add Makefile");
    shell.try_run("be bora \"lonca work --wait -j 2 sh -c 'touch \\$LONCA_TASK'\"");
    shell.wait_until("it is checked", || !shell.entries("change.check").is_empty());
    shell.quietly("echo a | lonca review");
    shell.wait_until("both have landed", || {
        shell.quietly("lonca pull >/dev/null; ls") == "Makefile\nREADME\nplain\nsrc\n"
    });
    let plain =
        shell.entries("change.propose").into_iter().find(|it| it["op"]["intent"] == "plain");
    shell.quietly(&format!(
        "git init -q --bare ~/origin.git && git push -q ~/origin.git $(git rev-list --max-parents=0 HEAD):refs/heads/main
         be bora lonca push ~/origin.git --branch plain --change {}",
        plain.unwrap()["seq"]
    ));
    team.audit("hub");
}

#[test]
fn a_runner_can_connect_by_itself() {
    if !has_sandbox() {
        return;
    }
    let team = Team::at_work("verification = { test = 'true', require_runner = true }");
    let shell = &team.0;
    shell.quietly("lonca server authorize cem --role runner --key ~/cem/id.pub");
    let runner = "exec be cem 'exec lonca runner --server ssh://hub/shop --key ~/id'";
    let mut runner = shell.command(runner).spawn().unwrap();
    shell.quietly("lonca session start --agent a --workspace ../a");
    let fate = shell.fate(&shell.propose("a", "touch a"));
    shell.quietly("lonca server revoke cem");
    assert_eq!((&fate["state"], runner.wait().unwrap().code()), (&"landed".into(), Some(4)));
    team.audit("hub");
}

#[test]
fn a_standby_takes_over_from_the_replica_and_the_old_server_cannot_overwrite_that() {
    let mut team = Team::at_work("verification.test = 'true'");
    let replica = team.0.path("../log.git");
    team.0.quietly("git init -q --bare ~/log.git");
    for host in ["hub", "standby"] {
        team.0.quietly(&format!(
            "be {host} lonca server init; \
             echo 'repos.shop.replica = \"{}\"' >>~/{host}/.lonca/server.toml",
            replica.display()
        ));
    }
    team.0.quietly("be bora 'lonca session start --agent b --workspace ../b; cd ../b; touch b; lonca propose -i b --auto --wait; touch c'");
    let is_level = |shell: &Shell| {
        let (_, printed) = shell.try_run("lonca server status --json 2>/dev/null");
        let status: serde_json::Value = serde_json::from_str(&printed).unwrap();
        status["replicated"] == shell.json("lonca status")["entries"]
    };
    team.0.wait_until("the replica is level", || is_level(&team.0));
    team.0.run(
        "
        be standby 'git clone -q --mirror ../log.git copy.git && git -C copy.git bundle create -q ../shop.bundle --all && lonca restore shop.bundle'
        lonca server use ssh://standby/shop
        lonca daemon recover
        be bora lonca server use ssh://standby/shop
        be bora 'cd ../b; lonca propose -i c --auto --wait'
        ",
    );
    team.0.wait_until("the standby's entries are there", || is_level(&team.0));
    team.0.quietly("lonca server use ssh://hub/shop && lonca freeze");
    team.0.wait_until("the old server is refused", || {
        team.0.try_run("lonca server status").1.contains("problem: replica")
    });
    let head =
        |store: &str| team.0.quietly(&format!("git -C ~/{store} rev-parse refs/lonca/oplog"));
    assert_eq!(head("log.git"), head("standby/.lonca/repos/shop.git"));
    team.audit("standby");
    team.0.matches("standby");
}

#[test]
fn another_version_or_an_unknown_host_gets_the_next_step() {
    let mut shell = Shell::in_checkout();
    for (name, script) in [
        ("older", r#"echo 'lonca-relay {"version":"0.0.9","refusal":null}'"#),
        ("newer", r#"echo 'lonca-relay {"version":"99.0.0","refusal":null,"more":1}'"#),
        ("unknown", "echo 'Host key verification failed.' >&2; exit 255"),
        ("first", "echo \"error: unrecognized subcommand 'server'\" >&2; exit 2"),
    ] {
        shell.install("ssh", script);
        shell.run(&format!(
            "lonca clone ssh://{name}/shop 2>&1 | sed 's/and [0-9.]* here/and [own] here/'"
        ));
    }
    shell.run("lonca clone host:shop");
    shell.matches("versions");
}
