//! "change.check": step 2 of the check that comes before a human.

use super::Case;
use crate::reasons::{Findings, asks_for, code};
use crate::record::{Check, Integration, Run, Sandbox};
use crate::state::{Request, Session};

impl Case<'_> {
    pub(super) fn check_trial(&self, check: &Check, found: &mut Findings) {
        let Integration { parent, changes } = &check.integration;
        found.deny_if(*parent != self.state.trunk, "trunk_moved");
        let [item] = changes.as_slice() else { return found.deny("empty") };
        let seq = item.change;
        let Some(change) =
            self.state.requests.get(&seq).filter(|_| self.state.unchecked.contains(&seq))
        else {
            return found.deny(format!("not_waiting:{seq}"));
        };
        if found.is_empty() {
            found.deny_if(self.ran_unapproved_code(check, change), "unapproved_code");
        }
        if !found.is_empty() || check.caveat.is_some() {
            return;
        }
        self.check_outcome(changes, found);
        // Only part 6 escalates. The change waits anew only for something new.
        let reasons = self.verdict(found).reasons;
        if found.denials.is_empty()
            && change.answers(&reasons, asks_for(&change.reasons), self.format)
        {
            *found = Findings::default();
        }
    }

    fn ran_unapproved_code(&self, check: &Check, change: &Request) -> bool {
        let is_withheld_from = self.is_withheld_from(change);
        let is_open = |run: &Run| !run.openings.env.is_empty() || !run.openings.services.is_empty();
        self.evidence.iter().any(|run| {
            run.sandbox == Sandbox::None
                || (is_withheld_from && (check.caveat.is_none() || is_open(run)))
        })
    }

    fn is_withheld_from(&self, change: &Request) -> bool {
        let settings = self.settings;
        let session = change.actor.session().and_then(|id| self.state.sessions.get(id));
        let is_tainted = session.is_some_and(Session::is_tainted);
        let mut paths = change.change().into_iter().flat_map(|facts| facts.delta.paths());
        let is_critical = change.reasons.iter().any(|reason| code(reason) == "critical_path")
            || paths.any(|path| settings.critical.guards(path));
        settings.has_private_inputs && (is_tainted || (settings.prepares() && is_critical))
    }
}
