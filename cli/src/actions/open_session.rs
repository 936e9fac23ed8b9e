//! Starting a session, with a workspace for it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lonca_core::{
    Action, Grant, Hash, Limits, Line, Millis, Name, Op, Outcome, PathSet, Seq, SessionId,
};
use lonca_daemon::client::Identity;
use lonca_daemon::protocol::{GetStatus, Status, Taint};
use lonca_daemon::random_bytes;
use lonca_store::Store;

use crate::actions::context::Context;
use crate::actions::{checkout, sync};
use crate::agent::sandbox::Sandbox;
use crate::base::failure::{AtPath, Exit, Result};
use crate::client::repo::Decided;
use crate::view::session::OpenedSession;
use crate::workspace::observed_writes::ObservedWrites;
use crate::workspace::{
    Claim, Marker, Registry, Workspace, clear_unfinished, is_unfinished, typed_symbol,
};

const DEFAULT_TTL: Millis = Millis::minutes(120);

/// What the user asks of a new session.
#[derive(Default)]
pub struct SessionTerms {
    pub task: Option<String>,
    pub paths: Vec<String>,
    pub symbols: Vec<String>,
    pub ops: Vec<Action>,
    pub max_files: Option<u32>,
    pub max_lines: Option<u32>,
    pub rate: Option<u32>,
    /// Whether every change waits for review.
    pub hold: bool,
    pub ttl: Option<Duration>,
    pub workspace: Option<PathBuf>,
    /// Whether its agent will run in Lonca's sandbox, where it can share an install.
    pub is_sandboxed: bool,
}

impl SessionTerms {
    pub fn limits(&self) -> Result<Limits> {
        let Self { paths, symbols, ops, max_files, max_lines, rate, hold, .. } = self;
        let symbols: BTreeSet<_> =
            symbols.iter().map(|it| typed_symbol(None, it)).collect::<Result<_>>()?;
        Ok(Limits {
            paths: (!paths.is_empty()).then(|| PathSet::try_from(paths.clone())).transpose()?,
            symbols: (!symbols.is_empty()).then_some(symbols),
            ops: (!ops.is_empty()).then(|| ops.iter().copied().collect()),
            files: *max_files,
            lines: *max_lines,
            rate: *rate,
            hold: *hold,
        })
    }
}

/// What a session starts from.
pub enum Origin {
    /// Trunk, at the request of a human or a worker.
    Trunk,
    /// The workspace of an earlier session, at the request of either.
    Earlier(Workspace),
    /// Trunk, at the request of this workspace's agent.
    Parent(Workspace),
}

impl Origin {
    /// The workspace that `--resume` names, or else trunk.
    pub fn of(context: &mut Context, resume: Option<&str>) -> Result<Self> {
        context.refuse_in_workspace()?;
        resume.map_or(Ok(Self::Trunk), |resume| find_workspace(context, resume).map(Self::Earlier))
    }

    fn workspace(&self) -> Option<&Workspace> {
        match self {
            Self::Trunk => None,
            Self::Earlier(workspace) | Self::Parent(workspace) => Some(workspace),
        }
    }
}

/// The workspace that `name` names: by a session, by a change, or by its folder.
pub fn find_workspace(context: &mut Context, name: &str) -> Result<Workspace> {
    let name = name.trim();
    if Workspace::is_at(name.as_ref()) {
        let workspace = Workspace::open(&Path::new(name).canonicalize().at(name.as_ref())?)?;
        context.client.use_repo(workspace.marker.repo.clone())?;
        return Ok(workspace);
    }
    if is_unfinished(name.as_ref()) {
        return Err(Exit::Usage
            .because(format!("{name} was being made or removed by a command that did not finish"))
            .hint("it has no work; `--workspace` makes it anew, and `lonca clean` removes it"));
    }
    let session = match name.parse::<Seq>() {
        Ok(seq) => context.change(seq, false)?.proposal.entry().actor.session(),
        Err(_) => name.rsplit('/').next().and_then(|id| id.parse().ok()),
    };
    let session = session.ok_or_else(|| {
        Exit::Usage
            .because(format!("`{name}` is not a session, an agent's change or a workspace"))
            .hint("`lonca session list` shows the sessions")
    })?;
    let repo = context.client.repo()?;
    Registry::of(context.home(), &repo).find(session)
}

