//! What an agent's proxy does with each host.

use std::collections::BTreeSet;
use std::sync::Arc;

use lonca_core::policy::{Config, HostPattern, OtherHosts};
use lonca_core::{Line, Outcome};
use lonca_daemon::protocol::Taint;
use lonca_daemon::sandbox::Admission;
use parking_lot::Mutex;

use crate::agent::needs::Endpoint;
use crate::agent::sign_in::SharedSignIn;
use crate::agent::taint;
use crate::client::connection::Connection;
use crate::workspace::Marker;

const REFUSALS_KEPT_MAX: usize = 20;

/// What every proxy does with a host: it passes if `hosts` lists it, or else if `allows_unlisted`.
pub fn admit(
    hosts: &[HostPattern],
    host: &str,
    port: u16,
    allows_unlisted: impl FnOnce() -> bool,
) -> Admission {
    Admission::by(hosts, host, port).unwrap_or_else(|| match allows_unlisted() {
        true => Admission::Public,
        false => Admission::Refused(format!("{host}:{port} is not in `[sandbox] hosts`")),
    })
}

pub struct Network {
    pub config: Config,
    pub model_endpoints: BTreeSet<Endpoint>,
    pub background_hosts: BTreeSet<String>,
    pub sign_in: Option<Arc<SharedSignIn>>,
    /// A connection to the daemon as this session.
    pub connection: Connection,
    pub marker: Marker,
    /// The hosts that the policy refused, to tell the user of.
    pub refused: Mutex<BTreeSet<String>>,
}

impl Network {
    pub fn admit(&self, host: &str, port: u16) -> Admission {
        if let Some(sign_in) = self.sign_in.as_ref().filter(|it| it.is_token_host(host)) {
            let outcome = sign_in.renew_on_demand().err().map(|error| format!(": {error}"));
            let outcome = outcome.unwrap_or_default();
            return Admission::Refused(format!(
                "the sign-in is renewed outside the sandbox{outcome}"
            ));
        }
        if self.model_endpoints.contains(&Endpoint { host: host.to_owned(), port }) {
            return Admission::Listed;
        }
        admit(&self.config.sandbox.hosts, host, port, || self.allows_unlisted(host, port))
    }

    /// Whether the agent may reach a host that the policy does not list. That may taint the
    /// session.
    fn allows_unlisted(&self, host: &str, port: u16) -> bool {
        let source = Line::flatten(&format!("web:{host}"));
        if self.config.taint.trusted.contains(&source) {
            return true;
        }
        // A web tool's hook taints before the fetch starts, so that fetch is not refused here.
        if self.background_hosts.contains(host) && !self.is_tainted() {
            return false;
        }
        if self.config.sandbox.other_hosts == OtherHosts::Taint && self.taint(source) {
            return true;
        }
        let mut refused = self.refused.lock();
        if refused.len() < REFUSALS_KEPT_MAX {
            refused.insert(format!("{host}:{port}"));
        }
        false
    }

    fn is_tainted(&self) -> bool {
        taint::source(&mut self.connection.another(), &self.marker.repo, self.marker.session)
            .is_some()
    }

    /// Whether the taint is on the disk, as it must be before the host's name is even looked up.
    fn taint(&self, source: Line) -> bool {
        let Marker { repo, session, token, .. } = self.marker.clone();
        let receipt = self.connection.another().call(&Taint { repo, session, token, source });
        receipt.is_ok_and(|it| it.is_none_or(|it| it.decision.outcome == Outcome::Allow))
    }
}
