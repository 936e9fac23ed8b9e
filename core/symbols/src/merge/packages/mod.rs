//! The merge of lockfiles and lists of requirements, entry by entry. It gives up wherever the
//! project's own tool might have written something else.

mod tree;

use std::collections::{BTreeMap, BTreeSet};

use tree::{Node, newline_of};

use super::sequence::{self, Places};
use super::three::Three;

/// A lockfile that the engine can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lockfile {
    /// `Cargo.lock`.
    Cargo,
    /// `package-lock.json` or `npm-shrinkwrap.json`.
    Npm,
    /// `pnpm-lock.yaml`.
    Pnpm,
    /// `uv.lock`.
    Uv,
}

impl Lockfile {
    /// The kind of the file at `path`.
    pub fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit('/').next()? {
            "Cargo.lock" => Self::Cargo,
            "package-lock.json" | "npm-shrinkwrap.json" => Self::Npm,
            "pnpm-lock.yaml" => Self::Pnpm,
            "uv.lock" => Self::Uv,
            _ => return None,
        })
    }

    /// The name and the version of each package. `None` if the file is not as its tool writes it.
    pub fn packages(self, bytes: &[u8]) -> Option<BTreeSet<(String, String)>> {
        let root = Node::read(str::from_utf8(bytes).ok()?, self == Self::Npm)?;
        let all = self.versions(&root).into_iter();
        let pairs = all.flat_map(|(name, versions)| versions.into_iter().map(move |it| (name, it)));
        Some(pairs.map(|(name, version)| (name.to_owned(), version.to_owned())).collect())
    }

    fn versions<'a>(self, root: &Node<'a>) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
        let list = match self {
            Self::Cargo | Self::Uv => Some(root),
            Self::Npm => root.children.first().and_then(|it| it.child("packages")),
            Self::Pnpm => root.child("packages"),
        };
        let package = |node: &Node<'a>| {
            let value = |word| node.child(word).map(Node::value);
            match self {
                Self::Cargo | Self::Uv => Some((value("name")?, value("version").unwrap_or(""))),
                Self::Npm => Some((node.word().rsplit_once("node_modules/")?.1, value("version")?)),
                Self::Pnpm => node.word().rsplit_once('@'),
            }
        };
        let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, version) in list.into_iter().flat_map(|it| &it.children).filter_map(package) {
            versions.entry(name).or_default().insert(version);
        }
        versions
    }

    /// Whether neither side has resolved a package in a way that the other side's choices rule out.
    fn are_independent(self, texts: Three<&str>, roots: Three<&Node<'_>>) -> bool {
        let versions = roots.map(|root| self.versions(root));
        let new_words = [texts.ours, texts.theirs].map(|text| {
            let old = tally(texts.base);
            let new = tally(text).into_iter().filter(|(line, count)| old.get(line) < Some(count));
            let words = new.flat_map(|(line, _)| line.split([' ', '"', '\'', ':', ',']));
            words.collect::<BTreeSet<_>>()
        });
        versions.as_ref().into_array().into_iter().flat_map(BTreeMap::keys).all(|name| {
            let found = versions.as_ref().map(|it| it.get(name));
            let [by_ours, by_theirs] = new_words.each_ref().map(|words| words.contains(name));
            // One side's new use of a package is of the version that it had.
            let is_stale =
                |changed, kept, is_used| changed != found.base && kept == found.base && is_used;
            found.resolve().is_some()
                && (found.base.is_none()
                    || !(is_stale(found.ours, found.theirs, by_theirs)
                        || is_stale(found.theirs, found.ours, by_ours)))
        })
    }
}

fn tally(text: &str) -> super::check::Counts<'_> {
    super::check::tally(text.lines().map(|line| line.trim_end_matches(',')))
}

/// What a file's name says about its lines.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Lock(Lockfile),
    /// A module may have several versions.
    GoSum,
    /// Of two versions of a module, Go takes the later.
    GoMod,
    Requirements,
    /// Only its lists of dependencies are sets.
    Pyproject,
}

/// `None` if the file lists no packages, or cannot be merged exactly.
pub(super) fn merge(path: &str, files: Three<&[u8]>) -> Option<Vec<u8>> {
    let dialect = match path.rsplit('/').next()? {
        "go.sum" | "go.work.sum" => Dialect::GoSum,
        "go.mod" => Dialect::GoMod,
        "pyproject.toml" => Dialect::Pyproject,
        name if name.starts_with("requirements") && name.ends_with(".txt") => Dialect::Requirements,
        _ => Dialect::Lock(Lockfile::of(path)?),
    };
    let is_json = dialect == Dialect::Lock(Lockfile::Npm);
    let texts = files.map(|file| str::from_utf8(file).ok()).transpose()?;
    let roots = texts.map(|text| Node::read(text, is_json)).transpose()?;
    if matches!(dialect, Dialect::Lock(it) if !it.are_independent(texts, roots.as_ref())) {
        return None;
    }
    let lists = roots.as_ref().map(|root| root.children.as_slice());
    let children = dialect.list(lists, dialect != Dialect::Pyproject)?;
    Some(Node { children, ..Node::default() }.write(is_json, newline_of(texts.ours)).into_bytes())
}

