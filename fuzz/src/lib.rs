//! Arbitrary requests for the real writer. Whatever they are, the auditor must accept their log.

use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use lonca_core::Step::{Ask, Decline, Give};
use lonca_core::policy::Profile;
use lonca_core::{Action, Claim, Line, Name};
use lonca_scenarios::{Act, Answer, Edit, Failure, Forgery, Leases, NewSession, Scenario, Step};

const STEPS_MAX: usize = 40;
const HUMANS: &[&str] = &["ayse", "ayse", "bora"];
const KEYS: &[&str] = &["spare", "spare", "bora", "fido"];
const AGENTS: &[&str] = &["a", "b", "c"];
const PATHS: &[&str] = &["src/a.rs", "src/b.rs", "notes.txt", "src", "build.rs", ".git/x"];
const SYMBOLS: &[&str] =
    &["src/a.rs#f", "src/a.rs#g", "src/a.rs#<file>", "src/b.rs#f", "notes.txt#<file>"];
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
    "nonsense",
];
const POLICIES: &[&str] = &[
    "permit(principal, action, resource);",
    r#"permit(principal, action, resource); @escalate("x") forbid(principal is Lonca::Agent, action, resource);"#,
    "permit(principal, action, resource); forbid(principal is Lonca::Agent, action, resource) when { context.affects_others };",
    "",
];

/// A profile, and requests to make under it.
#[derive(Debug)]
pub struct Script {
    profile: Profile,
    steps: Vec<Step>,
}

