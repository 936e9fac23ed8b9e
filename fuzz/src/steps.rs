//! Arbitrary steps, about the people and things of one scenario.

use std::time::Duration;

use arbitrary::{Result, Unstructured};
use lonca_core::Step::{Ask, Decline, Give};
use lonca_core::{Action, Claim, Line, Name, SymbolId};
use lonca_scenarios::{
    Act, EarlyCheck, Edit, Forgery, Leases, NewSession, NewWorker, Scenario, Step, WantedTask,
};

const KEYS: &[&str] = &["spare", "spare", "bora", "fido"];
const PATHS: &[&str] =
    &["src/a.rs", "src/b.rs", "x", "src", "build.rs", "opencode.json", ".git/x", "SRC/a.rs"];
const SYMBOLS: &[&str] = &["src/a.rs#f", "src/a.rs#g", "src/a.rs#<file>", "x#<file>"];
const TEXTS: &[&str] = &[
    "fn f() { one() }\nfn g() { f() }\n",
    "fn f() { two() }\nfn g() { f() }\n",
    "fn f(x: u8) { one() }\nfn g() { f() }\n",
    "use a::b;\nfn f() { one() }\nfn g() { f(); f() }\n#[test]\nfn t() {}\n",
    "fn f( {",
];
const CONFIGS: &[&str] = &[
    "",
    "escalate.unobserved_sessions = false",
    "approvals = { changes = 2, policy_updates = 2 }",
    "leases = { pin_minutes = 0, contended_minutes_max = 1, reservation_seconds = 0 }",
    "integrity.on_unmediated = 'freeze'",
    "harnesses.settings = ['src/**']",
    "take_backs.window_minutes = 1",
    "nonsense",
];
const POLICIES: &[&str] = &[
    "permit(principal, action, resource);",
    r#"permit(principal, action, resource); @escalate("x") forbid(principal is Lonca::Agent, action, resource);"#,
    r#"permit(principal, action, resource); @escalate("x") @approvals("2") forbid(principal, action, resource);"#,
    "permit(principal, action, resource); forbid(principal is Lonca::Agent, action, resource) when { context.affects_others };",
    "",
];
/// Rules change their answers at these ages, and a millisecond before.
const SPANS_MS: &[u64] = &[1, 30_000, 60_000, 300_000, 600_000, 1_800_000, 3_600_000, 7_200_000];

/// What steps can name.
pub(crate) struct Cast {
    humans: Vec<Name>,
    agents: Vec<Name>,
    workers: Vec<Name>,
    requests: Vec<String>,
    paths: Vec<String>,
    symbols: Vec<SymbolId>,
}

/// A value one time in `odds`. Input that has run out gives none, unless the odds are 1.
pub(crate) fn rarely<T>(
    input: &mut Unstructured,
    odds: u8,
    value: impl FnOnce(&mut Unstructured) -> Result<T>,
) -> Result<Option<T>> {
    (input.int_in_range(1..=odds)? == odds).then(|| value(input)).transpose()
}

fn chance(input: &mut Unstructured, odds: u8) -> Result<bool> {
    Ok(rarely(input, odds, |_| Ok(()))?.is_some())
}

fn pick<T: std::str::FromStr>(input: &mut Unstructured, choices: &[&str]) -> Result<T> {
    input.choose(choices)?.parse().map_err(|_| arbitrary::Error::IncorrectFormat)
}

fn one_of<T: Clone>(input: &mut Unstructured, choices: &[T]) -> Result<T> {
    input.choose(choices).cloned()
}

fn span(input: &mut Unstructured) -> Result<Duration> {
    Ok(Duration::from_millis(one_of(input, SPANS_MS)? - input.int_in_range(0..=1)?))
}

fn line(input: &mut Unstructured) -> Result<Line> {
    Ok(Line::flatten(&crate::text(input.bytes(input.len().min(4))?)))
}

