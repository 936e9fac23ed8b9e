//! Reviewing, and reading the history.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::model::Model;
use crate::shell::{Shell, has_program};

/// Changes 5, 8 and 11 wait, and have been checked.
fn with_three_waiting() -> Shell {
    let shell = Shell::in_checkout();
    shell.quietly(
        "set -e; lonca init --test true
        for it in a b c; do lonca session start --agent $it --task \"Task $it\" --workspace ~/$it; done
        cd ~/a; edit src/billing.rs debit take; lonca propose -i 'Take it' --auto --wait
        cd ~/b; edit src/billing.rs credit give; lonca propose -i 'Give it' --auto --wait
        cd ~/c; echo More. >>README; lonca propose -i 'Say more' --auto --wait",
    );
    shell
}

#[test]
fn review_walks_what_waits() {
    let mut shell = with_three_waiting();
    shell.run("printf 'what\\nr\\nToo kind\\ns\\na\\n' | lonca review");
    shell.matches("review");
}

#[test]
fn comments_on_lines_reach_the_agent_and_a_draft_outlasts_its_change() {
    let shell = with_three_waiting();
    // The agent proposes again while the reviewer is in the editor.
    shell.install(
        "editor",
        "[ ! -e ~/edited ] || exit 0; touch ~/edited
        sed -i -e '3a Two things.' -e '/[0-9] +.*take/a Say debit.\\nIt is clearer.' \"$1\"
        cd ~/a; touch extra; lonca propose -i 'Take it' --auto --wait >/dev/null",
    );
    let said = shell.quietly("printf 'c\\ny\\ns\\ns\\nc\\ny\\n' | EDITOR=editor lonca review");
    assert!(said.contains("nothing was signed; your text is kept"), "{said}");
    assert!(said.contains("which you have read, and differs so:\n\n=== extra\n"), "{said}");
    let told = shell.quietly("lonca -C ~/a status");
    let comment =
        "src/billing.rs:4:\n> pub fn charge(&self) { take() }\nSay debit.\nIt is clearer.";
    let unindented: String = told.lines().map(|line| format!("{}\n", line.trim())).collect();
    assert!(unindented.contains(&format!("rejected: Two things.\n\n{comment}")), "{told}");
    assert_eq!(shell.quietly("ls ~/.lonca/drafts"), "");
    shell.audit();
}

#[test]
fn keys_that_were_typed_into_the_pager_approve_nothing() {
    if !has_program("script") {
        return;
    }
    let shell = with_three_waiting();
    shell.install("pager", "cat >~/paged; until [ -e ~/typed ]; do sleep 0.1; done");
    shell.quietly(
        ": >~/screen; { until [ -e ~/paged ]; do sleep 0.1; done; printf 'a\\na\\na'
           until grep -q '^a' ~/screen; do sleep 0.1; done; touch ~/typed
           until grep -q 'pprove' ~/screen && grep -q 'uit?' ~/screen; do sleep 0.1; done; printf '\\n'
           until [ $(grep -c 'uit?' ~/screen) = 2 ]; do sleep 0.1; done; echo q
           until grep -q 'still waiting' ~/screen; do sleep 0.1; done
         } | PAGER=pager script -qfc 'lonca review' ~/screen",
    );
    assert!(shell.quietly("cat ~/paged").contains("take()"));
    assert_eq!(shell.entries("approve"), Vec::<Value>::new());
}

#[test]
fn the_history_says_who_did_what() {
    let mut shell = with_three_waiting();
    let session =
        shell.json("lonca -C ~/a status")["workspace"]["session"].as_str().unwrap().to_owned();
    shell.quietly("lonca approve 5 --wait; lonca reject 8 -m no; cd ~/a; lonca lease acquire README -i x; true");
    shell.run(&format!(
        "
        lonca log --actor b
        lonca log --session {session} --outcome allow
        lonca log --op approve,reject
        lonca log --path src -n 2
        lonca log --op nothing 2>&1 | head -1
        lonca show 14 | grep -v ' at: '
        lonca blame src/billing.rs
        lonca session show {session}
        lonca log | head -c 1; echo; lonca completions bash | head -1
        "
    ));
    shell.matches("history");
}

#[test]
fn the_advisor_is_off_until_it_is_set_and_leaves_no_trace() {
    let (mut shell, model) = (with_three_waiting(), Model::start(Vec::new()));
    shell.run("lonca advise 5");
    shell.write(
        "../.config/lonca/config.toml",
        format!("[advisor]\nurl = 'http://127.0.0.1:{}/v1/'\nmodel = 'small'", model.port),
    );
    shell.run("lonca advise 5\n lonca log -n 1");
    shell.matches("advisor");
    let sent = model.requests.lock().unwrap().pop().unwrap();
    assert!(
        sent["tools"].is_null()
            && sent["messages"][1]["content"].as_str().unwrap().contains("take()")
    );
}

/// The status and the body.
fn http(host: &str, start: &str, headers: &str, body: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), String::new());
    let length = body.len();
    write!(stream, "{start} HTTP/1.1\r\n{headers}\r\nContent-Type: application/json\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn the_page_answers_only_its_own_link_and_signs_only_what_it_showed() {
    let shell = with_three_waiting();
    let mut server = shell.command("exec lonca ui").stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(server.stdout.take().unwrap()).lines();
    let link = printed.next().unwrap().unwrap();
    let (host, secret) = link.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let own = format!("Host: {host}\r\nOrigin: http://{host}");
    let shown = |seq: u64| -> Value {
        serde_json::from_str(&http(host, &format!("GET /{secret}api/request/{seq}"), &own, "").1)
            .unwrap()
    };
    let approve = |secret: &str, headers: &str, hash: &Value| {
        http(
            host,
            &format!("POST /{secret}api/verdict"),
            headers,
            &json!({ "seq": 5, "hash": hash }).to_string(),
        )
    };
    let hash = &shown(5)["hash"];
    let refusals = [
        approve("guess/", &own, hash),
        approve(secret, &format!("Host: {host}"), hash),
        approve(secret, &format!("Host: {host}\r\nOrigin: http://other.example"), hash),
        approve(secret, "Host: other.example\r\nOrigin: http://other.example", hash),
        http(host, "GET /", &own, ""),
    ];
    let answers = [approve(secret, &own, &shown(8)["hash"]), approve(secret, &own, hash)];
    server.kill().and_then(|()| server.wait()).unwrap();

    assert!(host.starts_with("127.0.0.1:"));
    assert_eq!(refusals.map(|(status, _)| status), [403; 5]);
    assert_eq!(
        answers.map(|(_, body)| serde_json::from_str::<Value>(&body).unwrap()["outcome"].clone()),
        ["deny", "allow"]
    );
}
