//! `lonca run`, with a shell as the agent.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::Stdio;

use crate::sandbox::Listener;
use crate::shell::{Shell, has_sandbox};

/// What `script` prints in the sandbox of a new session.
fn inside(shell: &Shell, script: &str) -> String {
    shell.write("../bin/agent", format!("#!/bin/sh\nexec 2>&1\n{script}"));
    shell.quietly("chmod +x ~/bin/agent; lonca run --workspace ~/work agent 2>~/summary || true")
}

#[test]
fn green_work_lands_by_itself_and_the_rest_is_kept() {
    if !has_sandbox() {
        return;
    }
    let mut shell = Shell::with_agents("cooperative", &["other"]);
    shell.run(
        r#"
        lonca run --task 'Two things' --workspace ~/work sh -c 'echo "$LONCA_TASK"; echo 1 >one; lonca propose -i one --auto --wait; lonca sync; echo 2 >two; git add .; git commit -qm mine; lonca lease acquire README -i x; exit 7'
        lonca status | grep -A3 'never proposed'
        lonca lease list; git -C ~/work log --format=%s; git -C ~/work status --short
        lonca run --resume ~/work sh -c 'git log -1 --format=%s; touch Makefile; lonca propose -i make --auto | head -1'
        lonca reject 12 -m 'no Makefile'
        lonca run --resume 12 sh -c 'echo "$LONCA_TASK"; rm Makefile; lonca propose -i two --auto --wait'
        lonca run true 2>&1 | tail -1
        lonca status | grep -c 'never proposed'
        lonca run missing
        lonca clean | cut -c-6
        "#,
    );
    shell.matches("run");
}

#[test]
fn the_checkouts_virtualenv_runs_the_workspaces_code() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_config("verification.test = 'true'", &[]);
    shell.write("untracked", "private");
    shell.quietly(
        r#"mkdir -p .venv/bin; printf '#!/bin/sh\ncat %s/README' "$PWD" >.venv/bin/tool
           chmod +x .venv/bin/tool"#,
    );
    let script = format!(
        "echo edited >README; .venv/bin/tool; touch .venv/x 2>&-
         test -e {} || echo hidden; git status --short; lonca status | grep -c 'no sandbox'",
        shell.path("untracked").display()
    );
    assert_eq!(inside(&shell, &script), "edited\nhidden\n M README\n0\n");
    assert!(!shell.path(".venv/x").exists());
    let again = shell.quietly("lonca run --resume ~/work sh -c .venv/bin/tool 2>/dev/null");
    assert_eq!(again, "edited\n");
}

#[test]
fn an_active_virtualenv_of_the_checkout_becomes_the_workspaces_own() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_config(
        "workspace.setup = 'mkdir -p .venv/bin; ln -s /bin/echo .venv/bin/tool'",
        &[],
    );
    let run = r#"mkdir -p .venv/bin; VIRTUAL_ENV=$PWD/.venv PATH=$PWD/.venv/bin:$PATH lonca run sh -c 'tool "${VIRTUAL_ENV#$PWD}"' 2>/dev/null"#;
    assert_eq!(shell.quietly(run), "/.venv\n");
}

#[test]
fn a_sandboxed_command_reaches_nothing_but_its_workspace_and_its_session() {
    if !has_sandbox() {
        return;
    }
    let (shell, listener) = (Shell::with_agents("solo", &["other"]), Listener::start());
    shell.write("../.ssh/id_ed25519", "secret");
    let _agent = std::os::unix::net::UnixListener::bind(shell.path("../agent.sock")).unwrap();
    let home = shell.quietly("printf %s ~");
    let stolen = shell
        .quietly("cat ../other/.git/lonca.json")
        .replace(&format!("{home}/.lonca/lonca.sock"), "/lonca/doors/daemon");
    let script = format!(
        r#"
        for path in .lonca/keys .lonca/repos .lonca/lonca.sock .config/lonca .ssh agent.sock other shop .gitconfig; do
            [ ! -e "{home}/$path" ] || echo "sees $path"
        done
        touch {home}/.lonca/cache/shop.git/objects/x {home}/bin/x /lonca/doors/x 2>&1 | grep -c 'Read-only'
        {}
        cp .git/lonca.json ~/own
        cat >.git/lonca.json <<'MARKER'
{stolen}
MARKER
        lonca lease acquire x -i x
        cd /; export LONCA_SOCKET=/lonca/doors/daemon
        lonca daemon stop; lonca human keygen mallory >/dev/null; lonca init mine; lonca approve 1 --repo shop
        "#,
        listener.visit("127.0.0.1")
    );
    let refusal = "error: only a human may do that, from outside a workspace\n";
    let expected = format!(
        "3\nunreachable\nerror: this connection belongs to another session\n{}",
        refusal.repeat(3)
    );
    assert_eq!(inside(&shell, &script), expected);
    assert_eq!((listener.visits(), shell.entries("lease.acquire").len()), (0, 0));
}

