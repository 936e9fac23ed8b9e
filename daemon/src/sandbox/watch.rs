//! Holds a sandbox to `[limits]`, by looking at it from outside. That needs no privilege, as cgroups
//! would, and counts the memory that is in use, where a limit on addresses breaks the JVM and Go.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lonca_core::policy::ResourceLimits;
use rustix::process::{Pid, Signal, kill_process};
use walkdir::WalkDir;

use crate::base::limits::MEGABYTE;

const PROCESSES_INTERVAL: Duration = Duration::from_millis(100);
const GUARD_INTERVAL: Duration = Duration::from_millis(20);
/// What is left for the log, unless the disk had less than four times as much to begin with.
const RESERVE: Room = Room { bytes: 1 << 30, files: 10_000 };

/// Why a sandbox was ended.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Overrun {
    /// It is past `memory_mb`.
    #[error("it used more than {0} MB of memory; `[limits] memory_mb` allows more")]
    Memory(u64),
    /// It is past `processes`.
    #[error("it had more than {0} processes and threads; `[limits] processes` allows more")]
    Processes(u64),
    /// It is past `disk_mb`.
    #[error("it wrote more than {0} MB of files; `[limits] disk_mb` allows more")]
    Disk(u64),
    /// The disk is nearly full.
    #[error("the disk of {} became full while it ran", .0.display())]
    DiskFull(PathBuf),
}

#[derive(Clone, Copy)]
struct Room {
    bytes: u64,
    files: u64,
}

/// The watch over one sandbox.
pub struct Watch {
    limits: ResourceLimits,
    /// All that the sandbox can write. The disk of the first is watched.
    folders: Vec<PathBuf>,
    started: SystemTime,
    at_start: Room,
    reserve: Room,
    /// Its files are counted once the disk has less than this, since counting is slow.
    count_below: i128,
    last_free: u64,
    /// Whether a full disk ends it even if others have filled that.
    is_expendable: bool,
    next_look: Instant,
}

impl Watch {
    /// Starts to count, for a sandbox that can write `folders`.
    pub fn new(limits: ResourceLimits, folders: Vec<PathBuf>) -> Self {
        let at_start = Room::at(&folders);
        Self {
            limits,
            folders,
            started: SystemTime::now(),
            at_start,
            reserve: Room {
                bytes: RESERVE.bytes.min(at_start.bytes / 4),
                files: RESERVE.files.min(at_start.files / 4),
            },
            count_below: i128::from(at_start.bytes)
                - i128::from(u64::from(limits.disk_mb.get()) * MEGABYTE),
            last_free: at_start.bytes,
            is_expendable: false,
            next_look: Instant::now(),
        }
    }

    /// The same for a check, which can be run again.
    pub(crate) fn expendable(self) -> Self {
        Self { is_expendable: true, ..self }
    }

