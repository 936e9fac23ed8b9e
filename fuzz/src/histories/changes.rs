//! What becomes of a proposal: humans' answers, and the queue's merges with their evidence.

use lonca_core::{
    Action, Actor, Check, Evidence, Facts, Flake, Format, Integration, IntegrationFacts,
    IntegrationFactsV2, Landing, Merge, Millis, ObjectId, Op, Openings, Redactable, RemadeLockfile,
    RepoPath, Sandbox, Seq, SignedRun, Stage, TestRun, TestSummary, TestedTree,
};

use super::requests::{Asker, Request};

impl Asker<'_, '_> {
    /// `None` also if nothing waits that it could be about.
    pub(super) fn on_changes(&mut self, action: Action) -> Option<Request> {
        let state = self.state;
        let at =
            |stage| state.requests().iter().filter(move |it| it.1.stage == stage).map(|it| *it.0);
        let (actor, op) = match action {
            Action::ImportExternal => {
                let (human, symbols) = (self.human(), self.dice.some(|dice| dice.symbol()));
                return Some(self.proposal_of(human, symbols, true));
            }
            Action::Approve | Action::Reject | Action::ChangeReturn => {
                let request = self.request(at(Stage::Pending))?;
                let waiting = state.requests().get(&request).filter(|_| !self.dice.one_in(32));
                let entry = waiting.map(|it| it.entry).unwrap_or_default();
                let op = match action {
                    Action::Approve => Op::Approve { request, entry },
                    Action::Reject => Op::Reject { request, entry, message: self.dice.line() },
                    _ => {
                        Op::ChangeReturn { request, entry, text: self.dice.word(&["No.\nNot so."]) }
                    }
                };
                (self.human(), op)
            }
            Action::ChangeWithdraw => {
                let change = self.request(state.requests().keys().copied())?;
                let own = state.requests().get(&change).and_then(|it| it.actor.session());
                (self.human_or_agent(own), Op::ChangeWithdraw { change })
            }
            Action::ChangeRetry => {
                let change = self.request(self.failed.to_vec())?;
                let own = self.live_sessions().find(|it| it.proposed == Some(change));
                (self.human_or_agent(own.map(|it| it.grant.session)), Op::ChangeRetry { change })
            }
            Action::ChangePark => {
                let change = self.request(at(Stage::Queued).chain(state.unchecked().clone()))?;
                (Actor::Daemon, Op::ChangePark { change, cause: self.dice.line() })
            }
            Action::ChangeHold => {
                let (change, tree) = (self.request(at(Stage::Queued))?, self.dice.object());
                let paths = state.requests().get(&change).map(|it| it.paths()).unwrap_or_default();
                let facts = Some(Facts::Trunk { engine: self.engine(), tree });
                let op = Op::ChangeHold { change };
                return Some(Request {
                    actor: Actor::Daemon,
                    op,
                    facts,
                    evidence: self.evidence(tree, &paths, 2),
                });
            }
            Action::ChangeIntegrate => {
                let due: Vec<Seq> = state.changes_due(self.now).iter().map(|it| it.0).collect();
                let mut changes = match self.dice.one_in(3) || due.is_empty() {
                    true => vec![self.request(at(Stage::Queued))?],
                    false => due.into_iter().take(1 + self.dice.below(3)).collect(),
                };
                changes.extend(self.dice.maybe(48, |_| changes[0]));
                return Some(self.integration(changes, Op::ChangeIntegrate));
            }
            Action::ChangeCheck => {
                let mut changes = vec![self.request(state.unchecked().clone())?];
                changes.extend(self.dice.maybe(48, |dice| dice.seq(state)));
                let caveat = self.dice.maybe(5, |dice| dice.line());
                return Some(
                    self.integration(changes, |integration| Op::ChangeCheck {
                        integration,
                        caveat,
                    }),
                );
            }
            Action::TestQuarantine => (
                self.human(),
                Op::TestQuarantine { test: self.dice.test(), lift: self.dice.one_in(2) },
            ),
            Action::Redact => {
                use Redactable::{Landed, Nothing, Outputs, Proposal};
                let (entry, target) = (
                    self.request(self.proposals.to_vec())?,
                    self.dice.pick(&[Proposal, Nothing, Landed, Outputs]),
                );
                let facts = Some(Facts::Redaction { engine: self.engine(), target });
                let op = Op::Redact { entry, message: self.dice.line() };
                return Some(Request { facts, ..Request::new(self.human(), op) });
            }
            _ => return None,
        };
        Some(Request::new(actor, op))
    }