/// Asks for the session. Terms that are not given are copied from the origin's session. `adjust` is
/// applied last.
pub fn open(
    context: &mut Context,
    origin: Origin,
    terms: SessionTerms,
    adjust: impl FnOnce(&mut Grant),
) -> Result<OpenedSession> {
    let (who, as_op): (_, fn(Grant) -> Op) = match &origin {
        Origin::Parent(parent) => (parent.identity(), Op::CapAttenuate),
        Origin::Trunk | Origin::Earlier(_) => (context.human()?, Op::SessionStart),
    };
    open_as(context, (&who, as_op), origin, terms, adjust)
}

/// The same for whoever asks, with the operation that `as_op` makes of the grant.
pub fn open_as(
    context: &mut Context,
    (who, as_op): (&Identity, impl FnOnce(Grant) -> Op),
    mut origin: Origin,
    terms: SessionTerms,
    adjust: impl FnOnce(&mut Grant),
) -> Result<OpenedSession> {
    // It stays locked until the new session has the workspace, so that `clean` leaves that alone.
    let mut sandbox = None;
    if let Origin::Earlier(workspace) = &mut origin {
        sandbox.insert(Sandbox::of(context.home(), workspace)?).copy_back(workspace)?;
    }
    if context.workspace.is_none() {
        checkout::notice_move(context)?;
    }
    let (repo, token) = (context.client.repo()?, Hash(random_bytes()?).to_string());
    let status = context
        .client
        .call(&GetStatus { repo: repo.clone(), all: origin.workspace().is_some() })?;
    if matches!(origin, Origin::Trunk) {
        checkout::notice_own_commits(context, &status)?;
    }
    let mut grant = grant(SessionId(random_bytes()?), &token, &origin, &terms, &status)?;
    adjust(&mut grant);
    let session = grant.session;
    let registry = Registry::of(context.home(), &repo);
    let root = match &origin {
        Origin::Earlier(workspace) => workspace.root.clone(),
        _ => free_folder(
            &terms.workspace.unwrap_or_else(|| registry.default_root(&grant.agent, session)),
        )?,
    };
    let cache = context.client.cache()?;
    cache.fetch(&mut context.client.connection, status.trunk, &[])?;
    let (objects, checkout) = (cache.path.clone(), cache.checkout());
    // Checking out is the slow part, and other sessions can do theirs meanwhile.
    drop(cache);

    let op = as_op(grant.clone());
    let receipt = context.submit(who, &op)?;
    if receipt.decision.outcome == Outcome::Deny {
        return Ok(OpenedSession {
            decided: Decided { op, receipt },
            grant,
            script: None,
            workspace: None,
        });
    }
    let (home, socket) = (context.home().root().to_owned(), context.home().socket().to_owned());
    let mut claim = None;
    let mut workspace = if let Origin::Earlier(Workspace { marker, .. }) = origin {
        if grant.resumes.is_none() {
            let source =
                Line::flatten("a workspace whose last session is too old to be remembered");
            context.client.call(&Taint { repo, session, token: token.clone(), source })?;
        }
        let checkout = checkout.or(marker.checkout.clone());
        let marker = Marker { session, token, home, socket, checkout, ..marker };
        let mut workspace = Workspace { root, marker };
        registry.add(session, &workspace.root)?;
        ObservedWrites::forget(&workspace)?;
        workspace.save()?;
        let finished = workspace.lock().and_then(|it| sync::finish(context, &mut workspace, &it));
        if let Err(failure) = finished {
            let note = format!("a sync was cut short, and is not finished yet: {}", failure.cause);
            context.reporter.notice("note", note);
        }
        workspace
    } else {
        let is_inside = origin.workspace().is_some_and(|parent| parent.marker.is_inside);
        let config = context.client.config()?;
        let needs_setup = !config.workspace.setup.trim().is_empty();
        if terms.is_sandboxed {
            let progress = context.reporter.progress();
            progress.spin("waiting for another workspace's install");
            claim = registry.installs().claim(&config, &Store::open(&objects)?, status.trunk)?;
        }
        let install = claim.as_ref().and_then(Claim::existing);
        let marker = Marker::new(context.home(), repo, session, status.trunk, checkout);
        let has_server = context.client.connection.is_forwarded_far;
        let marker = Marker { token, is_inside, has_server, needs_setup, install, ..marker };
        let who = Identity::Agent { session, token: marker.token.clone() };
        let made = fs::create_dir_all(&root).at(&root).and_then(|()| {
            registry.add(session, &root)?;
            Workspace::create(root, marker, (&status.branch, &grant.agent), &objects, |it| {
                let progress = context.reporter.progress();
                progress.spin("filling the workspace");
                it.populate(&mut context.client)
            })
        });
        made.inspect_err(|_| drop(context.submit(&who, &Op::SessionEnd { session })))?
    };
    drop(sandbox);
    if set_up(context, &mut workspace)?
        && let Some(claim) = claim.filter(|it| it.existing().is_none())
    {
        claim.publish(&mut workspace, &context.client.config()?.workspace.copy)?;
        registry.installs().remove_unused(&registry.all())?;
    }
    Ok(OpenedSession {
        decided: Decided { op, receipt },
        grant,
        script: None,
        workspace: Some(workspace),
    })
}

