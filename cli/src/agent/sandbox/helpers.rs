//! Credential helpers. A helper is the user's own command, and needs the user's own keys, so it
//! runs outside the sandbox. The sandbox can start it and read what it prints, but gives it no
//! input.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use lonca_daemon::files::Folder;
use lonca_daemon::sandbox::{PROGRAM, PortForwards};
use parking_lot::Mutex;

use crate::agent::needs::{HELPERS_FOLDER, Needs};
use crate::base::failure::{AtPath, Exit, Result};

/// Ends a helper's output. What follows, if anything, says why it failed.
const END_OF_OUTPUT: u8 = 0;

/// Opens a socket for each helper, and puts a script that calls it into the sandbox's `home`. They
/// run in `folder`, which the sandbox must not be able to write.
pub fn serve(
    needs: &Needs,
    forwards: &mut PortForwards,
    home: &Folder,
    folder: &Path,
) -> io::Result<()> {
    for (name, words) in &needs.helpers {
        // The lock keeps a sandbox from starting many at once.
        let helper = Mutex::new((words.clone(), needs.settings_env.clone(), folder.to_owned()));
        let socket = forwards.socket(&format!("helper-{name}"), move |mut caller| {
            let (words, env, folder) = &*helper.lock();
            let failure = run(words, env, folder, &caller).err().map(|error| error.to_string());
            caller.write_all(&[END_OF_OUTPUT])?;
            caller.write_all(failure.unwrap_or_default().as_bytes())
        })?;
        let script = format!("#!/bin/sh\nexec {PROGRAM} helper {}\n", socket.display());
        home.write(&Path::new(HELPERS_FOLDER).join(name), script.as_bytes(), true)?;
    }
    Ok(())
}

fn run(
    words: &[String],
    env: &BTreeMap<String, String>,
    folder: &Path,
    caller: &UnixStream,
) -> io::Result<()> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(env).current_dir(folder).stdin(Stdio::null());
    // Passed on as it comes, since it may be an address that the user must open.
    let output = command.stdout(OwnedFd::from(caller.try_clone()?)).output();
    let output = output.map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let failure = || io::Error::other(format!("{program} ended with {}: {said}", output.status));
    output.status.success().then_some(()).ok_or_else(failure)
}

/// `lonca helper`, inside the sandbox.
pub fn call(socket: &Path) -> Result {
    let mut reply = BufReader::new(UnixStream::connect(socket).at(socket)?);
    let (mut stdout, mut failure) = (io::stdout(), String::new());
    loop {
        let part = reply.fill_buf().at(socket)?;
        let output = part.split(|byte| *byte == END_OF_OUTPUT).next().unwrap_or_default();
        let count = output.len();
        if count == 0 {
            break;
        }
        stdout.write_all(output).and_then(|()| stdout.flush()).at("stdout".as_ref())?;
        reply.consume(count);
    }
    reply.read_exact(&mut [0]).and_then(|()| reply.read_to_string(&mut failure)).at(socket)?;
    if failure.is_empty() { Ok(Exit::Done) } else { Err(Exit::Failed.because(failure)) }
}
