//! A new session, with a workspace for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lonca_core::{Grant, Hash, Limits, Line, Millis, Name, Op, Outcome, PathSet, Seq, SessionId};
use lonca_daemon::protocol::{GetStatus, Receipt, Status, Taint};
use lonca_daemon::random_bytes;

use super::change;
use crate::agent::sandbox::Enclosure;
use crate::app::App;
use crate::args::Terms;
use crate::failure::{AtPath, Exit, Result};
use crate::hook::watch::Watch;
use crate::workspace::{Marker, Register, Workspace, typed_symbol};

const DEFAULT_TTL: Millis = Millis::minutes(120);

/// What a session starts from.
pub enum Origin {
    /// Trunk, on a human's word.
    Trunk,
    /// The workspace of an earlier session, on a human's word.
    Earlier(Workspace),
    /// Trunk, on the word of this workspace's agent.
    Parent(Workspace),
}

pub struct Opening {
    pub op: Op,
    pub receipt: Receipt,
    pub grant: Grant,
    /// `None` if the session was denied.
    pub workspace: Option<Workspace>,
}

impl Origin {
    /// The workspace that `--resume` names: by a session, by a change, or by its folder.
    pub fn of(app: &mut App, resume: Option<&str>) -> Result<Self> {
        app.refuse_in_workspace()?;
        let Some(resume) = resume.map(str::trim) else { return Ok(Self::Trunk) };
        if Workspace::is_at(resume.as_ref()) {
            let workspace =
                Workspace::open(&Path::new(resume).canonicalize().at(resume.as_ref())?)?;
            app.use_repo(workspace.marker.repo.clone());
            return Ok(Self::Earlier(workspace));
        }
        let session = match resume.parse::<Seq>() {
            Ok(seq) => change::fetch(app, seq, false)?.proposal.entry().actor.session(),
            Err(_) => resume.rsplit('/').next().and_then(|id| id.parse().ok()),
        };
        let session = session.ok_or_else(|| {
            Exit::Usage
                .because(format!("`{resume}` is not a session, an agent's change or a workspace"))
                .hint("`lonca session list` shows the sessions")
        })?;
        let repo = app.repo()?;
        Register::of(&app.link.home, &repo).find(session).map(Self::Earlier)
    }

    fn workspace(&self) -> Option<&Workspace> {
        match self {
            Self::Trunk => None,
            Self::Earlier(workspace) | Self::Parent(workspace) => Some(workspace),
        }
    }
}

impl Opening {
    /// Asks for the session. What `terms` leave open is as the origin's session had it, and
    /// `adjust` has the last word.
    pub fn ask(
        app: &mut App,
        mut origin: Origin,
        terms: Terms,
        adjust: impl FnOnce(&mut Grant),
    ) -> Result<Self> {
        if let Origin::Earlier(workspace) = &mut origin {
            Enclosure::of(&app.link.home, workspace)?.take_back(workspace)?;
        }
        let who = match &origin {
            Origin::Parent(parent) => parent.identity(),
            Origin::Trunk | Origin::Earlier(_) => app.human()?,
        };
        let (repo, session, token) =
            (app.repo()?, SessionId(random_bytes()?), Hash(random_bytes()?).to_string());
        let status =
            app.link.call(&GetStatus { repo: repo.clone(), all: origin.workspace().is_some() })?;
        let mut grant = grant(session, &token, &origin, &terms, &status)?;
        adjust(&mut grant);
        let register = Register::of(&app.link.home, &repo);
        let root = match &origin {
            Origin::Earlier(workspace) => workspace.root.clone(),
            _ => free_folder(
                &terms.workspace.unwrap_or_else(|| register.default_root(&grant.agent, session)),
            )?,
        };
        let cache = app.cache()?;
        cache.fetch(&mut app.link, status.trunk, &[])?;
        let (objects, checkout) = (cache.path.clone(), cache.checkout());
        // Checking out is the slow part, and other sessions can do theirs meanwhile.
        drop(cache);

        let op = match origin {
            Origin::Parent(_) => Op::CapAttenuate(grant.clone()),
            Origin::Trunk | Origin::Earlier(_) => Op::SessionStart(grant.clone()),
        };
        let receipt = app.submit(&who, &op)?;
        if receipt.decision.outcome == Outcome::Deny {
            return Ok(Self { op, receipt, grant, workspace: None });
        }
        let (home, socket) = (app.link.home.root().to_owned(), app.link.home.socket().to_owned());
        let workspace = if let Origin::Earlier(Workspace { marker, .. }) = origin {
            if grant.resumes.is_none() {
                let source =
                    Line::flatten("a workspace whose last session is too old to be remembered");
                app.link.call(&Taint { repo, session, token: token.clone(), source })?;
            }
            let workspace =
                Workspace { root, marker: Marker { session, token, home, socket, ..marker } };
            workspace.save()?;
            Watch::forget(&workspace)?;
            register.add(&workspace)?;
            workspace
        } else {
            let is_inside = origin.workspace().is_some_and(|parent| parent.marker.is_inside);
            let marker = Marker::new(&app.link.home, repo, session, status.trunk, checkout);
            let marker = Marker { token, is_inside, ..marker };
            let mut workspace =
                Workspace::create(root, marker, &status.branch, &grant.agent, &objects)?;
            register.add(&workspace)?;
            make_ready(app, &mut workspace)?;
            workspace
        };
        Ok(Self { op, receipt, grant, workspace: Some(workspace) })
    }
}

/// A set-up that fails leaves a workspace that can still be worked in, and mended.
fn make_ready(app: &mut App, workspace: &mut Workspace) -> Result<()> {
    let config = app.config()?;
    let progress = app.output.progress();
    if !config.workspace.seed.globs().is_empty() {
        progress.say("seeding the workspace");
    }
    workspace.furnish(&config.workspace)?;
    drop(progress);
    let setup = config.workspace.setup.trim();
    if !setup.is_empty() {
        app.output.aside("setup", setup);
        let status =
            Enclosure::of(&app.link.home, workspace)?.run_script(app, workspace, &config, setup)?;
        if !status.success() {
            app.output.aside("warning", format!("`[workspace] setup` ended with {status}"));
        }
    }
    Ok(())
}

fn grant(
    session: SessionId,
    token: &str,
    origin: &Origin,
    terms: &Terms,
    status: &Status,
) -> Result<Grant> {
    let Terms { task, paths, symbols, ops, max_files, max_lines, rate, hold, ttl, .. } = terms;
    let symbols: BTreeSet<_> =
        symbols.iter().map(|it| typed_symbol(None, it)).collect::<Result<_>>()?;
    let limits = Limits {
        paths: (!paths.is_empty()).then(|| PathSet::try_from(paths.clone())).transpose()?,
        symbols: (!symbols.is_empty()).then_some(symbols),
        ops: (!ops.is_empty()).then(|| ops.iter().copied().collect()),
        files: *max_files,
        lines: *max_lines,
        rate: *rate,
        hold: *hold,
    };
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
