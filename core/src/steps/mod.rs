//! The steps of a decision and of a fold, which every format shares. What differs from one format to
//! the next is behind [`FormatRules`].

mod admission;
pub(crate) mod approvals;
pub(crate) mod cedar;
pub(crate) mod fold;
pub(crate) mod holdings;
pub(crate) mod limits;
pub(crate) mod verdict;

use std::collections::BTreeSet;

use self::holdings::{Obstacle, Way};
use crate::policy::Config;
use crate::v1::V1;
use crate::v2::V2;
use crate::{
    Action, Actor, Check, Ctx, Decision, Entry, Explanation, Facts, Findings, Format,
    HumanSignature, Interest, Millis, Op, Outcome, Policy, ProposalFacts, Reason, RepoPath,
    Request, Seq, Session, SessionId, State, SymbolId,
};

/// What a format decides for itself. Each format handles what it adds or changes, and leaves the rest
/// to the format before it.
pub(crate) trait FormatRules {
    /// Step 2. Returns the recheck that objected, if one did.
    fn check(&self, case: &Case, found: &mut Findings) -> Option<Box<Explanation>>;

    /// The actions that step 3 asks about beside the request's own.
    fn also_asked(&self, _case: &Case) -> &'static [Action] {
        &[]
    }

    /// Has the last word on the verdict.
    fn conclude(&self, case: &Case, explanation: &mut Explanation);

    /// Sees each entry before its effects, whatever its outcome.
    fn observe(&self, _state: &mut State, _entry: &Entry) {}

    /// The commands that a change to `paths` must pass, in order.
    fn checks<'a>(&self, policy: &'a Policy, _paths: &[&RepoPath]) -> Vec<(Check, &'a str)> {
        policy.config().verification.checks().collect()
    }

    /// Whether the last run of `check` counts as a pass, though it exited with a failure.
    fn excuses(&self, _case: &Case, _check: Check) -> bool {
        false
    }

    /// Whether those who approved in spite of the reasons `shown` have answered `reason` too.
    fn was_shown(&self, reason: &Reason, shown: &[Reason]) -> bool {
        shown.contains(reason)
    }

    /// Whether `id` is kept from new sessions, though no session has it.
    fn keeps_id(&self, _: &State, _id: SessionId) -> bool {
        false
    }

    /// Whether `hold`, which is another workspace's, keeps `asker` from `wanted`.
    fn is_in_the_way(
        &self,
        _: Moment,
        _hold: &Obstacle,
        _asker: SessionId,
        _wanted: &SymbolId,
    ) -> bool {
        true
    }

    /// The waiting changes whose pins do not hold against `asker`.
    fn behind(&self, _: Moment, _asker: SessionId) -> BTreeSet<Seq> {
        BTreeSet::new()
    }

    /// Whether `session` stays behind `interest` in the line, even if its own turn would come first.
    fn yields_to(&self, _: Moment, _session: SessionId, _interest: &Interest) -> bool {
        false
    }

    /// Whether `path` is text that everybody adds to, for the change that waits as `request`.
    fn is_shared(&self, _: Moment, _request: &Request, _path: &RepoPath) -> bool {
        false
    }

    /// Sees the state after an entry's effects, before the line is updated.
    fn settle(&self, _state: &mut State, _entry: &Entry) {}

    /// Does what the entry `seq` asked for: at once if it was allowed, or on its release.
    fn take_effect(&self, state: &mut State, seq: Seq, actor: &Actor, op: &Op);

    /// Whether an agent's change to `path` waits for a human.
    fn is_critical(&self, case: &Case, path: &RepoPath) -> bool;
}

fn rules_of(format: Format) -> &'static dyn FormatRules {
    match format {
        Format::V1 => &V1,
        Format::V2 => &V2,
    }
}

pub(crate) fn explain(
    state: &State,
    actor: &Actor,
    op: &Op,
    human: Option<&HumanSignature>,
    ctx: &Ctx,
) -> Explanation {
    let case = Case::new(state, actor, op, ctx);
    match admission::authenticate(&case, human) {
        Ok(()) => judge(&case),
        Err(reason) => refused(reason),
    }
}

