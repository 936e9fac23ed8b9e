//! The recent events of a repository. They follow from the log and the time, so none is logged.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use lonca_core::{
    Entry, Line, Millis, Negotiation, Op, Outcome, Reason, Seq, SessionId, State, Step, SymbolId,
};
use serde::{Deserialize, Serialize};

use crate::protocol::event::{Event, Happening, Loss};

const EVENTS_MAX: usize = 4096;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct EventBuffer {
    events: VecDeque<Event>,
    /// The expired leases that have been announced, and are still in the state.
    lost: BTreeSet<(SymbolId, Millis)>,
    /// The turns that have been announced.
    turns: BTreeSet<(SessionId, Millis)>,
    /// The last event that each session has been handed as news.
    read: BTreeMap<SessionId, u64>,
}

/// Whom something happened to, and what.
type Notice = (Option<SessionId>, Happening);

impl EventBuffer {
    pub(crate) fn last_id(&self) -> u64 {
        self.events.back().map_or(0, |event| event.id)
    }

    pub(crate) fn after(&self, id: u64) -> impl Iterator<Item = &Event> {
        self.events.range(self.events.partition_point(|event| event.id <= id)..)
    }

    /// The last event that `session` has been handed.
    pub(crate) fn last_read(&self, session: SessionId) -> u64 {
        self.read.get(&session).copied().unwrap_or(0)
    }

    pub(crate) fn mark_read(&mut self, session: SessionId, id: u64) {
        let (oldest, id) =
            (self.events.front().map_or(0, |it| it.id), self.last_read(session).max(id));
        self.read.retain(|_, id| *id >= oldest);
        self.read.insert(session, id);
    }

    /// Notes what `entry` is about to do to `state`.
    pub(crate) fn observe(&mut self, state: &State, entry: &Entry) {
        if !matches!(entry.op, Op::DaemonResume { .. }) {
            self.tick(state, entry.time_ms);
        }
        let notices = match entry.decision.outcome {
            Outcome::Allow => allowed(state, entry),
            Outcome::Escalate | Outcome::Deny => stopped(state, entry),
        };
        notices.into_iter().for_each(|notice| self.push(entry.time_ms, notice));
    }

    /// Notes what the passing of time has done, and returns when it next does something.
    pub(crate) fn tick(&mut self, state: &State, now: Millis) -> Millis {
        let mut losses: BTreeMap<(SessionId, Loss), BTreeSet<SymbolId>> = BTreeMap::new();
        let announced = std::mem::take(&mut self.lost);
        for (symbol, lease) in state.leases(Millis::default()).filter(|(_, it)| it.until_ms <= now)
        {
            let key = (symbol.clone(), lease.until_ms);
            if !announced.contains(&key) {
                let session = state.sessions().get(&lease.session);
                let is_early = session.is_some_and(|it| {
                    lease.until_ms < it.until_ms.min(it.active_ms + lease.ttl_ms)
                });
                let cause = if is_early { Loss::Contended } else { Loss::Expired };
                losses.entry((lease.session, cause)).or_default().insert(symbol.clone());
            }
            self.lost.insert(key);
        }
        for ((session, cause), symbols) in losses {
            self.push(now, (Some(session), Happening::LeaseLost { symbols, cause }));
        }
        let announced = std::mem::take(&mut self.turns);
        for interest in state.interests(now).filter(|interest| interest.turn_ms <= now) {
            let key = (interest.session, interest.turn_ms);
            if !announced.contains(&key) {
                let symbols = interest.request.symbols().cloned().collect();
                self.push(now, (Some(interest.session), Happening::LeaseFree { symbols }));
            }
            self.turns.insert(key);
        }
        let turns = state.interests(now).map(|it| it.turn_ms).filter(|turn| now < *turn);
        state
            .leases(now)
            .map(|(_, lease)| lease.until_ms)
            .chain(turns)
            .min()
            .unwrap_or(Millis::NEVER)
    }

    fn push(&mut self, time_ms: Millis, (session, what): Notice) {
        self.events.push_back(Event { id: self.last_id() + 1, time_ms, session, what });
        self.events.drain(..self.events.len().saturating_sub(EVENTS_MAX));
    }
}

/// A notice for whoever made the waiting request `seq`.
fn to_asker(state: &State, seq: Seq, what: Happening) -> Option<Notice> {
    Some((state.requests().get(&seq)?.actor.session(), what))
}

fn stopped(state: &State, entry: &Entry) -> Vec<Notice> {
    let reasons = &entry.decision.reasons;
    let is_denied = entry.decision.outcome == Outcome::Deny;
    let requests = match &entry.op {
        Op::ChangeIntegrate(it) | Op::ChangeCheck { integration: it, caveat: None }
            if entry.facts.is_some() =>
        {
            it.changes.iter().map(|it| it.change).collect()
        }
        Op::ChangePark { change, .. } if !is_denied => vec![*change],
        Op::Approve { request, .. } if !is_denied || reasons.contains(&Reason::RecheckFailed) => {
            vec![*request]
        }
        // The humans are told once it has been checked.
        _ if is_denied || state.checks_first(entry) => Vec::new(),
        _ => {
            return vec![(
                entry.actor.session(),
                Happening::Pending { request: entry.seq, reasons: reasons.clone() },
            )];
        }
    };
    let blob = entry.evidence.last().filter(|run| !run.passed()).map(|run| run.output);
    let what = |request| match is_denied {
        true => Happening::Failed { request, reasons: reasons.clone(), blob, output: None },
        false => Happening::Pending { request, reasons: reasons.clone() },
    };
    requests.into_iter().filter_map(|request| to_asker(state, request, what(request))).collect()
}

