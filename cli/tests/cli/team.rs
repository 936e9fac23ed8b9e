//! A team on real `sshd`, with hosts as network namespaces. `cli/tests/real team` gives these tests a
//! network and a `/run` of their own.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::shell::Shell;

const USERS: [&str; 4] = ["ayse", "bora", "cem", "deniz"];
const HOSTS: [&str; 7] = ["hub", "build", "ayse", "bora", "cem", "deniz", "stranger"];
const AGENTS_EACH: usize = 50;
/// Two agents of different users want each.
const FUNCTIONS: usize = 100;
const ATTEMPTS_MAX: usize = 20;

/// Each host has a home of its name, with an SSH key and a configuration that names the others.
const NETWORK: &str = r#"
set -e
mkdir -p /run/sshd; ip link set lo up
ip link add lan type bridge; ip link set lan up
ssh-keygen -q -t ed25519 -N '' -f ~/host-key
number=0
for host in HOSTS; do
    number=$((number + 1))
    ip netns add $host; ip link add $host type veth peer name eth0 netns $host
    ip link set $host master lan up
    ip -n $host address add 10.9.0.$number/24 dev eth0; ip -n $host link set eth0 up; ip -n $host link set lo up
    tc qdisc add dev $host root netem delay 10ms limit 100000 2>/dev/null || echo "no delay for $host"
    mkdir -p ~/$host/.ssh; cp ~/.gitconfig ~/$host; ssh-keygen -q -t ed25519 -N '' -f ~/$host/.ssh/id
    echo "* $(cat ~/host-key.pub)" >~/$host/.ssh/known_hosts
    printf 'Host hub\nHostName 10.9.0.1\nHost build\nHostName 10.9.0.2\nHost *\nIdentityFile %s\nUserKnownHostsFile %s\n' \
        ~/$host/.ssh/id ~/$host/.ssh/known_hosts >~/$host/.ssh/config
done
cp ~/hub/.ssh/id.pub ~/build/.ssh/authorized_keys
for host in hub build; do
    ip netns exec $host /usr/sbin/sshd -f /dev/null -h ~/host-key -E ~/$host/sshd.log -o PidFile=none -o StrictModes=no \
        -o AuthorizedKeysFile=$HOME/$host/.ssh/authorized_keys -o PasswordAuthentication=no \
        -o KbdInteractiveAuthentication=no -o "SetEnv=HOME=$HOME/$host PATH=$PATH"
done
"#;

/// One machine with two processors for jobs.
const SLURM: &str = r#"
set -e
mkdir -p ~/slurm/state ~/slurm/spool /run/munge; cd ~/slurm
head -c 64 /dev/urandom >key; chmod 600 key
munged --force --key-file=$PWD/key --log-file=$PWD/munge.log --seed-file=$PWD/seed
echo CgroupPlugin=cgroup/v1 >cgroup.conf
cat >slurm.conf <<END
ClusterName=team
SlurmctldHost=$(hostname -s)(10.9.0.1)
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeAddr=10.9.0.1 CPUs=2
PartitionName=all Nodes=node Default=YES
END
export SLURM_CONF=$PWD/slurm.conf
slurmctld; slurmd -N node
"#;

struct Team(Shell);