impl Cast {
    pub(crate) fn of(scenario: &Scenario) -> Self {
        let mut cast = Self {
            humans: scenario.humans.clone(),
            agents: scenario.agents.clone(),
            workers: "worker".parse().into_iter().collect(),
            requests: vec!["latest".to_owned(); 2],
            paths: PATHS.iter().map(|it| it.to_string()).collect(),
            symbols: SYMBOLS.iter().flat_map(|it| it.parse()).collect(),
        };
        cast.agents.extend("extra".parse::<Name>());
        cast.paths.extend(scenario.files.keys().cloned());
        for step in &scenario.steps {
            cast.requests.extend(step.name.clone());
            match &step.act {
                Act::WorkerEnroll(new) => cast.workers.push(new.worker.clone()),
                Act::SessionStart(new)
                | Act::CapAttenuate(new)
                | Act::TaskStart { grant: new, .. } => {
                    cast.agents.extend(new.session.clone().or(new.agent.clone()));
                }
                Act::HumanEnroll { human, .. } => cast.humans.push(human.clone()),
                Act::LeaseAcquire(leases) => cast.symbols.extend(leases.symbols.clone()),
                Act::ChangePropose(edit) => cast.paths.extend(edit.write.keys().cloned()),
                _ => {}
            }
        }
        cast
    }

    pub(crate) fn step(&self, input: &mut Unstructured) -> Result<Step> {
        let daemon = [pick(input, &["daemon"])?];
        let (askers, act) = self.act(input)?;
        let may_wait = !matches!(act, Act::Approve { .. } | Act::Reject { .. });
        let is_named = matches!(act, Act::ChangePropose(_)) || (may_wait && chance(input, 3)?);
        let step = Step {
            name: is_named.then(|| "latest".to_owned()),
            ..Step::new(one_of(input, askers.unwrap_or(&daemon))?, act)
        };
        if chance(input, 3)? { self.alter(input, step) } else { Ok(step) }
    }

    /// The same request at another time, by somebody else, or forged.
    pub(crate) fn alter(&self, input: &mut Unstructured, mut step: Step) -> Result<Step> {
        use Forgery::{Commit, Credential, Delay, Reference, Replay, Untouched};
        match input.int_in_range(0..=12)? {
            0..=3 => step.after = Some(span(input)?),
            4 => step.clock_ahead = Some(span(input)?),
            5 => step.clock_back = Some(span(input)?),
            6 => step.down = Some(span(input)?),
            7 => step.who = one_of(input, &self.humans)?,
            8 | 9 => step.who = one_of(input, &self.agents)?,
            10 => step.signs_with = Some(pick(input, KEYS)?),
            _ => {
                let forgeries = [Credential, Untouched, Delay, Replay, Reference, Commit];
                step.forge = Some(one_of(input, &forgeries)?);
            }
        }
        Ok(step)
    }

