//! Reading the command line, by the cheapest parser that understands it.

use clap::{FromArgMatches, Parser};

use super::{Arguments, Command, Global, Hook, Lease, help};

/// What an agent runs around each tool call. Merely listing the other commands would take a tenth of
/// its time.
#[derive(Parser)]
#[command(defer = true, disable_help_subcommand = true)]
enum Frequent {
    Hook(Hook),
    #[command(subcommand)]
    Lease(Lease),
}

impl Arguments {
    /// Parses the command line, or prints help or an error and exits.
    pub fn read() -> Self {
        Frequent::try_parse().map(Self::from).or_else(|_| Self::try_parse()).unwrap_or_else(|_| {
            let matches = help::with_headings().get_matches();
            Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
        })
    }
}

impl From<Frequent> for Arguments {
    fn from(command: Frequent) -> Self {
        let command = match command {
            Frequent::Hook(hook) => Command::Hook(hook),
            Frequent::Lease(lease) => Command::Lease(lease),
        };
        Self { global: Global::default(), command }
    }
}
