//! Pull requests with the forges' own programs. `cli/tests/real forges` runs these.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::model::Request;
use crate::pull_requests::land;
use crate::shell::Shell;

const TASK: &str = "Tell @everyone, then ``` close #1";

fn under_gate(shell: &Shell) {
    shell.quietly(&format!(
        "lonca init --profile solo && lonca session start --agent a --task '{TASK}' --workspace ~/a"
    ));
    shell.configure("verification.test = 'true'");
}

/// Opens a pull request, has `edit_body` add to its text, adds a change to it, and returns both changes.
fn open_and_add(shell: &Shell, flags: &str, edit_body: impl Fn()) -> [Value; 2] {
    let push = |change: &Value| {
        shell.quietly(&format!("lonca push --pr --branch work --change {change} {flags}"))
    };
    let first = land(shell, "touch first");
    assert!(push(&first).contains("opened the pull request"));
    edit_body();
    let second = land(shell, "touch second");
    assert!(push(&second).contains("updated the pull request"));
    [first, second]
}

fn assert_tells_all(shell: &Shell, body: &Value, changes: &[Value; 2]) {
    let (body, root) = (body.as_str().unwrap(), shell.json("lonca status")["id"].clone());
    let parts = [
        TASK,
        "````text",
        "by agent:a/",
        "test passed on tree",
        root.as_str().unwrap(),
        "Looks good.",
    ];
    assert!(parts.iter().all(|part| body.contains(part)), "{body}");
    assert!(
        changes.iter().all(|it| body.matches(&format!("### Change {it}\n")).count() == 1),
        "{body}"
    );
}

/// Squashes the branch into main, as a forge does, and takes that in.
fn squash_and_pull(shell: &Shell) {
    shell.quietly(
        "git clone -q ~/origin.git ~/forge && cd ~/forge && git merge -q --squash origin/work &&
        git commit -qm 'Work (#1)' && git push -q",
    );
    assert_pulled(shell);
}