/// Whether it is one of the usual lockfiles, and as its tool writes it.
pub(super) fn is_readable_lockfile(path: &str, file: &[u8]) -> bool {
    Lockfile::of(path).is_some_and(|kind| kind.packages(file).is_some())
}

impl Dialect {
    /// In a set, both sides may add at one place.
    fn list<'a>(self, lists: Three<&[Node<'a>]>, is_set: bool) -> Option<Vec<Node<'a>>> {
        let key =
            |node: &Node<'a>| (node.line, ["name", "version"].map(|it| package_field(node, it)));
        let keys = lists.map(|list| sequence::numbered(list.iter().map(key)));
        let keys = keys.as_ref().map(Vec::as_slice);
        let at = |places: Places| lists.zip(places).map(|(list, index)| list.get(index?));
        let name = |places| at(places).map(|it| Some(self.name(it?))).choose();
        let mut merged = Vec::new();
        for run in sequence::runs(keys)? {
            if !is_set
                && [&run.ours, &run.theirs].iter().all(|it| it.iter().any(|it| it.base.is_none()))
            {
                return None;
            }
            for places in run.joined(|theirs, ours| name(theirs) < name(ours)) {
                merged.extend(self.node(at(places), is_set)?);
            }
        }
        if self == Self::GoMod {
            drop_earlier_versions(&mut merged);
        }
        // Two values for one name are two edits of it, and one may be an edit of what the other removed.
        let names = |list: &[Node<'a>]| super::check::tally(list.iter().map(|it| self.name(it)));
        let (counts, own) = (lists.map(names), names(&merged));
        let is_sound = own.iter().all(|(name, count)| {
            let Three { base, ours, theirs } = counts.as_ref().map(|it| it.get(name));
            Some(count) <= ours.max(theirs) && (base.is_none() || ours.and(theirs).is_some())
        });
        (is_sound || self == Self::GoSum).then_some(merged)
    }

    /// The outer `None` is a conflict, and the inner one a node that is removed.
    fn node<'a>(
        self,
        nodes: Three<Option<&Node<'a>>>,
        is_in_set: bool,
    ) -> Option<Option<Node<'a>>> {
        let content = nodes.map(|it| it.map(|it| (&it.children, it.closer)));
        let any = nodes.ours.or(nodes.theirs)?;
        let gap = nodes.map(|it| Some(it?.gap)).choose()?;
        let (children, closer) = match content.resolve() {
            Some(None) => return Some(None),
            Some(Some((children, closer))) => (children.clone(), closer),
            None => {
                let words = ["ependenc", "packages", "snapshots", "require"];
                let is_set = words.iter().any(|word| any.word().contains(word));
                // Two records of one new package differ in how it is used, which only its tool can add up.
                nodes.ours.and(nodes.theirs).filter(|_| nodes.base.is_some() || is_set)?;
                let lists = nodes.map(|it| it.map_or(&[][..], |it| &it.children));
                (self.list(lists, is_in_set || is_set)?, any.closer)
            }
        };
        Some(Some(Node { gap, line: any.line, children, closer }))
    }

    /// What an entry is about, and is sorted by.
    fn name<'a>(self, node: &Node<'a>) -> &'a str {
        match node.word() {
            "require" if self == Self::GoMod => node.value().split(' ').next().unwrap_or_default(),
            word => package_field(node, "name").unwrap_or(word),
        }
    }
}

fn package_field<'a>(node: &Node<'a>, word: &str) -> Option<&'a str> {
    node.child(word).filter(|_| node.line == "[[package]]").map(Node::value)
}

/// Of neighbouring lines about one module, keeps that with the later version.
fn drop_earlier_versions(lines: &mut Vec<Node<'_>>) {
    let version = |node: &Node<'_>| -> Option<Vec<u64>> {
        let numbers = node.value().strip_prefix('v')?.split(' ').next()?.split('.');
        numbers.map(|it| it.parse().ok()).collect()
    };
    lines.dedup_by(|next, kept| {
        let versions = version(next).zip(version(kept)).filter(|_| next.word() == kept.word());
        if versions.as_ref().is_some_and(|(later, earlier)| later > earlier) {
            kept.line = next.line;
        }
        versions.is_some()
    });
}
