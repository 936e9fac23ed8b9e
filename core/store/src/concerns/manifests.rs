//! Manifests and lockfiles, compared key by key. A key that is not listed here counts.

use lonca_core::RepoPath;
use serde_json::Value;

/// The keys of a package that say what it is, and change nothing in how it is built or tested.
#[rustfmt::skip]
const DESCRIPTIVE: &[&str] = &[
    "version", "description", "author", "authors", "contributors", "maintainers", "developers",
    "license", "licenses", "license-file", "readme", "keywords", "categories", "classifiers",
    "homepage", "repository", "documentation", "bugs", "funding", "support", "url", "urls",
];

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// With the JSON pointers of the tables that describe the package.
    Toml(&'static [&'static str]),
    Json(&'static [&'static str]),
    Pom,
}

impl Kind {
    pub(super) fn of(path: &RepoPath) -> Option<Self> {
        Some(match path.unescaped().rsplit('/').next()? {
            "Cargo.toml" => Self::Toml(&["/package", "/workspace/package"]),
            "pyproject.toml" => Self::Toml(&["/project", "/tool/poetry"]),
            "Cargo.lock" | "uv.lock" => Self::Toml(&[]),
            "package.json" | "composer.json" => Self::Json(&[""]),
            "package-lock.json" => Self::Json(&["", "/packages/"]),
            "pom.xml" => Self::Pom,
            _ => return None,
        })
    }

    pub(super) fn differs_only_in_description(self, old: &[u8], new: &[u8]) -> bool {
        self.substance(old).is_some_and(|old| Some(old) == self.substance(new))
    }

    /// All but the description; `None` if it does not parse.
    fn substance(self, bytes: &[u8]) -> Option<Value> {
        let text =
            str::from_utf8(bytes).ok().filter(|it| !it.is_empty())?.trim_start_matches('\u{feff}');
        let (mut value, tables): (Value, _) = match self {
            Self::Toml(tables) => {
                (serde_json::to_value(text.parse::<toml::Table>().ok()?).ok()?, tables)
            }
            Self::Json(tables) => (serde_json::from_str(text).ok()?, tables),
            Self::Pom => return pom(text),
        };
        for table in tables.iter().copied() {
            let table = value.pointer_mut(table).and_then(Value::as_object_mut);
            table
                .into_iter()
                .for_each(|it| it.retain(|key, _| !DESCRIPTIVE.contains(&key.as_str())));
        }
        // A lockfile repeats the versions of the project's own packages.
        let locked = value.get_mut("package").and_then(Value::as_array_mut).into_iter().flatten();
        for package in locked.filter_map(Value::as_object_mut) {
            if package
                .get("source")
                .is_none_or(|it| it.get("editable").or(it.get("virtual")).is_some())
            {
                package.remove("version");
            }
        }
        Some(value)
    }
}

fn pom(text: &str) -> Option<Value> {
    let document = roxmltree::Document::parse(text).ok()?;
    let parts = document.root_element().children().filter(roxmltree::Node::is_element);
    let parts = parts.filter(|part| !DESCRIPTIVE.contains(&part.tag_name().name()));
    parts
        .map(|part| text.get(part.range()).map(|it| it.split_whitespace().collect::<Vec<_>>()))
        .collect()
}
