//! Two changes that each add a dependency, with the real tools. `cli/tests/real lockfiles` runs these.

use crate::projects::with_own_tools;
use crate::shell::Shell;

/// Each pair of additions lands, and leaves a lockfile that `check` accepts and does not rewrite.
/// Returns how many lockfiles were made anew.
fn both_land(start: &str, check: &str, pairs: &[[&str; 2]]) -> usize {
    let shell = with_own_tools(Shell::in_checkout());
    shell.write(".gitignore", "node_modules\ntarget\n.venv\n");
    shell.quietly(&format!(
        "set -e; {start}; git add .; git commit -qm Lock; lonca init --profile solo ${{checks---checks}}"
    ));
    for (round, pair) in pairs.iter().enumerate() {
        let changes = [0, 1].map(|side| {
            let agent = format!("a{round}{side}");
            shell.quietly(&format!("lonca session start --agent {agent} --workspace ../{agent}"));
            shell.propose(
                &agent,
                &format!(
                    "(rm -rf node_modules; {}) >~/said 2>&1 || {{ cat ~/said >&2; false; }}",
                    pair[side]
                ),
            )
        });
        for change in changes {
            let printed = shell.quietly(&format!("lonca approve {change} --wait"));
            if printed.contains("new_package:") {
                shell.quietly(&format!("lonca approve {change} --wait"));
            }
            assert_eq!(shell.fate(&change)["state"], "landed", "{printed}");
        }
        shell.quietly(&format!("lonca pull && {check} && git diff --exit-code"));
    }
    shell.audit();
    let landed = shell.entries("change.integrate");
    landed
        .iter()
        .filter(|it| it["decision"]["outcome"] == "allow" && it["facts"]["remade"].is_array())
        .count()
}

#[test]
#[ignore = "needs the tool and its registry"]
fn cargo() {
    let add = |it| format!("cargo add {it} && cargo fetch");
    let older = add("form_urlencoded@=1.2.0") + " && cargo update percent-encoding --precise 2.3.0";
    let pairs = [[add("itoa@1"), add("either@1")], [older, add("percent-encoding@2")]];
    let pairs = pairs.each_ref().map(|pair| pair.each_ref().map(String::as_str));
    assert_eq!(both_land("cargo init -q --lib; cargo generate-lockfile", "cargo fetch", &pairs), 1);
}

#[test]
#[ignore = "needs the tool and its registry"]
fn npm() {
    let start = r#"echo '{ "name": "shop", "scripts": { "test": "node -v" } }' >package.json; npm i is-odd"#;
    let pairs = [["npm i lodash.get", "npm i dequal"], ["npm i debug@4", "npm i -D humanize-ms@1"]];
    assert_eq!(both_land(start, "npm install", &pairs), 1);
}

#[test]
#[ignore = "needs the tool and its registry"]
fn pnpm() {
    let start = r#"echo '{ "name": "shop", "scripts": { "test": "node -v" } }' >package.json; pnpm add is-odd"#;
    let pairs =
        [["pnpm add lodash.get", "pnpm add dequal"], ["pnpm add debug@4", "pnpm add ms@2.0.0"]];
    assert_eq!(both_land(start, "pnpm install --no-frozen-lockfile", &pairs), 1);
}

#[test]
#[ignore = "needs the tool and its registry"]
fn uv() {
    let start = "uv init -q --bare; echo 'def test_it(): pass' >test_it.py; echo __pycache__ >>.gitignore; uv add -q --dev pytest";
    let pairs = [["uv add six", "uv add idna"], ["uv add mdurl", "uv add itsdangerous"]];
    assert_eq!(both_land(start, "uv lock --check", &pairs), 1);
}

/// A folder stands in for the module proxy, and no check needs it.
#[test]
#[ignore = "needs Go and Python"]
fn go() {
    let add = |it| format!("echo 'package shop; import _ \"m.test/{it}\"' >{it}.go; go mod tidy");
    let start = format!(
        r#"checks=; go env -w GOPROXY=file://$HOME/proxy GOSUMDB=off GOFLAGS=-modcacherw
        for it in a b c; do (
            to=~/proxy/m.test/$it/@v; own=m.test/$it@v1.0.0; mkdir -p $to ~/$own; cd
            echo v1.0.0 >$to/list; echo '{{"Version": "v1.0.0"}}' >$to/v1.0.0.info; echo "package $it" >$own/it.go
            echo "module m.test/$it" | tee $own/go.mod >$to/v1.0.0.mod
            python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [*map(z.write, sys.argv[2:])]; z.close()' $to/v1.0.0.zip $own/*
        ) done; go mod init shop; {}"#,
        add("a")
    );
    assert_eq!(both_land(&start, "go mod tidy", &[[&add("c"), &add("b")]]), 0);
}
