//! What the simulated clients ask for.

use fastrand::Rng;
use lonca_core::policy::PolicyFiles;
use lonca_core::{Grant, Line, Millis, Op, PolicyUpdate, Proposal, SessionId, Work};
use lonca_daemon::Error;
use lonca_daemon::protocol::{GetNextKey, Receipt, Submit};
use lonca_scenarios::{World, pack};
use lonca_store::{File, Mode};

use crate::{connect, lease_request};

pub const CAST: &str = r#"
    config = "escalate.unobserved_sessions = false\npaths.critical = []"
    policy = "permit(principal, action, resource);"
    agents = ["a", "b", "c", "d"]
    files.README = ""
"#;

/// A request as its client keeps it until it has an answer.
pub struct Request {
    pub submit: Submit,
    pack: Vec<u8>,
}

impl Request {
    pub fn any(world: &World, random: &mut Rng) -> Self {
        let (state, store) = (world.state().unwrap(), world.scratch_store().unwrap());
        let agent = random.choice(["a", "b", "c", "d"]).unwrap();
        let file = if random.u8(..4) == 0 { "shared" } else { agent };
        let symbol = format!("{file}#<file>");
        let mut objects = Vec::new();
        let (who, op) = match random.u8(..16) {
            0..=4 => (agent, lease_request(world, agent, &symbol).op),
            5 => (agent, Op::LeaseRelease { symbols: [symbol.parse().unwrap()].into() }),
            6..=11 => {
                let (base, text) = (store.tree_of(state.trunk()).unwrap(), random.u64(..));
                let id = store.write_blob(text.to_string().as_bytes()).unwrap();
                let edit = (file.parse().unwrap(), Some(File { mode: Mode::Plain, id }));
                let (tree, _) = store.write_tree(Some(base), vec![edit]).unwrap();
                let claim = store.delta(base, tree).unwrap().claim();
                objects = pack(&store, tree).unwrap();
                let work = Work { base: state.trunk(), tree };
                let proposal = Proposal::new(work, claim, Line::flatten("work"));
                (if random.bool() { agent } else { "ayse" }, Op::ChangePropose(proposal))
            }
            12 => {
                let PolicyFiles { config, policy } = state.policy().files().clone();
                let files = PolicyFiles { config: config + "\n", policy };
                let replaces = state.policy_seq();
                ("ayse", Op::PolicyUpdate(PolicyUpdate { files, replaces, force: false }))
            }
            13 => {
                let session = SessionId(random.u64(..).to_be_bytes());
                let grant = Grant::new(session, "", agent.parse().unwrap(), Millis::minutes(60));
                ("ayse", Op::SessionStart(grant))
            }
            _ => {
                let key = connect(world).call(&GetNextKey { repo: world.name().clone() });
                ("ayse", Op::DaemonRotate { key: key.unwrap() })
            }
        };
        let identity = world.identity(&who.parse().unwrap());
        Self { submit: connect(world).request(world.name(), &identity, op).unwrap(), pack: objects }
    }

    pub fn send(&self, world: &World) -> Result<Receipt, Error> {
        let mut client = connect(world);
        client.upload(self.pack.as_slice())?;
        client.call(&self.submit)
    }
}