    /// An operation, and those who would ask for it; `None` for the daemon.
    fn act(&self, input: &mut Unstructured) -> Result<(Option<&[Name]>, Act)> {
        let (humans, agents) = (Some(&self.humans[..]), Some(&self.agents[..]));
        let request = one_of(input, &self.requests)?;
        let session = one_of(input, &self.agents)?;
        let evidence = Vec::new();
        Ok(match input.int_in_range(0..=62)? {
            0..=6 => (agents, Act::ChangePropose(self.edit(input)?)),
            7 => (humans, Act::ChangePropose(self.edit(input)?)),
            8..=11 => (humans, Act::Approve { request }),
            12..=15 => (None, Act::ChangeIntegrate { changes: None, evidence }),
            16 => (None, Act::ChangeIntegrate { changes: Some(vec![request]), evidence }),
            17..=19 => (agents, Act::LeaseAcquire(self.leases(input)?)),
            20 => (agents, Act::LeaseRelease { symbols: [one_of(input, &self.symbols)?].into() }),
            21 => (agents, Act::ChangeWithdraw { change: request }),
            22 => (humans, Act::Reject { request, message: Some(line(input)?) }),
            23 | 24 => (humans, Act::SessionStart(self.new_session(input)?)),
            25 => (humans, Act::SessionIsolate { session }),
            26 => (agents, Act::SessionTaint { source: line(input)? }),
            27 => (agents, Act::SessionEnd { session: rarely(input, 3, |_| Ok(session))? }),
            28 => {
                let config = rarely(input, 2, |it| pick(it, CONFIGS))?;
                let policy = rarely(input, 2, |it| pick(it, POLICIES))?;
                (humans, Act::PolicyUpdate { config, policy, force: chance(input, 4)? })
            }
            29 | 30 => (agents, Act::LeaseInterest(self.leases(input)?)),
            31 => (agents, Act::LeaseRenew {}),
            32 | 33 => {
                let step = one_of(input, &[Ask, Give, Decline])?;
                let symbols = [one_of(input, &self.symbols)?].into();
                (agents, Act::Negotiate { step, symbols, to: Some(session), message: None })
            }
            34 => (agents, Act::CapAttenuate(self.new_session(input)?)),
            35 => (humans, Act::CapRevoke { session }),
            36 => {
                let mut paths = || {
                    let path = rarely(input, 2, |it| one_of(it, &self.paths))?;
                    Ok(path.iter().flat_map(|it| it.parse()).collect())
                };
                (agents, Act::SessionObserve { seen: paths()?, unseen: paths()? })
            }
            48 => {
                let cosigners =
                    rarely(input, 2, |it| one_of(it, &self.humans))?.into_iter().collect();
                let config = rarely(input, 3, |it| pick(it, CONFIGS))?;
                (humans, Act::FormatUpgrade { cosigners, config })
            }
            49 => (agents, Act::ChangeRetry { change: request }),
            50 => (humans, Act::ChangeRetry { change: request }),
            51 => (
                humans,
                Act::TestQuarantine { test: pick(input, &["t", "u"])?, lift: chance(input, 3)? },
            ),
            52..=57 => return self.on_tasks(input, request),
            58 | 59 => {
                let mut check = EarlyCheck::default();
                (check.change, check.unconfined) = (request, chance(input, 6)?);
                check.caveat = rarely(input, 4, line)?;
                (None, Act::ChangeCheck(check.into()))
            }
            60 => (humans, Act::ChangeReturn { request, text: pick(input, &["Two\nlines"])? }),
            61 => {
                let (key, role) = (Some(pick(input, KEYS)?), pick(input, &["member", "runner"])?);
                (humans, Act::ServerAuthorize { holder: one_of(input, &self.humans)?, key, role })
            }
            62 => (humans, Act::ServerRevoke { holder: one_of(input, &self.humans)? }),
            37 => (None, Act::ChangePark { change: request }),
            38 => (None, Act::ChangeHold { change: request, evidence }),
            39 => (humans, Act::ImportExternal(self.edit(input)?)),
            40 => (humans, Act::Redact { entry: request }),
            41..=45 => (humans, self.incident(input)?),
            46 => (humans, Act::RepoInit {}),
            _ => (agents, Act::Unknown { called: line(input)? }),
        })
    }

    fn on_tasks(&self, input: &mut Unstructured, task: String) -> Result<(Option<&[Name]>, Act)> {
        use lonca_core::Ending::{Clean, Crashed, Interrupted, Proposed, Stopped};
        let (humans, workers) = (Some(&self.humans[..]), Some(&self.workers[..]));
        let mut wanted = WantedTask::default();
        wanted.key = rarely(input, 3, |it| pick(it, &["k"]))?;
        wanted.source = rarely(input, 4, line)?;
        wanted.after_tasks.extend(rarely(input, 3, |_| Ok(task.clone()))?);
        wanted.after_items.extend(rarely(input, 4, |it| it.int_in_range(0..=2))?);
        Ok(match input.int_in_range(0..=9)? {
            0 => (humans, Act::TaskAdd { tasks: vec![wanted; input.int_in_range(1..=2)?] }),
            1 => (Some(&self.agents[..]), Act::TaskSuggest { task: wanted.into() }),
            2 | 3 => (workers, Act::TaskStart { task, grant: self.new_session(input)? }),
            4 | 5 => {
                let ending = one_of(input, &[Proposed, Clean, Crashed, Interrupted, Stopped])?;
                (workers, Act::TaskEnd { task, session: one_of(input, &self.agents)?, ending })
            }
            6 => (humans, Act::TaskRetry { task }),
            7 => (humans, Act::TaskCancel { task, skip: chance(input, 2)? }),
            8 => (humans, Act::WorkerEnroll(NewWorker::new(one_of(input, &self.workers)?))),
            _ => (workers, Act::WorkerRetire { workers: vec![one_of(input, &self.workers)?] }),
        })
    }

