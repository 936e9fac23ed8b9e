//! Python projects, under whichever tool the project and the machine have.

use super::kinds::{Place, Project};
use crate::base::program::find_program;
use crate::base::text::{quoted, words};

const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const TEST_REQUIREMENTS: [&str; 6] = [
    "requirements-test.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "requirements-dev.txt",
    "requirements/dev.txt",
];
/// It finds the scripts that packages install, as a developer's shell does.
const PYTEST_IN_VENV: &str = ". .venv/bin/activate && python -m pytest";

struct Manifest(toml::Value);

pub(super) fn detect(place: &Place) -> Option<Project> {
    let manifest =
        Manifest(place.read("pyproject.toml").parse::<toml::Table>().unwrap_or_default().into());
    let is_package = manifest.get("project").is_some() || place.has("setup.py");
    let files = ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt"];
    let names_pytest =
        files.iter().chain(&TEST_REQUIREMENTS).any(|it| place.read(it).contains("pytest"));
    let is_test = |name: &String| name.starts_with("test_") && name.ends_with(".py");
    let test_file = ["", "tests", "test"]
        .into_iter()
        .find_map(|folder| Some((folder, place.names_in(folder).into_iter().find(is_test)?)));
    let has_tox = place.read("tox.ini").contains("[testenv") || manifest.get("tool.tox").is_some();
    let has_manifest = is_package || files.iter().any(|it| place.has(it));
    if !(names_pytest || test_file.is_some() || has_tox || place.has("pytest.ini"))
        || !(place.is_root || has_manifest)
    {
        return None;
    }
    let with = |name, prepare: String, test: &str, caches: &[&'static str]| Project {
        name,
        prepare: Some(prepare),
        installs: name != "tox",
        test: Some(test.to_owned()),
        hosts: vec!["pypi.org", "files.pythonhosted.org"],
        caches: caches.into(),
        ..Project::default()
    };
    let has_program = |name| find_program(name).is_ok();
    // Its build writes a version into an ignored file, which a fresh tree lacks.
    let writes_version = ["tool.setuptools_scm", "tool.hatch.build.hooks"]
        .iter()
        .any(|it| manifest.get(it).is_some());
    let own_python = [".venv/bin/python", "venv/bin/python"].into_iter().find(|it| place.has(it));
    let lent_python = own_python.filter(|_| place.is_root && !writes_version);
    Some(if place.has("uv.lock") && has_program("uv") {
        let mut sync = "uv sync --frozen".to_owned();
        sync.extend(manifest.test_list("dependency-groups").map(|it| format!(" --group {it}")));
        sync.extend(
            manifest.test_list("project.optional-dependencies").map(|it| format!(" --extra {it}")),
        );
        let name =
            manifest.get("project.name").and_then(toml::Value::as_str).filter(|_| writes_version);
        sync.extend(name.map(|name| format!(" --reinstall-package {}", quoted(name))));
        with("uv", sync, "uv run --no-sync pytest", &[".venv", "~/.cache/uv"])
    } else if (place.has("poetry.lock") || manifest.get("tool.poetry").is_some())
        && has_program("poetry")
    {
        let install =
            "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_IN_PROJECT=true poetry install";
        with("Poetry", install.to_owned(), PYTEST_IN_VENV, &[".venv", "~/.cache/pypoetry"])
    } else if let Some(python) = lent_python {
        // The checkout's environment is lent to the sandbox, with all that is installed in it.
        Project { name: "pytest", test: Some(format!("{python} -m pytest")), ..Project::default() }
    } else if has_tox && has_program("tox") {
        with(
            "tox",
            "tox -e py --notest".to_owned(),
            "tox -e py --skip-pkg-install",
            &[".tox", "~/.cache/pip"],
        )
    } else if has_manifest {
        with(
            "pytest",
            pip_install(place, &manifest, is_package),
            PYTEST_IN_VENV,
            &[".venv", "~/.cache/pip"],
        )
    } else {
        let sources = if place.has("src") { "PYTHONPATH=src " } else { "" };
        let uses_unittest = |(folder, name): &(&str, String)| {
            place.read(&format!("./{folder}/{name}")).contains("unittest")
        };
        let (name, options) =
            match test_file.filter(|it| uses_unittest(it) && !has_program("pytest")) {
                Some((folder, _))
                    if folder.is_empty() || place.has(&format!("{folder}/__init__.py")) =>
                {
                    ("unittest", String::new())
                }
                Some((folder, _)) => ("unittest", format!(" discover -s {folder}")),
                None => ("pytest", String::new()),
            };
        let test = Some(format!("{sources}python3 -m {name}{options}"));
        Project { name, test, ..Project::default() }
    })
}

/// Makes an environment with the project, pytest, and what the project lists for its tests.
fn pip_install(place: &Place, manifest: &Manifest, is_package: bool) -> String {
    let (mut wanted, pip) = (Vec::new(), ".venv/bin/python -m pip install --quiet");
    let extra = manifest.test_list("project.optional-dependencies");
    if is_package || manifest.get("tool.poetry").is_some() {
        wanted.extend(["-e".to_owned(), extra.map_or(".".to_owned(), |it| format!(".[{it}]"))]);
    }
    let group = manifest.test_list("dependency-groups").filter(|_| extra.is_none());
    wanted.extend(group.into_iter().flat_map(|it| ["--group", it].map(str::to_owned)));
    let for_tests = TEST_REQUIREMENTS.into_iter().find(|it| place.has(it));
    let files = Some("requirements.txt").filter(|it| place.has(it)).into_iter().chain(for_tests);
    wanted.extend(files.flat_map(|it| ["-r", it].map(str::to_owned)));
    // Groups need a pip that is newer than most Pythons bring.
    let upgrade = group.map(|_| format!(" && {pip} 'pip>=25.1'")).unwrap_or_default();
    format!(
        "(test -d .venv/bin || python3 -m venv .venv) && echo '*' >.venv/.gitignore{upgrade} && {pip} {}",
        words(wanted.into_iter().chain(["pytest".to_owned()]))
    )
}

impl Manifest {
    fn get(&self, path: &str) -> Option<&toml::Value> {
        path.split('.').try_fold(&self.0, |table, key| table.get(key))
    }

    /// The name of the list in the table at `path` that is for tests.
    fn test_list(&self, path: &str) -> Option<&'static str> {
        TEST_GROUPS.into_iter().find(|name| self.get(&format!("{path}.{name}")).is_some())
    }
}
