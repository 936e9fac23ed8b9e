//! What the simulated clients ask for.

use std::num::NonZeroU32;

use fastrand::Rng;
use lonca_core::policy::PolicyFiles;
use lonca_core::{
    Ending, Enrolment, Format, Grant, Hash, LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line,
    Millis, NewTask, Op, Phase, PolicyUpdate, Proposal, Seq, SessionId, Stage, State, TaskEnd,
    Upgrade, Work,
};
use lonca_daemon::Error;
use lonca_daemon::client::{Client, Identity};
use lonca_daemon::protocol::{GetNextKey, Receipt, Submit};
use lonca_scenarios::{Scenario, World, pack};
use lonca_store::{File, Mode};

use crate::connect;

/// What a run is about, beside leases, proposals and keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Theme {
    /// It starts at format 1.
    Upgrade,
    Tasks,
    /// The queue runs a check, which some changes fail.
    Checks,
    Redactions,
}

impl Theme {
    /// The last two start other programs, and so take much longer.
    pub fn of(seed: u64) -> Self {
        match seed % 32 {
            0 => Self::Checks,
            1 | 2 => Self::Redactions,
            3..16 => Self::Upgrade,
            _ => Self::Tasks,
        }
    }

    pub fn scenario(self) -> Scenario {
        let test =
            if self == Self::Checks { "! grep -qs bad a b task shared critical" } else { "" };
        let step = r#"{ who = "ayse", op = "format.upgrade" }"#;
        let step = if self == Self::Upgrade { step } else { "" };
        let text = format!(
            r#"
            config = """
            escalate.unobserved_sessions = false
            paths.critical = ["critical"]
            verification.test = "{test}"
            """
            policy = "permit(principal, action, resource);"
            agents = ["a", "b"]
            files.README = ""
            step = [{step}]
            "#
        );
        toml::from_str(&text).unwrap()
    }
}

/// A request as its client keeps it until it has an answer.
pub struct Request {
    pub submit: Submit,
    pack: Vec<u8>,
}

impl Request {
    pub fn send(&self, world: &World) -> Result<Receipt, Error> {
        let mut client = connect(world);
        client.upload(self.pack.as_slice())?;
        client.call(&self.submit)
    }
}

/// Makes requests in one state.
pub struct Asker<'a> {
    pub world: &'a World,
    pub client: Client,
    pub state: State,
    pub random: &'a mut Rng,
    pub theme: Theme,
    /// The proposals that have been answered.
    pub proposals: Vec<Seq>,
}