fn allowed(state: &State, entry: &Entry) -> Vec<Notice> {
    let (now, own) = (entry.time_ms, entry.actor.session());
    let by = own.unwrap_or_default();
    let one = |seq: &Seq, what| to_asker(state, *seq, what).into_iter().collect();
    match &entry.op {
        Op::Reject { request, .. } | Op::ChangeReturn { request, .. } => {
            let message = Line::flatten(entry.op.refusal().unwrap_or_default());
            one(request, Happening::Rejected { request: *request, message })
        }
        Op::ChangeCheck { integration, .. } => {
            let pending = |request: Seq| {
                let reasons = state.requests().get(&request)?.reasons.clone();
                to_asker(state, request, Happening::Pending { request, reasons })
            };
            integration.changes.iter().filter_map(|it| pending(it.change)).collect()
        }
        Op::Approve { request, .. } if entry.decision.reasons.contains(&Reason::Released) => {
            let is_change = state.requests().get(request).is_some_and(|it| it.change().is_some());
            if is_change {
                Vec::new()
            } else {
                one(request, Happening::Approved { request: *request })
            }
        }
        Op::ChangeWithdraw { change } if own.is_none() => {
            one(change, Happening::Withdrawn { change: *change })
        }
        Op::RefUnmediated { name, .. } => {
            vec![(
                None,
                Happening::Unmediated {
                    name: name.clone(),
                    frozen: entry.decision.reasons.contains(&Reason::Frozen),
                },
            )]
        }
        Op::ChangeHold { change } => one(change, Happening::Held { change: *change }),
        Op::ChangeIntegrate(integration) => {
            let landings =
                integration.changes.iter().filter_map(|it| Some((it.change, it.commit?)));
            let checked = !entry.evidence.is_empty();
            let notices = |(change, commit)| {
                let landed = to_asker(state, change, Happening::Landed { change, commit, checked });
                landed.into_iter().chain(broken_signatures(state, change, now))
            };
            landings.flat_map(notices).collect()
        }
        Op::LeaseRelease { symbols } if own.is_none() => {
            let freed = by_holder(state, now, |held| symbols.iter().any(|it| it.covers(held)));
            freed
                .map(|(session, symbols)| {
                    (Some(session), Happening::LeaseLost { symbols, cause: Loss::Released })
                })
                .collect()
        }
        Op::LeaseInterest(request) => {
            wanted(state, entry, &request.symbols().cloned().collect(), &request.intent)
        }
        Op::Negotiate(Negotiation { step, symbols, to, message }) => {
            let (symbols, message) = (symbols.clone(), message.clone());
            match step {
                Step::Ask => wanted(state, entry, &symbols, &message),
                Step::Give => vec![(*to, Happening::LeaseGiven { symbols, by, message })],
                Step::Decline => vec![(*to, Happening::LeaseDeclined { symbols, by, message })],
            }
        }
        Op::SessionEnd { session } | Op::CapRevoke { session } => {
            let revoked = matches!(entry.op, Op::CapRevoke { .. });
            let is_live =
                |id: &SessionId| state.sessions().get(id).is_some_and(|it| it.is_live(now));
            let ended =
                state.subtree(*session).into_iter().filter(|id| is_live(id) && Some(*id) != own);
            ended.map(|id| (Some(id), Happening::SessionEnded { revoked })).collect()
        }
        _ => Vec::new(),
    }
}

/// Tells each holder, of a lease or of a waiting change, that it stands in somebody's way.
fn wanted(
    state: &State,
    entry: &Entry,
    wanted: &BTreeSet<SymbolId>,
    message: &Line,
) -> Vec<Notice> {
    let by = entry.actor.session().unwrap_or_default();
    let is_wanted = |held: &SymbolId| held.competes_with_any(wanted);
    let mut holders: BTreeMap<_, _> = by_holder(state, entry.time_ms, is_wanted).collect();
    for request in state.requests().values() {
        if let (Some(session), Some((_, facts))) = (request.actor.session(), request.change()) {
            holders
                .entry(session)
                .or_default()
                .extend(facts.delta.symbols().filter(|it| is_wanted(it)).cloned());
        }
    }
    holders.retain(|session, symbols| *session != by && !symbols.is_empty());
    let notice = |(session, symbols)| {
        (Some(session), Happening::LeaseWanted { symbols, by, message: message.clone() })
    };
    holders.into_iter().map(notice).collect()
}

fn broken_signatures(state: &State, change: Seq, now: Millis) -> Vec<Notice> {
    let Some((_, facts)) = state.requests().get(&change).and_then(|it| it.change()) else {
        return Vec::new();
    };
    let changed: BTreeSet<SymbolId> =
        facts.delta.signature_changes.union(&facts.delta.deletes).cloned().collect();
    let notice = |(session, symbols)| {
        (Some(session), Happening::SignatureChanged { change, changed: changed.clone(), symbols })
    };
    by_holder(state, now, |held| facts.affected.contains(held)).map(notice).collect()
}

fn by_holder(
    state: &State,
    now: Millis,
    is_meant: impl Fn(&SymbolId) -> bool,
) -> impl Iterator<Item = (SessionId, BTreeSet<SymbolId>)> {
    let mut holders: BTreeMap<SessionId, BTreeSet<SymbolId>> = BTreeMap::new();
    for (symbol, lease) in state.leases(now).filter(|(symbol, _)| is_meant(symbol)) {
        holders.entry(lease.session).or_default().insert(symbol.clone());
    }
    holders.into_iter()
}
