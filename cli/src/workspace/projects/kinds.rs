//! The kinds of project that `lonca init` knows, and how each is installed, built and tested.

use std::fs;
use std::path::{Path, PathBuf};

use super::{node, python};
use crate::base::text::quoted;

const MAVEN_CENTRAL: [&str; 2] = ["repo.maven.apache.org", "repo1.maven.org"];

pub(super) struct Kind {
    pub(super) detect: fn(&Place) -> Option<Project>,
    /// Whether it counts only where no other kind has been found.
    pub(super) is_last_resort: bool,
}

pub(super) const KINDS: [Kind; 11] = [
    Kind { detect: cargo, is_last_resort: false },
    Kind { detect: node::detect, is_last_resort: false },
    Kind { detect: python::detect, is_last_resort: false },
    Kind { detect: go, is_last_resort: false },
    Kind { detect: maven, is_last_resort: false },
    Kind { detect: gradle, is_last_resort: false },
    Kind { detect: bundler, is_last_resort: false },
    Kind { detect: dotnet, is_last_resort: false },
    Kind { detect: cmake, is_last_resort: true },
    Kind { detect: make, is_last_resort: true },
    Kind { detect: just, is_last_resort: true },
];

/// One project's commands, for its own folder.
#[derive(Default)]
pub(super) struct Project {
    pub(super) name: &'static str,
    pub(super) prepare: Option<String>,
    /// Whether `prepare` installs what an agent needs too.
    pub(super) installs: bool,
    pub(super) build: Option<String>,
    pub(super) test: Option<String>,
    pub(super) hosts: Vec<&'static str>,
    pub(super) caches: Vec<&'static str>,
    pub(super) seed: Option<&'static str>,
}

/// A folder of the checkout.
pub(super) struct Place {
    folder: PathBuf,
    pub(super) is_root: bool,
}

