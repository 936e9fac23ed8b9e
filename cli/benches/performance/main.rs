//! The benchmarks of `docs/performance.md`, each beside its baseline. They need Linux.
//!
//! `cargo bench --profile dist -p lonca --bench performance -- [decisions] [history] [installs] [queue] [server] [tasks] [waits] [workspaces]`
#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    reason = "a benchmark that fails should stop"
)]

mod decisions;
mod history;
mod installs;
mod queue;
mod rig;
mod server;
mod tasks;
mod timing;
mod waits;
mod workspaces;

/// That of `lonca-audit`, which this program stands in for.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    if let [command, store] = asked.as_slice()
        && command == history::AUDIT_COMMAND
    {
        return history::audit_here(store.as_ref());
    }
    println!("| Work | Lonca | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|");
    let groups: [(&str, fn()); 8] = [
        ("decisions", decisions::run),
        ("waits", waits::run),
        ("workspaces", workspaces::run),
        ("installs", installs::run),
        ("queue", queue::run),
        ("server", server::run),
        ("tasks", tasks::run),
        ("history", history::run),
    ];
    for (name, run) in groups {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            run();
        }
    }
}
