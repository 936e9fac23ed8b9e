//! `lonca hook`. It saves an agent effort, and tells the gate what the agent did; but no guarantee
//! rests on it, since every edit meets the gate again when it is proposed.

use std::io::Read;
use std::rc::Rc;
use std::time::Duration;

use lonca::tool_call;
use lonca_core::Line;
use serde_json::{Value, json};

use crate::actions::context::{Context, Selection};
use crate::actions::events;
use crate::actions::tool_use::ToolUse;
use crate::agent::harness::{self, HOOK_TIMEOUT_SECONDS, Harness};
use crate::agent::taint;
use crate::base::failure::{AtPath, Exit, Failure, Result};
use crate::base::output::Output;
use crate::base::reporter::Silent;
use crate::base::text::listed;
use crate::view::describe;
use crate::workspace::Workspace;

/// Every harness lets a call through when its hook times out.
const DEADLINE: Duration = Duration::from_secs(HOOK_TIMEOUT_SECONDS / 3);
/// The one status on which every harness blocks, and shows the agent what is on stderr.
const BLOCK: Exit = Exit::Usage;
const EVENT_BYTES_MAX: u64 = 64 << 20;

pub fn run(harness: &str, servers: Vec<String>, selection: Selection, output: &Output) -> Result {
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
    match answer(harness, &event, servers, selection, output) {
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
            output.notice("lonca", why);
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
    selection: Selection,
    output: &Output,
) -> Result<Option<String>> {
    let folder =
        std::path::absolute(Some(field(event, "cwd")).filter(|it| !it.is_empty()).unwrap_or("."))
            .at(".".as_ref())?;
    let workspace = match Workspace::enclosing()? {
        None => {
            std::env::set_current_dir(&folder).at(&folder).and_then(|()| Workspace::enclosing())?
        }
        found => found,
    };
    // Stdout belongs to the harness, and stderr is for the one thing that the agent must read.
    let context = &mut Context::of(workspace, selection, Rc::new(Silent))?;
    let (tool, input) =
        (field(event, "tool_name"), event.get("tool_input").unwrap_or(&Value::Null));
    let call = ToolUse {
        harness,
        workspace: context.in_workspace()?,
        folder,
        // Gemini gives its calls no id.
        id: [field(event, "tool_use_id"), tool].concat(),
        tool_call: (harness.read_tool_call)(
            &tool_call::with_server_apart(tool, &servers),
            input,
            event,
        ),
    };
    match field(event, "hook_event_name") {
        name if name == harness.events.before => call.before(context),
        name if harness.events.after.contains(&name) => {
            call.after(context)?;
            let news: String =
                events::news(context).iter().map(|news| format!("news: {news}\n")).collect();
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
        name if name == harness.events.stop => {
            let is_repeat = event.get("stop_hook_active") == Some(&json!(true));
            Ok(call.end_turn(context, is_repeat)?.map(|delta| {
                format!(
                    "these edits have not been proposed: {}\
                     If they are finished, call `propose`. If not, say so and stop.",
                    describe::delta(&delta)
                )
            }))
        }
        _ => call.note_idle(context).map(|()| None),
    }
}
