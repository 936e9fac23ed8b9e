//! A pseudo-terminal with a screen that can be read, by tmux.

use std::time::{Duration, Instant};

use super::User;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal<'a> {
    user: &'a User,
    tmux: String,
}

impl<'a> Terminal<'a> {
    pub fn start(user: &'a User, name: &str, command: &str) -> Self {
        let tmux = format!("tmux -S ~/{name}.tmux");
        user.shell.write(
            &format!("../{name}.sh"),
            format!("trap : INT\n{command}\necho \"ended with $?\"; while :; do sleep 60; done"),
        );
        user.shell.quietly(&format!("{tmux} new -d -x 160 -y 50 sh ~/{name}.sh >/dev/null 2>&1"));
        Self { user, tmux }
    }

    pub fn screen(&self) -> String {
        self.user.shell.quietly(&format!("{} capture-pane -p -J -S -200", self.tmux))
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(text, || self.screen().contains(text));
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, is_so: impl Fn() -> bool) {
        let start = Instant::now();
        loop {
            let has_ended = self.screen().contains("ended with");
            if is_so() {
                return;
            }
            assert!(!has_ended && start.elapsed() < PATIENCE, "waited for: {what}");
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    /// Types a prompt, and waits until the model has answered it.
    #[track_caller]
    pub fn ask(&self, prompt: &str) {
        self.send(prompt);
        self.wait_until(prompt, || self.user.makers.has_heard(prompt));
    }

    pub fn send(&self, prompt: &str) {
        self.user.shell.quietly(&format!("{} send-keys -l '{prompt}'", self.tmux));
        self.wait_for(prompt);
        // Keys that come in a burst count as pasted text, in which Enter is a new line.
        self.user.shell.quietly(&format!("sleep 0.5; {} send-keys Enter", self.tmux));
    }

    pub fn press(&self, key: &str) {
        self.user.shell.quietly(&format!(
            "sleep 1; {0} send-keys {key}; sleep 0.5; {0} send-keys Enter",
            self.tmux
        ));
    }

    /// Ends the harness as a user would, and returns what the screen then shows.
    #[track_caller]
    pub fn quit(&self) -> String {
        self.wait_until("the end", || {
            let has_ended = self.screen().contains("ended with");
            if !has_ended {
                self.user.shell.quietly(&format!(
                    "{0} send-keys C-c; sleep 0.3; {0} send-keys C-c; sleep 2",
                    self.tmux
                ));
            }
            has_ended
        });
        self.screen()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen: String = self
                .screen()
                .lines()
                .filter(|it| !it.trim().is_empty())
                .map(|it| format!("{}\n", it.trim_end()))
                .collect();
            eprintln!("{screen}");
        }
        // `lonca run` must have ended its session before the daemon is stopped.
        let wait = "while pgrep -s $pane -f 'lonca run'; do sleep 0.1; done";
        self.user.shell.try_run(&format!("pane=$({0} display -p '#{{pane_pid}}'); {0} kill-server; pkill -s $pane -f 'lonca run'; {wait}", self.tmux));
    }
}
