//! `lonca init`.

use crate::shell::{Shell, has_program};

#[test]
fn a_bare_init_does_all_the_set_up_and_leaves_the_working_tree() {
    let mut shell = Shell::in_checkout();
    shell.run(
        "
        git branch -m trunk; echo draft >>README
        lonca status
        cd src
        lonca init
        git status --short --ignored
        lonca init
        lonca status
        git -C ~/.lonca/repos/shop.git for-each-ref --format='%(refname)'
        ssh-keygen -y -f ~/.config/lonca/humans/ayse.key >/dev/null 2>&1 || ! command -v ssh-keygen
        ",
    );
    shell.matches("bare_init");
}

#[test]
fn unusual_checkouts() {
    let mut shell = Shell::in_checkout();
    shell.run(
        "
        cd ..
        lonca init 2>&1 | tail -1
        git init -q 'Yeni Proje'; lonca init --import 'Yeni Proje' --profile solo | head -1
        lonca session start --agent a --workspace a >/dev/null; (cd a; echo 1 >one; lonca propose -i first --auto --wait)
        git clone -q --depth 1 file://$HOME/shop shallow; lonca init --import shallow
        git init -q --object-format=sha256 wide; lonca init --import wide
        git -C shop checkout -q --detach; lonca init --import shop
        lonca init empty | head -1
        lonca init empty
        lonca log
        ",
    );
    shell.matches("unusual_checkouts");
}

#[test]
fn a_command_in_another_checkout_says_which_repository_it_is_about() {
    let shell = Shell::with_agents("solo", &[]);
    let note = "this checkout is not under the gate, so this is about `shop`";
    assert!(shell.quietly("git init -q ~/other; cd ~/other; lonca pending").contains(note));
    assert!(!shell.quietly("lonca pending; cd ~; lonca pending").contains("note"));
}

/// What `init` offers for a checkout with these files.
fn offer(files: &[(&str, &str)], programs: &[&str]) -> String {
    let shell = Shell::in_checkout();
    files.iter().for_each(|(path, text)| shell.write(path, text));
    programs.iter().for_each(|name| shell.install(name, "exit 1"));
    // Only the programs that the test has put there count.
    let path =
        "mkdir -p ~/bin; for it in git lonca; do ln -s $(command -v $it) ~/bin; done; PATH=~/bin";
    let printed = shell.quietly(&format!("git add -A; git commit -qm Files; {path} lonca init"));
    let offer = printed.split_once("a project for ").map_or("none\n", |(_, rest)| rest);
    offer.split("`lonca policy edit`").next().unwrap().to_owned()
}

#[test]
fn init_knows_the_usual_projects() {
    const SCRIPTS: (&str, &str) =
        ("package.json", "\u{feff}{\"scripts\": {\"build\": \"tsc\", \"test\": \"jest\"}}");
    const PYTHON: &str = "[project]\nname = 'shop'\n[dependency-groups]\ntests = ['pytest']\n";
    let versioned = format!("{PYTHON}[tool.setuptools_scm]\n");
    let offers = [
        offer(&[("Cargo.toml", ""), ("go.mod", ""), ("Makefile", "test:")], &[]),
        offer(&[SCRIPTS], &[]),
        offer(&[SCRIPTS, ("yarn.lock", "")], &[]),
        offer(&[SCRIPTS, ("pnpm-lock.yaml", "")], &[]),
        offer(&[("package.json", "{}"), ("bun.lock", ""), ("test/a.test.ts", "")], &[]),
        offer(&[("tests/test_a.py", "")], &[]),
        offer(&[("pyproject.toml", PYTHON), ("uv.lock", "")], &[]),
        offer(&[("pyproject.toml", &versioned), ("uv.lock", "")], &["uv"]),
        offer(&[("pyproject.toml", PYTHON), (".venv/bin/python", "")], &[]),
        offer(&[("pyproject.toml", PYTHON), ("poetry.lock", "")], &["poetry"]),
        offer(&[("setup.py", ""), ("tox.ini", "[testenv]\r\n")], &["tox"]),
        offer(&[("pom.xml", ""), ("mvnw", ""), ("core/pom.xml", "")], &[]),
        offer(&[("settings.gradle.kts", ""), ("gradlew", "")], &[]),
        offer(&[("Gemfile", ""), ("spec/a_spec.rb", "")], &[]),
        offer(&[("My Shop.sln", ""), ("Till/Till.csproj", "")], &[]),
        offer(&[("CMakeLists.txt", "PROJECT(a)\nenable_testing()"), ("Makefile", "test:")], &[]),
        offer(&[("Makefile", ".PHONY: test\r\ntest: all\r\n\t./run\r\n")], &[]),
        offer(&[("justfile", "@test *args:\n  ./run")], &[]),
        offer(&[("Makefile", "test := yes\nall:\n")], &[]),
        offer(
            &[
                ("apps/my web/package.json", SCRIPTS.1),
                ("build/go.mod", ""),
                ("engine/Cargo.toml", ""),
                ("engine/macros/Cargo.toml", ""),
                ("examples/Cargo.toml", ""),
            ],
            &[],
        ),
    ];
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("detected_checks", offers.join("\n"));
    });
}

#[test]
fn each_project_of_a_monorepo_gets_a_check_of_its_name() {
    if !has_program("make") {
        return;
    }
    let shell = Shell::in_checkout();
    shell.write("api/Makefile", "test:\n\ttest -e Makefile\n");
    shell.write("web/app/Makefile", "test:\n\tfalse\n");
    shell.quietly("git add . && git commit -qm Projects && lonca init --checks");
    let (exit, printed) =
        shell.try_run("lonca check 2>&1 | grep -o -e '^[a-z-]* passed' -e '^[a-z-]* failed'");
    assert_eq!((exit, printed.as_str()), (0, "api passed\nweb-app failed\n"));
}