impl Place {
    pub(super) fn new(root: &Path, folder: &Path) -> Self {
        Self { folder: root.join(folder), is_root: folder.as_os_str().is_empty() }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// A file's text; empty if it is not there.
    pub(super) fn read(&self, name: &str) -> String {
        encoding_rs::UTF_8
            .decode(&fs::read(self.folder.join(name)).unwrap_or_default())
            .0
            .into_owned()
    }

    /// The names in one of its folders, in order.
    pub(super) fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = self.folder.join(folder).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// Whether one of `files` has a rule or a recipe that is called `test`.
    fn has_test_target(&self, files: &[&str]) -> bool {
        let is_target = |line: &str| {
            line.split_once(':').is_some_and(|(names, rest)| {
                let mut names = names.trim_start_matches('@').split(' ');
                !line.starts_with([' ', '\t', '#'])
                    && !rest.starts_with('=')
                    && names.next() == Some("test")
            })
        };
        files.iter().any(|file| self.read(file).lines().any(is_target))
    }
}

fn cargo(place: &Place) -> Option<Project> {
    place.has("Cargo.toml").then(|| Project {
        name: "Cargo",
        prepare: Some("cargo fetch".into()),
        test: Some("cargo test --workspace --offline".into()),
        hosts: vec!["index.crates.io", "static.crates.io"],
        caches: vec!["target", "~/.cargo/registry", "~/.cargo/git"],
        seed: Some("target"),
        ..Project::default()
    })
}

fn go(place: &Place) -> Option<Project> {
    place.has("go.mod").then(|| Project {
        name: "Go",
        prepare: Some("go mod download".into()),
        build: Some("go build ./...".into()),
        test: Some("go test ./...".into()),
        hosts: vec!["proxy.golang.org", "sum.golang.org", "storage.googleapis.com"],
        caches: vec!["~/go/pkg/mod", "~/.cache/go-build"],
        ..Project::default()
    })
}

fn maven(place: &Place) -> Option<Project> {
    let maven = if place.has("mvnw") { "./mvnw" } else { "mvn" };
    // `dependency:go-offline` misses what Surefire fetches as it starts, so it is started on no test.
    let no_test =
        "'-Dtest=*#noSuchTest' -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false";
    place.has("pom.xml").then(|| Project {
        name: "Maven",
        prepare: Some(format!("{maven} --batch-mode --quiet test {no_test}")),
        test: Some(format!("{maven} --batch-mode --offline test")),
        hosts: MAVEN_CENTRAL.into(),
        caches: vec!["~/.m2/repository", "~/.m2/wrapper"],
        ..Project::default()
    })
}

fn gradle(place: &Place) -> Option<Project> {
    let files = ["settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"];
    let gradle = if place.has("gradlew") { "./gradlew --no-daemon" } else { "gradle --no-daemon" };
    let own_hosts = ["*.gradle.org", "github.com", "release-assets.githubusercontent.com"];
    (files.iter().any(|it| place.has(it)) && !place.has("pom.xml")).then(|| Project {
        name: "Gradle",
        // Only a dry run fetches what tests need at run time, and Gradle has that since 8.3.
        prepare: Some(format!("({gradle} test --test-dry-run || {gradle} testClasses)")),
        test: Some(format!("{gradle} --offline --no-build-cache cleanTest test")),
        hosts: [&MAVEN_CENTRAL[..], &own_hosts].concat(),
        caches: vec!["~/.gradle/caches", "~/.gradle/wrapper"],
        ..Project::default()
    })
}

fn bundler(place: &Place) -> Option<Project> {
    let test = match [place.has("spec"), place.has("test") && place.has("Rakefile")] {
        [true, _] => "bundle exec rspec",
        [_, true] => "bundle exec rake test",
        _ => return None,
    };
    place.has("Gemfile").then(|| Project {
        name: "Bundler",
        prepare: Some("(bundle check || bundle install)".into()),
        installs: true,
        test: Some(test.into()),
        hosts: vec!["rubygems.org", "index.rubygems.org"],
        caches: vec!["~/.gem"],
        ..Project::default()
    })
}

fn dotnet(place: &Place) -> Option<Project> {
    let names = place.names_in("");
    let ending = |end: &&str| names.iter().find(|name| name.ends_with(end));
    let file = quoted([".sln", ".slnx", ".csproj", ".fsproj"].iter().find_map(ending)?);
    Some(Project {
        name: ".NET",
        prepare: Some(format!("dotnet restore {file}")),
        build: Some(format!("dotnet build {file} --no-restore")),
        test: Some(format!("dotnet test {file} --no-build")),
        hosts: vec!["api.nuget.org", "globalcdn.nuget.org"],
        caches: vec!["~/.nuget/packages"],
        ..Project::default()
    })
}

fn cmake(place: &Place) -> Option<Project> {
    let text = place.read("CMakeLists.txt").to_lowercase();
    let has_tests = ["enable_testing", "ctest", "add_test", "add_subdirectory(test"];
    let has_tests = has_tests.iter().any(|it| text.contains(it));
    (text.contains("project") && (has_tests || make(place).is_none())).then(|| Project {
        name: "CMake",
        // Configuring may download, so it goes where hosts can be allowed.
        prepare: Some("cmake -B build".into()),
        build: Some("cmake --build build --parallel \"$(getconf _NPROCESSORS_ONLN)\"".into()),
        test: has_tests.then(|| "ctest --test-dir build --output-on-failure".into()),
        caches: vec!["build"],
        ..Project::default()
    })
}

fn make(place: &Place) -> Option<Project> {
    let has_test = place.has_test_target(&["GNUmakefile", "makefile", "Makefile"]);
    has_test.then(|| Project { name: "make", test: Some("make test".into()), ..Project::default() })
}

fn just(place: &Place) -> Option<Project> {
    let has_test = place.has_test_target(&["justfile", "Justfile", ".justfile"]);
    has_test.then(|| Project { name: "just", test: Some("just test".into()), ..Project::default() })
}
