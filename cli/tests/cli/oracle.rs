//! A server that a check asks how it is to end, so that it can flake on cue.

use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Oracle {
    port: u16,
    asked: Arc<AtomicUsize>,
}

impl Oracle {
    /// The runs with these numbers, from 0, fail.
    pub fn failing(runs: &'static [usize]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, asked) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
        let counter = Arc::clone(&asked);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let fails = runs.contains(&counter.fetch_add(1, Ordering::SeqCst));
                writeln!(client, "{}", if fails { "fail" } else { "pass" }).unwrap();
            }
        });
        Self { port, asked }
    }

    pub fn asked(&self) -> usize {
        self.asked.load(Ordering::SeqCst)
    }

    /// A `lonca.toml` whose test command asks, and goes on with `rest`.
    pub fn config(&self, rest: &str) -> String {
        let port = self.port;
        format!(
            "sandbox.services.oracle = {port}
            verification.test = '''bash -c 'grep -q pass </dev/tcp/127.0.0.1/{port}' {rest}'''\n"
        )
    }
}
