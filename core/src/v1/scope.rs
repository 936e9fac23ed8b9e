//! What a session may touch. It is held to its own grant, and to that of each session above it.

use crate::steps::Case;
use crate::{Bound, Delta, Findings, Limits, Reason, RepoPath, SymbolId};

fn limits<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Limits> + use<'a> {
    case.lineage().map(|session| &session.grant.limits)
}

pub(super) fn check_delta(case: &Case, delta: &Delta, found: &mut Findings) {
    delta.paths().for_each(|path| check_path(case, path, found));
    let imports = delta.symbols().filter(|symbol| symbol.is_imports());
    delta.footprint().iter().for_each(|symbol| check_symbol(case, symbol, found));
    imports.for_each(|symbol| check_symbol(case, symbol, found));
    let lines = delta.lines_added.saturating_add(delta.lines_removed);
    for limits in limits(case) {
        let is_over = |size: u64, limit: Option<u32>| limit.is_some_and(|it| size > it.into());
        found.deny_if(
            is_over(delta.files.len() as u64, limits.files),
            Reason::TooLarge(Bound::Files),
        );
        found.deny_if(is_over(lines, limits.lines), Reason::TooLarge(Bound::Lines));
    }
}

/// Denies a path that no checkout may hold, or that is outside the actor's session.
pub(super) fn check_path(case: &Case, path: &RepoPath, found: &mut Findings) {
    if path.unescaped().split(['/', '\\']).any(is_forbidden_name) {
        found.deny(Reason::ForbiddenPath(path.clone()));
    }
    if limits(case).flat_map(|it| &it.paths).any(|scope| !scope.contains(path)) {
        found.deny(Reason::ScopePath(path.clone()));
    }
}

/// Whoever may change a symbol may change the imports of its file.
pub(super) fn check_symbol(case: &Case, symbol: &SymbolId, found: &mut Findings) {
    let grants = |granted: &SymbolId| symbol.is_imports() || granted.covers(symbol);
    if limits(case).flat_map(|it| &it.symbols).any(|it| !it.range(symbol.same_file()).any(grants)) {
        found.deny(Reason::ScopeSymbol(symbol.clone()));
    }
}

/// Whether some file system takes the name for `.git`, or it leads out of its folder.
fn is_forbidden_name(name: &str) -> bool {
    let is_ignored_by_hfs = |character: char| matches!(character, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let seen = name.replace(is_ignored_by_hfs, "").to_ascii_lowercase();
    let stem = seen.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
    matches!(name, "" | "." | "..") || matches!(stem, ".git" | "git~1")
}
