//! Runs an agent to its end, or ends it, whatever signals come meanwhile.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use lonca_core::Ending;
use lonca_daemon::sandbox::Watch;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::termios::tcgetwinsize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;
use wait_timeout::ChildExt;

use super::transcript::plain_text;
use super::{Console, Streams};
use crate::agent::diagnose::diagnose;
use crate::agent::runs::Trouble;
use crate::base::terminal::{INNER_TERMINAL, shell_status};

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long an agent has to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(5);
/// Without a sandbox, a process that the agent left behind may keep its output open for ever.
const DRAIN_PATIENCE: Duration = Duration::from_secs(2);

impl Console {
    /// Returns the status as a shell would give it, and what went wrong.
    pub fn supervise(
        self: &Arc<Self>,
        mut command: Command,
        streams: Streams,
        deadline: SystemTime,
        watch: Option<Watch>,
    ) -> io::Result<(i32, Option<Trouble>)> {
        let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGWINCH])?;
        let relays = streams.connect(self, &mut command)?;
        self.break_silence();
        let mut child = command.spawn()?;
        // It holds the far ends, which must close for the relays to end.
        drop(command);
        let (pid, mut wait) =
            (child.id(), || self.wait(&mut child, streams, deadline, &mut signals));
        let (status, overrun) = match watch {
            Some(watch) => watch.guard(pid, wait),
            None => (wait(), None),
        };
        if let Some(overrun) = overrun {
            self.cut(Trouble::new(Ending::Crashed, format!("was killed, since {overrun}")));
        }
        let cut = self.cut.lock().clone();
        self.break_silence();
        while !relays.threads.iter().all(|it| it.is_finished())
            && self.silent_for() < DRAIN_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        *INNER_TERMINAL.lock() = None;

        let (status, error) = (shell_status(status?), self.error.lock().take());
        let output = plain_text(&self.display.lock().tail);
        Ok(match cut {
            Some(trouble) => (status, Some(Trouble { output, ..trouble })),
            // The user has pressed Ctrl-C.
            None if matches!(streams, Streams::Users) && status == 128 + SIGINT => {
                (status, Some(Trouble::new(Ending::Stopped, "was interrupted")))
            }
            None => (status, diagnose(status, error, output)),
        })
    }

    fn wait(
        &self,
        child: &mut Child,
        streams: Streams,
        deadline: SystemTime,
        signals: &mut Signals,
    ) -> io::Result<ExitStatus> {
        let (pid, is_users, mut asked) =
            (Pid::from_child(child), matches!(streams, Streams::Users), None);
        loop {
            if let Some(status) = child.wait_timeout(LOOK_INTERVAL)? {
                if asked.is_some() || !is_users {
                    let _ = kill_process_group(pid, Signal::KILL);
                }
                return Ok(status);
            }
            for signal in signals.pending() {
                match signal {
                    SIGWINCH => {
                        tcgetwinsize(io::stdout()).into_iter().for_each(|it| self.resize(it))
                    }
                    _ if !is_users => {
                        self.cut(Trouble::new(Ending::Interrupted, "its worker was stopped"))
                    }
                    SIGTERM | SIGHUP => drop(kill_process(pid, Signal::TERM)),
                    // Bubblewrap is in this process's group, and has had the signal already.
                    SIGINT => drop(kill_process_group(pid, Signal::INT)),
                    _ => drop(kill_process_group(pid, Signal::QUIT)),
                }
            }
            if deadline <= SystemTime::now() {
                self.cut(Trouble::new(Ending::TimedOut, "was ended, since its --ttl was over"));
            }
            if asked.is_none() && self.was_cut() {
                asked = Some(Instant::now());
                let _ = kill_process(pid, Signal::TERM);
            }
            if asked.is_some_and(|it| it.elapsed() > GRACE) {
                child.kill()?;
            }
        }
    }
}
