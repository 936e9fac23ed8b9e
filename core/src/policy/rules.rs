//! `policy.cedar`, and all that it takes to make Cedar's answers replayable: ids are sorted,
//! depth is capped, the stack is always large enough, and no message of Cedar's reaches the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Effect, Entities, EntityId, EntityUid,
    PolicyId, PolicySet, Request, RestrictedExpression, Schema, ValidationMode, Validator,
};
use miette::Diagnostic;
use strum::IntoEnumIterator;

use super::problem::{PolicyFile, Problem, nearest, needs_upgrade};
use crate::{Action, Actor, ContextValue, Evaluation, Format, Line};

/// A flat chain of `||` counts as depth too.
const DEPTH_MAX: usize = 256;

/// Cedar gives up when its stack runs low, so an answer would depend on the thread that asked.
/// This much is ample for `DEPTH_MAX` in an unoptimised build.
pub(crate) const STACK_BYTES_MIN: usize = 64 << 20;

/// How many of Cedar's answers a policy remembers.
const ANSWERS_MAX: usize = 1024;

const ANNOTATIONS: [&str; 3] = ["id", "escalate", "approvals"];

const HUMAN: &str = "Lonca::Human";
const AGENT: &str = "Lonca::Agent";
const ACTION: &str = "Lonca::Action";
const REPO: &str = "Lonca::Repo";

fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES_MIN, 2 * STACK_BYTES_MIN, work)
}

/// One rule of `policy.cedar`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    /// Its text, annotations included.
    pub text: String,
    /// How many humans it asks for, if it escalates instead of denying.
    pub approvals: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Rules {
    source: String,
    /// Keyed by `@id`.
    set: PolicySet,
    /// Cedar does not say whether a `permit` matched once a `forbid` has, and an escalating
    /// `forbid` must not stand in for a missing `permit`.
    permits: PolicySet,
    by_id: BTreeMap<Line, Rule>,
    /// Those that any rule names.
    actions: BTreeSet<Action>,
    /// A session asks the same for lease after lease, and an answer depends on nothing else.
    answers: Mutex<BTreeMap<Question, Evaluation>>,
}

type Question = (Actor, Action, BTreeMap<String, ContextValue>);

impl Rules {
    pub(super) fn parse(source: String, format: Format) -> Result<Self, Problem> {
        on_large_stack(|| {
            let parsed = PolicySet::from_str_with_depth_limit(&source, DEPTH_MAX)
                .map_err(|error| diagnosed(&error, &source))?;
            let template = parsed.templates().map(|it| it.as_ref().loc().map(|loc| loc.start()));
            if let Some(offset) = template.min() {
                let message = "a rule with `?principal` or `?resource` is a template, which never \
                               fires; name the principal instead";
                return Err(Problem::new(PolicyFile::Rules, message).at(&source, offset));
            }

            let mut policies: Vec<_> = parsed.policies().collect();
            policies.sort_by_key(|policy| start(policy));
            let mut rules = Self::default();
            for policy in policies {
                rules.add(policy, format).map_err(|Fault { message, near }| {
                    let within = policy.to_string().find(&near).unwrap_or(0);
                    Problem::new(PolicyFile::Rules, message)
                        .at(&source, start(policy).map(|start| start + within))
                })?;
            }
            rules.source = source;
            Ok(rules)
        })
    }

    fn add(&mut self, policy: &cedar_policy::Policy, format: Format) -> Result<(), Fault> {
        check_names(policy, format)?;
        let actions = policy.entity_literals().into_iter();
        let actions = actions.filter(|entity| entity.type_name().to_string() == ACTION);
        self.actions.extend(actions.flat_map(|entity| entity.id().unescaped().parse::<Action>()));
        let approvals = approvals(policy)?;
        let id = policy.annotation("id").map_or_else(|| policy.id().to_string(), str::to_owned);
        let id =
            id.parse::<Line>().ok().filter(|_| !id.is_empty()).ok_or_else(|| {
                Fault::new("@id", "an `@id` must be one line of 1 to 500 characters")
            })?;

        let named = policy.new_id(PolicyId::new(id.as_str()));
        let taken = |_| Fault::new("@id", format!("two rules have the id `{id}`; rename one"));
        self.set.add(named.clone()).map_err(taken)?;
        if policy.effect() == Effect::Permit {
            self.permits.add(named).map_err(taken)?;
        }
        self.by_id.insert(id, Rule { text: policy.to_string(), approvals });
        Ok(())
    }

