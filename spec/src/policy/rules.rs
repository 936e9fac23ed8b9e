//! `policy.cedar`, and one evaluation of it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use cedar_policy::{
    AuthorizationError, Authorizer, Effect, Entities, EntityId, EntityTypeName, EntityUid,
    EvaluationError, Policy, PolicySet, Request, Response, RestrictedExpression,
};

use crate::reasons::Findings;
use crate::record::Actor;
use crate::values::{Format, action, is_line};

const DEPTH_MAX: usize = 256;

/// Cedar fails a rule when the stack runs low, so an answer must not depend on the caller's. Pages
/// that are never touched cost nothing.
const STACK_BYTES: usize = 512 << 20;
/// With this much left, an evaluation first tries the caller's stack, since mapping one is slow.
const TRIAL_STACK_BYTES: usize = 1 << 20;

// Reading the name of a type runs Cedar's parser.
type EntityType = LazyLock<Option<EntityTypeName>>;
static HUMAN: EntityType = LazyLock::new(|| "Lonca::Human".parse().ok());
static AGENT: EntityType = LazyLock::new(|| "Lonca::Agent".parse().ok());
static ACTION: EntityType = LazyLock::new(|| "Lonca::Action".parse().ok());
static REPO: EntityType = LazyLock::new(|| "Lonca::Repo".parse().ok());

/// The keys and values of a Cedar context.
pub type Context = Vec<(&'static str, RestrictedExpression)>;

/// The rules by their ids.
#[derive(Default)]
pub struct Rules(BTreeMap<String, Rule>);

struct Rule {
    /// Cedar does not name the `permit`s that match beside a `forbid`, so each rule is asked alone.
    alone: PolicySet,
    kind: Kind,
    names_landing: bool,
}

enum Kind {
    Permit,
    Forbid,
    Escalate { approvals: u64 },
}

impl Rules {
    pub fn parse(text: &str, format: Format) -> Option<Self> {
        stacker::grow(STACK_BYTES, || {
            let set = PolicySet::from_str_with_depth_limit(text, DEPTH_MAX).ok()?;
            if set.templates().next().is_some() {
                return None;
            }
            let mut rules = BTreeMap::new();
            for rule in set.policies() {
                // Cedar's own id is `policyN`.
                let id = rule.annotation("id").unwrap_or(rule.id().as_ref());
                if id.is_empty() || !is_line(id) || rules.contains_key(id) {
                    return None;
                }
                rules.insert(id.to_owned(), Rule::new(rule, format)?);
            }
            Some(Self(rules))
        })
    }

    /// Whether a rule has the action `change.land` anywhere in it.
    pub fn name_landing(&self) -> bool {
        self.0.values().any(|rule| rule.names_landing)
    }

    /// Adds what the rules find for one action of `actor`.
    pub fn evaluate(&self, actor: &Actor, action: &str, context: Context, found: &mut Findings) {
        let mut is_permitted = !action::needs_permit(action);
        stacker::maybe_grow(TRIAL_STACK_BYTES, STACK_BYTES, || {
            let Some(request) = request(actor, action, context) else { return };
            for (id, rule) in &self.0 {
                let response = rule.ask(&request);
                if response.diagnostics().errors().next().is_some() {
                    found.deny(format!("policy_error:{id}"));
                } else if response.diagnostics().reason().next().is_some() {
                    match rule.kind {
                        Kind::Permit => is_permitted = true,
                        Kind::Forbid => found.deny(format!("policy:{id}")),
                        Kind::Escalate { approvals } => {
                            found.escalate(format!("policy:{id}"), approvals);
                        }
                    }
                }
            }
        });
        found.deny_if(!is_permitted, format!("policy_default_deny:{action}"));
    }
}

impl Rule {
    fn new(rule: &Policy, format: Format) -> Option<Self> {
        let is_known = |(key, _)| matches!(key, "id" | "escalate" | "approvals");
        let literals = rule.entity_literals();
        let all_can_match = literals.iter().all(|literal| can_match(literal, format));
        if !rule.annotations().all(is_known) || !all_can_match {
            return None;
        }
        let approvals = rule.annotation("approvals").map(str::as_bytes);
        let kind = match (rule.effect(), rule.annotation("escalate"), approvals) {
            (Effect::Permit, None, None) => Kind::Permit,
            (Effect::Forbid, None, None) => Kind::Forbid,
            (Effect::Forbid, Some(_), None) => Kind::Escalate { approvals: 1 },
            (Effect::Forbid, Some(_), Some(&[digit @ b'1'..=b'9'])) => {
                Kind::Escalate { approvals: u64::from(digit - b'0') }
            }
            _ => return None,
        };
        let landing = entity(&ACTION, action::LAND)?;
        let alone = PolicySet::from_policies([rule.clone()]).ok()?;
        Some(Self { alone, kind, names_landing: literals.contains(&landing) })
    }

    fn ask(&self, request: &Request) -> Response {
        let ask = || Authorizer::new().is_authorized(request, &self.alone, &Entities::empty());
        let response = ask();
        let lacked_stack = response.diagnostics().errors().any(|error| {
            let AuthorizationError::PolicyEvaluationError(error) = error;
            matches!(error.inner(), EvaluationError::RecursionLimit(_))
        });
        if lacked_stack { stacker::grow(STACK_BYTES, ask) } else { response }
    }
}

fn can_match(literal: &EntityUid, format: Format) -> bool {
    match literal.type_name().to_string().as_str() {
        "Lonca::Human" | "Lonca::Agent" | "Lonca::Repo" => true,
        "Lonca::Action" => {
            let name = literal.id().unescaped();
            action::is_evaluated(name) && action::since(name) <= format
        }
        _ => false,
    }
}

fn request(actor: &Actor, action: &str, context: Context) -> Option<Request> {
    let principal = match actor {
        Actor::Human { name } => entity(&HUMAN, name)?,
        Actor::Agent { name, .. } => entity(&AGENT, name)?,
        Actor::Worker { .. } | Actor::Daemon => return None,
    };
    let pairs = context.into_iter().map(|(key, value)| (key.to_owned(), value));
    let context = cedar_policy::Context::from_pairs(pairs).ok()?;
    let (action, resource) = (entity(&ACTION, action)?, entity(&REPO, "repo")?);
    Request::new(principal, action, resource, context, None).ok()
}

fn entity(type_name: &EntityType, id: &str) -> Option<EntityUid> {
    Some(EntityUid::from_type_name_and_id(type_name.as_ref()?.clone(), EntityId::new(id)))
}