impl Script {
    /// Plays every step through a daemon, audits the log, and returns what each step got.
    pub fn play(&self) -> Result<Vec<(&Act, Answer)>, Failure> {
        let scenario = Scenario {
            profile: self.profile,
            config: None,
            policy: None,
            humans: vec!["ayse".parse()?],
            agents: vec!["a".parse()?],
            files: PATHS
                .iter()
                .zip(TEXTS)
                .take(2)
                .map(|(a, b)| (a.to_string(), b.to_string()))
                .collect(),
            steps: Vec::new(),
            trunk: [].into(),
        };
        let mut world = scenario.set_up()?;
        let (agent, harness) = (Some("b".parse()?), Some("claude".parse()?));
        let hooked =
            Act::SessionStart(Box::new(NewSession { agent, harness, ..NewSession::default() }));
        world.perform(&Step::new("ayse".parse()?, hooked))?;
        let mut answers = Vec::new();
        for step in &self.steps {
            match world.perform(step) {
                Ok(answer) => answers.push((&step.act, answer)),
                // The step names a file or an earlier step that is not there.
                Err(Failure::Invalid(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        // A ref that was left for a human to see is a fault until they have.
        if world.state()?.strays().is_empty() {
            world.audit()?;
        }
        Ok(answers)
    }
}

impl<'a> Arbitrary<'a> for Script {
    fn arbitrary(input: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let profile = *input.choose(&[Profile::Cooperative, Profile::Solo, Profile::Hardened])?;
        let mut steps = Vec::new();
        while !input.is_empty() && steps.len() < STEPS_MAX {
            steps.push(step(input)?);
        }
        Ok(Self { profile, steps })
    }
}

fn pick<T: std::str::FromStr>(input: &mut Unstructured, choices: &[&str]) -> arbitrary::Result<T> {
    input.choose(choices)?.parse().map_err(|_| arbitrary::Error::IncorrectFormat)
}

/// A value one time in `odds`. Input that has run out gives none.
fn rarely<T>(
    input: &mut Unstructured,
    odds: u8,
    value: impl FnOnce(&mut Unstructured) -> arbitrary::Result<T>,
) -> arbitrary::Result<Option<T>> {
    (input.int_in_range(1..=odds)? == odds).then(|| value(input)).transpose()
}

fn step(input: &mut Unstructured) -> arbitrary::Result<Step> {
    let (askers, act) = act(input)?;
    let askers = rarely(input, 12, |it| it.choose(&[HUMANS, AGENTS]).copied())?.unwrap_or(askers);
    let who: Name = pick(input, askers)?;
    let minutes = |input: &mut Unstructured| Ok(Duration::from_mins(input.int_in_range(1..=70)?));
    let forgeries =
        [Forgery::Credential, Forgery::Delay, Forgery::Replay, Forgery::Reference, Forgery::Commit];
    let may_wait =
        matches!(act, Act::ChangePropose(_) | Act::PolicyUpdate { .. } | Act::HumanEnroll { .. });
    Ok(Step {
        // A request goes by the name of whoever made it last.
        name: may_wait.then(|| who.to_string()),
        after: rarely(input, 12, minutes)?,
        clock_ahead: rarely(input, 40, minutes)?,
        clock_back: rarely(input, 40, minutes)?,
        restart: rarely(input, 40, |_| Ok(()))?.is_some(),
        down: rarely(input, 40, minutes)?,
        signs_with: rarely(
            input,
            if matches!(act, Act::HumanRecover { .. }) { 1 } else { 30 },
            |it| pick(it, KEYS),
        )?,
        forge: rarely(input, 12, |it| it.choose(&forgeries).copied())?,
        ..Step::new(who, act)
    })
}

/// An operation, and those who would usually ask for it.
fn act(input: &mut Unstructured) -> arbitrary::Result<(&'static [&'static str], Act)> {
    const DAEMON: &[&str] = &["daemon"];
    let request: String = pick(input, &["a", "b", "a", "b", "c", "ayse"])?;
    let text = |input: &mut Unstructured| {
        Ok(Line::flatten(&String::from_utf8_lossy(input.bytes(input.len().min(4))?)))
    };
    Ok(match input.int_in_range(0..=43)? {
        0..=7 => (AGENTS, Act::ChangePropose(Box::new(edit(input)?))),
        8..=11 => (HUMANS, Act::Approve { request }),
        12..=16 => (DAEMON, Act::ChangeIntegrate { changes: None, evidence: Vec::new() }),
        17 => (DAEMON, Act::ChangeIntegrate { changes: Some(vec![request]), evidence: Vec::new() }),
        18 | 19 => (AGENTS, Act::LeaseAcquire(leases(input)?)),
        20 => (AGENTS, Act::LeaseRelease { symbols: [pick(input, SYMBOLS)?].into() }),
        21 => (AGENTS, Act::ChangeWithdraw { change: request }),
        22 => (HUMANS, Act::Reject { request, message: Some(text(input)?) }),
        23 => (HUMANS, Act::SessionStart(new_session(input)?)),
        24 => (HUMANS, Act::SessionIsolate { session: pick(input, AGENTS)? }),
        25 => (AGENTS, Act::SessionTaint { source: text(input)? }),
        26 => (AGENTS, Act::SessionEnd { session: None }),
        27 => (HUMANS, Act::HumanEnroll { human: pick(input, HUMANS)?, key: None }),
        28 => {
            let (config, policy) = (Some(pick(input, CONFIGS)?), Some(pick(input, POLICIES)?));
            (HUMANS, Act::PolicyUpdate { config, policy, force: input.arbitrary()? })
        }
        29 | 30 => (AGENTS, Act::LeaseInterest(leases(input)?)),
        31 => (AGENTS, Act::LeaseRenew {}),
        32 | 33 => {
            let step = *input.choose(&[Ask, Give, Decline])?;
            let (symbols, to) = ([pick(input, SYMBOLS)?].into(), Some(pick(input, AGENTS)?));
            (AGENTS, Act::Negotiate { step, symbols, to, message: None })
        }
        34 => (AGENTS, Act::CapAttenuate(new_session(input)?)),
        35 => (HUMANS, Act::CapRevoke { session: pick(input, AGENTS)? }),
        36 => {
            let mut paths = || Ok(rarely(input, 2, |it| pick(it, PATHS))?.into_iter().collect());
            (AGENTS, Act::SessionObserve { seen: paths()?, unseen: paths()? })
        }
        37 => (DAEMON, Act::ChangePark { change: request }),
        38 => (HUMANS, Act::ImportExternal(Box::new(edit(input)?))),
        39 => (HUMANS, Act::Redact { entry: request }),
        40..=42 => (HUMANS, incident(input)?),
        _ if input.arbitrary()? => (HUMANS, Act::RepoInit {}),
        _ => (AGENTS, Act::Unknown { called: text(input)? }),
    })
}

/// Keys and freezes. What stops all later steps is rarer than what lets them go on.
fn incident(input: &mut Unstructured) -> arbitrary::Result<Act> {
    let key = pick(input, KEYS)?;
    Ok(match input.int_in_range(0..=12)? {
        0 => Act::HumanRotate { key },
        1 => Act::HumanRevoke { human: pick(input, HUMANS)? },
        2 | 3 => Act::HumanRecoveryKey { key },
        4 | 5 => Act::HumanRecover { key },
        6 => Act::DaemonRotate {},
        7 => Act::DaemonRecover { lost: false },
        8 => Act::Freeze {},
        9 => Act::RefUnmediated {
            moves: pick(input, &["refs/heads/main", "refs/lonca/policy", "refs/lonca/oplog"])?,
        },
        10 => Act::BridgePush {},
        _ => Act::Unfreeze {},
    })
}

fn leases(input: &mut Unstructured) -> arbitrary::Result<Leases> {
    Ok(Leases { symbols: vec![pick(input, SYMBOLS)?], intent: None, ttl: None })
}

fn new_session(input: &mut Unstructured) -> arbitrary::Result<Box<NewSession>> {
    let small = |input: &mut Unstructured| input.int_in_range(0..=2);
    Ok(Box::new(NewSession {
        agent: Some(pick(input, &["a", "a", "b"])?),
        session: Some(pick(input, &["c", "c", "a"])?),
        paths: rarely(input, 4, |it| Ok(vec![pick(it, PATHS)?].try_into().ok()))?.flatten(),
        symbols: rarely(input, 6, |it| Ok([pick(it, SYMBOLS)?].into()))?,
        ops: rarely(input, 8, |_| Ok([Action::LeaseAcquire].into()))?,
        lines: rarely(input, 6, small)?,
        rate: rarely(input, 6, small)?,
        hold: rarely(input, 8, |_| Ok(()))?.is_some(),
        harness: rarely(input, 3, |it| pick(it, &["claude"]))?,
        resumes: rarely(input, 6, |it| pick(it, AGENTS))?,
        ..NewSession::default()
    }))
}

fn edit(input: &mut Unstructured) -> arbitrary::Result<Edit> {
    let path = |input: &mut Unstructured| pick::<String>(input, PATHS);
    let text =
        rarely(input, 8, |it| it.arbitrary::<String>())?.map_or_else(|| pick(input, TEXTS), Ok)?;
    let revert = rarely(input, 8, |_| Ok(()))?.is_some();
    Ok(Edit {
        write: (!revert)
            .then(|| path(input).map(|path| (path, text)))
            .transpose()?
            .into_iter()
            .collect(),
        remove: rarely(input, 6, path)?.into_iter().collect(),
        make_executable: rarely(input, 12, path)?.into_iter().collect(),
        from_start: rarely(input, 3, |_| Ok(()))?.is_some(),
        without_leases: rarely(input, 8, |_| Ok(()))?.is_some(),
        claim: rarely(input, 12, |_| Ok(Claim::default()))?,
        revert,
        ..Edit::default()
    })
}