    /// Kills the sandbox that the process `pid` has made if it overruns before `wait` returns.
    pub fn guard<T>(mut self, pid: u32, wait: impl FnOnce() -> T) -> (T, Option<Overrun>) {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let watcher = scope.spawn(move || {
                while ended.recv_timeout(GUARD_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if let Some(overrun) = self.look(pid) {
                        let pid = Pid::from_raw(pid.try_into().ok()?)?;
                        return kill_process(pid, Signal::KILL).ok().map(|()| overrun);
                    }
                }
                None
            });
            let result = wait();
            drop(running);
            (result, watcher.join().unwrap_or_default())
        })
    }

    /// Whether the process `pid` has overrun, with all that it has started.
    pub(crate) fn look(&mut self, pid: u32) -> Option<Overrun> {
        if Instant::now() < self.next_look {
            return self.look_at_disk();
        }
        self.next_look = Instant::now() + PROCESSES_INTERVAL;
        self.look_at_disk().or_else(|| self.look_at_processes(pid))
    }

    pub(crate) fn look_at_disk(&mut self) -> Option<Overrun> {
        let now = Room::at(&self.folders);
        // What others free must not hide what it writes.
        let freed = now.bytes.saturating_sub(std::mem::replace(&mut self.last_free, now.bytes));
        self.count_below += i128::from(freed);
        let is_full = now.bytes < self.reserve.bytes || now.files < self.reserve.files;
        let full = || self.folders.first().cloned().map(Overrun::DiskFull);
        if is_full && self.is_expendable {
            return full();
        }
        if !is_full && i128::from(now.bytes) >= self.count_below {
            return None;
        }
        let (own, limit) = (self.written(), u64::from(self.limits.disk_mb.get()));
        if own.bytes > limit * MEGABYTE {
            return Some(Overrun::Disk(limit));
        }
        if is_full {
            let is_its_doing = |own: u64, at_start: u64, now, reserve| {
                now < reserve && own > at_start.saturating_sub(now) / 4
            };
            if is_its_doing(own.bytes, self.at_start.bytes, now.bytes, self.reserve.bytes)
                || is_its_doing(own.files, self.at_start.files, now.files, self.reserve.files)
            {
                return full();
            }
            self.reserve.bytes = self.reserve.bytes.min(now.bytes / 2);
            self.reserve.files = self.reserve.files.min(now.files / 2);
        }
        self.count_below = i128::from(now.bytes) - i128::from(limit * MEGABYTE - own.bytes);
        None
    }

    fn written(&self) -> Room {
        let start = self.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let entries = self.folders.iter().flat_map(WalkDir::new).flatten();
        let found = entries.filter_map(|entry| entry.metadata().ok());
        let new = found.filter(|it| u64::try_from(it.ctime()).is_ok_and(|time| start <= time));
        new.fold(Room { bytes: 0, files: 0 }, |sum, it| Room {
            bytes: sum.bytes + it.blocks() * 512,
            files: sum.files + 1,
        })
    }

    fn look_at_processes(&self, root: u32) -> Option<Overrun> {
        let (limit, mut threads) = (u64::from(self.limits.processes.get()), 0);
        let (mut unseen, mut seen) = (vec![root.to_string()], Vec::new());
        while let Some(pid) = unseen.pop() {
            for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
            {
                let children = fs::read_to_string(thread.path().join("children"));
                unseen.extend(children.unwrap_or_default().split_whitespace().map(str::to_owned));
                threads += 1;
            }
            if threads + unseen.len() as u64 > limit {
                return Some(Overrun::Processes(limit));
            }
            seen.push(pid);
        }
        let limit = match u64::from(self.limits.memory_mb) {
            0 => Some(bytes_in("/proc/meminfo", &["MemTotal:"]) / 4 * 3).filter(|it| *it > 0)?,
            megabytes => megabytes * MEGABYTE,
        };
        let is_over = |file: &str, keys: &[&str]| {
            seen.iter().map(|pid| bytes_in(&format!("/proc/{pid}/{file}"), keys)).sum::<u64>()
                > limit
        };
        // The first sum is cheap, but counts a page once for each process that shares it.
        (is_over("status", &["RssAnon:", "RssShmem:"]) && is_over("smaps_rollup", &["Pss:"]))
            .then_some(Overrun::Memory(limit / MEGABYTE))
    }
}

impl Room {
    /// What the disk of the first folder has free. One that does not say has no limit.
    fn at(folders: &[PathBuf]) -> Self {
        let disk = folders.first().and_then(|folder| rustix::fs::statvfs(folder).ok());
        let counts_files = disk.as_ref().filter(|disk| disk.f_files > 0);
        Self {
            files: counts_files.map_or(u64::MAX, |disk| disk.f_favail),
            bytes: disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize)),
        }
    }
}

/// The sum of some lines of a file in `/proc`, which counts in kibibytes.
fn bytes_in(file: &str, keys: &[&str]) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let values = text.lines().filter_map(|line| keys.iter().find_map(|key| line.strip_prefix(key)));
    values.flat_map(|value| value.trim().trim_end_matches(" kB").parse::<u64>()).sum::<u64>() << 10
}
