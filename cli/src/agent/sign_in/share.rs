//! Keeps one sandbox's copy of the sign-in the same as the user's, and both fresh.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use lonca_daemon::files::remove;
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::renew::Renewal;
use super::{HARNESS_MARGIN, SignInFile, Tokens};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::terminal;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_secs(15);
/// How long after its copy has changed a harness may still be asking about the token before.
const CROSSING_TIME: Duration = Duration::from_secs(10);
/// However often sandboxes ask, the user's file is renewed no more often than this.
const RENEWAL_INTERVAL_MIN: Duration = Duration::from_secs(1);

pub struct SharedSignIn {
    file: SignInFile,
    authorities: Vec<PathBuf>,
    /// The sandbox has this folder mounted, so it cannot put a link in its place.
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the copy holds.
    copied: Option<Value>,
    /// When the copy last changed, unless the harness has asked for a renewal since.
    changed: Option<Instant>,
    failure: Option<FailedRenewal>,
}

struct FailedRenewal {
    access_token: String,
    /// `None` if it can never work.
    retry: Option<Instant>,
}

impl SharedSignIn {
    /// Puts a fresh copy into `folder`, and keeps it so until the result is dropped.
    pub fn start(file: SignInFile, authorities: Vec<PathBuf>, folder: &Path) -> Result<Arc<Self>> {
        remove(folder).and_then(|()| fs::create_dir(folder)).at(folder)?;
        let state = Mutex::default();
        let shared = Arc::new(Self { file, authorities, folder: folder.to_owned(), state });
        shared.keep_fresh().at(folder)?;
        shared.state.lock().changed = None;
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            // A copy that the sandbox has made unwritable affects only that sandbox, so errors are
            // ignored.
            while weak.upgrade().map(|shared| shared.keep_fresh()).is_some() {
                thread::sleep(POLL_INTERVAL);
            }
        });
        Ok(shared)
    }

    /// Whether a connection to `host` is the harness trying to renew the sign-in.
    pub fn is_token_host(&self, host: &str) -> bool {
        self.file.token_host().is_some_and(|it| it == host) && self.file.is_renewable()
    }

    /// Answers such an attempt. When the attempt then fails, the harness reads its copy again.
    pub fn renew_on_demand(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        let tokens = self.copy(&mut state)?;
        let has_crossed = state.changed.take().is_some_and(|it| it.elapsed() < CROSSING_TIME);
        // A harness asks before every request while its token is inside the margin. If even a new
        // one is, another would not satisfy it.
        let is_pointless = |it: &Tokens| {
            it.age() < CROSSING_TIME
                && self.file.life(it).is_some_and(|life| life <= HARNESS_MARGIN)
        };
        if let Some(tokens) = tokens.filter(|it| !has_crossed && !is_pointless(it)) {
            thread::sleep(RENEWAL_INTERVAL_MIN.saturating_sub(tokens.age()));
            self.renew(&mut state, &tokens)?;
            state.changed = None;
        }
        Ok(())
    }

    fn keep_fresh(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        match self.copy(&mut state)?.filter(|it| self.file.is_due(it)) {
            Some(tokens) => self.renew(&mut state, &tokens),
            None => Ok(()),
        }
    }

    /// Brings the copy up to date, and returns what the user's file holds.
    fn copy(&self, state: &mut State) -> io::Result<Option<Tokens>> {
        let place = self.folder.join(self.file.place.file_name().unwrap_or_default());
        let Some(tokens) = self.file.read() else {
            // A user who signs out signs their agents out too.
            if !self.file.path.exists() && state.copied.take().is_some() {
                fs::remove_file(place)?;
            }
            return Ok(None);
        };
        let content = self.file.without_refresh_tokens(tokens.content.clone());
        if state.copied.as_ref() != Some(&content) {
            let mut new = NamedTempFile::new_in(&self.folder)?;
            write!(new, "{content}")?;
            new.persist(place)?;
            (state.copied, state.changed) = (Some(content), Some(Instant::now()));
        }
        Ok(Some(tokens))
    }

    fn renew(&self, state: &mut State, tokens: &Tokens) -> io::Result<()> {
        let stale = tokens.text(&self.file.access_token).unwrap_or_default().to_owned();
        let earlier = state.failure.as_ref().filter(|it| it.access_token == stale);
        if earlier.is_some_and(|it| it.retry.is_none_or(|retry| Instant::now() < retry)) {
            return Ok(());
        }
        let (file, authorities) = (self.file.clone(), self.authorities.clone());
        let renewal = Renewal { file, stale, authorities };
        if let Err(failure) = renewal.perform_in_own_process() {
            let is_final = failure.exit == Exit::Denied;
            if is_final || earlier.is_none() {
                let next = match is_final {
                    true => "Sign in again outside Lonca, and this agent will use the new sign-in",
                    false => "Lonca keeps trying",
                };
                terminal::print_notice(&format!(
                    "the sign-in was not renewed: {}. {next}.",
                    failure.cause
                ));
            }
            let retry = (!is_final).then(|| Instant::now() + RETRY_INTERVAL);
            state.failure = Some(FailedRenewal { access_token: renewal.stale, retry });
        }
        self.copy(state).map(drop)
    }
}
