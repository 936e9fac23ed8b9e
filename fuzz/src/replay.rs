//! Builds a log from arbitrary requests through the real writer. Whatever they are, the auditor and
//! the second implementation must accept it.
//!
//! Chance alone would never make eight generations of sessions, or lose a key under a quorum. So a
//! script is one of the corpus's scenarios, with steps dropped, altered and put in between.

use std::sync::LazyLock;

use arbitrary::{Arbitrary, Unstructured};
use lonca_core::Seq;
use lonca_daemon::ErrorKind;
use lonca_daemon::client::Client;
use lonca_daemon::protocol::GetStatus;
use lonca_scenarios::{Act, Expected, Failure, Scenario, Step, World};

use crate::steps::{Cast, rarely};
use crate::{noise, project_files};

const STEPS_MAX: usize = 60;

static OPENINGS: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
    let files = project_files("scenarios/corpus");
    files.iter().map(|(_, text)| Scenario::parse(text).unwrap()).collect()
});

/// Plays the script that `bytes` spell, and audits its log.
pub fn run(bytes: &[u8]) -> Vec<Decided> {
    let Ok(script) = Script::arbitrary(&mut Unstructured::new(bytes)) else { return Vec::new() };
    let (world, decided) = script.play();
    if let Err(failure) = world.audit() {
        // A ref that was left for a human to see is a fault until they have.
        let is_left =
            |name| failure.to_string().starts_with(&format!("the audit fails: {name} is"));
        assert!(world.state().unwrap().strays().keys().any(is_left), "{failure}\n{script:#?}");
    }
    decided
}

/// A script for each scenario.
pub fn seeds() -> Vec<Vec<u8>> {
    (0..OPENINGS.len()).map(seed).collect()
}

/// The scripts of consecutive numbers take the scenarios in turn.
pub fn seed(number: usize) -> Vec<u8> {
    [vec![(number % OPENINGS.len()) as u8], noise(number, 400)].concat()
}

/// The operations and the reasons' codes of the scenario that the script of this number starts from.
pub fn words_of_seed(number: usize) -> Vec<String> {
    let steps = &OPENINGS[number % OPENINGS.len()].steps;
    let codes =
        steps.iter().flat_map(|it| &it.reasons).filter_map(|it| it.split([':', '=']).next());
    codes.map(str::to_owned).chain(steps.iter().map(|it| it.act.to_string())).collect()
}

/// An answer that was given after a script had left its scenario's course.
pub struct Decided {
    /// The operation's name.
    pub op: String,
    /// The outcome.
    pub outcome: Expected,
    /// The codes of the reasons.
    pub codes: Vec<String>,
}

/// A repository, and requests to make of it.
#[derive(Debug)]
pub(crate) struct Script {
    scenario: Scenario,
    /// How many of the first steps are the original's.
    unaltered: usize,
}

impl Script {
    pub(crate) fn play(&self) -> (World, Vec<Decided>) {
        let mut world = self.scenario.set_up().unwrap();
        let (mut decided, mut departure) = (Vec::new(), None::<Seq>);
        for (index, step) in self.scenario.steps.iter().enumerate() {
            if index == self.unaltered {
                departure = Some(world.state().unwrap().next_seq());
            }
            // Without its key the daemon can neither record nor undo that.
            if matches!(step.act, Act::RefUnmediated { .. }) && !has_key(&world) {
                continue;
            }
            match world.perform(step) {
                Ok(answer) if answer.outcome == Expected::Refused && departure.is_some() => {
                    let op = step.act.to_string();
                    let codes = answer.reasons.iter().filter_map(|it| it.split([':', '=']).next());
                    let codes = codes.map(str::to_owned).collect();
                    decided.push(Decided { op, outcome: answer.outcome, codes });
                }
                // The step names a file or an earlier step that is not there.
                Ok(_) | Err(Failure::Invalid(_)) => {}
                Err(Failure::Daemon(error))
                    if error.kind == ErrorKind::Invalid || !has_key(&world) => {}
                // A redaction removes nothing while a ref is out of place, and says so.
                Err(Failure::Daemon(error))
                    if matches!(step.act, Act::Redact { .. })
                        && error.message.starts_with("nothing is removed while") => {}
                Err(failure) => panic!("step {index}: {failure}\n{self:#?}"),
            }
        }
        for record in world.records().unwrap() {
            let entry = record.entry();
            if departure.is_some_and(|first| first <= entry.seq) {
                decided.push(Decided {
                    op: entry.op.name(),
                    outcome: Expected::Decided(entry.decision.outcome),
                    codes: entry.decision.reasons.iter().map(|it| it.code().to_owned()).collect(),
                });
            }
        }
        (world, decided)
    }
}

fn has_key(world: &World) -> bool {
    let status = GetStatus { repo: world.name().clone(), all: false };
    Client::connect(world.home().socket()).unwrap().call(&status).unwrap().has_key
}

impl<'a> Arbitrary<'a> for Script {
    fn arbitrary(input: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let original = input.choose(&OPENINGS)?;
        let cast = Cast::of(original);
        let (mut steps, mut unaltered) = (Vec::<Step>::new(), None);
        let mut rest = original.steps.iter().cloned();
        while steps.len() < STEPS_MAX && (rest.len() > 0 || !input.is_empty()) {
            let count = steps.len();
            let odds = if rest.len() > 0 { 5 } else { 1 };
            let Some(change) = rarely(input, odds, |it| it.int_in_range(0..=7))? else {
                steps.extend(rest.next());
                continue;
            };
            unaltered.get_or_insert(count);
            match change {
                0 => drop(rest.next()),
                1 => steps.push(input.choose(&original.steps)?.clone()),
                2 | 3 => {
                    let step =
                        rest.next().map_or_else(|| input.choose(&original.steps).cloned(), Ok)?;
                    steps.push(cast.alter(input, step)?);
                }
                _ => steps.push(cast.step(input)?),
            }
        }
        let unaltered = unaltered.unwrap_or(steps.len());
        Ok(Self { scenario: Scenario { steps, ..original.clone() }, unaltered })
    }
}
