//! `lonca daemon`.

use std::fs::File;

use lonca_daemon::client::Client;
use lonca_daemon::protocol::Stop;
use lonca_daemon::{Daemon, Options};
use serde_json::json;

use crate::app::App;
use crate::failure::{AtPath, Exit, Result};

pub fn run(app: &App) -> Result {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let home = &app.link.home;
    let daemon = Daemon::start(
        home.clone(),
        Options { program: std::env::current_exe().ok(), ..Options::default() },
    )?;
    let socket = home.socket().display().to_string();
    app.output.result(json!({ "socket": socket }), format!("listening at {socket}"))?;
    daemon.wait();
    Ok(Exit::Done)
}

pub fn stop(app: &App) -> Result {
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
