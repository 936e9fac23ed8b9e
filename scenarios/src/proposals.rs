//! Proposals, made from the edits of a step.

use std::io::Write;

use lonca_core::{
    Delta, Format, LeaseRequest, Line, Millis, ObjectId, Op, Outcome, Proposal, Reason, Work,
};
use lonca_daemon::protocol::{GetShared, Receipt};
use lonca_daemon::{Clock, ErrorKind};
use lonca_store::{File, Mode, Store};

use crate::perform::{LEASE_TTL, lease_request, or_filler};
use crate::world::{pack, read, session_id};
use crate::{Act, Edit, Failure, Forgery, Step, World};

impl World {
    pub(crate) fn propose(&mut self, step: &Step, edit: &Edit) -> Result<Receipt, Failure> {
        let store = self.scratch_store()?;
        let base = if edit.from_start { self.genesis.trunk } else { self.state()?.trunk() };
        let tree = edited(&store, base, edit)?;
        let delta = store.delta(store.tree_of(base)?, tree)?;
        if !edit.without_leases
            && let Some(denied) = self.take_leases(step, &delta, edit)?
        {
            return Ok(denied);
        }
        let is_import = matches!(step.act, Act::ImportExternal(_));
        let commit = (is_import || edit.as_commit)
            .then(|| store.write_commit(tree, Some(base), "teammate", Millis::default(), "Theirs"));
        let base = if step.forge == Some(Forgery::Reference) { ObjectId::default() } else { base };
        let claim = edit.claim.clone().unwrap_or_else(|| delta.claim());
        let proposal = Proposal {
            commit: commit.transpose()?,
            ..Proposal::new(Work { base, tree }, claim, or_filler(edit.intent.clone()))
        };
        let pack = pack(&store, proposal.commit.unwrap_or(tree))?;
        let op = match is_import {
            true => {
                Op::ImportExternal { remote: Line::flatten("origin"), proposal, returns: [].into() }
            }
            false => Op::ChangePropose(proposal),
        };
        match self.send(step, op.clone(), &pack) {
            // A scenario is about the rules, and they are asked only if the objects are there already.
            Err(Failure::Daemon(error)) if error.kind == ErrorKind::Refused => {
                let own = self.repo()?.store()?;
                let objects = own.git().odb()?;
                let mut writer = objects.packwriter()?;
                writer.write_all(&pack).map_err(|error| ErrorKind::Failed.error(error))?;
                writer.commit()?;
                self.send(step, op, &[])
            }
            answer => answer,
        }
    }

    /// Does what `lonca propose --auto` does first. Returns the entry if it was not allowed.
    fn take_leases(
        &mut self,
        step: &Step,
        delta: &Delta,
        edit: &Edit,
    ) -> Result<Option<Receipt>, Failure> {
        let (state, who) = (self.state()?, &step.who);
        let (mut lacking, is_format_2) = (delta.footprint(), Format::V2 <= state.format());
        let (repo, paths) = (self.name.clone(), delta.paths().cloned().collect());
        let shared = self.client.call(&GetShared { repo, base: None, paths })?;
        lacking.retain(|symbol| !shared.contains(symbol.path()));
        let own = || {
            let now = self.clock.wall().max(state.time_ms());
            state.leases(now).filter(|(_, lease)| lease.session == session_id(who))
        };
        lacking.retain(|symbol| !own().any(|(held, _)| held.covers(symbol)));
        if lacking.is_empty() || !self.sessions.contains(who) {
            return Ok(None);
        }
        let request = lease_request(lacking, edit.intent.clone(), LEASE_TTL)?;
        let (request, step) =
            (LeaseRequest { until_landed: true, ..request }, Step { forge: None, ..step.clone() });
        let mut receipt = self.send(&step, Op::LeaseAcquire(request.clone()), &[])?;
        let reasons = &receipt.decision.reasons;
        let is_contended = |it: &Reason| it.holder().is_some() || matches!(it, Reason::Omitted(_));
        if is_format_2
            && receipt.decision.outcome == Outcome::Deny
            && reasons.iter().all(is_contended)
        {
            receipt = self.send(&step, Op::LeaseInterest(request), &[])?;
        }
        Ok(Some(receipt).filter(|it| it.decision.outcome != Outcome::Allow))
    }
}

/// The tree of `base` with the step's edits.
fn edited(store: &Store, base: ObjectId, edit: &Edit) -> Result<ObjectId, Failure> {
    let tree = if edit.revert { store.tree_before(base)? } else { Some(store.tree_of(base)?) };
    let tree =
        tree.ok_or(Failure::Invalid("no change has landed, so none can be reverted".into()))?;
    let existing = |path: &str| {
        read(store, tree, path)?.ok_or_else(|| Failure::Invalid(format!("there is no file {path}")))
    };
    let file = |mode, text: &str| {
        Ok::<_, Failure>(Some(File { mode, id: store.write_blob(text.as_bytes())? }))
    };

    let mut files = Vec::new();
    for (path, text) in &edit.write {
        files.push((path.parse()?, file(Mode::Plain, text)?));
    }
    for (path, (old, new)) in &edit.replace {
        let text = existing(path)?;
        if !text.contains(old) {
            return Err(Failure::Invalid(format!("{path} does not hold {old:?}")));
        }
        files.push((path.parse()?, file(Mode::Plain, &text.replacen(old, new, 1))?));
    }
    for path in &edit.make_executable {
        files.push((path.parse()?, file(Mode::Executable, &existing(path)?)?));
    }
    for path in &edit.remove {
        existing(path)?;
        files.push((path.parse()?, None));
    }
    Ok(store.write_tree(Some(tree), files)?.0)
}
