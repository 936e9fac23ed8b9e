//! Runs TOML scenarios through a throw-away daemon, over its socket, and audits their logs.
//!
//! `docs/scenarios.md` describes the format, and `corpus/` holds the project's own scenarios.

mod format;
mod integrations;
mod keys;
mod perform;
mod proposals;
mod tasks;
mod world;

use lonca_core::policy::PolicyFiles;
use lonca_core::{Action, Format, Name, Outcome, Policy, Reason};

use lonca_daemon::Faults;

pub use format::{
    Act, EarlyCheck, Edit, Expected, Forgery, Leases, NewSession, ReportedRun, Run, Scenario, Step,
};
pub use keys::key_of;
pub use tasks::{NewWorker, WantedTask};
pub use world::{Answer, World, pack};

/// Why a scenario failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The file is not a scenario, or a step cannot be carried out as it is written.
    #[error("{0}")]
    Invalid(String),
    /// Lonca did something else than the scenario expects.
    #[error("{0}")]
    Unexpected(String),
    /// The daemon or the disk failed.
    #[error(transparent)]
    Daemon(#[from] lonca_daemon::Error),
}

impl From<lonca_store::StoreError> for Failure {
    fn from(error: lonca_store::StoreError) -> Self {
        Self::Daemon(error.into())
    }
}

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        Self::Daemon(error.into())
    }
}

impl From<lonca_core::Invalid> for Failure {
    fn from(error: lonca_core::Invalid) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl Scenario {
    /// Reads a scenario.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let scenario: Self = toml::from_str(&text.replace("\r\n", "\n"))
            .map_err(|error| Failure::Invalid(error.to_string()))?;
        if scenario.steps.is_empty() {
            return Err(Failure::Invalid(
                "the scenario has no [[step]], so it tests nothing".into(),
            ));
        }
        Ok(scenario)
    }

    /// Runs every step, compares trunk with `[trunk]`, and has the auditor replay the log.
    pub fn run(&self) -> Result<(), Failure> {
        self.run_at(self.earliest_format().min(self.first_format())).map(drop)
    }

    /// The earliest format that has all the words of its policy, its steps and its reasons. A scenario
    /// runs there, so that a later format's rules never make it fail.
    pub fn earliest_format(&self) -> Format {
        let actions = self.steps.iter().filter_map(|step| step.act.to_string().parse().ok());
        let reasons = self.steps.iter().flat_map(|step| &step.reasons);
        let of_reasons = reasons.filter_map(|it| Reason::code_since(it.split([':', '=']).next()?));
        actions.map(Action::since).chain(of_reasons).fold(self.format_of_policy(), Format::max)
    }

    /// The latest format at which its log can start: the earliest of its policy if a step upgrades it.
    pub fn first_format(&self) -> Format {
        let upgrades = self.steps.iter().any(|step| matches!(step.act, Act::FormatUpgrade { .. }));
        if upgrades { self.format_of_policy() } else { Format::LATEST }
    }

    fn format_of_policy(&self) -> Format {
        let [config, policy] =
            [&self.config, &self.policy].map(|it| it.clone().unwrap_or_default());
        let files = PolicyFiles { config, policy };
        let mut formats = (1..).map_while(|number| Format::try_from(number).ok());
        formats.find(|it| Policy::parse_as(&files, *it).is_ok()).unwrap_or(Format::LATEST)
    }

    /// [`Scenario::run`] with a log that starts at `format`. Returns what the steps have left.
    pub fn run_at(&self, format: Format) -> Result<World, Failure> {
        let mut world = self.set_up_at(format, Faults::default())?;
        for (index, step) in self.steps.iter().enumerate() {
            let place = format!("step {}, in which {} asks for {}", index + 1, step.who, step.act);
            let answer = world.perform(step).map_err(|failure| match failure {
                Failure::Invalid(cause) => Failure::Invalid(format!("{place}: {cause}")),
                other => Failure::Unexpected(format!("{place}: {other}")),
            })?;
            let expected = Answer { outcome: step.outcome, reasons: step.reasons.clone() };
            if answer != expected {
                let difference = format!("{place}:\n  expected {expected}\n  decided  {answer}");
                return Err(Failure::Unexpected(difference));
            }
        }
        for (path, expected) in &self.trunk {
            let found = world.read_trunk(path)?;
            if found.as_ref() != Some(expected) {
                let found = found.unwrap_or_else(|| "(no such file)".to_owned());
                return Err(Failure::Unexpected(format!("{path} on trunk is:\n{found}")));
            }
        }
        world.audit().map(|()| world)
    }

    /// A daemon with the scenario's repository, humans and sessions.
    pub fn set_up(&self) -> Result<World, Failure> {
        self.set_up_with(Faults::default())
    }

    /// The same, where things can be made to go wrong.
    pub fn set_up_with(&self, faults: Faults) -> Result<World, Failure> {
        self.set_up_at(self.first_format(), faults)
    }

    fn set_up_at(&self, format: Format, faults: Faults) -> Result<World, Failure> {
        let profile = self.profile.files_for(format);
        let files = PolicyFiles {
            config: self.config.clone().unwrap_or(profile.config),
            policy: self.policy.clone().unwrap_or(profile.policy),
        };
        Policy::parse_as(&files, format)
            .map_err(|problem| Failure::Invalid(problem.to_string()))?;
        let first = self.humans.first().ok_or(Failure::Invalid("`humans` is empty".into()))?;
        let mut world = World::create(first, &self.files, (files, format), faults)?;

        for (enrolled, name) in self.humans.iter().enumerate().skip(1) {
            let act = Act::HumanEnroll { human: name.clone(), key: None };
            prepare(&mut world, act, self.humans.iter().take(enrolled))?;
        }
        for agent in &self.agents {
            prepare(&mut world, Act::start_session(agent.clone()), self.humans.iter())?;
        }
        Ok(world)
    }
}

/// Has the first human ask for `act`, and all of them approve if it waits.
fn prepare<'a>(
    world: &mut World,
    act: Act,
    humans: impl Iterator<Item = &'a Name> + Clone,
) -> Result<(), Failure> {
    const LABEL: &str = "the set-up";
    for asker in humans.clone().take(1) {
        let step = Step { name: Some(LABEL.to_owned()), ..Step::new(asker.clone(), act.clone()) };
        let answer = world.perform(&step)?;
        if answer.outcome == Expected::Decided(Outcome::Deny) {
            return Err(Failure::Unexpected(format!("{LABEL}, {act}: {answer}")));
        }
    }
    for human in humans {
        if !world.state()?.requests().is_empty() {
            world.perform(&Step::new(human.clone(), Act::Approve { request: LABEL.to_owned() }))?;
        }
    }
    Ok(())
}