    /// One of `fitting`, or now and then any entry.
    fn request(&mut self, fitting: impl IntoIterator<Item = Seq>) -> Option<Seq> {
        let any =
            self.dice.maybe(24, |dice| dice.among(self.proposals.to_vec()).unwrap_or_default());
        any.or_else(|| self.dice.among(fitting))
    }

    fn integration(
        &mut self,
        mut changes: Vec<Seq>,
        op: impl FnOnce(Integration) -> Op,
    ) -> Request {
        let (state, mut merges, mut tests) =
            (self.state, Vec::new(), IntegrationFactsV2::default());
        let (mut landings, mut tree, mut remade) = (Vec::new(), ObjectId::default(), Vec::new());
        changes.retain(|_| !self.dice.one_in(96));
        for change in changes {
            let commit = self.dice.object();
            landings
                .push(Landing { change, commit: Some(commit).filter(|_| !self.dice.one_in(64)) });
            let Some((_, facts)) = state.requests().get(&change).and_then(|it| it.change()) else {
                break;
            };
            let mut delta = facts.delta.clone();
            match self.dice.below(48) {
                42 => delta.edits = delta.edits.iter().map(|it| it.bare()).collect(),
                43 => _ = delta.adds.insert(self.dice.symbol()),
                44 => delta.tests_skipped.extend(delta.edits.first().cloned()),
                45 => delta.case_collisions.extend(delta.files.first().map(|it| it.0.clone())),
                46 | 47 => {
                    merges.push(Merge::Conflict {
                        change,
                        symbols: self.dice.some(|dice| dice.symbol()),
                    });
                    break;
                }
                _ => {}
            }
            tests
                .concerns
                .extend(Some((change, self.concerns(&delta))).filter(|it| !it.1.is_empty()));
            if self.dice.one_in(24) {
                let mut lockfile =
                    RemadeLockfile::new(change, self.dice.path(), self.dice.line(), commit);
                lockfile.new_packages = self.dice.few(2, |dice| dice.test());
                remade.push(lockfile);
            }
            tree = self.dice.object();
            let follows_rename = self.dice.one_in(64);
            merges.push(Merge::Clean { change, commit, tree, delta: delta.into(), follows_rename });
        }
        let facts = IntegrationFacts { engine: self.engine(), merges };
        let evidence = self.evidence(tree, &facts.paths(), 6);
        let facts = match Format::V2 <= state.format() {
            true => {
                let tests = self.test_runs(tests);
                let signed = self.signed_runs(&evidence, &tests);
                Facts::of_integration(facts, tests).with_remade(remade).with_signed(signed)
            }
            false => Facts::Integration(facts),
        };
        let parent = if self.dice.one_in(48) { self.dice.object() } else { state.trunk() };
        let op = op(Integration { parent, changes: landings });
        Request { actor: Actor::Daemon, op, facts: Some(facts), evidence }
    }

