//! What of the user's a harness is given in the sandbox, with shell scripts as the harnesses.

use serde_json::json;

use crate::shell::{Shell, has_program, has_sandbox};

fn with_harness(harness: &str) -> Option<Shell> {
    has_sandbox().then_some(())?;
    let shell = Shell::with_agents("cooperative", &[]);
    shell.install_harness(harness);
    Some(shell)
}

fn export(shell: &mut Shell, variables: &str) {
    let pairs = variables.split_whitespace().filter_map(|it| it.split_once('='));
    shell.env.extend(pairs.map(|(name, value)| (name.to_owned(), value.into())));
}

#[test]
fn a_provider_gets_its_own_variables_and_no_others() {
    let all = "ANTHROPIC_API_KEY=made-up AWS_ACCESS_KEY_ID=made-up AWS_SECRET_ACCESS_KEY=made-up \
               ANTHROPIC_FOUNDRY_API_KEY=made-up OPENAI_API_KEY=made-up GITHUB_TOKEN=made-up";
    for (choice, expected) in [
        ("CLAUDE_CODE_USE_BEDROCK=0", "ANTHROPIC_API_KEY\n"),
        ("CLAUDE_CODE_USE_BEDROCK=1", "AWS_ACCESS_KEY_ID\nAWS_SECRET_ACCESS_KEY\n"),
        (
            "CLAUDE_CODE_USE_FOUNDRY=true ANTHROPIC_FOUNDRY_RESOURCE=company",
            "ANTHROPIC_FOUNDRY_API_KEY\n",
        ),
    ] {
        let Some(mut shell) = with_harness("claude") else { return };
        export(&mut shell, &format!("{all} {choice}"));
        assert_eq!(shell.as_harness("claude", "env | sed -n 's/=made-u[p]$//p' | sort"), expected);
    }
}

#[test]
fn one_aws_profile_comes_along_and_the_others_do_not() {
    let Some(mut shell) = with_harness("claude") else { return };
    export(&mut shell, "CLAUDE_CODE_USE_BEDROCK=1 AWS_PROFILE=models");
    shell.write("../.aws/config", "\u{feff}# Mine\r\n[profile models]\r\nregion=eu-west-1\r\n");
    shell.write("../.aws/credentials", "[production]\naws_access_key_id = root\n[models]\naws_access_key_id = a\naws_secret_access_key = b/c+=\n");
    let expected =
        "eu-west-1\n[profile models]\naws_access_key_id = a\naws_secret_access_key = b/c+=\n";
    assert_eq!(shell.as_harness("claude", "echo $AWS_REGION; cat ~/.aws/*"), expected);
}

#[test]
fn a_key_helper_runs_outside_with_no_input_from_the_sandbox() {
    let Some(shell) = with_harness("claude") else { return };
    let helpers = json!({ "apiKeyHelper": "cat ~/vault -; echo $#", "gcpAuthRefresh": "echo locked >&2; exit 3" });
    shell.write("../.claude/settings.json", helpers.to_string());
    shell.write("../vault", "key\n");
    // The user has not told Claude Code to trust this project.
    shell.write(".claude/settings.json", json!({ "awsAuthRefresh": "touch ~/ran" }).to_string());
    let script =
        "cd ~/.lonca/helpers; ls; echo more | ./apiKeyHelper more; ./gcpAuthRefresh; echo $?";
    let expected = "apiKeyHelper\ngcpAuthRefresh\nkey\n0\nerror: /bin/sh ended with exit status: 3: locked\n4\n";
    assert_eq!(shell.as_harness("claude", script), expected);
}

#[test]
fn hooks_come_with_their_scripts_and_with_nothing_else() {
    let Some(shell) = with_harness("claude") else { return };
    let home = shell.quietly("printf %s ~");
    for (path, text) in [
        ("dotfiles/claude/hooks/a.sh", "echo a"),
        ("my scripts/b.sh", ". \"$HOME/library/c.sh\""),
        ("my scripts/diary.txt", "private"),
        ("library/c.sh", "echo c"),
        (".claude/d.sh", "echo d"),
        (".claude/package.json", "{}"),
        (".claude/history.jsonl", "private"),
        (".claude/CLAUDE.md", "Read @~/notes/style.md."),
        ("notes/style.md", "style\n"),
        (".netrc", "private"),
        (".ssh/e.sh", "private"),
    ] {
        shell.write(&format!("../{path}"), text);
    }
    shell.quietly("ln -s ../dotfiles/claude/hooks ~/.claude/hooks");
    let commands = [
        "sh ~/.claude/hooks/a.sh".to_owned(),
        format!("sh '{home}/my scripts/b.sh'"),
        format!("sh {home}/.claude/d.sh"),
        "grep -qF \"$HOME/.netrc\" || sh ~/.ssh/e.sh".to_owned(),
    ];
    let hooks: Vec<_> =
        commands.iter().map(|it| json!({ "type": "command", "command": it })).collect();
    shell.write(
        "../.claude/settings.json",
        json!({ "hooks": { "PreToolUse": [{ "hooks": hooks }] } }).to_string(),
    );
    let script = format!(
        "{}; cat ~/notes/style.md; touch ~/.claude/hooks/x 2>&- || echo read-only
         grep -Rls 'privat[e]' ~/.claude/ ~/my* ~/.netrc ~/.ssh {home}/.claude {home}/my* {home}/.netrc {home}/.ssh; true",
        commands[..3].join(";")
    );
    assert_eq!(shell.as_harness("claude", &script), "a\nc\nd\nstyle\nread-only\n");
    let named = shell.quietly("sed -n \"s|^left out: $HOME/\\([^ ,]*\\).*|\\1|p\" ~/said");
    assert_eq!(named, ".netrc\n.ssh/e.sh\n");
}

