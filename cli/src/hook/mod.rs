//! `lonca hook`. It saves an agent effort, and tells the gate what the agent did; but no guarantee
//! rests on it, since every edit meets the gate again when it is proposed.

mod edits;
pub mod watch;

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use lonca::deed::{self, Deed, Edit};
use lonca_core::{Line, Observation, Outcome};
use lonca_daemon::protocol::Taint;
use lonca_store::Store;
use serde_json::{Value, json};

use crate::agent::harness::{self, HOOK_TIMEOUT_SECONDS, Harness};
use crate::agent::taint;
use crate::app::App;
use crate::args::Global;
use crate::commands::{describe, events};
use crate::failure::{AtPath, Exit, Failure, Result};
use crate::output::{Output, listed};
use crate::workspace::{Local, Workspace};
use watch::{Moment, Watch};

/// Every harness lets a call through when its hook times out.
const DEADLINE: Duration = Duration::from_secs(HOOK_TIMEOUT_SECONDS / 3);
/// The one status on which every harness blocks, and shows the agent what is on stderr.
const BLOCK: Exit = Exit::Usage;
/// Holds the source of a taint until the call has run. Only then can the harness be told to show it,
/// since a hook that lets a call pass must print nothing.
const NEW_TAINT_FILE: &str = ".git/lonca-new-taint";
const EVENT_BYTES_MAX: u64 = 64 << 20;

/// One call of the hook.
struct Call<'a> {
    harness: &'a Harness,
    event: &'a Value,
    /// The user's MCP servers, if the harness's names for their tools do not tell them.
    servers: Vec<String>,
    workspace: Workspace,
    /// What relative paths start from.
    folder: PathBuf,
}

pub fn run(harness: &str, servers: Vec<String>, global: Global, output: &Output) -> Result {
    let block = |why: &str| -> ! {
        eprintln!("lonca: blocked, since {why}");
        std::process::exit(BLOCK as i32)
    };
    std::panic::set_hook(Box::new(move |_| block("its hook failed")));
    std::thread::spawn(move || {
        std::thread::sleep(DEADLINE);
        block("its hook got no answer in time; `lonca status` shows whether the daemon runs")
    });
    let known =
        || BLOCK.because(format!("the harnesses are {}", listed(harness::ALL.map(|it| it.name))));
    let harness = harness::named(harness).ok_or_else(known)?;
    let mut bytes = Vec::new();
    let event: Value = (std::io::stdin()
        .take(EVENT_BYTES_MAX)
        .read_to_end(&mut bytes)
        .map_err(serde_json::Error::io))
    .and_then(|_| serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0))
    .map_err(|error| BLOCK.because(format!("the hook's event is not JSON: {error}")))?;
    let name = field(&event, "hook_event_name");
    if name.is_empty() {
        return Err(BLOCK.because("the hook's event has no `hook_event_name`"));
    }
    match answer(harness, &event, servers, global, output) {
        Ok(None) => Ok(Exit::Done),
        Ok(Some(why)) if harness.events.wants_flat_json && name == harness.events.stop => {
            output.bytes(json!({ "decision": "block", "reason": why }).to_string().as_bytes())
        }
        Ok(Some(why)) => {
            if harness.events.wants_flat_json {
                let reply =
                    json!({ "permissionDecision": "deny", "permissionDecisionReason": why });
                output.bytes(reply.to_string().as_bytes())?;
            }
            output.aside("lonca", why);
            Ok(BLOCK)
        }
        // Blocking anything else would only keep the agent from stopping.
        Err(failure) => Err(Failure {
            exit: if name == harness.events.before { BLOCK } else { Exit::Denied },
            ..failure
        }),
    }
}

fn field<'a>(event: &'a Value, key: &str) -> &'a str {
    event.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// Why the harness should not go on, if it should not.
