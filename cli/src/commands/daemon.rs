//! `lonca daemon`.

use std::fs::File;

use lonca_core::{DaemonKey, Op};
use lonca_daemon::client::Client;
use lonca_daemon::protocol::{GetNextKey, Stop};
use lonca_daemon::{Clock, Daemon, Options, Peers, SystemClock};
use serde_json::json;

use super::install;
use crate::app::App;
use crate::failure::{AtPath, Exit, Result};
use crate::hardened::{Installation, own_uid};
use crate::link::Link;
use crate::{args, notify};

pub fn run(app: &mut App, command: Option<args::Daemon>) -> Result {
    match command {
        None => serve(app),
        Some(args::Daemon::Stop) => stop(app),
        Some(args::Daemon::Rotate) => switch_key(app, |key| Op::DaemonRotate { key }),
        Some(args::Daemon::Recover) => switch_key(app, |key| Op::DaemonRecover { key }),
        Some(args::Daemon::Install { users, dry_run }) => {
            install::install(&app.output, users, dry_run)
        }
        Some(args::Daemon::Uninstall { dry_run }) => install::uninstall(&app.output, dry_run),
    }
}

fn serve(app: &App) -> Result {
    if app.link.is_hardened() {
        return Err(Exit::Usage
            .because("your daemon is the hardened one, which runs as another user")
            .hint("root starts it: `systemctl start lonca`"));
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let (home, started_ms) = (&app.link.home, SystemClock::default().wall());
    let installation = Installation::find()?.filter(|it| it.daemon == own_uid());
    let peers = installation.map_or(Peers::Owner, |it| Peers::Users(it.users));
    let options = Options {
        program: std::env::current_exe().ok(),
        peers: peers.clone(),
        ..Options::default()
    };
    let daemon = Daemon::start(home.clone(), options)?;
    if peers == Peers::Owner {
        let link = Link::new(home.clone());
        std::thread::spawn(move || notify::watch(link, started_ms));
    }
    let socket = home.socket().display().to_string();
    app.output.result(json!({ "socket": socket }), format!("listening at {socket}"))?;
    daemon.wait();
    Ok(Exit::Done)
}

fn switch_key(app: &mut App, op: fn(DaemonKey) -> Op) -> Result {
    let (human, repo) = (app.human()?, app.repo()?);
    let key = app.link.call(&GetNextKey { repo })?;
    app.ask(&human, &op(key), &format!("the log is signed by {key} from now on"))
}

fn stop(app: &App) -> Result {
    app.refuse_in_workspace()?;
    let home = &app.link.home;
    let Ok(mut client) = Client::connect(home.socket()) else {
        return app.output.result(json!({ "stopped": false }), "no daemon is running");
    };
    client.call(&Stop {})?;
    // So that the next command finds the home free. The wait is bounded because another command
    // may start a new daemon first.
    let lock = File::open(home.lock()).at(&home.lock())?;
    for _ in (0..400).take_while(|_| lock.try_lock().is_err()) {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    app.output.result(json!({ "stopped": true }), "the daemon has stopped")
}