    /// Keys and freezes. What stops all later steps is rarer than what lets them go on.
    fn incident(&self, input: &mut Unstructured) -> Result<Act> {
        let key = pick(input, KEYS)?;
        Ok(match input.int_in_range(0..=14)? {
            0 => Act::HumanRotate { key },
            1 => Act::HumanRevoke { human: one_of(input, &self.humans)? },
            2 => Act::HumanRecoveryKey { key },
            3 => Act::HumanRecover { key },
            4 | 5 => Act::HumanEnroll { human: key, key: None },
            6 => Act::DaemonRotate {},
            7 => Act::DaemonRecover { lost: chance(input, 2)? },
            8 => Act::Freeze {},
            9 => Act::RefUnmediated {
                moves: pick(input, &["refs/heads/main", "refs/lonca/policy", "refs/lonca/oplog"])?,
            },
            10 => Act::BridgePush {},
            _ => Act::Unfreeze {},
        })
    }

    fn leases(&self, input: &mut Unstructured) -> Result<Leases> {
        let mut symbols = vec![one_of(input, &self.symbols)?];
        symbols.extend(rarely(input, 4, |it| one_of(it, &self.symbols))?);
        Ok(Leases { symbols, intent: rarely(input, 6, line)?, ttl: rarely(input, 3, span)? })
    }

    fn new_session(&self, input: &mut Unstructured) -> Result<Box<NewSession>> {
        let small = |input: &mut Unstructured| input.int_in_range(0..=3);
        let paths = rarely(input, 4, |it| one_of(it, &self.paths))?;
        Ok(Box::new(NewSession {
            agent: Some(one_of(input, &self.agents)?),
            session: Some(one_of(input, &self.agents)?),
            paths: paths.and_then(|path| vec![path].try_into().ok()),
            symbols: rarely(input, 6, |it| Ok([one_of(it, &self.symbols)?].into()))?,
            ops: rarely(input, 8, |_| Ok([Action::LeaseAcquire].into()))?,
            files: rarely(input, 8, small)?,
            lines: rarely(input, 6, small)?,
            rate: rarely(input, 6, small)?,
            hold: chance(input, 8)?,
            ttl: rarely(input, 6, span)?,
            harness: rarely(input, 3, |it| pick(it, &["claude"]))?,
            harness_sandbox: chance(input, 8)?,
            resumes: rarely(input, 4, |it| one_of(it, &self.agents))?,
            task: None,
        }))
    }

    fn edit(&self, input: &mut Unstructured) -> Result<Box<Edit>> {
        let path = |input: &mut Unstructured| one_of(input, &self.paths);
        let garbage = rarely(input, 8, |it| Ok(line(it)?.to_string()))?;
        let file = (path(input)?, garbage.map_or_else(|| pick(input, TEXTS), Ok)?);
        let revert = chance(input, 8)?;
        Ok(Box::new(Edit {
            write: (!revert).then_some(file).into_iter().collect(),
            remove: rarely(input, 8, path)?.into_iter().collect(),
            make_executable: rarely(input, 16, path)?.into_iter().collect(),
            from_start: chance(input, 3)?,
            without_leases: chance(input, 8)?,
            as_commit: chance(input, 16)?,
            claim: rarely(input, 12, |_| Ok(Claim::default()))?,
            revert,
            ..Edit::default()
        }))
    }
}