/// Returns whether it succeeded. One that fails leaves a workspace that can still be used, and repaired.
fn set_up(context: &mut Context, workspace: &mut Workspace) -> Result<bool> {
    if !workspace.marker.needs_setup {
        return Ok(true);
    }
    let (config, mut has_succeeded) = (context.client.config()?, true);
    let setup = config.workspace.setup.trim();
    if !setup.is_empty() {
        context.reporter.notice("setup", setup);
        let before = workspace.untracked()?;
        let status = Sandbox::of(context.home(), workspace)?.run_script(
            &mut context.client,
            workspace,
            &config,
            setup,
        )?;
        workspace.ignore_new_since(&before)?;
        has_succeeded = status.success();
        if !has_succeeded {
            context.reporter.notice("warning", format!("`[workspace] setup` ended with {status}"));
        }
    }
    workspace.marker.needs_setup = false;
    workspace.save().map(|()| has_succeeded)
}

fn grant(
    session: SessionId,
    token: &str,
    origin: &Origin,
    terms: &SessionTerms,
    status: &Status,
) -> Result<Grant> {
    let (SessionTerms { task, ttl, .. }, limits) = (terms, terms.limits()?);
    let earlier = origin.workspace().and_then(|it| status.sessions.get(&it.marker.session));
    let (agent, left): (Name, _) = match earlier {
        Some(earlier) => (earlier.grant.agent.clone(), earlier.until_ms.since(status.time_ms)),
        None => ("agent".parse()?, DEFAULT_TTL),
    };
    let is_child = matches!(origin, Origin::Parent(_));
    let ttl_ms = ttl.map_or(if is_child { left } else { DEFAULT_TTL }, Millis::from);
    Ok(Grant {
        task: task.as_deref().map(Line::flatten).or_else(|| earlier?.grant.task.clone()),
        limits: limits.or(earlier.map(|it| it.grant.limits.clone()).unwrap_or_default()),
        resumes: earlier.filter(|_| !is_child).map(|earlier| earlier.grant.session),
        ..Grant::new(session, token, agent, ttl_ms)
    })
}

pub fn free_folder(path: &Path) -> Result<PathBuf> {
    clear_unfinished(path)?;
    if path.exists() && !path.read_dir().is_ok_and(|mut files| files.next().is_none()) {
        return Err(Exit::Usage.because(format!("{} is in use", path.display())).hint(
            "give a folder that is empty or does not exist; --resume takes a workspace over",
        ));
    }
    let path = std::path::absolute(path).at(path)?;
    let parent = path.parent().and_then(|parent| parent.canonicalize().ok());
    Ok(parent
        .zip(path.file_name())
        .map_or_else(|| path.clone(), |(parent, name)| parent.join(name)))
}
