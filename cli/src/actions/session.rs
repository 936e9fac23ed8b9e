//! Starting a session for an agent that Lonca does not run itself.

use lonca_core::Name;

use super::open_session;
use crate::actions::context::Context;
use crate::actions::open_session::{Origin, SessionTerms};
use crate::agent::harness;
use crate::base::failure::{Exit, Result};
use crate::view::session::OpenedSession;
use crate::workspace::{Registry, SandboxFolders, Workspace};

pub fn start(
    context: &mut Context,
    agent: Option<Name>,
    harness: Option<Name>,
    harness_sandbox: bool,
    resume: Option<&str>,
    terms: SessionTerms,
) -> Result<OpenedSession> {
    let origin = Origin::of(context, resume)?;
    let adapter = harness.as_ref().and_then(|name| harness::named(name.as_str()));
    if let Some(adapter) = adapter.filter(|it| harness_sandbox && !it.has_sandbox) {
        return Err(Exit::Usage
            .because(format!("Lonca cannot make {} use a sandbox of its own", adapter.name))
            .hint("leave out `--harness-sandbox`, or start it with `lonca run`"));
    }
    let opened = open_session::open(context, origin, terms, |grant| {
        grant.agent = agent.unwrap_or(grant.agent.clone());
        (grant.harness, grant.harness_sandbox) = (harness, harness_sandbox);
    })?;
    let script = adapter.zip(opened.workspace.as_ref()).map(|(adapter, workspace)| {
        harness::write_script(
            adapter,
            &Registry::of(context.home(), &workspace.marker.repo).scratch(workspace),
            workspace,
            &opened.grant,
        )
    });
    if let Some(workspace) = &opened.workspace {
        note_what_needs_the_sandbox(context, workspace);
    }
    let opened = OpenedSession { script: script.transpose()?, ..opened };
    note_if_waiting(context, &opened);
    Ok(opened)
}

pub fn attenuate(context: &mut Context, terms: SessionTerms) -> Result<OpenedSession> {
    let opened =
        open_session::open(context, Origin::Parent(context.in_workspace()?), terms, |_| ())?;
    note_if_waiting(context, &opened);
    Ok(opened)
}

fn note_if_waiting(context: &Context, opened: &OpenedSession) {
    if let Some(workspace) = opened.workspace.as_ref().filter(|_| !opened.decided.is_allowed()) {
        let root = workspace.root.display();
        context
            .reporter
            .notice("note", format!("the workspace works once the session is approved: {root}"));
    }
}

/// Settings and commands that a sandboxed agent wrote never come out, and these consist of such.
fn note_what_needs_the_sandbox(context: &Context, workspace: &Workspace) {
    let git = SandboxFolders::of(context.home(), workspace).git_at_rest();
    let parts = ["rebase-merge", "rebase-apply", "sequencer", "worktrees", "modules"];
    if parts.iter().any(|it| git.join(it).exists()) {
        let note = "its last sandbox has a rebase, worktrees or submodules that Git sees only \
                    under `lonca run --resume`";
        context.reporter.notice("note", note);
    }
}