impl Asker<'_> {
    pub fn request(&mut self) -> Request {
        let mut pack = Vec::new();
        let asked = match (self.random.u8(..16), self.theme) {
            (0..5, Theme::Tasks) | (0..2, Theme::Upgrade) if Format::V2 <= self.state.format() => {
                self.on_tasks()
            }
            (0..2, Theme::Upgrade) => {
                let upgrade = Upgrade::new(Format::V2, self.state.policy_seq(), None);
                Some((self.human(), Op::FormatUpgrade(upgrade)))
            }
            (0..3, Theme::Redactions) => self
                .random
                .choice(self.proposals.clone())
                .map(|entry| (self.human(), Op::Redact { entry, message: Line::default() })),
            (12 | 13, _) => self.on_a_waiting_change(),
            (14, _) => Some(self.on_governance()),
            _ => None,
        };
        let (who, op) = asked.unwrap_or_else(|| self.on_work(&mut pack));
        Request { submit: self.client.request(self.world.name(), &who, op).unwrap(), pack }
    }

    fn human(&self) -> Identity {
        self.world.identity(&"ayse".parse().unwrap())
    }

    /// An agent takes a lease, or proposes a change to what it holds. Its token is its name.
    fn on_work(&mut self, objects: &mut Vec<u8>) -> (Identity, Op) {
        let (state, random) = (&self.state, &mut *self.random);
        let live = state.sessions().values().filter(|it| it.is_live(state.time_ms()));
        let grant = &random.choice(Vec::from_iter(live)).unwrap().grant;
        let agent = Identity::Agent { session: grant.session, token: grant.agent.to_string() };
        let held = state.leases(state.time_ms()).filter(|(_, it)| it.session == grant.session);
        let file = random
            .choice([grant.agent.as_str(), grant.agent.as_str(), "shared", "critical"])
            .unwrap();
        let symbol = format!("{file}#<file>").parse().unwrap();
        let (who, path) = match (random.choice(Vec::from_iter(held)), random.u8(..8)) {
            (_, 0 | 1) => (self.human(), file.parse().unwrap()),
            (Some((held, _)), 2) => {
                return (agent, Op::LeaseRelease { symbols: [held.clone()].into() });
            }
            (Some((held, _)), 3..7) => (agent, held.path().clone()),
            _ => {
                let request = LeaseRequest {
                    set: LeaseSetId::default(),
                    items: vec![LeaseItem { symbol, kind: LeaseKind::Edit }],
                    intent: Line::flatten("work"),
                    ttl_ms: Millis::minutes(10),
                    until_landed: false,
                };
                return (agent, Op::LeaseAcquire(request));
            }
        };
        let store = self.world.scratch_store().unwrap();
        let text = format!(
            "{} {}",
            self.random.choice(["good", "good", "bad"]).unwrap(),
            self.random.u64(..)
        );
        let (base, id) =
            (store.tree_of(state.trunk()).unwrap(), store.write_blob(text.as_bytes()).unwrap());
        let (tree, _) =
            store.write_tree(Some(base), [(path, Some(File { mode: Mode::Plain, id }))]).unwrap();
        *objects = pack(&store, tree).unwrap();
        let (work, claim) =
            (Work { base: state.trunk(), tree }, store.delta(base, tree).unwrap().claim());
        (who, Op::ChangePropose(Proposal::new(work, claim, Line::flatten("work"))))
    }

    fn on_a_waiting_change(&mut self) -> Option<(Identity, Op)> {
        let (&request, waiting) = self.random.choice(self.state.requests())?;
        let op = match (waiting.stage, self.random.u8(..4)) {
            (Stage::Queued, 0) => Op::ChangeWithdraw { change: request },
            (Stage::Queued, _) => return None,
            (Stage::Pending, 0) => {
                Op::Reject { request, entry: waiting.entry, message: Line::flatten("no") }
            }
            (Stage::Pending, _) => Op::Approve { request, entry: waiting.entry },
        };
        Some((self.human(), op))
    }

    fn on_governance(&mut self) -> (Identity, Op) {
        let op = if self.random.bool() {
            let PolicyFiles { config, policy } = self.state.policy().files().clone();
            let (files, replaces) =
                (PolicyFiles { config: config + "\n", policy }, self.state.policy_seq());
            Op::PolicyUpdate(PolicyUpdate { files, replaces, force: false })
        } else {
            Op::DaemonRotate {
                key: self.client.call(&GetNextKey { repo: self.world.name().clone() }).unwrap(),
            }
        };
        (self.human(), op)
    }

    /// The next step of a list of tasks. A worker's token is empty.
    fn on_tasks(&mut self) -> Option<(Identity, Op)> {
        let (state, title) = (&self.state, Line::flatten("work"));
        let unfinished = state.tasks().iter().filter(|(_, it)| it.phase.is_unfinished());
        let task = self.random.choice(Vec::from_iter(unfinished));
        let (Some(&worker), Some((&id, task))) = (state.workers().keys().last(), task) else {
            let (token_hash, attempts) = (Hash::of(b""), NonZeroU32::MIN.saturating_add(1));
            let enrolment =
                Enrolment { token_hash, program: title, harness: None, isolates: true, attempts };
            let op = match state.workers().is_empty() && (task.is_some() || self.random.bool()) {
                true => Op::WorkerEnroll(enrolment),
                false => Op::TaskAdd { tasks: vec![NewTask::new("work".parse().unwrap()); 2] },
            };
            return Some((self.human(), op));
        };
        let op = match (&task.run, task.phase) {
            _ if self.random.u8(..12) == 0 => {
                Op::WorkerRetire { workers: [worker].into(), cause: title }
            }
            (Some(run), Phase::Running) => {
                let ending = self.random.choice([Ending::Proposed, Ending::Crashed])?;
                Op::TaskEnd(TaskEnd {
                    task: id,
                    session: run.session,
                    ending,
                    detail: title,
                    cost: None,
                })
            }
            (run, Phase::Open) => {
                let session = SessionId(self.random.u64(..).to_be_bytes());
                let mut grant =
                    Grant::new(session, "task", "task".parse().unwrap(), Millis::minutes(60));
                (grant.task, grant.resumes) = (Some(title), run.as_ref().map(|it| it.session));
                Op::TaskStart { task: id, grant }
            }
            _ => return None,
        };
        Some((Identity::Worker { worker, token: String::new() }, op))
    }
}
