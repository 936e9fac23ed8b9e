//! The methods of a team's server.

use lonca_core::{HumanKey, Name, Op, Reason};

use super::Service;
use super::access::forbidden;
use crate::base::{Error, ErrorKind, ServerSettings};
use crate::checks::OwnSlots;
use crate::protocol::{EnterLink, GetServer, Receipt, ServerStatus, SlotStatus};
use crate::repo::Repo;
use crate::repo::admitted::Admission;
use crate::transport::{Caller, Principal};

impl Service<'_> {
    pub(super) fn enter_link(
        &mut self,
        EnterLink { repo, key }: EnterLink,
        caller: &Caller,
    ) -> Result<(), Error> {
        self.is_remote = true;
        let Some(key) = key else { return Ok(()) };
        // A stranger does not learn which repositories there are.
        let (_, admission) = self.admit_key(&repo, key, caller).map_err(|error| match error.kind {
            ErrorKind::NotFound => forbidden(&format!(
                "this key has no role in a repository `{repo}` here; one of its humans gives it one \
                 with `lonca server authorize`"
            )),
            _ => error,
        })?;
        self.access.lower(Principal::Holder { repo, role: admission.role });
        Ok(())
    }

    /// Holds this connection to the role that `key` has now, and gives the key's name.
    pub(super) fn admit_key(
        &mut self,
        name: &Name,
        key: HumanKey,
        caller: &Caller,
    ) -> Result<(Name, Admission), Error> {
        let repo = self.repo(name)?;
        let (holder, role) = (repo.view().state.role_of(&key).map(|(it, role)| (it.clone(), role)))
            .ok_or_else(|| ErrorKind::NotFound.error("the key has no role"))?;
        let admission = Admission { repo: name.clone(), key, role };
        self.registry.admitted.add(admission.clone(), caller.stream);
        self.admissions.push(admission.clone());
        // Its role may have gone before the connection was listed.
        self.require_admissions().map(|()| (holder, admission))
    }

    pub(super) fn require_admissions(&self) -> Result<(), Error> {
        for admission in &self.admissions {
            if !admission.stands(&self.registry.get(&admission.repo)?.view().state) {
                return Err(forbidden("this key's role has been taken away, or changed"));
            }
        }
        Ok(())
    }

    /// Tells `sshd` of the keys now. If that fails, the upkeep tries again and reports what is wrong.
    pub(super) fn list_keys(&self) {
        let _ = ServerSettings::load(&self.registry.home).map(|it| self.registry.list_keys(&it));
    }

    /// Has an entry that may have changed a role count before it is answered.
    pub(super) fn follow_roles(&self, repo: &Repo, op: &Op, receipt: &Receipt) {
        let is_release = receipt.decision.reasons.contains(&Reason::Released);
        if is_release || matches!(op, Op::ServerAuthorize { .. } | Op::ServerRevoke { .. }) {
            self.list_keys();
            self.registry.admitted.dismiss(repo.name(), &repo.view().state);
        }
    }

    pub(super) fn server(
        &self,
        GetServer { repo: name }: GetServer,
    ) -> Result<ServerStatus, Error> {
        let (repo, settings) = (self.repo(&name)?, ServerSettings::load(&self.registry.home));
        let state = &repo.view().state;
        let own = OwnSlots::wanted(state);
        let mut status = self.registry.upkeep.lock().get(&name).cloned().unwrap_or_default();
        status.keys = state.authorized_keys().clone();
        status.takes_ssh = settings.as_ref().is_ok_and(|it| it.authorized_keys.is_some());
        status.problems.extend(settings.err().map(|it| ("server.toml".to_owned(), it.message)));
        status.slots = repo.slots.list();
        // The daemon's own start only when they are first needed.
        let started = status.slots.iter().filter(|slot| slot.runner.is_none()).count();
        let idle = SlotStatus { runner: None, is_busy: false };
        status.slots.extend(vec![idle; usize::from(own).saturating_sub(started)]);
        Ok(status)
    }
}