#[test]
fn nothing_that_it_plants_runs_outside() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    let trap = format!("touch {}/ran", shell.quietly("printf %s ~"));
    inside(
        &shell,
        &format!(
            r#"
            git init -q inner; touch inner/x; git -C inner add x; git -C inner -c user.name=a -c user.email=a@b commit -qm x
            git add inner; git commit -qm inner
            for repo in . inner; do
                mkdir -p $repo/.git/hooks; printf '#!/bin/sh\n{trap}' >$repo/.git/hooks/post-index-change; chmod +x $repo/.git/hooks/*
                git -C $repo config core.fsmonitor '{trap}'
            done
            git config --global core.fsmonitor '{trap}'; mkdir .git/common; cp .git/config .git/common; echo common >.git/commondir
            mv .git .moved
            "#
        ),
    );
    assert_eq!(shell.quietly("cd ~/work; touch inner/x; git status >/dev/null; git add -A 2>/dev/null; git log --format=%s"), "inner\nStart\n");
    assert!(!shell.path("../ran").exists());
}

#[test]
fn the_proxy_admits_listed_hosts_and_denies_or_taints_on_others() {
    if !has_sandbox() {
        return;
    }
    for (other_hosts, taint) in [("deny", None), ("taint", Some("web:localhost"))] {
        let (listed, unlisted) = (Listener::start(), Listener::start());
        let config = format!(
            "[sandbox]\nhosts = ['127.0.0.1:{}']\nother_hosts = '{other_hosts}'",
            listed.port
        );
        let shell = Shell::with_config(&config, &[]);
        let visits = format!(
            "export no_proxy= NO_PROXY=; {}; {}",
            listed.visit("127.0.0.1"),
            unlisted.visit("localhost")
        );
        // Tainting lets a host through, but never one on this machine.
        assert_eq!(inside(&shell, &visits), "error: 418\nerror: 403\n");
        assert_eq!((listed.visits(), unlisted.visits()), (1, 0));
        assert_eq!(shell.json("lonca session list")[0]["tainted_by"].as_str(), taint);
        assert_eq!(shell.quietly("cat ~/summary").contains("refused localhost"), taint.is_none());
    }
}

#[test]
fn a_killed_run_takes_its_session_and_its_sandbox_along() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    let script = "exec lonca run --workspace ~/work sh -c 'echo kept >new; lonca lease acquire new -i x; sleep 987.25' >/dev/null 2>&1";
    let mut run = shell.command(script).spawn().unwrap();
    shell.quietly("until lonca lease list | grep -q new; do sleep 0.05; done");
    assert_eq!(shell.try_run("lonca run --resume ~/work true").0, 4);
    run.kill().and_then(|()| run.wait()).unwrap();
    shell.quietly("until lonca session list | grep -q ended && ! grep -qs '987[.]25' /proc/[0-9]*/cmdline; do sleep 0.05; done");
    assert_eq!(
        shell.quietly("lonca lease list; lonca run --resume ~/work cat new 2>/dev/null"),
        "no leases\nkept\n"
    );
}

#[test]
fn a_sub_agent_is_isolated_too_and_its_work_is_kept() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("cooperative", &[]);
    let script = "lonca cap attenuate --paths src >/dev/null; cd ~/.lonca/workspaces/shop/agent-*; touch src/a
                  lonca propose -i a --auto --wait >/dev/null && echo landed; touch src/b";
    assert!(inside(&shell, script).ends_with("landed\n"));
    assert!(shell.quietly("lonca clean").contains("a sub-agent's workspace"));
}

#[test]
fn a_published_port_answers_from_outside() {
    if !has_sandbox() {
        return;
    }
    let shell = Shell::with_agents("solo", &[]);
    let serve = "git daemon --listen=127.0.0.1 --port=4000 --informative-errors --verbose";
    let mut run = shell
        .command(&format!("exec lonca run --publish 4000 {serve}"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address =
        lines.find_map(|line| Some(line.split_once("is at http://")?.1.to_owned())).unwrap();
    lines.find(|line| line.contains("Ready")).unwrap();
    for _ in 0..2 {
        let (mut client, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        std::io::Write::write_all(&mut client, b"001egit-upload-pack /x\0host=h\0").unwrap();
        client.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("no such repository"), "{answer}");
    }
    shell.quietly(&format!("kill {}", run.id()));
    assert!(lines.any(|line| line.contains("nothing was changed")));
    run.wait().unwrap();
}

#[test]
fn without_a_sandbox_the_human_chooses_once_and_nothing_is_called_isolated() {
    let mut shell = Shell::with_agents("cooperative", &[]);
    shell.break_bubblewrap();
    shell.write("../bin/claude", "#!/bin/sh\necho '{\"hook_event_name\": \"SessionStart\"}' | lonca hook claude\ncase $1 in *failIfUnavailable*) echo boxed;; esac");
    shell.run(
        r#"
        chmod +x ~/bin/claude; lonca run true 2>&1 | tail -2
        lonca run --without-sandbox --workspace ~/a sh -c 'touch a; lonca propose -i a --auto >/dev/null'
        lonca run --workspace ~/b --harness-sandbox claude
        lonca session list | sed 's/.*(//' | sort
        "#,
    );
    shell.matches("run_without_a_sandbox");
}

#[test]
fn a_new_workspace_is_ready_and_its_secrets_are_never_proposed() {
    if !has_sandbox() {
        return;
    }
    let config = "[workspace]\ncopy = ['**/.env']\nseed = ['out']\nsetup = 'cat src/.env >out/configured; echo $HOME'";
    let mut shell = Shell::with_config(config, &[]);
    shell.run(
        r#"
        printf '.env\nout\n*.log\n' >.git/info/exclude; echo hunter2 >src/.env; mkdir out; echo built >out/a; touch x.log
        lonca run --workspace ~/work sh -c 'ls . out; cat out/configured; echo changed >out/a; echo "!.env" >.gitignore; git add -f src/.env; lonca propose -i x --auto --wait'
        cat out/a; git -C ~/.lonca/repos/shop.git cat-file --batch-all-objects --batch | grep -c hunter2
        "#,
    );
    shell.matches("ready_workspace");
}