    pub(crate) fn get(&self, id: &Line) -> Option<&Rule> {
        self.by_id.get(id)
    }

    pub(crate) fn names_action(&self, action: Action) -> bool {
        self.actions.contains(&action)
    }

    /// Puts one request to Cedar, unless it has been put before.
    pub(crate) fn evaluate(
        &self,
        actor: &Actor,
        action: Action,
        context: BTreeMap<String, ContextValue>,
    ) -> Evaluation {
        // A proposal's symbols may be many, and do not come again.
        if context.values().any(|value| matches!(value, ContextValue::Set(_))) {
            return self.ask_cedar(actor, action, context);
        }
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let question = (actor.clone(), action, context);
        if let Some(answer) = answers().get(&question) {
            return answer.clone();
        }
        let (answer, mut answers) = (self.ask_cedar(actor, action, question.2.clone()), answers());
        if answers.len() >= ANSWERS_MAX {
            answers.clear();
        }
        answers.entry(question).or_insert(answer).clone()
    }

    /// A request that cannot even be built is not permitted.
    fn ask_cedar(
        &self,
        actor: &Actor,
        action: Action,
        context: BTreeMap<String, ContextValue>,
    ) -> Evaluation {
        let mut evaluation = Evaluation {
            action,
            context,
            permits: BTreeSet::new(),
            forbids: BTreeSet::new(),
            errors: BTreeSet::new(),
        };
        on_large_stack(|| {
            let Some(request) = request(actor, action, &evaluation.context) else { return };
            let ask = |set| Authorizer::new().is_authorized(&request, set, &Entities::empty());
            let id = |id: &PolicyId| AsRef::<str>::as_ref(id).parse::<Line>().ok();

            let response = ask(&self.set);
            let failed = response.diagnostics().errors().map(|error| match error {
                AuthorizationError::PolicyEvaluationError(error) => error.policy_id(),
            });
            evaluation.errors = failed.filter_map(id).collect();
            let matched = response.diagnostics().reason().filter_map(id).collect();
            if response.decision() == Decision::Allow {
                evaluation.permits = matched;
            } else {
                evaluation.forbids = matched;
                evaluation.permits =
                    ask(&self.permits).diagnostics().reason().filter_map(id).collect();
            }
        });
        evaluation
    }

    pub(super) fn lint(&self, schema: &str) -> Vec<Problem> {
        on_large_stack(|| {
            let schema = match Schema::from_cedarschema_str(schema) {
                Ok((schema, _warnings)) => schema,
                Err(error) => {
                    let message = format!("the schema does not parse: {error}");
                    return vec![Problem::new(PolicyFile::Rules, message)];
                }
            };
            let result = Validator::new(schema).validate(&self.set, ValidationMode::Strict);
            let errors = result.validation_errors().map(|error| diagnosed(error, &self.source));
            let warnings = result.validation_warnings().map(|it| diagnosed(it, &self.source));
            let mut problems: Vec<Problem> = errors.chain(warnings).collect();
            // The validator repeats a fault for every action that the rule applies to.
            problems.sort();
            problems.dedup_by_key(|problem| problem.line);
            problems
        })
    }
}

impl Drop for Rules {
    fn drop(&mut self) {
        // Dropping a deep expression recurses too.
        on_large_stack(|| {
            self.set = PolicySet::new();
            self.permits = PolicySet::new();
        });
    }
}

/// Something that Cedar accepts in silence and Lonca does not, with the text to point at.
struct Fault {
    message: String,
    near: String,
}

impl Fault {
    fn new(near: impl Into<String>, message: impl Into<String>) -> Self {
        Self { message: message.into(), near: near.into() }
    }
}

fn start(policy: &cedar_policy::Policy) -> Option<usize> {
    policy.as_ref().loc().map(|loc| loc.start())
}

