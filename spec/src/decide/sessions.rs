//! The checks of the operations on sessions, and of the limits that a session sets.

use std::collections::BTreeSet;

use super::Case;
use crate::reasons::Findings;
use crate::record::{Grant, Limits, Op};
use crate::values::{Format, Globs, Path, Relation, Symbol};

const GENERATIONS_MAX: usize = 8;
const LIVE_MEMBERS_MAX: usize = 64;

impl Case<'_> {
    pub(super) fn check_start(&self, grant: &Grant, found: &mut Findings) {
        let exists = |id: &String| self.state.sessions.contains(id);
        let is_taken = exists(&grant.session)
            || (self.format >= Format::Two && self.state.has_workspace(&grant.session));
        found.deny_if(is_taken, format_args!("session_exists:{}", grant.session));
        check_lifetime(grant.ttl_ms, self.settings.session_ttl_ms_max, found);
        if let Some(resumed) = &grant.resumes {
            found.deny_if(!exists(resumed), format_args!("no_such_session:{resumed}"));
        }
    }

    pub(super) fn check_child(&self, child: &Grant, found: &mut Findings) {
        self.check_start(child, found);
        let Some(parent) = self.session() else { return };
        let family = self.state.family(parent.id());
        let live_members = family.iter().filter(|member| member.is_live(self.now)).count();
        found.deny_if(
            self.lineage().len() >= GENERATIONS_MAX || live_members >= LIVE_MEMBERS_MAX,
            "too_many_sessions",
        );
        self.check_family_size(&family, found);
        check_within(&child.limits, &parent.grant.limits, found);
        for (bound, is_wider) in [
            ("agent", child.agent != parent.grant.agent),
            ("harness", child.harness.is_some() || child.harness_sandbox),
            ("resumes", child.resumes.is_some()),
        ] {
            found.deny_if(is_wider, format_args!("cap_wider:{bound}"));
        }
    }

    pub(super) fn check_named_session(&self, id: &str, found: &mut Findings) {
        let is_there = self.state.sessions.get(id).is_some_and(|named| match self.op.fields {
            Op::CapRevoke { .. } => !named.is_revoked,
            _ => named.is_live(self.now),
        });
        found.deny_if(!is_there, format_args!("no_such_session:{id}"));
        let is_foreign = self.actor.session().is_some_and(|own| !self.state.descends(id, own));
        found.deny_if(is_foreign, "not_yours");
    }

    /// The path check of each.
    pub(super) fn check_paths<'p>(
        &self,
        paths: impl Iterator<Item = &'p Path>,
        found: &mut Findings,
    ) {
        let scopes: Vec<_> = self.limits().filter_map(|limits| limits.paths.as_ref()).collect();
        for path in paths.collect::<BTreeSet<_>>() {
            found.deny_if(path.is_forbidden(), format_args!("forbidden_path:{path}"));
            let is_in_scope = scopes.iter().all(|scope| scope.contains(path));
            found.deny_if(!is_in_scope, format_args!("scope_path:{path}"));
        }
    }

    /// The symbol check of each.
    pub(super) fn check_symbols(&self, symbols: &[&Symbol], found: &mut Findings) {
        for scope in self.limits().filter_map(|limits| limits.symbols.as_ref()) {
            let covered = Relation::CoveredBy.select(symbols.iter().copied(), scope);
            let paths: BTreeSet<_> = scope.iter().map(|limit| &limit.path).collect();
            for symbol in symbols.iter().filter(|symbol| !covered.contains(*symbol)) {
                let is_excused = symbol.is_imports() && paths.contains(&symbol.path);
                found.deny_if(!is_excused, format_args!("scope_symbol:{symbol}"));
            }
        }
    }
}

pub(super) fn check_lifetime(ttl_ms: u64, ttl_ms_max: u64, found: &mut Findings) {
    found.deny_if(!(1..=ttl_ms_max).contains(&ttl_ms), "ttl_out_of_range");
}

pub(super) fn check_within(inner: &Limits, outer: &Limits, found: &mut Findings) {
    let are_covered = |inner: &Vec<Symbol>, outer: &Vec<Symbol>| {
        let covered = Relation::CoveredBy.select(inner, outer);
        inner.iter().all(|symbol| covered.contains(symbol))
    };
    for (bound, is_wider) in [
        ("hold", outer.hold && !inner.hold),
        ("paths", exceeds(&inner.paths, &outer.paths, Globs::is_within)),
        ("symbols", exceeds(&inner.symbols, &outer.symbols, are_covered)),
        ("ops", exceeds(&inner.ops, &outer.ops, BTreeSet::is_subset)),
        ("files", exceeds(&inner.files, &outer.files, u64::le)),
        ("lines", exceeds(&inner.lines, &outer.lines, u64::le)),
        ("rate", exceeds(&inner.rate, &outer.rate, u64::le)),
    ] {
        found.deny_if(is_wider, format_args!("cap_wider:{bound}"));
    }
}

fn exceeds<T>(child: &Option<T>, parent: &Option<T>, is_within: impl Fn(&T, &T) -> bool) -> bool {
    match (child, parent) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(child), Some(parent)) => !is_within(child, parent),
    }
}
