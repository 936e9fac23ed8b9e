//! `lonca runner`.

use std::convert::Infallible;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lonca_daemon::client::Client;
use lonca_daemon::protocol::Hello;
use lonca_daemon::{ErrorKind, HumanSigner, KeyFile, Runner, sandbox};

use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::preferences::config_folder;
use crate::base::program::own_program;
use crate::base::stdio;
use crate::client::human_keys::KeyPair;
use crate::client::server::{Server, require_same_series};

const REJOIN_INTERVAL: Duration = Duration::from_secs(1);

/// The SSH key at `file`, or else this user's own for runners, which is made at its first use.
pub fn key(file: Option<&Path>) -> Result<Box<dyn HumanSigner>> {
    let Some(file) = file else {
        let own = config_folder()?.join("runner.key");
        // Several runners may start at once, and one of them makes it.
        let made = (!own.exists()).then(|| KeyFile::create(&own));
        return Ok(Box::new(KeyFile::read(&own).or_else(|error| made.unwrap_or(Err(error)))?));
    };
    KeyPair::at(file)?.signer()
}

/// Works for the daemon that has started it, or with `server` for that one until it is stopped.
pub fn run(
    context: &mut Context,
    key: Box<dyn HumanSigner>,
    checkout: Option<PathBuf>,
    server: Option<Server>,
) -> Result<Infallible> {
    if server.is_none() && std::io::stdin().is_terminal() {
        return Err(no_daemon());
    }
    sandbox::probe()
        .map_err(|it| Exit::Failed.because(format!("a runner needs a sandbox, and {it}")))?;
    let checkout = checkout.map(|it| it.canonicalize().at(&it)).transpose()?;
    let (home, program) = (context.home().clone(), own_program()?);
    let runner = |repo| Runner::new((home, repo), key, program, checkout);
    let Some(server) = server else {
        let mut stream = stdio::as_socket().at("stdin".as_ref())?;
        let greeted =
            stream.read_exact(&mut [0]).and_then(|()| writeln!(stream, "{}", Runner::GREETING));
        greeted.map_err(|_| no_daemon())?;
        let mut client = Client::over(stream);
        let greeting = client.call(&Hello { probe: false })?;
        require_same_series("the daemon's machine", &greeting.version)?;
        let repo = greeting.repos.into_iter().next();
        return Ok(runner(repo.ok_or(Exit::Failed.because("the daemon has no repository"))?)
            .serve(client)?);
    };
    let (runner, connection) = (runner(server.repo.clone()), &mut context.client.connection);
    connection.use_server(Some(server));
    connection.is_patient = true;
    loop {
        let Err(error) = runner.serve(connection.connect()?);
        if error.kind == ErrorKind::Forbidden {
            return Err(error.into());
        }
        context.reporter.notice("note", format!("{error}; joining again"));
        std::thread::sleep(REJOIN_INTERVAL);
    }
}

fn no_daemon() -> Failure {
    Exit::Usage
        .because("a runner talks to a daemon on its standard streams, and there is none")
        .hint("list its command under `runners` in the daemon's server.toml, or give --server")
}