/// A state, under the policy and at the time of a decision.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub(crate) state: &'a State,
    pub(crate) policy: &'a Policy,
    pub(crate) format: Format,
    pub(crate) now: Millis,
}

/// A request before the rules.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub(crate) state: &'a State,
    pub(crate) actor: &'a Actor,
    pub(crate) op: &'a Op,
    pub(crate) facts: Option<&'a ProposalFacts>,
    pub(crate) ctx: &'a Ctx<'a>,
    /// Whether the request has waited, and is being judged again.
    pub(crate) is_recheck: bool,
    /// In a recheck, why the request last had to wait.
    pub(crate) earlier_reasons: &'a [Reason],
}

impl<'a> Case<'a> {
    pub(crate) fn new(state: &'a State, actor: &'a Actor, op: &'a Op, ctx: &'a Ctx<'a>) -> Self {
        let facts = ctx.facts.and_then(Facts::proposal);
        Self { state, actor, op, facts, ctx, is_recheck: false, earlier_reasons: &[] }
    }

    pub(crate) fn way(&self) -> Way<'a> {
        Way::of(self.moment(), self.actor.session())
    }

    pub(crate) fn config(&self) -> &'a Config {
        self.ctx.policy.config()
    }

    /// The session of the agent that asks.
    pub(crate) fn session(&self) -> Option<&'a Session> {
        self.state.sessions.get(&self.actor.session()?)
    }

    /// That session, its parent, and so on.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &'a Session> + use<'a> {
        let state = self.state;
        self.actor.session().into_iter().flat_map(|session| state.lineage(session))
    }

    pub(crate) fn moment(&self) -> Moment<'a> {
        let Ctx { policy, format, time_ms: now, .. } = *self.ctx;
        Moment { state: self.state, policy, format, now }
    }

    pub(crate) fn keeps_id(&self, id: SessionId) -> bool {
        rules_of(self.ctx.format).keeps_id(self.state, id)
    }

    pub(crate) fn is_shared(&self, request: &Request, path: &RepoPath) -> bool {
        rules_of(self.ctx.format).is_shared(self.moment(), request, path)
    }

    pub(crate) fn is_critical(&self, path: &RepoPath) -> bool {
        rules_of(self.ctx.format).is_critical(self, path)
    }

    pub(crate) fn excuses(&self, check: Check) -> bool {
        rules_of(self.ctx.format).excuses(self, check)
    }

    pub(crate) fn checks(&self, paths: &[&RepoPath]) -> Vec<(Check, &'a str)> {
        rules_of(self.ctx.format).checks(self.ctx.policy, paths)
    }

    /// Judges a waiting request against the state, policy and format of this moment.
    pub(crate) fn recheck(&self, request: &Request) -> Explanation {
        let Request { actor, op, facts, reasons: earlier_reasons, .. } = request;
        let facts = facts.as_ref();
        judge(&Case { actor, op, facts, is_recheck: true, earlier_reasons, ..*self })
    }
}

/// The three steps, for an actor whose credential holds.
pub(crate) fn judge(case: &Case) -> Explanation {
    if let Err(reason) = admission::admit(case) {
        return refused(reason);
    }
    let (format, mut checks) = (rules_of(case.ctx.format), Findings::default());
    let recheck = format.check(case, &mut checks);
    let evaluations = cedar::evaluate(case);
    let rules = cedar::findings(case.ctx.policy, &evaluations);

    let mut findings = checks.clone();
    findings.absorb(rules.clone());
    let decision = verdict::conclude(case, findings);
    let mut explanation =
        Explanation { refused: None, checks, rules, evaluations, recheck, decision };
    format.conclude(case, &mut explanation);
    explanation
}

fn refused(reason: Reason) -> Explanation {
    Explanation {
        refused: Some(reason.clone()),
        checks: Findings::default(),
        rules: Findings::default(),
        evaluations: Vec::new(),
        recheck: None,
        decision: Decision { outcome: Outcome::Deny, reasons: vec![reason] },
    }
}
