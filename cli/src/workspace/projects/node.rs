//! Projects with a `package.json`.

use super::kinds::{Place, Project};

pub(super) fn detect(place: &Place) -> Option<Project> {
    let manifest: serde_json::Value = serde_json::from_str(&place.read("package.json")).ok()?;
    let script = |name: &str| manifest.get("scripts")?.get(name)?.as_str();
    // `npm init` writes a test script that does nothing but fail.
    let has_tests = script("test").is_some_and(|script| !script.contains("no test specified"));
    let is_pnpm_workspace = place.has("pnpm-workspace.yaml");
    let (tool, install, cache) = if place.has("pnpm-lock.yaml") || is_pnpm_workspace {
        ("pnpm", "pnpm install --frozen-lockfile --prefer-offline", "~/.local/share/pnpm")
    } else if place.has("bun.lock") || place.has("bun.lockb") {
        ("bun", "bun install --frozen-lockfile", "~/.bun/install/cache")
    } else if place.has("yarn.lock") && place.has(".yarnrc.yml") {
        ("yarn", "yarn install --immutable", "~/.yarn/berry/cache")
    } else if place.has("yarn.lock") {
        ("yarn", "yarn install --frozen-lockfile --prefer-offline", "~/.cache/yarn")
    } else {
        // Without the flag it would write a lockfile, which the next change would then propose.
        ("npm", "npm install --prefer-offline --no-audit --no-fund --no-save", "~/.npm/_cacache")
    };
    let test = match tool {
        _ if has_tests => Some(format!("{tool} run test")),
        "pnpm" if is_pnpm_workspace => Some("pnpm --recursive --if-present run test".to_owned()),
        "npm" if manifest.get("workspaces").is_some() => {
            Some("npm run test --workspaces --if-present".to_owned())
        }
        "bun" if place.has("test") || place.has("tests") => Some("bun test".to_owned()),
        _ => None,
    };
    let build = script("build").map(|_| format!("{tool} run build"));
    (test.is_some() || build.is_some()).then(|| Project {
        name: tool,
        prepare: Some(install.to_owned()),
        installs: true,
        build,
        test,
        hosts: vec!["registry.npmjs.org", "registry.yarnpkg.com"],
        caches: vec!["**/node_modules", cache],
        seed: None,
    })
}
