//! A log in memory, and arbitrary requests to it. Facts are made up, since no rule reads an object.

use std::collections::BTreeSet;

use lonca_core::policy::PolicyFiles;
use lonca_core::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

pub const HUMANS: [&str; 2] = ["ayse", "bora"];
pub const SYMBOLS: [&str; 8] = [
    "a.rs#<file>",
    "a.rs#A",
    "a.rs#A.run",
    "a.rs#A.run(int)",
    "a.rs#A.run(str)",
    "a.rs#B",
    "a.rs#<imports>",
    "build.rs#main",
];

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Debug, Clone)]
pub enum Move {
    Start(u8),
    End(u8),
    Taint(u8),
    Isolate(u8),
    Acquire(u8, Vec<SymbolId>),
    Interest(u8, Vec<SymbolId>),
    Give(u8, SymbolId, u8),
    Release(u8, SymbolId),
    /// With the lease taken first, or not.
    Propose(u8, SymbolId, bool),
    Withdraw(u8, usize),
    Approve(usize, usize),
    Reject(usize),
    Integrate(usize),
    Update(bool),
    Wait(u32),
}

pub fn moves() -> impl Strategy<Value = Vec<Move>> {
    let agent = || 0u8..3;
    let symbol = || prop::sample::select(&SYMBOLS[..]).prop_map(|id| id.parse().unwrap());
    let one = prop_oneof![
        1 => agent().prop_map(Move::Start),
        1 => agent().prop_map(Move::End),
        1 => agent().prop_map(Move::Taint),
        1 => agent().prop_map(Move::Isolate),
        5 => (agent(), prop::collection::vec(symbol(), 1..3)).prop_map(|(a, s)| Move::Acquire(a, s)),
        3 => (agent(), prop::collection::vec(symbol(), 1..3)).prop_map(|(a, s)| Move::Interest(a, s)),
        3 => (agent(), symbol(), agent()).prop_map(|(a, s, b)| Move::Give(a, s, b)),
        3 => (agent(), symbol()).prop_map(|(a, s)| Move::Release(a, s)),
        8 => (agent(), symbol(), prop::bool::weighted(0.8)).prop_map(|(a, s, l)| Move::Propose(a, s, l)),
        1 => (agent(), 0..4usize).prop_map(|(a, r)| Move::Withdraw(a, r)),
        8 => (0..2usize, 0..4usize).prop_map(|(h, r)| Move::Approve(h, r)),
        1 => (0..4usize).prop_map(Move::Reject),
        6 => (0..4usize).prop_map(Move::Integrate),
        1 => any::<bool>().prop_map(Move::Update),
        3 => (1..60u32).prop_map(Move::Wait),
    ];
    prop::collection::vec(one, 1..50)
}

#[derive(Default)]
pub struct Model {
    pub state: State,
    /// Each record, with the state before it.
    pub history: Vec<(State, Record)>,
    time_ms: Millis,
}

pub fn signer() -> DaemonSigner {
    DaemonSigner::from_seed(&[7; 32])
}

fn key(human: &str) -> PrivateKey {
    Ed25519Keypair::from_seed(&Hash::of(human.as_bytes()).0).into()
}

fn public(human: &str) -> HumanKey {
    key(human).public_key().to_openssh().unwrap().parse().unwrap()
}

pub fn human(name: &str) -> Actor {
    Actor::Human { name: name.parse().unwrap() }
}

pub fn agent(number: u8) -> Actor {
    Actor::Agent { name: "agent".parse().unwrap(), session: SessionId([number; 8]) }
}

pub fn grant(number: u8) -> Grant {
    Grant::new(SessionId([number; 8]), "", "agent".parse().unwrap(), Millis::minutes(120))
}

pub fn files(changes: u32, policy: &str) -> PolicyFiles {
    PolicyFiles { config: format!("approvals.changes = {changes}"), policy: policy.into() }
}

pub const OPEN: &str = "permit(principal, action, resource);";

impl Model {
    /// Two humans and two sessions, and then `moves`.
    pub fn after(moves: &[Move]) -> Self {
        let mut model = Self::default();
        let genesis = Genesis {
            name: "model".parse().unwrap(),
            branch: "main".parse().unwrap(),
            trunk: ObjectId::default(),
            daemon_key: signer().public(),
            human_key: public("ayse"),
            files: files(1, OPEN),
        };
        model.ask(human("ayse"), Op::RepoInit(genesis), None);
        model.ask(
            human("ayse"),
            Op::HumanEnroll { name: "bora".parse().unwrap(), key: public("bora") },
            None,
        );
        [Move::Start(0), Move::Start(1)].iter().chain(moves).for_each(|it| model.play(it.clone()));
        model
    }

    /// A log that goes on from where another is.
    pub fn continuing(other: &Self) -> Self {
        Self { state: other.state.clone(), history: Vec::new(), time_ms: other.time_ms }
    }

    /// Each entry, with the states before and after it.
    pub fn transitions(&self) -> impl Iterator<Item = (&State, &Entry, &State)> {
        let after = self.history.iter().skip(1).map(|(state, _)| state).chain([&self.state]);
        self.history
            .iter()
            .zip(after)
            .map(|((before, record), after)| (before, record.entry(), after))
    }

