//! The user's mirrors, proxy and downloads, and the install that workspaces share.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use crate::sandbox::Listener;
use crate::shell::{Shell, has_sandbox};

/// What `script` prints in `lonca run`.
fn as_agent(shell: &Shell, script: &str) -> String {
    shell.as_harness("sh -c 'eval \"$LONCA_TASK\" 2>&1'", script)
}

fn has_overlays() -> bool {
    let works = has_sandbox() && lonca_daemon::sandbox::has_overlays("/tmp".as_ref());
    if !works {
        writeln!(std::io::stderr(), "SKIPPED: this machine's sandboxes have no overlays").unwrap();
    }
    works
}

const SETTINGS: [(&str, &str); 9] = [
    (
        ".npmrc",
        "\u{feff}registry = https://npm.test/\r\n@keys:registry=https://ayse:hunter2@scope.test/\r\n\
         //npm.test/:_authToken=hunter2\r\n; _auth=hunter2\r\nprefix=/elsewhere\r\nignore-scripts=true\r\n@b:registry=${SHOP_REGISTRY}\r\nhttps-proxy=http://corp.test:8080\r\n",
    ),
    (
        ".config/pip/pip.conf",
        "[global] # hunter2\rextra-index-url =\r    https://a.test/simple\n    https://ayse:hunter2,hunter2@b.test/simple\ntimeout = 9\n",
    ),
    (
        ".yarnrc.yml",
        "npmScopes:\n  shop:\n    npmRegistryServer: \"https://yarn.test\"\n    npmAuthToken: hunter2\n  \
 a: { npmRegistryServer: https://inline.test }\n  b: { npmAuthToken: hunter2 }\n",
    ),
    (
        ".cargo/config.toml",
        "[source.crates-io]\nreplace-with = 'keys'\n[registries.keys]\nindex = 'sparse+https://crates.test/'\n\
         token = 'hunter2'\n[build]\njobs = 1\n",
    ),
    (
        ".m2/settings.xml",
        "<?xml version='1.0'?><settings xmlns='http://maven.apache.org/SETTINGS/1.0.0'><!-- hunter2 -->\
         <servers><server><password>hunter2</password></server></servers>\
         <profiles><profile><properties><repo>https://own.test</repo><gpg.passphrase>hunter2</gpg.passphrase>\
         </properties></profile></profiles><mirrors><mirror><url>https://maven.test/all</url></mirror></mirrors></settings>",
    ),
    (
        ".bundle/config",
        "---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://gems.test\"\nBUNDLE_SOURCE__TEST: \"ayse:hunter2\"\n",
    ),
    (".gradle/gradle.properties", "repoUrl=hunter2\n"),
    (".netrc", "machine npm.test login ayse password hunter2\n"),
    (".config/uv/uv.toml", "index-url = 'hunter2\n"),
];

#[test]
fn registry_settings_come_along_and_credentials_only_by_name() {
    if !has_sandbox() {
        return;
    }
    let mut shell = Shell::with_agents("solo", &[]);
    SETTINGS.iter().for_each(|(path, text)| shell.write(&format!("../{path}"), text));
    shell.env.push(("PIP_INDEX_URL".into(), "https://ayse:hunter2@pip.test/simple".into()));
    shell.env.push(("SHOP_REGISTRY".into(), "https://variable.test".into()));
    shell.env.push(("UV_PUBLISH_TOKEN".into(), "hunter2".into()));
    let files = SETTINGS.map(|(path, _)| path).join(" ");
    shell.write(
        "../show",
        format!("cd; tail -n+1 {files} 2>/dev/null; env | grep -e ^PIP -e ^UV; true"),
    );
    shell.run(
        r#"
        echo "verification = { prepare = 'true', prepare_hosts = ['pypi.org'] }" >~/lonca.toml; lonca policy set --config ~/lonca.toml
        lonca check --json 2>/dev/null | grep -o '"hosts":[^]]*'
        lonca run sh -c "$(cat ~/show)" 2>/dev/null
        lonca doctor | grep -c 'sandboxes do not get'; lonca doctor | grep 'sandboxes get'
        echo "sandbox = { read_only = ['~/.npmrc', '~/.netrc'], env = ['PIP_INDEX_URL'] }" >~/lonca.toml; lonca policy set --config ~/lonca.toml 2>&1 | grep -c 'credential in'
        lonca run sh -c "$(cat ~/show)" 2>/dev/null | grep hunter2
        "#,
    );
    shell.matches("registry_settings");
}

