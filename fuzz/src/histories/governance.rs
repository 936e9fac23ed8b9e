//! Requests about policies, keys, incidents and the format, and the signatures of humans.

use lonca_core::{
    Action, Actor, Challenge, DaemonKey, Format, Genesis, HumanKey, HumanSignature, Millis, Op,
    PolicyUpdate, Role, Token, Upgrade,
};

use super::requests::{Asker, Request};
use super::words::KEYS;

impl Asker<'_, '_> {
    pub(super) fn on_governance(&mut self, action: Action) -> Option<Request> {
        let (state, key) = (self.state, self.dice.key());
        let daemon_key = DaemonKey([self.dice.up_to(2) as u8; 32]);
        let replaces = if self.dice.one_in(16) { self.dice.seq(state) } else { state.policy_seq() };
        let op = match action {
            Action::RepoInit => return Some(self.genesis(state.format())),
            Action::PolicyUpdate => {
                let (files, force) = (self.dice.policy(state.format()), self.dice.one_in(4));
                Op::PolicyUpdate(PolicyUpdate { files, replaces, force })
            }
            Action::FormatUpgrade => {
                let (asker, files) =
                    (self.human_name(), self.dice.maybe(3, |it| it.policy(Format::V2)));
                let format = if self.dice.one_in(16) { Format::V1 } else { Format::V2 };
                let mut upgrade = Upgrade::new(format, replaces, files);
                for (name, key) in state.humans() {
                    if self.dice.one_in(if *name == asker { 16 } else { 2 }) {
                        let sig = self.sign_with(Some(key), &upgrade.message(state.id(), name));
                        upgrade.cosignatures.insert(name.clone(), sig);
                    }
                }
                return Some(Request::new(
                    Actor::Human { name: asker },
                    Op::FormatUpgrade(upgrade),
                ));
            }
            Action::HumanEnroll => Op::HumanEnroll { name: self.dice.human(), key },
            Action::HumanRevoke => Op::HumanRevoke { name: self.dice.human() },
            Action::ServerAuthorize => {
                let role =
                    self.dice.pick(&[Role::Runner, Role::Runner, Role::Member, Role::Reader]);
                Op::ServerAuthorize { name: self.dice.human(), key, role }
            }
            Action::ServerRevoke => Op::ServerRevoke { name: self.dice.human() },
            Action::HumanRotate => Op::HumanRotate { key },
            Action::HumanRecoveryKey => Op::HumanRecoveryKey { key },
            Action::HumanRecover => Op::HumanRecover { key },
            Action::DaemonRotate => Op::DaemonRotate { key: daemon_key },
            Action::DaemonRecover => Op::DaemonRecover { key: daemon_key },
            Action::Freeze => Op::Freeze { message: self.dice.line() },
            Action::Unfreeze => Op::Unfreeze {},
            Action::BridgePush => Op::BridgePush { remote: self.dice.line(), branch: None },
            Action::RefUnmediated => {
                let name =
                    self.dice.word(&["refs/heads/main", "refs/lonca/policy", "refs/lonca/oplog"]);
                let op = Op::RefUnmediated { name, found: self.dice.maybe(2, |it| it.object()) };
                return Some(Request::new(Actor::Daemon, op));
            }
            _ => return None,
        };
        Some(Request::new(self.human(), op))
    }

    pub(super) fn genesis(&mut self, format: Format) -> Request {
        let genesis = Genesis {
            name: self.dice.word(&["fuzzed"]),
            branch: self.dice.word(&["main"]),
            trunk: self.dice.object(),
            daemon_key: DaemonKey::default(),
            human_key: self.dice.key(),
            files: self.dice.policy(format),
        };
        Request::new(self.human(), Op::RepoInit(genesis))
    }

    /// The signature that a human's request needs, or now and then one that is wrong in some way.
    pub(super) fn signature(
        &mut self,
        request: &Request,
        last: Option<&HumanSignature>,
    ) -> Option<HumanSignature> {
        let (state, name) = (self.state, request.actor.human()?);
        let key = match &request.op {
            Op::RepoInit(genesis) if !state.is_initialized() => Some(&genesis.human_key),
            Op::HumanRecover { .. } | Op::HumanRecoveryKey { .. } if !self.dice.one_in(8) => {
                state.recovery_keys().get(name).or(state.humans().get(name))
            }
            _ => state.humans().get(name),
        };
        let nonce = Token::from_bytes(u128::from(state.next_seq().get()).to_be_bytes());
        let mut challenge = Challenge { repo: state.id(), nonce, time_ms: self.now };
        match (self.dice.below(128), last) {
            (122, _) => return None,
            (123, _) => challenge.time_ms = self.now + Millis::new(1),
            (124 | 125, _) => challenge.time_ms = self.now.since(self.dice.span()),
            (126, _) => challenge.repo = state.head(),
            (127, Some(last)) => {
                (challenge.nonce, challenge.time_ms) = (last.nonce.clone(), last.time_ms)
            }
            _ => {}
        }
        let sig = self.sign_with(key, &challenge.message(name, &request.op));
        Some(HumanSignature { nonce: challenge.nonce, time_ms: challenge.time_ms, sig })
    }

    pub(super) fn sign_with(&mut self, key: Option<&HumanKey>, message: &str) -> String {
        let right =
            KEYS.iter().find(|it| Some(&it.public) == key).filter(|_| !self.dice.one_in(64));
        let signer = &right.unwrap_or(&KEYS[0]).signers[usize::from(self.dice.one_in(16))];
        signer.sign(message.as_bytes()).unwrap()
    }
}
