//! What this machine keeps of each agent's run, and of each worker: a folder with its output and how it
//! ended. It stays out of the log, since an agent may print a secret.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use lonca_core::{Cost, Ending, Line, Millis, Name, Seq, SessionId, TaskId, Token};
use lonca_daemon::{Clock, Home, SystemClock};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::console::Transcript;
use crate::base::failure::{AtPath, Result};
use crate::base::json_file;

const KEPT_FOR: Duration = Duration::from_hours(14 * 24);
const KEPT_MAX: usize = 500;

/// The runs of one repository.
#[derive(Clone)]
pub struct Runs(PathBuf);

/// The folder of one run. It is locked for as long as the run's process lives.
pub struct RunFolder(PathBuf);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunRecord {
    pub session: SessionId,
    pub task: Option<TaskId>,
    pub started_ms: Millis,
    /// When its agent ended. A run that was killed never says.
    pub ended_ms: Option<Millis>,
    /// What went wrong, if anything did.
    pub trouble: Option<Trouble>,
    pub harness: Option<Name>,
    /// The harness's own id for the conversation.
    pub conversation: Option<Token>,
    /// What that has cost in this run and the earlier ones.
    pub conversation_cost: Cost,
    pub cost: Option<Cost>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trouble {
    pub ending: Ending,
    /// In Lonca's own words.
    pub detail: Line,
    /// The agent's last words, or those of the refusal.
    pub output: String,
}

/// A run that this process is making.
pub struct LiveRun {
    pub folder: RunFolder,
    record: Mutex<RunRecord>,
    _lock: File,
}

impl Runs {
    pub fn of(home: &Home, repo: &Name) -> Self {
        Self(home.root().join("runs").join(repo.as_str()))
    }

    pub fn of_session(&self, session: SessionId) -> RunFolder {
        RunFolder(self.0.join(session.to_string()))
    }

    pub fn of_worker(&self, worker: Seq) -> RunFolder {
        RunFolder(self.0.join(format!("worker-{worker}")))
    }

    pub fn of_last_worker(&self) -> Option<RunFolder> {
        let number =
            |it: RunFolder| it.0.file_name()?.to_str()?.strip_prefix("worker-")?.parse().ok();
        self.folders().filter_map(number).max().map(|worker| self.of_worker(worker))
    }

    /// The file that says when the user last looked at the repository.
    pub fn last_look(&self) -> PathBuf {
        self.0.join("last-look.json")
    }

    /// The agents' runs, oldest first.
    pub fn records(&self) -> Vec<RunRecord> {
        let mut records: Vec<_> = self.folders().filter_map(|folder| folder.record()).collect();
        records.sort_by_key(|record| record.started_ms);
        records
    }

    /// Starts the record of a session's run, and drops old ones to make room.
    pub fn start(&self, session: SessionId, task: Option<TaskId>) -> Result<LiveRun> {
        let (folder, started_ms) = (self.of_session(session), SystemClock::default().wall());
        let record = RunRecord { session, task, started_ms, ..RunRecord::default() };
        let run = LiveRun { _lock: folder.lock()?, folder, record: Mutex::new(record) };
        self.remove_old();
        run.update(|_| ()).map(|()| run)
    }

    fn folders(&self) -> impl Iterator<Item = RunFolder> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
            .map(|it| RunFolder(it.path()))
    }

    fn remove_old(&self) {
        let age = |folder: &RunFolder| folder.0.metadata().ok()?.modified().ok()?.elapsed().ok();
        let mut folders: Vec<_> = self.folders().map(|it| (age(&it), it)).collect();
        folders.sort_by_key(|(age, _)| *age);
        for (newer, (age, folder)) in folders.into_iter().enumerate() {
            if (newer >= KEPT_MAX || age > Some(KEPT_FOR)) && !folder.is_live() {
                // Another run may be removing it too.
                let _ = fs::remove_dir_all(folder.0);
            }
        }
    }
}

impl RunFolder {
    /// Whether the run was made on this machine, and is still remembered.
    pub fn exists(&self) -> bool {
        self.0.is_dir()
    }

    pub fn create(&self) -> Result<()> {
        fs::create_dir_all(&self.0).at(&self.0)
    }

    pub fn remove(&self) -> Result<()> {
        fs::remove_dir_all(&self.0).at(&self.0)
    }

    pub fn lock(&self) -> Result<File> {
        self.create()?;
        File::open(&self.0).and_then(|file| file.lock().map(|()| file)).at(&self.0)
    }

    pub fn is_live(&self) -> bool {
        File::open(&self.0).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    pub fn record(&self) -> Option<RunRecord> {
        json_file::read(&self.0.join("run.json"))
    }

    pub fn transcript(&self) -> Transcript {
        Transcript::in_folder(&self.0)
    }

    /// A link to the console's socket, whose own path must be short.
    pub fn console_link(&self) -> PathBuf {
        self.0.join("console")
    }
}

impl LiveRun {
    pub fn record(&self) -> RunRecord {
        self.record.lock().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut RunRecord)) -> Result<()> {
        let mut record = self.record.lock();
        change(&mut record);
        json_file::write(&self.folder.0.join("run.json"), &*record)
    }

    pub fn end(&self, trouble: Option<Trouble>) -> Result<()> {
        let now = SystemClock::default().wall();
        self.update(|it| (it.ended_ms, it.trouble) = (it.ended_ms.or(Some(now)), trouble))
    }
}

impl RunRecord {
    pub fn add_cost(&mut self, cost: Cost) {
        self.cost = Some(self.cost.unwrap_or_default() + cost);
        self.conversation_cost = self.conversation_cost + cost;
    }

    pub fn has_ended_well(&self) -> bool {
        self.ended_ms.is_some() && self.trouble.is_none()
    }
}

impl Trouble {
    pub fn new(ending: Ending, detail: impl AsRef<str>) -> Self {
        Self { ending, detail: Line::flatten(detail.as_ref()), output: String::new() }
    }

    /// The detail, with the output's last line.
    pub fn summary(&self) -> Line {
        match self.output.lines().rfind(|line| !line.trim().is_empty()) {
            Some(line) if self.ending != Ending::TurnedAway => {
                Line::flatten(&format!("{}: {line}", self.detail))
            }
            _ => self.detail.clone(),
        }
    }
}