    /// Runs of the policy's commands, of which one in `odds` fails, and a few are not what they should be.
    fn evidence(&mut self, tree: ObjectId, paths: &[&RepoPath], odds: usize) -> Vec<Evidence> {
        let mut runs = Vec::new();
        for (check, command) in self.state.policy().checks_for(paths) {
            for _ in 0..self.dice.pick(&[1, 1, 1, 2]) {
                let mut run = Evidence {
                    check,
                    tree,
                    command: command.to_owned(),
                    exit: self
                        .dice
                        .maybe(odds, |dice| dice.pick(&[Some(1), Some(1), None]))
                        .unwrap_or(Some(0)),
                    duration_ms: Millis::default(),
                    sandbox: Sandbox::Bubblewrap,
                    openings: Openings::default(),
                    output: ObjectId::default(),
                };
                match self.dice.below(64) {
                    54 => continue,
                    55 => run.tree = self.dice.object(),
                    56 => run.command.push(' '),
                    57..=59 => run.sandbox = Sandbox::None,
                    60 | 61 => run.openings.env = ["TOKEN".to_owned()].into(),
                    62 | 63 => run.openings.services = ["db".to_owned()].into(),
                    _ => {}
                }
                runs.push(run);
            }
        }
        runs
    }

    /// Mostly what an authorised key would sign, if the policy asks for that.
    fn signed_runs(&mut self, evidence: &[Evidence], tests: &IntegrationFactsV2) -> Vec<SignedRun> {
        let state = self.state;
        let is_wanted = state.policy().config_v2().verification.require_runner;
        let runner = self.dice.among(state.authorized_keys());
        let Some((name, runner)) = runner.filter(|_| is_wanted || self.dice.one_in(8)) else {
            return Vec::new();
        };
        let mut runs = Vec::new();
        for run in evidence {
            let report = tests.last_run(run.check, TestedTree::Merged).and_then(|it| it.report);
            runs.push((run.clone(), report));
            runs.extend(tests.last_run(run.check, TestedTree::TrunkTests).map(|it| {
                let tree = tests.trunk_tests.unwrap_or_default();
                (Evidence { tree, exit: Some(i32::from(!it.passed)), ..run.clone() }, it.report)
            }));
        }
        let mut signed = Vec::new();
        for (mut run, mut report) in runs {
            match self.dice.below(48) {
                43 => continue,
                44 => report = report.xor(Some(ObjectId::default())),
                45 => run.exit = Some(i32::from(run.passed())),
                46 => run.tree = self.dice.object(),
                47 => run.command.push(' '),
                _ => {}
            }
            let sig =
                self.sign_with(Some(&runner.key), &SignedRun::message(state.id(), &run, report));
            signed.push(SignedRun::new(name.clone(), run, report, sig));
        }
        signed
    }

    fn test_runs(&mut self, mut tests: IntegrationFactsV2) -> IntegrationFactsV2 {
        use TestedTree::{Merged, NewTests, Trunk, TrunkTests};
        let dice = &mut *self.dice;
        tests.trunk_tests = dice.maybe(12, |dice| dice.object());
        for check in dice.few::<Check, Vec<_>>(2, |dice| dice.check()) {
            for on in [Merged, Trunk, TrunkTests, NewTests, Merged] {
                let mut run = TestRun::new(check, on, dice.one_in(2));
                run.report = (!dice.one_in(8)).then(ObjectId::default);
                tests.runs.extend((!dice.one_in(16)).then_some(run));
            }
            let mut summary = TestSummary::new(check);
            let it = &mut summary.counts;
            for count in [
                &mut it.passed,
                &mut it.failed,
                &mut it.skipped,
                &mut it.added,
                &mut it.lost,
                &mut it.broken,
                &mut it.proving,
            ] {
                *count = dice.up_to(1).into();
            }
            summary.is_excused = dice.one_in(3);
            (summary.lost, summary.broken) =
                (dice.few(10, |it| it.test()), dice.few(10, |it| it.test()));
            summary.flakes = dice.few(3, |dice| {
                let mut flake = Flake::new(dice.test());
                (flake.fails_again, flake.passed_on_trunk) = (!dice.one_in(3), !dice.one_in(4));
                flake.failed_on_trunk = dice.one_in(6);
                flake
            });
            tests.summaries.push(summary);
        }
        tests
    }
}