#[test]
fn what_the_user_answered_for_the_checkout_holds_and_other_projects_stay_out() {
    let Some(shell) = with_harness("claude") else { return };
    let checkout = shell.quietly("printf %s ~/shop");
    let projects = json!({ checkout: { "enabledMcpjsonServers": ["db"] }, "/other": { "history": "private" } });
    shell.write("../.claude.json", json!({ "theme": "light", "projects": projects }).to_string());
    shell.write(".claude/settings.local.json", r#"{"permissions": {"allow": ["Bash(make)"]}}"#);
    let state = shell.as_harness(
        "--workspace ~/work claude",
        "cat ~/.claude.json; grep -c make ~/.claude/settings.json >made",
    );
    let answers = json!({ "enabledMcpjsonServers": ["db"], "hasTrustDialogAccepted": true });
    let expected =
        json!({ "theme": "light", "projects": { shell.quietly("printf %s ~/work"): answers } });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&state).unwrap(), expected);
    assert_eq!(shell.quietly("cat ~/work/made"), "1\n");
}

#[test]
fn settings_are_read_with_their_comments_and_a_broken_file_is_named() {
    let Some(shell) = with_harness("gemini") else { return };
    shell.write(
        "../.gemini/settings.json",
        "\u{feff}{\r\n  // Mine\r\n  \"ui\": { \"theme\": \"a//b\" /* ! */, },\r\n}",
    );
    assert_eq!(
        shell.as_harness("gemini", "grep -o '\"ui\":[^}]*}' ~/.gemini/settings.json"),
        "\"ui\":{\"theme\":\"a//b\"}\n"
    );
    shell.write("../.gemini/settings.json", "{\n  \"ui\" 1\n}");
    let (exit, said) = shell.try_run("lonca run gemini");
    assert!(
        exit == 3 && said.contains(".gemini/settings.json: ") && said.contains("line 2"),
        "{said}"
    );
}

#[test]
fn a_program_comes_with_its_links_and_its_helpers() {
    let Some(shell) = with_harness("claude") else { return };
    shell.write("../.tool/releases/1/package.json", "{}");
    shell.write("../.tool/releases/1/share/data", "data\n");
    shell.write("../.tool/releases/1/bin/tool", "#!/bin/sh\nhere=$(dirname \"$(realpath \"$0\")\")\ncat $here/../share/data $(readlink \"$0\" | xargs dirname)/../share/data; ls $here/../../..");
    shell.write("../.tool/token", "private");
    shell.quietly("cd ~/.tool; chmod +x releases/1/bin/tool; ln -s releases/1 current; ln -s ~/.tool/current/bin/tool ~/bin");
    assert_eq!(shell.quietly("lonca run tool 2>/dev/null"), "data\ndata\ncurrent\nreleases\n");
}

#[test]
fn a_background_host_is_refused_in_silence_and_a_taint_is_told_at_once() {
    let Some(shell) = with_harness("codex").filter(|_| has_program("curl")) else { return };
    let fetch = |host: &str| format!("curl -sw '%{{http_connect}}' https://{host}; true");
    assert_eq!(shell.as_harness("codex", &fetch("raw.githubusercontent.com")), "403");
    assert_eq!(
        (shell.entries("session.taint").len(), shell.quietly("tail -n +2 ~/said")),
        (0, "lonca: nothing was changed\n".to_owned())
    );

    shell.write("../.config/lonca/config.toml", r#"notify = 'echo "$LONCA_EVENT" >~/notified'"#);
    let script = format!("{}; until [ -e told ]; do sleep 0.05; done", fetch("outside.invalid"));
    std::thread::scope(|scope| {
        scope.spawn(|| shell.as_harness("--workspace ~/work codex", &script));
        let told = "grep -q 'now wait for a human.*lonca policy trust web:outside.invalid' ~/said && grep -q tainted ~/notified";
        shell.wait_until("the user is told", || shell.try_run(told).0 == 0);
        shell.write("../work/told", "");
    });
}

#[test]
fn a_flag_of_loncas_after_the_command_gets_a_warning() {
    let Some(shell) = with_harness("claude") else { return };
    let warned = |arguments: &str| {
        shell.quietly(&format!(
            "lonca run {arguments} 2>&1 | sed -n 's/^warning: `\\([^`]*\\).*/\\1/p'"
        ))
    };
    assert_eq!(warned("claude --task x --paths=src --model y"), "--task\n--paths\n");
    assert_eq!(warned("--ttl 1h claude --ttl 2h --agent reviewer -- --hold"), "");
}

#[test]
fn doctor_says_how_a_harness_is_signed_in_and_what_would_taint_it() {
    let shell = Shell::with_config("taint.trusted = ['mcp:known']", &[]);
    shell.install_harness("codex");
    let servers = "known.command = 'true'\nfar.url = 'https://mcp.example/x'\nnear.url = 'http://localhost:3845'";
    let provider = "base_url = 'https://gateway.example/v1'\nenv_key = 'OWN_KEY'";
    shell.write(
        "../.codex/config.toml",
        format!(
            "model_provider = 'own'\n[model_providers.own]\n{provider}\n[mcp_servers]\n{servers}"
        ),
    );
    insta::assert_snapshot!(
        "doctor",
        shell.quietly("lonca doctor | grep -A1 ' codex: ' | grep -e codex: -e next:")
    );
}
