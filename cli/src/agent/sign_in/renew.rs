//! Spends the refresh token and saves its successor, in a process of its own. That process has its
//! own group, so it finishes whatever becomes of the `lonca run` that started it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Lock, SignInFile};
use crate::agent::settings::at;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::https;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Renewal {
    pub file: SignInFile,
    /// The access token that is no good. If the file has another by now, there is nothing to do.
    pub stale: String,
    pub authorities: Vec<PathBuf>,
}

/// `lonca renew-sign-in`.
pub fn renew_from_stdin() -> Result {
    let renewal: Renewal = serde_json::from_reader(io::stdin().lock())
        .map_err(|error| Exit::BadInput.because(error))?;
    renewal.perform().map(|()| Exit::Done)
}

impl Renewal {
    /// Waits for that process. It fails with [`Exit::Denied`] if the sign-in is gone for good.
    pub(super) fn perform_in_own_process(&self) -> Result<()> {
        // Unlike its path, this still leads to the program after an upgrade has replaced it.
        let program = PathBuf::from("/proc/self/exe");
        let mut command = Command::new(&program);
        command.args(["renew-sign-in", "--json"]).process_group(0).current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().at(&program)?;
        let sent = child.stdin.take().map(|mut input| write!(input, "{}", json!(self)));
        let output = child.wait_with_output().at(&program)?;
        sent.transpose().at(&program)?;
        if output.status.success() {
            return Ok(());
        }
        let said: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let is_denied = output.status.code() == Some(Exit::Denied as i32);
        let cause = said.get("error").and_then(Value::as_str).map(str::to_owned);
        let exit = if is_denied { Exit::Denied } else { Exit::Failed };
        Err(exit.because(cause.unwrap_or_else(|| output.status.to_string())))
    }

    fn perform(&self) -> Result<()> {
        let file = &self.file;
        let path = file.path.canonicalize().at(&file.path)?;
        let folder = path.parent().unwrap_or(&path);
        // Lonca's own processes queue here, whether the harness has a lock or not.
        let _turn = File::open(folder).and_then(|it| it.lock().map(|()| it)).at(folder)?;
        let _guards = file.locks.iter().map(Lock::take).collect::<Result<Vec<_>>>()?;
        let tokens =
            file.read().filter(|it| it.text(&file.access_token).unwrap_or_default() == self.stale);
        let Some(spent) = tokens.as_ref().and_then(|it| it.text(&file.refresh_token)) else {
            return Ok(());
        };
        // Made first: a token must not be spent where its successor cannot be saved.
        let mut new = NamedTempFile::with_prefix_in(".lonca-", folder).at(folder)?;
        let reply = self.ask(spent);
        // Read again, since other fields may have changed, or the user may have signed in anew.
        let Some(mut tokens) = file.read().filter(|it| it.text(&file.refresh_token) == Some(spent))
        else {
            return Ok(());
        };
        file.update(&mut tokens.content, &reply?);
        write!(new, "{:#}", tokens.content).and_then(|()| new.as_file().sync_all()).at(folder)?;
        new.persist(&path).map_err(|failure| failure.error).at(&path)?;
        File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
    }

    fn ask(&self, refresh_token: &str) -> Result<Value> {
        let SignInFile { token_url, client_id, is_form, .. } = &self.file;
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("client_id", client_id),
        ];
        let request = https::client(TIMEOUT, &self.authorities).post(token_url);
        let response = match is_form {
            true => request.send_form(fields),
            false => request.send_json(Value::from_iter(fields)),
        };
        let mut response =
            response.map_err(|error| Exit::Failed.because(format!("{token_url}: {error}")))?;
        let reply: Value = response.body_mut().read_json().unwrap_or_default();
        let status = response.status();
        if status.is_success() && reply.get("access_token").is_some_and(Value::is_string) {
            return Ok(reply);
        }
        let exit = if matches!(status.as_u16(), 400 | 401) { Exit::Denied } else { Exit::Failed };
        Err(exit.because(format!("{token_url} answered {status}")))
    }
}

impl SignInFile {
    /// Puts the token endpoint's reply into the file's content.
    fn update(&self, content: &mut Value, reply: &Value) {
        let now = SystemTime::now();
        let given = |key: &str| reply.get(key).filter(|value| value.is_string()).cloned();
        let seconds = |key: &str| reply.get(key).and_then(Value::as_u64);
        let after = |seconds: u64| {
            let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            json!(now.saturating_add(Duration::from_secs(seconds)).as_millis() as u64)
        };
        let fields = [
            (Some(&self.access_token), given("access_token")),
            (Some(&self.refresh_token), given("refresh_token")),
            (self.id_token.as_ref(), given("id_token")),
            (self.expires_ms.as_ref(), Some(after(seconds("expires_in").unwrap_or(3600)))),
            (self.refresh_expires_ms.as_ref(), seconds("refresh_token_expires_in").map(after)),
            (self.renewed_at.as_ref(), Some(json!(humantime::format_rfc3339(now).to_string()))),
        ];
        for (pointer, value) in fields.into_iter().filter_map(|(pointer, it)| pointer.zip(it)) {
            *at(content, &pointer.split('/').skip(1).collect::<Vec<_>>()) = value;
        }
    }
}
