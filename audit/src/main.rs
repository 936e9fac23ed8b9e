//! The `lonca-audit` program.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use lonca_audit::{Expectations, Report, verify};
use lonca_core::{Hash, printable};

/// Replays a Lonca log, with no help from the daemon.
#[derive(Parser)]
#[command(version)]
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
    },
}

fn main() -> ExitCode {
    let Arguments { command: Command::Verify { store, root, extends }, json } = Arguments::parse();
    let report = match verify(&store, Expectations { root, extends }) {
        Ok(report) => report,
        Err(error) => {
            eprintln!("error: cannot audit {}: {}", store.display(), printable(&error.to_string()));
            return ExitCode::from(4);
        }
    };
    let passed = report.findings.is_empty();
    let text = if json { as_json(&report) } else { as_text(&report) };
    // With nobody left to read the report, the exit status still carries the result.
    let _ = writeln!(std::io::stdout(), "{text}");
    ExitCode::from(u8::from(!passed))
}

fn as_json(report: &Report) -> String {
    let Report { operations, root, head, findings } = report;
    let ok = findings.is_empty();
    serde_json::json!({ "ok": ok, "operations": operations, "root": root, "head": head, "findings": findings })
        .to_string()
}

fn as_text(report: &Report) -> String {
    let mut lines =
        vec![format!("operations: {}", report.operations), format!("head:       {}", report.head)];
    lines.extend(report.findings.iter().map(|finding| printable(&finding.to_string())));
    lines.push(if report.findings.is_empty() { "ok" } else { "FAILED" }.to_owned());
    lines.join("\n")
}
