//! Integrations that a scenario writes itself, with runs that never were.

use std::collections::BTreeMap;

use lonca_core::{
    Actor, Check, Evidence, Facts, Line, Millis, ObjectId, Op, RemadeLockfile, RepoPath, Sandbox,
    Seq, SignedRun, State, TestRun, TestedTree,
};
use lonca_daemon::Submission;
use lonca_daemon::protocol::Receipt;
use lonca_store::{Ending, Prepared, Report, Store};

use crate::keys::key_of;
use crate::{Act, EarlyCheck, Failure, Forgery, ReportedRun, Run, Step, World};

impl World {
    /// An integration that the queue might never make.
    pub(crate) fn integration(
        &mut self,
        step: &Step,
        changes: &[String],
        runs: &[Run],
        reported: &[ReportedRun],
        lockfiles: &BTreeMap<RepoPath, String>,
    ) -> Result<Submission, Failure> {
        let (repo, state) = (self.repo()?, self.state()?);
        let store = repo.store()?;
        let changes =
            changes.iter().map(|it| self.entry_named(it)).collect::<Result<Vec<Seq>, _>>()?;
        let is_stale = step.forge == Some(Forgery::Reference);
        let parent = if is_stale { self.genesis.trunk } else { state.trunk() };
        let (mut remade, first) = (Vec::new(), changes.first().copied().unwrap_or_default());
        for (path, text) in lockfiles {
            let blob = store.write_blob(text.as_bytes())?;
            remade.push(RemadeLockfile::new(first, path.clone(), Line::default(), blob));
        }
        let (mut integration, facts) =
            store.integrate_with(&state, parent, changes, &mut remade)?;
        let recorded = reported.iter().map(|run| run.record(&store)).collect::<Result<_, _>>()?;
        let facts = store.tested(&state, &integration, facts, recorded)?.with_remade(remade);

        let last = integration.changes.last().and_then(|it| it.commit).unwrap_or(parent);
        let evidence = made_up(&store, runs, parent, Some(last))?;
        let signed = signed_runs(step, &state, &facts, &evidence, reported)?;
        let prepared = Prepared::tested(facts.with_signed(signed), &state);
        for landing in
            integration.changes.iter_mut().filter(|_| step.forge == Some(Forgery::Commit))
        {
            landing.commit = Some(parent);
        }
        let submission = Submission::new(Actor::Daemon, Op::ChangeIntegrate(integration));
        Ok(Submission { prepared, evidence, ..submission })
    }

    /// The same, where `test` ends as its last run on the merged tree does, and every other command passes.
    pub(crate) fn landing(
        &mut self,
        step: &Step,
        changes: &[String],
        reported: &[ReportedRun],
        lockfiles: &BTreeMap<RepoPath, String>,
    ) -> Result<Submission, Failure> {
        let state = self.state()?;
        let merged = reported.iter().rfind(|run| run.on == TestedTree::Merged);
        let run = |(check, command): (Check, &str)| Run {
            check,
            command: command.to_owned(),
            exit: Some(merged.filter(|_| check == Check::Test).map_or(0, ReportedRun::exit)),
            sandbox: Sandbox::Bubblewrap,
            on_trunk: false,
        };
        let runs: Vec<Run> = state.policy().checks().into_iter().map(run).collect();
        self.integration(step, changes, &runs, reported, lockfiles)
    }

    pub(crate) fn check(&mut self, step: &Step, check: &EarlyCheck) -> Result<Receipt, Failure> {
        let changes = std::slice::from_ref(&check.change);
        let mut submission = self.landing(step, changes, &check.runs, &[].into())?;
        if let Op::ChangeIntegrate(integration) = submission.op {
            submission.op = Op::ChangeCheck { integration, caveat: check.caveat.clone() };
        }
        for run in &mut submission.evidence {
            run.openings.env.clone_from(&check.env);
            run.sandbox = if check.unconfined { Sandbox::None } else { run.sandbox };
        }
        self.send_as_daemon(step, submission)
    }
}

/// The signatures of the step's runner, if it has one, on the evidence and on trunk's tests.
fn signed_runs(
    step: &Step,
    state: &State,
    facts: &Facts,
    evidence: &[Evidence],
    reported: &[ReportedRun],
) -> Result<Vec<SignedRun>, Failure> {
    let Act::ChangeLand { runner: Some(runner), .. } = &step.act else { return Ok(Vec::new()) };
    let tests = facts.integration_v2().cloned().unwrap_or_default();
    let really_run = |check, on| {
        let is_made_up = reported.iter().any(|it| it.on == on && it.made_up);
        tests.last_run(check, on).filter(|_| !is_made_up)
    };
    let mut runs = Vec::new();
    for run in evidence {
        let report = really_run(run.check, TestedTree::Merged).and_then(|it| it.report);
        runs.push((run.clone(), report));
        let with_trunk_tests = tests.trunk_tests.zip(really_run(run.check, TestedTree::TrunkTests));
        runs.extend(with_trunk_tests.map(|(tree, it)| {
            (Evidence { tree, exit: Some(i32::from(!it.passed)), ..run.clone() }, it.report)
        }));
    }
    let key = key_of(step.signs_with.as_ref().unwrap_or(runner), true);
    let sign = |(run, report)| {
        let sig = key.sign(SignedRun::message(state.id(), &run, report).as_bytes())?;
        Ok(SignedRun::new(runner.clone(), run, report, sig))
    };
    runs.into_iter().map(sign).collect()
}

impl ReportedRun {
    fn exit(&self) -> i32 {
        self.exit.unwrap_or(i32::from(!self.fail.is_empty()))
    }

    fn record(&self, store: &Store) -> Result<TestRun, Failure> {
        let endings = [
            (&self.pass, Ending::Passed),
            (&self.fail, Ending::Failed(Line::flatten("failed"))),
            (&self.skip, Ending::Skipped),
        ];
        let report: Report = (endings.iter())
            .flat_map(|(tests, ending)| tests.iter().map(|test| (test.clone(), ending.clone())))
            .collect();
        let mut run = TestRun::new(Check::Test, self.on, self.exit() == 0);
        run.report = (!report.is_empty()).then(|| store.write_report(&report)).transpose()?;
        Ok(run)
    }
}

/// Evidence of runs on the tree of `trunk` or of `merged`.
pub(crate) fn made_up(
    store: &Store,
    runs: &[Run],
    trunk: ObjectId,
    merged: Option<ObjectId>,
) -> Result<Vec<Evidence>, Failure> {
    let mut evidence = Vec::new();
    for Run { check, command, exit, sandbox, on_trunk } in runs.iter().cloned() {
        let commit = if on_trunk { Some(trunk) } else { merged };
        let tree = commit.map(|commit| store.tree_of(commit)).transpose()?.unwrap_or_default();
        let (duration_ms, openings, output) =
            (Millis::default(), Default::default(), store.write_blob(b"")?);
        evidence.push(Evidence {
            check,
            tree,
            command,
            exit,
            duration_ms,
            sandbox,
            openings,
            output,
        });
    }
    Ok(evidence)
}
