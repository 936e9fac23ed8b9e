//! The `lonca-audit` program.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use indicatif::ProgressBar;
use lonca_audit::{Audited, Expectations, Key, KeySwitch, audit};
use lonca_core::{Hash, printable, printable_json};
use serde_json::json;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Replays a Lonca log, with no help from the daemon.
#[derive(Parser)]
#[command(name = "lonca-audit", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Check the chain, the signatures, every decision, fact and merge, and the refs
    Verify {
        /// The store, or a `git clone --mirror` of it
        store: PathBuf,
        /// The repository's id, which is the hash of entry 0; catches a log made anew
        #[arg(long, value_name = "HASH")]
        root: Option<Hash>,
        /// A head that an earlier audit printed; catches a log that was cut or forked
        #[arg(long, value_name = "HASH")]
        extends: Option<Hash>,
        /// Others push to trunk's branch too: list their commits as unaudited, and do not fail
        #[arg(long)]
        shared_trunk: bool,
        /// Have a second, independent implementation decide every entry too
        #[arg(long)]
        cross_check: bool,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManualPages { into: PathBuf },
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    match command {
        Command::Verify { store, root, extends, shared_trunk, cross_check } => {
            verify(&store, Expectations { root, extends, shared_trunk, cross_check }, json)
        }
        Command::ManualPages { into } => {
            match clap_mangen::generate_to(Arguments::command(), &into) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => {
                    eprintln!("error: {}: {error}", into.display());
                    ExitCode::from(4)
                }
            }
        }
    }
}

fn verify(store: &Path, expected: Expectations, json: bool) -> ExitCode {
    let Expectations { root, extends, .. } = expected;
    // It would grow with the log, to 256 MiB.
    git2::opts::enable_caching(false);
    let bar = ProgressBar::no_length();
    let audited = audit(store, expected, &|done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    let audited = match audited {
        Ok(audited) => audited,
        Err(error) => {
            eprintln!("error: cannot audit {}: {}", store.display(), printable(&error.to_string()));
            return ExitCode::from(4);
        }
    };
    let report = &audited.report;
    if root.is_none() {
        eprintln!(
            "note: without --root, a log made anew would pass too; this one's is {}",
            report.root
        );
    }
    if extends.is_none() {
        eprintln!("note: without --extends, a log that was cut or forked would pass too");
    }
    for other in &report.other_logs {
        eprintln!("note: the store has another log, which --root {other} audits");
    }
    let passed = report.findings.is_empty();
    let text = if json { as_json(&audited) } else { as_text(&audited) };
    // With nobody left to read the report, the exit status still carries the result.
    let _ = writeln!(std::io::stdout(), "{text}");
    ExitCode::from(u8::from(!passed))
}

fn as_json(audited: &Audited) -> String {
    let (mut value, report) = (json!(audited), &audited.report);
    value
        .as_object_mut()
        .map(|fields| fields.insert("ok".to_owned(), json!(report.findings.is_empty())));
    printable_json(&value)
}

fn as_text(Audited { report, remade, .. }: &Audited) -> String {
    let mut lines =
        vec![format!("operations: {}", report.operations), format!("head:       {}", report.head)];
    lines.extend(report.key_switches.iter().map(|KeySwitch { seq, op, human, key }| {
        let key = match key {
            Some(Key::Human(key)) => format!(" {key}"),
            Some(Key::Daemon(key)) => format!(" {key}"),
            None => String::new(),
        };
        format!(
            "key:        entry {seq}, {op}{}{key}",
            human.as_ref().map(|it| format!(" {it}")).unwrap_or_default()
        )
    }));
    lines.extend(
        report
            .redacted
            .iter()
            .map(|seq| format!("redacted:   entry {seq} could not be recomputed")),
    );
    lines.extend(
        report
            .unmediated
            .iter()
            .map(|seq| format!("unmediated: entry {seq} records a write around the gate")),
    );
    lines.extend(
        remade
            .iter()
            .map(|it| format!("remade:     entry {} has {} as its tool wrote it", it.seq, it.path)),
    );
    lines.extend(report.unaudited.iter().map(|commit| format!("unaudited:  {commit}")));
    lines.extend(report.findings.iter().map(|finding| printable(&finding.to_string())));
    lines.push(if report.findings.is_empty() { "ok" } else { "FAILED" }.to_owned());
    lines.join("\n")
}