fn answer(
    harness: &Harness,
    event: &Value,
    servers: Vec<String>,
    global: Global,
    output: &Output,
) -> Result<Option<String>> {
    let folder =
        std::path::absolute(Some(field(event, "cwd")).filter(|it| !it.is_empty()).unwrap_or("."))
            .at(".".as_ref())?;
    if Workspace::enclosing()?.is_none() {
        std::env::set_current_dir(&folder).at(&folder)?;
    }
    // Stdout belongs to the harness, and stderr is for the one thing that the agent must read.
    let app = &mut App::new(global, Output { json: false, captured: Some(Default::default()) })?;
    let call = Call { harness, event, servers, workspace: app.in_workspace()?, folder };
    match field(event, "hook_event_name") {
        name if name == harness.events.before => call.before(app),
        name if harness.events.after.contains(&name) => {
            if call.deed().may_write() {
                Watch::note(app, &call.workspace, Moment::After(call.id()))?;
            }
            let news: String =
                events::news(app).iter().map(|news| format!("news: {news}\n")).collect();
            let mut reply = serde_json::Map::new();
            if !news.is_empty() && harness.events.wants_flat_json {
                reply.insert("additionalContext".to_owned(), news.into());
            } else if !news.is_empty() {
                let context = json!({ "hookEventName": name, "additionalContext": news });
                reply.insert("hookSpecificOutput".to_owned(), context);
            }
            if let Some(source) = call.take_new_taint() {
                let notice = format!("lonca: {}", taint::notice(Line::flatten(&source).as_str()));
                reply.insert("systemMessage".to_owned(), notice.into());
            }
            if !reply.is_empty() {
                output.bytes(json!(reply).to_string().as_bytes())?;
            }
            Ok(None)
        }
        name if name == harness.events.stop => call.stop(app),
        _ => Watch::note(app, &call.workspace, Moment::Between).map(|()| None),
    }
}

impl Call<'_> {
    fn deed(&self) -> Deed {
        let tool = field(self.event, "tool_name");
        (self.harness.deed)(
            &deed::with_server_apart(tool, &self.servers),
            self.event.get("tool_input").unwrap_or(&Value::Null),
            self.event,
        )
    }

    /// Gemini gives its calls no id.
    fn id(&self) -> String {
        [field(self.event, "tool_use_id"), field(self.event, "tool_name")].concat()
    }

    fn before(&self, app: &mut App) -> Result<Option<String>> {
        let (deed, marker, status) = (self.deed(), &self.workspace.marker, app.status()?);
        if let Deed::Edit(edits) = &deed
            && let Some(why) = edits::clear(app, self, edits, &status)?
        {
            return Ok(Some(why));
        }
        let session = status.sessions.get(&marker.session);
        let is_isolated = session.is_some_and(|it| it.observation == Observation::Isolated);
        let locate = |path: &str| edits::locate(&self.workspace.root, &self.folder.join(path)).ok();
        if session.is_some_and(|it| it.tainted_by.is_none())
            && !matches!(deed, Deed::Edit(_) | Deed::Harmless)
            && let Some(source) = deed.source(&app.config()?, locate, is_isolated)
        {
            let taint = Taint {
                repo: marker.repo.clone(),
                session: marker.session,
                token: marker.token.clone(),
                source: Line::flatten(&source),
            };
            if let Some(denied) =
                app.link.call(&taint)?.filter(|it| it.decision.outcome != Outcome::Allow)
            {
                return Ok(Some(format!(
                    "{source} cannot be put on this session's record: {}",
                    denied.decision
                )));
            }
            let path = self.workspace.root.join(NEW_TAINT_FILE);
            fs::write(&path, source).at(&path)?;
        }
        if deed.may_write() || session.is_some_and(|it| it.observation == Observation::Unobserved) {
            let moment = if deed.may_write() { Moment::Before(self.id()) } else { Moment::Now };
            Watch::note(app, &self.workspace, moment)?;
        }
        Ok(None)
    }

    fn take_new_taint(&self) -> Option<String> {
        let path = self.workspace.root.join(NEW_TAINT_FILE);
        fs::read_to_string(&path).ok().filter(|_| fs::remove_file(&path).is_ok())
    }

    /// Reminds the agent of work that it has not proposed, once for each state of that work.
    fn stop(&self, app: &mut App) -> Result<Option<String>> {
        Watch::note(app, &self.workspace, Moment::Between)?;
        let (status, session) = (app.status()?, self.workspace.marker.session);
        let is_live = status.sessions.get(&session).is_some_and(|it| it.is_live(status.time_ms));
        if !is_live || self.event.get("stop_hook_active") == Some(&json!(true)) {
            return Ok(None);
        }
        let local = Local::read(app, &self.workspace, &status, Store::open_read_only)?;
        let Some(delta) = local.unproposed(&status, session)? else { return Ok(None) };
        let reminder = format!(
            "these edits have not been proposed, and will not land: {}If they are finished, call `propose`. If not, say so and stop.",
            describe::delta(&delta)
        );
        Ok(Watch::remind(&self.workspace, local.work.tree)?.then_some(reminder))
    }
}
