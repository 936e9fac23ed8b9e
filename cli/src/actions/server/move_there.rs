//! Moving a repository from this machine to a server. Each step is skipped if it has been done, so the
//! command can be run again after a failure.

use std::fs::File;

use lonca_core::{Line, Op};
use lonca_daemon::checkout::lfs;
use lonca_daemon::protocol::{GetNextKey, Hello, PutLfs, Restore};
use walkdir::WalkDir;

use crate::actions::backup;
use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::client::connection::Connection;
use crate::client::server::{Route, Server};
use crate::view::server::Moved;

pub fn run(context: &mut Context, server: Server) -> Result<Moved> {
    let (human, repo) = (context.human()?, context.client.repo()?);
    if server.repo != repo {
        return Err(Exit::Usage
            .because(format!("this repository is `{repo}`, and keeps its name"))
            .hint(format!("end the address in /{repo}")));
    }
    let notice = Line::flatten(&format!("moved to {server}"));
    if context.client.connection.server() != Some(&server) {
        let mut there = context.client.connection.another();
        there.use_server(Some(server.clone()));
        there.call(&Hello { probe: false }).map_err(needs_shell)?;
        let status = context.client.status()?;
        let has_agents = status.sessions.values().any(|it| it.is_live(status.time_ms));
        if has_agents || !context.client.tasks()?.workers.is_empty() {
            return Err(Exit::Denied.because("agents are still at work").hint(
                "`lonca work --stop` and `lonca session end` end them, and keep their workspaces",
            ));
        }
        // Or two logs would grow from one.
        if status.frozen.is_none() {
            let decided = context.ask(&human, Op::Freeze { message: notice.clone() })?;
            if !decided.is_allowed() {
                return Ok(Moved::Unfinished(decided.into()));
            }
        }
        copy(context, &mut there)?;
        Route { server: server.clone(), id: status.id }.save(context.home())?;
        context.client.use_repo(repo.clone())?;
    }
    let status = context.client.status()?;
    let mut steps = Vec::new();
    // The old key stays behind, so the copy that is left cannot sign for the server.
    if !status.has_key {
        steps.push(Op::DaemonRecover { key: context.client.call(&GetNextKey { repo })? });
    }
    steps.extend((status.frozen == Some(notice)).then_some(Op::Unfreeze {}));
    for op in steps {
        let decided = context.ask(&human, op)?;
        if !decided.is_allowed() {
            return Ok(Moved::Unfinished(decided.into()));
        }
    }
    Ok(Moved::Done { server, entries: context.client.status()?.entries })
}

fn copy(context: &mut Context, there: &mut Connection) -> Result<()> {
    let (repo, folder) = (context.client.repo()?, tempfile::tempdir().at(&std::env::temp_dir())?);
    let bundle = folder.path().join("bundle");
    backup::write(context, &bundle)?;
    let progress = context.reporter.progress();
    progress.spin("sending the log");
    let client = there.client()?;
    let restored = client.upload(File::open(&bundle).at(&bundle)?);
    restored.and_then(|()| client.call(&Restore { repo: repo.clone() })).map_err(needs_shell)?;
    if context.client.connection.is_apart() {
        let note = format!(
            "files of Git LFS have not moved; copy repos/{repo}.git/lfs from the old daemon's home"
        );
        context.reporter.notice("note", note);
        return Ok(());
    }
    let large_files =
        WalkDir::new(lfs::folder_of(&context.home().store(&repo))).into_iter().flatten();
    for file in large_files.filter(|it| it.file_type().is_file()) {
        client.upload(File::open(file.path()).at(file.path())?)?;
        client.call(&PutLfs { repo: repo.clone() })?;
    }
    Ok(())
}

fn needs_shell(failure: impl Into<Failure>) -> Failure {
    failure
        .into()
        .hint("moving takes a key that opens a shell on the server's account; then run this again")
}
