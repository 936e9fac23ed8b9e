//! Gathering the signatures of an upgrade. The draft is kept outside the log: if it is lost, the
//! humans sign again, and it gives nobody a right that the rules would not check.

use std::fs;

use lonca_core::{Decision, Name, State, Upgrade};
use serde_json::json;

use super::Service;
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, ErrorKind};
use crate::protocol::{Formats, GetFormat, KeepUpgrade, RehearseUpgrade};

impl Service<'_> {
    pub(super) fn formats(&self, GetFormat { repo: name }: GetFormat) -> Result<Formats, Error> {
        let repo = self.repo(&name)?;
        let state = &repo.view().state;
        let draft = self.access.session().is_none().then(|| self.draft(&name, state)).flatten();
        Ok(Formats { log: state.format(), policy: state.policy().format(), draft })
    }

    pub(super) fn rehearse_upgrade(&self, call: RehearseUpgrade) -> Result<Decision, Error> {
        Ok(call.upgrade.rehearse(&self.repo(&call.repo)?.view().state, &call.human))
    }

    pub(super) fn keep_upgrade(
        &self,
        KeepUpgrade { repo, upgrade }: KeepUpgrade,
    ) -> Result<(), Error> {
        if still_valid(&upgrade, &self.repo(&repo)?.view().state).as_ref() != Some(&upgrade) {
            let message = "the upgrade is out of date, or has a signature that does not count; \
                           run `lonca upgrade` again, as a human who may approve";
            return Err(ErrorKind::Invalid.error(message));
        }
        let path = self.registry.home.upgrade_draft(&repo);
        create_private_folder(path.parent().unwrap_or(&path))?;
        fs::write(&path, json!(upgrade).to_string()).at(&path)
    }

    fn draft(&self, repo: &Name, state: &State) -> Option<Upgrade> {
        let saved = fs::read(self.registry.home.upgrade_draft(repo)).ok()?;
        still_valid(&serde_json::from_slice(&saved).ok()?, state)
    }
}

/// A draft with those of its cosignatures that count, if it has any and could still be allowed.
fn still_valid(draft: &Upgrade, state: &State) -> Option<Upgrade> {
    let is_current = state.format() < draft.format && draft.replaces == state.policy_seq();
    Some(draft.with_valid_cosignatures(state))
        .filter(|it| is_current && !it.cosignatures.is_empty())
}
