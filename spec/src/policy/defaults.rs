//! The glob lists that hold where `lonca.toml` gives none.

use std::sync::LazyLock;

use crate::values::Globs;

pub static COMPILED: LazyLock<Defaults> = LazyLock::new(|| Defaults {
    critical: compile(&CRITICAL),
    harness_settings: compile(&HARNESS_SETTINGS),
    test_settings: compile(&TEST_SETTINGS),
    shared: compile(&SHARED),
});

pub struct Defaults {
    pub critical: Globs,
    pub harness_settings: Globs,
    pub test_settings: Globs,
    pub shared: Globs,
}

fn compile(globs: &[&str]) -> Globs {
    Globs::try_from(globs.iter().copied().map(String::from).collect::<Vec<_>>()).unwrap_or_default()
}

pub const CRITICAL: [&str; 17] = [
    "**/{build.rs,Cargo.toml,rust-toolchain,rust-toolchain.toml}",
    "**/.cargo/**",
    "**/{package.json,.npmrc,.yarnrc.yml,pnpm-workspace.yaml}",
    "**/{setup.py,setup.cfg,pyproject.toml,requirements*.txt}",
    "**/{go.mod,Gemfile,Rakefile,composer.json,Package.swift}",
    "**/{pom.xml,gradlew,*.gradle,*.gradle.kts,*.csproj}",
    "**/{Makefile,GNUmakefile,CMakeLists.txt,justfile,Justfile,Dockerfile}",
    "{.github,.circleci,.ci,.buildkite,.husky,.githooks}/**",
    "{.gitlab-ci.yml,.travis.yml,Jenkinsfile,azure-pipelines.yml}",
    "**/{.pre-commit-config.yaml,.gitmodules,.gitattributes,.envrc}",
    "**/{*.lock,*.lockb,package-lock.json,pnpm-lock.yaml,go.sum,Package.resolved}",
    "**/{conftest.py,pytest.ini,tox.ini,noxfile.py,nextest.toml}",
    "**/{jest,vitest,vite,playwright,cypress}.config.*",
    "**/{.mocharc.*,.rspec,phpunit.xml,phpunit.xml.dist}",
    "**/{AGENTS.md,AGENTS.override.md,CLAUDE.md,CLAUDE.local.md,GEMINI.md}",
    "**/{.claude,.codex,.gemini,.cursor,.agents,.vscode}/**",
    "**/{.mcp.json,.cursorrules,.windsurfrules}",
];

const HARNESS_SETTINGS: [&str; 3] =
    ["**/.opencode/**", "**/{opencode.json,opencode.jsonc}", ".worktreeinclude"];

const TEST_SETTINGS: [&str; 8] = [
    "**/{pytest.toml,.pytest.toml,.pytest.ini,.coveragerc,tox.toml,uv.toml}",
    "**/{sitecustomize.py,usercustomize.py}",
    "**/{jest,vitest}.{setup,workspace,projects}.*",
    "**/{ava,babel,karma,node}.{config,conf}.*",
    "**/{.babelrc*,.swcrc,.nycrc*,.c8rc*,.taprc,mocha.opts,bunfig.toml,deno.json,deno.jsonc}",
    "**/{.yarnrc,.pnpmfile.cjs,tsconfig.json}",
    "**/{go.work,.justfile,mvnw,gradle.properties,junit-platform.properties,testng.xml}",
    "**/{.mvn,gradle/wrapper}/**",
];

const SHARED: [&str; 6] = [
    "**/{changelog,change[-_]log,changes,history,news,releases,releasenotes,release[-_]notes,authors,contributors,maintainers,credits,thanks}",
    "**/{changelog,change[-_]log,changes,history,news,releases,releasenotes,release[-_]notes,relnotes,whatsnew,whats[-_]new}.{md,markdown,mdx,rst,txt,adoc,asciidoc,rdoc,org}",
    "**/{authors,contributors,maintainers,credits,thanks}.{md,markdown,rst,txt,adoc}",
    "**/{changelog,changes,releasenotes,release[-_]notes}[-_.]*.{md,rst,txt,adoc}",
    "**/{changelog,changelogs,changes,releases,releasenotes,release[-_]notes,whatsnew}/*.{md,rst,txt,adoc}",
    "**/{*.lock,package-lock.json,npm-shrinkwrap.json,pnpm-lock.yaml,go.sum,go.work.sum,Package.resolved}",
];