    pub fn play(&mut self, next: Move) {
        let session = |number| SessionId([number; 8]);
        let requests: Vec<_> =
            self.state.requests().iter().map(|(seq, it)| (*seq, it.clone())).collect();
        let pick = |index: usize| requests.get(index % requests.len().max(1)).cloned();
        let seq_and_hash = |index| pick(index).map(|(seq, it)| (seq, it.entry)).unwrap_or_default();
        let text = Line::flatten("why: because");
        let is_interest = matches!(next, Move::Interest(..));
        let (actor, op, facts) = match next {
            Move::Wait(minutes) => return self.time_ms = self.time_ms + Millis::minutes(minutes),
            Move::Start(number) => {
                let mut grant = grant(number);
                grant.limits.paths =
                    (number == 2).then(|| vec!["a.rs".to_owned()].try_into().unwrap());
                (human("ayse"), Op::SessionStart(grant), None)
            }
            Move::End(number) => (agent(number), Op::SessionEnd { session: session(number) }, None),
            Move::Isolate(number) => {
                (human("ayse"), Op::SessionIsolate { session: session(number) }, None)
            }
            Move::Taint(number) => {
                (Actor::Daemon, Op::SessionTaint { session: session(number), source: text }, None)
            }
            Move::Give(number, symbol, to) => {
                let gift = Negotiation {
                    step: Step::Give,
                    symbols: [symbol].into(),
                    to: Some(session(to)),
                    message: text,
                };
                (agent(number), Op::Negotiate(gift), None)
            }
            Move::Acquire(number, symbols) | Move::Interest(number, symbols) => {
                let request = LeaseRequest {
                    set: LeaseSetId::default(),
                    items: symbols
                        .into_iter()
                        .map(|symbol| LeaseItem { symbol, kind: LeaseKind::Edit })
                        .collect(),
                    intent: text,
                    ttl_ms: Millis::minutes(10),
                    until_landed: number == 0,
                };
                (
                    agent(number),
                    if is_interest { Op::LeaseInterest } else { Op::LeaseAcquire }(request),
                    None,
                )
            }
            Move::Release(number, symbol) => {
                (agent(number), Op::LeaseRelease { symbols: [symbol].into() }, None)
            }
            Move::Propose(number, symbol, takes_lease) => {
                if takes_lease {
                    self.play(Move::Acquire(number, vec![symbol.clone()]));
                }
                let files = [(symbol.path().clone(), FileChange::Modify)].into();
                let delta = Delta { files, edits: BTreeSet::from([symbol]), ..Delta::default() };
                let (base, tree) = Default::default();
                let proposal = Proposal::new(Work { base, tree }, delta.claim(), text);
                let facts =
                    ProposalFacts { base_on_trunk: true, delta, ..ProposalFacts::default() };
                (agent(number), Op::ChangePropose(proposal), Some(Facts::Proposal(facts.into())))
            }
            Move::Withdraw(number, index) => {
                (agent(number), Op::ChangeWithdraw { change: seq_and_hash(index).0 }, None)
            }
            Move::Approve(name, index) => {
                let (request, entry) = seq_and_hash(index);
                (human(HUMANS[name]), Op::Approve { request, entry }, None)
            }
            Move::Reject(index) => {
                let (request, entry) = seq_and_hash(index);
                (human("bora"), Op::Reject { request, entry, message: text }, None)
            }
            Move::Update(needs_two) => {
                let files = files(1 + u32::from(needs_two), OPEN);
                (
                    human("ayse"),
                    Op::PolicyUpdate(PolicyUpdate {
                        files,
                        replaces: self.state.policy_seq(),
                        force: false,
                    }),
                    None,
                )
            }
            // This daemon tries to land whatever waits, approved or not.
            Move::Integrate(index) => {
                let Some((change, request)) = pick(index) else { return };
                let commit = ObjectId([self.history.len() as u8; 20]);
                let delta = request.facts.unwrap_or_default().delta.into();
                let merge =
                    Merge::Clean { change, commit, tree: commit, delta, follows_rename: false };
                let changes = vec![Landing { change, commit: Some(commit) }];
                let facts = Facts::Integration(IntegrationFacts { engine: 1, merges: vec![merge] });
                (
                    Actor::Daemon,
                    Op::ChangeIntegrate(Integration { parent: self.state.trunk(), changes }),
                    Some(facts),
                )
            }
        };
        self.ask(actor, op, facts);
    }

    pub fn ask(&mut self, actor: Actor, op: Op, facts: Option<Facts>) {
        let (state, time_ms) = (&self.state, self.time_ms);
        let nonce: Token = state.next_seq().to_string().parse().unwrap();
        let human = actor.human().map(|name| {
            let message =
                Challenge { repo: state.id(), nonce: nonce.clone(), time_ms }.message(name, &op);
            let sig = key(name.as_str()).sign(
                HumanSignature::NAMESPACE,
                HashAlg::Sha512,
                message.as_bytes(),
            );
            HumanSignature {
                nonce: nonce.clone(),
                time_ms,
                sig: sig.unwrap().to_pem(LineEnding::LF).unwrap(),
            }
        });
        let ctx = Ctx {
            format: Format::V1,
            time_ms,
            policy: state.policy(),
            facts: facts.as_ref(),
            evidence: &[],
        };
        let decision = decide(state, &actor, &op, human.as_ref(), &ctx);
        if decision.is_credential_failure() {
            return;
        }
        let (seq, prev, request) = (state.next_seq(), state.head(), Some(nonce));
        let entry = Entry {
            format: Format::V1,
            seq,
            prev,
            time_ms,
            request,
            actor,
            op,
            evidence: vec![],
            facts,
            decision,
            human,
        };
        let after = fold(state.clone(), &entry);
        self.history
            .push((std::mem::replace(&mut self.state, after), Record::sign(entry, &signer())));
    }
}

/// Decides an entry again on the state before it, under any policy.
pub fn redecide(state: &State, entry: &Entry, policy: &Policy) -> Decision {
    decide(state, &entry.actor, &entry.op, entry.human.as_ref(), &entry.ctx(policy))
}