fn assert_pulled(shell: &Shell) {
    shell.quietly("lonca pull");
    assert_eq!(shell.quietly("git diff origin/main main; ls first second"), "first\nsecond\n");
    assert_eq!(shell.entries("import.external")[0]["op"]["returns"].as_array().unwrap().len(), 2);
    shell.audit();
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

#[test]
#[ignore = "needs Gitea and tea"]
fn gitea_with_a_protected_main_that_demands_signatures() {
    let shell = Shell::in_checkout();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (url, root) = (format!("http://127.0.0.1:{port}"), shell.path(".."));
    let root = root.canonicalize().unwrap().display().to_string();
    shell.write(
        "../gitea/app.ini",
        format!(
            "WORK_PATH = {root}/gitea\n[database]\nDB_TYPE = sqlite3\n\
             [security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}\nOFFLINE_MODE = true\nDISABLE_SSH = true\n\
             [repository.signing]\nSIGNING_FORMAT = ssh\nSIGNING_KEY = {root}/merges.pub\nSIGNING_NAME = Gitea\n\
             SIGNING_EMAIL = gitea@example.com\nMERGES = commitssigned\nTRUSTED_SSH_KEYS = {}",
            shell.quietly("ssh-keygen -qt ed25519 -N '' -f ~/sign; ssh-keygen -qt ed25519 -N '' -f ~/merges; cat ~/sign.pub")
        ),
    );
    let gitea = "gitea -c ~/gitea/app.ini";
    let token = shell.quietly(&format!(
        "{gitea} migrate >/dev/null &&
        {gitea} admin user create --username ayse --password long-enough --email ayse@example.com >/dev/null &&
        {gitea} admin user generate-access-token -u ayse --scopes all --raw"
    ));
    let token = token.trim();
    let _server =
        Server(shell.command(&format!("exec {gitea} web")).stdout(Stdio::null()).spawn().unwrap());
    let api = |method: &str, path: &str, body: Value| {
        shell.write("../body.json", body.to_string());
        let (exit, said) = shell.try_run(&format!(
            "curl -sS --fail-with-body -X {method} -H 'Authorization: token {token}' --json @$HOME/body.json {url}/api/v1/{path}"
        ));
        if exit == 0 {
            Ok(serde_json::from_str::<Value>(&said).unwrap_or_default())
        } else {
            Err(said)
        }
    };
    shell.wait_until("Gitea answers", || api("GET", "version", json!({})).is_ok());
    api("POST", "user/repos", json!({ "name": "shop" })).unwrap();
    shell.quietly(&format!(
        "git config --global credential.helper store; echo http://ayse:{token}@127.0.0.1:{port} >~/.git-credentials
        git remote add origin {url}/ayse/shop.git && git push -qu origin main &&
        tea login add --name own --url {url} --token {token}"
    ));
    let rule = json!({ "rule_name": "main", "enable_push": false, "require_signed_commits": true });
    api("POST", "repos/ayse/shop/branch_protections", rule).unwrap();
    under_gate(&shell);
    let squash = |number: u64| {
        api("POST", &format!("repos/ayse/shop/pulls/{number}/merge"), json!({ "Do": "squash" }))
    };

    shell.quietly("git config gpg.format ssh; git config user.signingkey ~/sign; git config commit.gpgsign true");
    let body = || api("GET", "repos/ayse/shop/pulls/1", json!({})).unwrap()["body"].clone();
    let changes = open_and_add(&shell, "--forge tea", || {
        let edited = format!("Looks good.\n\n{}", body().as_str().unwrap());
        api("PATCH", "repos/ayse/shop/pulls/1", json!({ "body": edited })).unwrap();
    });
    assert_tells_all(&shell, &body(), &changes);
    assert!(shell.try_run("lonca push --yes").1.contains("nothing was pushed"));
    let commits = api("GET", "repos/ayse/shop/commits?sha=work", json!({})).unwrap();
    assert!(
        commits.as_array().unwrap()[..2]
            .iter()
            .all(|it| it["commit"]["verification"]["verified"] == true),
        "{commits}"
    );
    shell.wait_until("Gitea has squashed it", || squash(1).is_ok());
    assert_pulled(&shell);

    // The protection is real: the same without a signature is not merged.
    let unsigned = land(&shell, "touch third");
    shell.quietly(&format!(
        "git config commit.gpgsign false; lonca push --pr --forge tea --change {unsigned}"
    ));
    shell.wait_until("Gitea refuses it", || squash(2).is_err_and(|said| said.contains("sign")));
}

/// The pull requests of a mock, in the forge's own fields.
type Listed = Arc<Mutex<Vec<Value>>>;

fn serve<Client: Read + Write>(
    clients: impl Iterator<Item = std::io::Result<Client>>,
    listed: &Listed,
    answer: fn(&Request, &mut Vec<Value>) -> Option<Value>,
) {
    for mut client in clients.flatten() {
        let Some(request) = Request::read(&mut client) else { continue };
        let (status, body) = match answer(&request, &mut listed.lock().unwrap()) {
            Some(body) => (if request.method == "POST" { 201 } else { 200 }, body),
            None => (404, json!({ "message": format!("no {} {}", request.method, request.path) })),
        };
        let body = body.to_string();
        let head = "Content-Type: application/json\r\nConnection: close";
        write!(
            client,
            "HTTP/1.1 {status} X\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    }
}

/// "List pull requests", "Create a pull request" and "Update a pull request" of GitHub's REST API.
fn github(request: &Request, listed: &mut Vec<Value>) -> Option<Value> {
    let (sent, rest) = (request.json(), request.path.strip_prefix("/repos/ayse/shop/pulls")?);
    match (request.method.as_str(), rest) {
        _ if request.header("authorization") != "token secret" => return None,
        ("GET", "?state=open&head=ayse%3Awork&page=1") => return Some(json!(listed)),
        ("POST", "") if sent["base"] == "main" && sent["title"] == "a" => listed.push(json!({
            "number": 1, "html_url": "https://github.com/ayse/shop/pull/1", "body": sent["body"],
            "head": { "ref": sent["head"], "repo": { "id": 7 } }, "base": { "ref": "main", "repo": { "id": 7 } },
        })),
        ("PATCH", "/1") => listed[0]["body"] = sent["body"].clone(),
        _ => return None,
    }
    listed.first().cloned()
}

/// The same three of GitLab's API for merge requests.
fn gitlab(request: &Request, listed: &mut Vec<Value>) -> Option<Value> {
    let (sent, rest) =
        (request.json(), request.path.strip_prefix("/api/v4/projects/ayse%2Fshop/merge_requests")?);
    match (request.method.as_str(), rest) {
        ("GET", query) if query.contains("source_branch=work") => return Some(json!(listed)),
        ("POST", "") if sent["target_branch"] == "main" && sent["title"] == "a" => listed.push(json!({
            "id": 900, "iid": 1, "web_url": "https://gitlab.example/ayse/shop/-/merge_requests/1",
            "description": sent["description"], "source_branch": sent["source_branch"],
            "source_project_id": 7, "target_project_id": 7,
        })),
        ("PUT", "/1") => listed[0]["description"] = sent["description"].clone(),
        _ => return None,
    }
    listed.first().cloned()
}

/// `origin` has the forge's address, and leads to a folder.
fn against_mock(shell: &Shell, origin: &str, listed: &Listed, field: &str) {
    shell.quietly(&format!(
        "git init -q --bare ~/origin.git; git config --global url.$HOME/origin.git.insteadOf {origin}
        git remote add origin {origin}; git push -qu origin main"
    ));
    under_gate(shell);
    let changes = open_and_add(shell, "", || {
        let body = &mut listed.lock().unwrap()[0][field];
        *body = format!("{}\n\nLooks good.", body.as_str().unwrap()).into();
    });
    assert_eq!(listed.lock().unwrap().len(), 1);
    assert_tells_all(shell, &listed.lock().unwrap()[0][field], &changes);
    squash_and_pull(shell);
}

#[test]
#[ignore = "needs gh"]
fn gh_against_a_mock_of_github() {
    let (mut shell, listed) = (Shell::in_checkout(), Listed::default());
    let (listener, served) =
        (UnixListener::bind(shell.path("../github.sock")).unwrap(), listed.clone());
    std::thread::spawn(move || serve(listener.incoming(), &served, github));
    let settings =
        [("GH_TOKEN", "secret"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("GH_TELEMETRY", "false")];
    shell.env.extend(settings.map(|(name, value)| (name.into(), value.into())));
    shell.quietly("gh config set http_unix_socket ~/github.sock");
    against_mock(&shell, "git@github.com:ayse/shop.git", &listed, "body");
}

#[test]
#[ignore = "needs glab"]
fn glab_against_a_mock_of_gitlab() {
    let (mut shell, listed) = (Shell::in_checkout(), Listed::default());
    let (listener, served) = (TcpListener::bind("127.0.0.1:0").unwrap(), listed.clone());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || serve(listener.incoming(), &served, gitlab));
    let settings = [("GLAB_CHECK_UPDATE", "false"), ("GLAB_SEND_TELEMETRY", "false")];
    shell.env.extend(settings.map(|(name, value)| (name.into(), value.into())));
    shell.write(
        "../.config/glab-cli/config.yml",
        format!("hosts:\n  gitlab.example:\n    token: secret\n    api_protocol: http\n    api_host: {address}\n"),
    );
    shell.quietly("chmod 600 ~/.config/glab-cli/config.yml");
    against_mock(&shell, "https://gitlab.example/ayse/shop.git", &listed, "description");
}
