//! Leases, and the ways to ask for them.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{LeaseSetId, Line, Millis, SessionId, SymbolId};

/// A request for leases.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct LeaseRequest {
    /// Names the set.
    pub set: LeaseSetId,
    /// What to lease.
    pub items: Vec<LeaseItem>,
    /// Why, for whoever is turned away.
    pub intent: Line,
    /// How long the leases last after the session's last allowed entry.
    pub ttl_ms: Millis,
    /// Whether each ends when a change that used it lands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub until_landed: bool,
}

impl LeaseRequest {
    /// The symbols that it asks for.
    pub fn symbols(&self) -> impl Iterator<Item = &SymbolId> {
        self.items.iter().map(|item| &item.symbol)
    }

    pub(crate) fn sorted_symbols(&self) -> BTreeSet<SymbolId> {
        self.symbols().cloned().collect()
    }

    /// Whether it competes with `symbol`.
    pub fn wants(&self, symbol: &SymbolId) -> bool {
        self.symbols().any(|wanted| wanted.competes(symbol))
    }
}

/// One symbol of a [`LeaseRequest`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct LeaseItem {
    /// The symbol, with all that is inside it.
    pub symbol: SymbolId,
    /// Whether it exists yet.
    pub kind: LeaseKind,
}

/// What a lease is for. Both kinds exclude and cover alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
pub enum LeaseKind {
    /// A symbol that exists.
    Edit,
    /// A name that does not exist yet.
    Insert,
}

/// A session's sole right to change a symbol.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Lease {
    /// The holder.
    pub session: SessionId,
    /// The request that it came with.
    pub set: LeaseSetId,
    /// Whether the symbol existed.
    pub kind: LeaseKind,
    /// What it is for.
    pub intent: Line,
    /// Since when others have been kept off it without a break.
    pub since_ms: Millis,
    /// How long it lasts after each renewal.
    pub ttl_ms: Millis,
    /// When it expires.
    pub until_ms: Millis,
    /// Whether it ends when a change that used it lands.
    pub until_landed: bool,
}

/// A session's place in the line for a set of leases.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
pub struct Interest {
    /// Who waits.
    pub session: SessionId,
    /// For what.
    pub request: LeaseRequest,
    /// Since when.
    pub since_ms: Millis,
    /// When it expires. It is renewed as a lease is.
    pub until_ms: Millis,
    /// When its turn comes, if no entry comes first.
    pub turn_ms: Millis,
    /// When that turn is over.
    pub reserved_until_ms: Millis,
}

impl Interest {
    /// Those of its symbols that compete with `symbol`. It relies on the order that the state keeps.
    pub(crate) fn competing<'a>(
        &'a self,
        symbol: &'a SymbolId,
    ) -> impl Iterator<Item = &'a SymbolId> {
        let items = &self.request.items;
        let near = symbol.kin_among(items.iter().map(|it| &it.symbol)).flat_map(move |kin| {
            let from = items.iter().skip(items.partition_point(|it| it.symbol < *kin.start()));
            from.map(|it| &it.symbol).take_while(move |it| *it <= kin.end())
        });
        near.filter(move |it| it.competes(symbol))
    }

    /// Whether it has any such symbol.
    pub(crate) fn wants(&self, symbol: &SymbolId) -> bool {
        self.competing(symbol).next().is_some()
    }
}

/// One session's word to another about some symbols.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(deny_unknown_fields)]
pub struct Negotiation {
    /// What is said.
    pub step: Step,
    /// About what.
    pub symbols: BTreeSet<SymbolId>,
    /// Who is answered; `None` in a question.
    pub to: Option<SessionId>,
    /// Why.
    pub message: Line,
}

/// The three things to say in a [`Negotiation`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Asks the holders for the symbols, and gets in line for them.
    Ask,
    /// Hands them to a session that waits for them.
    Give,
    /// Says no. The other keeps its place in the line.
    Decline,
}