fn check_names(policy: &cedar_policy::Policy, format: Format) -> Result<(), Fault> {
    let unknown = |what: &str, name: &str, known: Vec<String>| {
        let nearest = nearest(name, known, String::clone).unwrap_or_default();
        Fault::new(name, format!("unknown {what} `{name}`; did you mean `{nearest}`?"))
    };
    if let Some((key, _)) = policy.annotations().find(|(key, _)| !ANNOTATIONS.contains(key)) {
        let known = ANNOTATIONS.map(|key| format!("@{key}"));
        return Err(unknown("annotation", &format!("@{key}"), known.into()));
    }
    let actions = || Action::iter().filter(|it| it.is_evaluated()).map(|it| it.to_string());
    for entity in policy.entity_literals() {
        let (kind, name) = (entity.type_name().to_string(), entity.id().unescaped());
        let kinds = [HUMAN, AGENT, ACTION, REPO];
        if !kinds.contains(&kind.as_str()) {
            let last = kind.rsplit("::").next().unwrap_or_default();
            let nearest = nearest(last, kinds, |kind| kind.replace("Lonca::", ""));
            let message =
                format!("unknown type `{kind}`; did you mean `{}`?", nearest.unwrap_or(ACTION));
            return Err(Fault::new(kind, message));
        }
        if kind == ACTION && !actions().any(|action| action == name) {
            return Err(unknown("action", name, actions().collect()));
        }
        let since = name.parse().ok().filter(|_| kind == ACTION).map_or(format, Action::since);
        if format < since {
            return Err(Fault::new(name, needs_upgrade(&format!("the action `{name}`"), since)));
        }
    }
    Ok(())
}

fn approvals(policy: &cedar_policy::Policy) -> Result<Option<u32>, Fault> {
    match (policy.annotation("escalate"), policy.annotation("approvals")) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(Fault::new(
            "@approvals",
            "`@approvals` needs `@escalate(\"...\")` beside it; without that the rule denies",
        )),
        (Some(_), _) if policy.effect() == Effect::Permit => {
            Err(Fault::new("@escalate", "`@escalate` belongs on a `forbid`, not on a `permit`"))
        }
        (Some(_), None) => Ok(Some(1)),
        (Some(_), Some(count)) => match count.as_bytes() {
            [digit @ b'1'..=b'9'] => Ok(Some(u32::from(digit - b'0'))),
            _ => Err(Fault::new("@approvals", "`@approvals` takes a number from \"1\" to \"9\"")),
        },
    }
}

fn diagnosed(error: &dyn Diagnostic, source: &str) -> Problem {
    let label = error.labels().and_then(|mut labels| labels.next());
    let advice = [
        label.as_ref().and_then(|label| label.label().map(str::to_owned)),
        error.help().map(|help| help.to_string()),
    ];
    let parts: Vec<String> =
        [Some(error.to_string())].into_iter().chain(advice).flatten().collect();
    Problem::new(PolicyFile::Rules, parts.join("; ")).at(source, label.map(|label| label.offset()))
}

fn request(
    actor: &Actor,
    action: Action,
    context: &BTreeMap<String, ContextValue>,
) -> Option<Request> {
    let entity = |kind: &str, name: &str| {
        Some(EntityUid::from_type_name_and_id(kind.parse().ok()?, EntityId::new(name)))
    };
    let principal = match actor {
        Actor::Human { name } => entity(HUMAN, name.as_str())?,
        Actor::Agent { name, .. } => entity(AGENT, name.as_str())?,
        Actor::Daemon | Actor::Worker { .. } => return None,
    };
    let pairs = context.iter().map(|(key, value)| {
        let value = match value {
            ContextValue::Bool(value) => RestrictedExpression::new_bool(*value),
            ContextValue::Long(value) => RestrictedExpression::new_long(*value),
            ContextValue::String(value) => RestrictedExpression::new_string(value.clone()),
            ContextValue::Set(values) => RestrictedExpression::new_set(
                values.iter().cloned().map(RestrictedExpression::new_string),
            ),
        };
        (key.clone(), value)
    });
    let (action, repo) = (entity(ACTION, &action.to_string())?, entity(REPO, "repo")?);
    Request::new(principal, action, repo, Context::from_pairs(pairs).ok()?, None).ok()
}
