//! What a check can reach, and what it cannot.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::shell::{Shell, has_sandbox};

/// A web server on loopback that counts its visitors.
pub struct Listener {
    pub port: u16,
    visits: Arc<AtomicUsize>,
}

impl Listener {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, visits) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
        let counter = Arc::clone(&visits);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::SeqCst);
                let _ = client.read(&mut [0; 4096]);
                let _ = client.write_all(b"HTTP/1.1 418 Teapot\r\nContent-Length: 0\r\n\r\n");
            }
        });
        Self { port, visits }
    }

    pub fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }

    /// A command that prints the status that it gets. Git is the one web client that is sure to be there.
    pub fn visit(&self, host: &str) -> String {
        format!(
            "git ls-remote http://{host}:{}/x 2>&1 | grep -o 'error: [0-9]*' || echo unreachable",
            self.port
        )
    }
}

/// What each of the policy's commands printed on trunk.
fn check(shell: &Shell) -> Vec<String> {
    let runs = shell.json("lonca check")["runs"].clone();
    let printed = |run: &serde_json::Value| {
        assert_eq!(run["sandbox"], "bubblewrap");
        run["text"].as_str().unwrap().split_once('\n').unwrap().1.to_owned()
    };
    runs.as_array().unwrap().iter().map(printed).collect()
}

#[test]
fn a_check_reaches_nothing_but_its_tree() {
    if !has_sandbox() {
        return;
    }
    let (shell, listener) = (Shell::in_checkout(), Listener::start());
    let home = shell.quietly("printf %s ~");
    shell.write("../.ssh/id_ed25519", "secret");
    shell.write("../bin/tool", "#!/bin/sh\necho a tool runs\n");
    shell.write(
        "probe",
        format!(
            r#"
            tool; echo inside >file && cat file; env | grep -c hunter2
            for path in .lonca/keys/shop.key .lonca/repos/shop.git .lonca/lonca.sock .config/lonca .ssh shop/.env; do
                [ ! -e "{home}/$path" ] || echo "sees $path"
            done
            for path in {home}/outside {home}/bin/tool {home}/shop/README; do echo x >>"$path"; done 2>/dev/null
            LONCA_HOME={home}/.lonca lonca status --repo shop 2>&1 | grep -c 'trunk:'
            {}
            "#,
            listener.visit("127.0.0.1")
        ),
    );
    shell.quietly("chmod +x ~/bin/tool; git add .; git commit -qm probe; echo secret >.env");
    // A `PATH` that has the home in it must not show the home.
    shell.quietly("PATH=$PATH:$HOME:$HOME/.lonca/keys TOKEN=hunter2 lonca init --test 'sh probe'");
    assert_eq!(check(&shell), ["a tool runs\ninside\n0\n0\nunreachable\n"]);
    assert_eq!(listener.visits(), 0);
    shell.quietly("test ! -e ~/outside && git diff --quiet && test $(wc -l <~/bin/tool) = 2");
}

#[test]
fn only_prepare_has_a_network_and_only_to_its_hosts() {
    if !has_sandbox() {
        return;
    }
    let (listed, unlisted) = (Listener::start(), Listener::start());
    let visits = format!(
        "export no_proxy= NO_PROXY=; {}; {}",
        listed.visit("127.0.0.1"),
        unlisted.visit("127.0.0.1")
    );
    let config = format!(
        "[verification]\nprepare = \"{visits}\"\ntest = \"{visits}\"\nprepare_hosts = ['127.0.0.1:{}']",
        listed.port
    );
    let refusal = format!("[127.0.0.1:{} is not in `[verification] prepare_hosts`]", unlisted.port);
    assert_eq!(
        check(&Shell::with_config(&config, &[])),
        [format!("error: 418\nerror: 403\n{refusal}\n"), "unreachable\nunreachable\n".to_owned()]
    );
    assert_eq!((listed.visits(), unlisted.visits()), (1, 0));
}

#[test]
fn a_check_gets_the_variables_and_services_that_the_policy_names() {
    if !has_sandbox() {
        return;
    }
    let (listed, unlisted) = (Listener::start(), Listener::start());
    let test = format!(
        "echo $NAMED $OTHER; {}; {}",
        listed.visit("localhost"),
        unlisted.visit("localhost")
    );
    let config = format!(
        "verification.test = \"{test}\"\n[sandbox]\nenv = ['NAMED']\nservices.db = {}",
        listed.port
    );
    let shell = Shell::with_config(&config, &["a"]);
    shell.quietly("NAMED=hunter2 OTHER=other lonca check");
    assert_eq!(check(&shell), ["hunter2\nerror: 418\nunreachable\n"]);
    shell.quietly("cd ../a && touch a && lonca propose -i a --auto --wait");
    let openings = &shell.entries("change.integrate")[0]["evidence"][0]["openings"];
    assert_eq!(*openings, serde_json::json!({ "env": ["NAMED"], "hosts": [], "services": ["db"] }));
    assert!(!shell.quietly("lonca log --json").contains("hunter2"));
}

#[test]
fn a_check_reads_what_the_checkout_has_installed() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_config(
        "verification.test = 'cat node_modules/a; ! touch node_modules/b 2>/dev/null'",
        &[],
    );
    shell.write("node_modules/a", "installed\n");
    assert_eq!(check(&shell), ["installed\n"]);
}