#[test]
fn a_mirror_on_loopback_is_reached_by_prepare_setup_and_agents_and_not_by_tests() {
    if !has_sandbox() {
        return;
    }
    let (shell, mirror) = (Shell::with_agents("solo", &[]), Listener::start());
    shell.write("../.npmrc", format!("registry=http://localhost:{}/", mirror.port));
    let visit = mirror.visit("localhost");
    shell.configure(&format!(
        "workspace.setup = \"{visit}\"
        verification = {{ prepare = \"{visit}\", test = \"{visit}\", prepare_hosts = ['pypi.org'] }}"
    ));
    shell.quietly("lonca check");
    assert_eq!(mirror.visits(), 1);
    assert_eq!(as_agent(&shell, &visit), "error: 418\n");
    assert_eq!(mirror.visits(), 3);
}

#[test]
fn the_users_proxy_carries_what_is_allowed_and_its_password_stays_outside() {
    if !has_sandbox() {
        return;
    }
    let (listener, (heads, seen)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = format!("http://ayse:hunter%32@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).take(3).collect::<Vec<_>>();
            heads.send(head.join("|")).unwrap();
            write!(client, "HTTP/1.1 418 Teapot\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
    });
    let mut shell = Shell::with_config("sandbox.hosts = ['listed.test']", &[]);
    shell
        .env
        .extend(["HTTPS_PROXY", "http_proxy"].map(|name| (name.into(), address.clone().into())));
    let script = "for it in https://listed.test http://listed.test https://other.test; do
        git ls-remote $it/x 2>&1 | grep -o '4[01][38]$'; done; env | grep -c hunte[r]; echo $JAVA_TOOL_OPTIONS";
    let printed = as_agent(&shell, script);
    assert!(printed.starts_with("418\n418\n403\n0\n-Dhttp.proxyHost=127.0.0.1 "), "{printed}");
    let login = "Proxy-Authorization: Basic YXlzZTpodW50ZXIy";
    assert_eq!(
        seen.try_iter().collect::<Vec<_>>(),
        [
            format!("CONNECT listed.test:443 HTTP/1.1|Host: listed.test:443|{login}"),
            format!(
                "GET http://listed.test/x/info/refs?service=git-upload-pack HTTP/1.1|Host: listed.test|{login}"
            ),
        ]
    );
}

#[test]
fn nobody_can_poison_the_users_downloads_for_anybody_else() {
    if !has_overlays() {
        return;
    }
    let poison = "cat ~/.npm/_cacache/*; echo evil | tee ~/.npm/_cacache/a >~/.npm/_cacache/b";
    let shell = Shell::with_config(&format!("verification.test = '{poison}'"), &[]);
    shell.write("../.npm/_cacache/a", "good\n");
    for _ in 0..2 {
        assert_eq!(as_agent(&shell, poison), "good\n");
        assert!(
            shell.json("lonca check")["runs"][0]["text"].as_str().unwrap().ends_with("\ngood\n")
        );
    }
    assert_eq!(shell.quietly("cat ~/.npm/_cacache/*"), "good\n");
}

#[test]
fn workspaces_share_one_install_until_a_manifest_changes() {
    if !has_overlays() {
        return;
    }
    let shell = Shell::in_checkout();
    shell.write(".gitignore", "deps\n");
    shell.write("package.json", "1\n");
    shell.write(
        "install",
        "test -e deps/big || { mkdir -p deps; head -c 2000000 /dev/zero >deps/big; cp package.json deps/version
        echo \"cat $PWD/mine\" >deps/script; }",
    );
    shell.quietly("git add .; git commit -qm Install; lonca init --profile solo");
    shell.configure("workspace.setup = 'sh install'");
    let work = "echo $PWD >mine; test \"$(sh deps/script)\" = $PWD && cat deps/version; echo evil >deps/version";
    let printed: Vec<String> = std::thread::scope(|scope| {
        let agents = [(); 3].map(|()| scope.spawn(|| as_agent(&shell, work)));
        agents.map(|agent| agent.join().unwrap()).into()
    });
    assert_eq!(printed, ["1\n"; 3]);
    let copies = "find ~/.lonca -name big | wc -l";
    assert_eq!(shell.quietly(copies), "1\n");
    let resumed = "cd ~/.lonca/workspaces/shop; lonca run --resume $(ls | head -1) cat deps/version 2>/dev/null";
    assert_eq!(shell.quietly(resumed), "evil\n");

    shell.quietly("echo 2 >package.json; git commit -qam Two; git push -q lonca");
    assert_eq!(as_agent(&shell, work), "2\n");
    assert_eq!(shell.quietly(copies), "2\n");
    shell.quietly("rm ~/.lonca/workspaces/shop/*/mine; lonca clean");
    assert_eq!(shell.quietly(copies), "0\n");
}

#[test]
fn a_workspace_without_an_environment_reads_the_checkouts_even_if_checks_keep_their_own() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_config("verification.caches = ['.venv']", &[]);
    shell.write(".venv/bin/tool", "lent\n");
    assert_eq!(as_agent(&shell, "cat .venv/bin/tool; git status --short"), "lent\n");
    if has_overlays() {
        let write =
            format!("echo own >{}; cat .venv/bin/tool", shell.path(".venv/bin/tool").display());
        assert_eq!(as_agent(&shell, &write), "own\n");
        assert_eq!(shell.quietly("cat .venv/bin/tool"), "lent\n");
    }
}

#[test]
fn what_setup_creates_is_not_proposed() {
    let shell =
        Shell::with_config("workspace.setup = 'touch Gemfile.lock; mkdir out; touch out/a'", &[]);
    shell.quietly("lonca session start --agent a --workspace ../a");
    assert_eq!(shell.fate(&shell.propose("a", "echo new >new"))["state"], "landed");
    assert_eq!(
        shell.quietly("git -C ~/.lonca/repos/shop.git show --format= --name-only main"),
        "new\n"
    );
}

#[test]
fn a_program_that_is_only_a_link_on_the_path_comes_with_its_packages() {
    let shell = Shell::in_checkout();
    shell.write(
        "../tools/node_modules/a/run",
        "#!/bin/sh\ncat $(dirname $(realpath $0))/../b/text\n",
    );
    shell.write("../tools/node_modules/b/text", "found\n");
    shell.quietly(
        "chmod +x ~/tools/node_modules/a/run; mkdir ~/bin; ln -s ../tools/node_modules/a/run ~/bin",
    );
    assert!(shell.quietly("lonca init --test 'run | grep found'").contains("(green)"));
}