impl Team {
    /// The repository is on `hub`, and the first `users` have a checkout and are enrolled.
    fn new(users: usize, config: &str) -> Self {
        let team = Self(Shell::in_checkout());
        let (shell, root) = (&team.0, team.0.path("..").canonicalize().unwrap());
        print!("{}", shell.quietly(&NETWORK.replace("HOSTS", &HOSTS.join(" "))));
        // OpenSSH does not look for its configuration under `HOME`.
        shell.install("ssh", r#"exec /usr/bin/ssh -F ~/.ssh/config "$@""#);
        let enter = r#"cd ~/shop 2>/dev/null || cd; exec ip netns exec $host sh -c "$*""#;
        shell.install(
            "on",
            &format!("host=$1; shift; export HOME={}/$host; {enter}", root.display()),
        );
        let function = |it| format!("fn f{it}() {{\n    old();\n}}\n\n");
        shell.write("src/all.rs", String::from_iter((0..FUNCTIONS).map(function)));
        shell.write("../lonca.toml", format!("escalate.unobserved_sessions = false\n{config}"));
        shell.quietly(
            "set -e; git add .; git commit -qm all; git clone -q . ~/hub/shop
             on hub 'lonca init --profile solo --as admin && lonca policy set --config ../../lonca.toml'
             on hub lonca server init",
        );
        for user in &USERS[..users] {
            shell.quietly(&format!(
                "set -e; on {user} lonca human link {user} --key .ssh/id
                 on hub lonca server authorize {user} --key ~/{user}/.ssh/id.pub
                 on hub lonca human enroll {user} --key ~/{user}/.ssh/id.pub
                 on {user} lonca clone ssh://hub/shop"
            ));
        }
        team
    }

    fn start_runners(&self, host: &str, commands: &[&str]) {
        self.0.quietly(&format!(
            r#"key=$(on {host} lonca runner --print-key); on hub "lonca server authorize {host} --role runner --key '$key'"
               cat >>~/hub/.lonca/server.toml <<'END'
repos.shop.runners = {}
END"#,
            json!(commands)
        ));
        self.0.wait_until("the runners have joined", || {
            self.0.try_run("on hub lonca server status").1.matches("the runner ").count()
                == commands.len()
        });
    }

    /// Kills the processes of one host whose command lines match.
    fn kill(&self, host: &str, pattern: &str) {
        self.0.try_run(&format!(
            "for pid in $(ip netns pids {host}); do \
                 tr '\\0' ' ' </proc/$pid/cmdline | grep -qE '{pattern}' && kill -KILL $pid; done"
        ));
    }

    fn log(&self) -> Vec<Value> {
        let log = self.0.quietly("on hub lonca log --json");
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn audit(&self) {
        let expected = lonca_audit::Expectations { cross_check: true, ..Default::default() };
        let report = lonca_audit::verify(&self.0.path("../hub/.lonca/repos/shop.git"), expected);
        assert_eq!(report.unwrap().findings.len(), 0);
    }

    /// Does what an agent would, from wherever an earlier attempt ended, and notes each answer.
    fn attempt(&self, user: &str, mark: &str, function: usize) -> bool {
        let script = format!(
            r#"set -e; exec 2>>~/{mark}.log
            [ -d ~/{mark} ] || lonca session start --agent {mark} --workspace ~/{mark} --json >>~/answers
            cd ~/{mark}
            lonca lease acquire src/all.rs#f{function} -i {mark} --wait --json >>~/answers
            lonca sync >&2
            if ! git grep -q {mark}_ HEAD; then
                grep -q {mark}_ src/all.rs || sed -i "/^fn f{function}(/a {mark}_();" src/all.rs
                lonca propose -i {mark} --auto --wait --json >>~/answers
            fi
            lonca session end --json >>~/answers"#
        );
        self.0.try_run(&format!("on {user} {}", shlex::try_quote(&script).unwrap())).0 == 0
    }

    /// One of the things that go wrong, by turns.
    fn harm(&self, turn: usize) {
        let user = USERS[turn / 5 % USERS.len()];
        match turn % 5 {
            0 => self.kill("hub", "lonca daemon"),
            1 => self.kill("build", "lonca runner"),
            2 => self.kill(user, "^/usr/bin/ssh"),
            // For longer than a link waits for a sign of life.
            3 => drop(
                self.0
                    .quietly(&format!("ip link set {user} down; sleep 20; ip link set {user} up")),
            ),
            _ => self.kill("hub", "lonca server relay"),
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "{}",
                self.0.try_run("tail -n 15 ~/hub/.lonca/daemon.log ~/*/sshd.log ~/slurm/*.log").1
            );
        }
        for host in HOSTS {
            self.kill(host, ".");
            self.0.try_run(&format!("ip link delete {host}; ip netns delete {host}"));
        }
        self.0.try_run("ip link delete lan");
    }
}

#[test]
#[ignore = "needs root and sshd; cli/tests/real team"]
fn two_hundred_agents_on_four_hosts_lose_nothing_while_links_are_cut_and_programs_killed() {
    let config = "verification = { test = 'sleep 1; test -s src/all.rs', require_runner = true }";
    let team = &Team::new(USERS.len(), config);
    team.start_runners("build", &["ssh build lonca runner"; 3]);
    let (left, mut harms) = (&AtomicUsize::new(USERS.len() * AGENTS_EACH), 0);
    let stuck: Vec<String> = std::thread::scope(|scope| {
        let agents = USERS.into_iter().flat_map(|user| (0..AGENTS_EACH).map(move |it| (user, it)));
        let work = |(number, (user, own)): (usize, (&'static str, usize))| {
            scope.spawn(move || {
                let mark = format!("{user}{own}");
                let is_done =
                    (0..ATTEMPTS_MAX).any(|_| team.attempt(user, &mark, number % FUNCTIONS));
                left.fetch_sub(1, Ordering::SeqCst);
                (!is_done).then(|| team.0.quietly(&format!("tail ~/{user}/{mark}.log")))
            })
        };
        let threads: Vec<_> = agents.enumerate().map(work).collect();
        while left.load(Ordering::SeqCst) > 0 {
            std::thread::sleep(Duration::from_secs(4));
            team.harm(harms);
            harms += 1;
        }
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(stuck, [""; 0]);

    let log = team.log();
    let hashes: BTreeSet<_> = log.iter().map(|record| record["hash"].as_str().unwrap()).collect();
    let answers = team.0.quietly("cat ~/*/answers");
    let answers = answers.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let answered: Vec<String> =
        answers.filter_map(|it| Some(it["hash"].as_str()?.into())).collect();
    assert!(answered.len() >= 3 * USERS.len() * AGENTS_EACH, "{} answers", answered.len());
    assert!(answered.iter().all(|hash| hashes.contains(hash.as_str())));
    let marks = team.0.quietly("git -C ~/hub/.lonca/repos/shop.git grep -h '_();' main");
    assert_eq!((marks.lines().count(), marks.lines().collect::<BTreeSet<_>>().len()), (200, 200));
    assert_eq!(team.0.quietly("git -C ~/hub/.lonca/repos/shop.git rev-list --count main"), "202\n");
    team.audit();
    let count = |op: &str| log.iter().filter(|it| it["entry"]["op"]["op"] == op).count();
    println!(
        "{harms} faults, {} answers, {} entries, {} proposals, {} integrations",
        answered.len(),
        log.len(),
        count("change.propose"),
        count("change.integrate")
    );
}

#[test]
#[ignore = "needs root and sshd; cli/tests/real team"]
fn a_stranger_and_a_reader_get_nowhere() {
    let team = Team::new(1, "");
    let refusal = |script: &str, words: &str| {
        let (exit, said) = team.0.try_run(script);
        assert!(exit != 0 && said.contains(words), "{script}\n{said}");
    };
    refusal("on stranger lonca clone ssh://hub/shop", "Permission denied");
    team.0.quietly("on hub lonca server authorize ayse --role reader --key ~/ayse/.ssh/id.pub");
    let entries = team.log().len();
    refusal("on ayse lonca freeze", "may only read");
    refusal("on ayse lonca session start --agent a", "may only read");
    assert!(team.0.quietly("on ayse ssh hub cat .lonca/keys/shop.key").contains("opens no shell"));
    refusal("on ayse ssh -W 127.0.0.1:22 hub", "prohibited");
    assert_eq!(team.0.quietly("on ayse lonca log").lines().count(), entries);

    let mut follower = team.0.command("on ayse lonca events --follow").spawn().unwrap();
    team.0.quietly("sleep 1; on hub lonca server revoke ayse");
    assert_eq!(follower.wait().unwrap().code(), Some(4));
    refusal("on ayse lonca log", "Permission denied");
}

#[test]
#[ignore = "needs root, sshd and Slurm; cli/tests/real team"]
fn runners_work_through_slurm() {
    let test = "seq 100000; ! ls | grep bad";
    let team =
        Team::new(1, &format!("verification = {{ test = '{test}', require_runner = true }}"));
    team.0.quietly(&format!("on hub {} >~/slurm.out 2>&1", shlex::try_quote(SLURM).unwrap()));
    let srun = "SLURM_CONF=~/slurm/slurm.conf srun --quiet --ntasks=1 lonca runner";
    team.start_runners("hub", &[srun; 2]);
    let slurm =
        |line: &str| team.0.quietly(&format!("on hub 'SLURM_CONF=~/slurm/slurm.conf {line}'"));
    assert_eq!(slurm("squeue -h -o %T"), "RUNNING\nRUNNING\n");
    let fate = |file: &str| {
        let script = format!(
            "on ayse 'lonca session start --agent a --workspace ~/{file} >/dev/null; cd ~/{file}; \
             touch {file}; lonca propose -i {file} --auto --wait'"
        );
        team.0.try_run(&script).1
    };
    assert!(fate("good").contains("landed"));
    assert!(fate("bad").contains("check_failed"));
    // As at the end of a job's time.
    slurm("scancel --user=root");
    assert!(fate("later").contains("landed"));
    team.audit();
}
