//! `lonca mcp`: an agent's commands as tools. Each calls the same action as the command of its
//! name, so an agent gets the same answers whichever way it asks.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use lonca_core::{Seq, SessionId, Step};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::actions::context::{Context, Selection};
use crate::actions::lease::WantedLeases;
use crate::actions::propose::ProposalRequest;
use crate::agent::harness::AGENT_INSTRUCTIONS;
use crate::base::failure::{Exit, Result};
use crate::base::output::{Captured, Output};
use crate::base::rendered::Rendered;
use crate::client::keepalive;
use crate::{actions, view};

/// The shortest time-out that a harness gives a call is 60 seconds.
const WAIT_MAX: Duration = Duration::from_secs(45);
const LEASE_TTL: Duration = Duration::from_mins(10);
const RESULT_CHARS_MAX: usize = 16_000;
/// The JSON fields that go into a tool's structured result. The rest is only in its text.
const KEPT_FIELDS: [&str; 7] =
    ["seq", "outcome", "reasons", "change", "fate", "stale", "conflicts"];

pub fn serve(context: &mut Context) -> Result {
    let workspace = context.in_workspace()?;
    std::env::set_current_dir(&workspace.root).map_err(|error| Exit::Failed.because(error))?;
    keepalive::start(&context.client.connection, workspace.marker.attendance(false));
    let trouble = |error: &dyn std::error::Error| Exit::Failed.because(format!("MCP: {error}"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|it| trouble(&it))?;
    let served = runtime.block_on(async {
        let server = Tools.serve(rmcp::transport::stdio()).await.map_err(|it| trouble(&it))?;
        server.waiting().await.map(|_| Exit::Done).map_err(|it| trouble(&it))
    });
    // The client has gone, so calls in progress are abandoned.
    runtime.shutdown_background();
    served
}

#[derive(Clone)]
struct Tools;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SymbolsInput {
    /// A path from the repository's root.
    file: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LeaseInput {
    #[serde(default)]
    action: LeaseAction,
    /// Ids such as `src/a.rs#Type.method`; a path alone is the whole file. To release all, give
    /// none.
    #[serde(default)]
    symbols: Vec<String>,
    /// What for, in a few words. Other agents see it.
    #[serde(default)]
    intent: String,
    /// If they are taken, get in line and wait up to 45 seconds. The place in line is kept.
    #[serde(default)]
    wait: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum LeaseAction {
    #[default]
    Acquire,
    Release,
    List,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiffInput {
    /// Show the changed lines too.
    #[serde(default)]
    patch: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProposeInput {
    /// What the change does, in one line. It becomes the commit's subject.
    intent: String,
    /// Wait up to 45 seconds for it to land or fail.
    #[serde(default = "yes")]
    wait: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ChangeInput {
    /// The change's number.
    id: u32,
    /// First wait up to 45 seconds for it to land or fail.
    #[serde(default)]
    wait: bool,
    /// Take it back instead of showing it.
    #[serde(default)]
    withdraw: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SyncInput {
    /// Files whose conflict has no markers, and whose version here is to replace trunk's.
    #[serde(default)]
    keep: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SuggestInput {
    /// A title on the first line, and then all that another agent needs to know.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EventsInput {
    /// If there is none, wait up to 45 seconds for one.
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NegotiateInput {
    action: NegotiateAction,
    symbols: Vec<String>,
    /// Why, for the other agent.
    #[serde(default)]
    message: String,
    /// The session to answer; the first in line if left out.
    #[serde(default)]
    to: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum NegotiateAction {
    Ask,
    Give,
    Decline,
}

fn yes() -> bool {
    true
}

#[tool_router]
impl Tools {
    /// Show this session, its last change, the leases, and the changes that wait.
    #[tool(annotations(read_only_hint = true))]
    async fn status(&self) -> CallToolResult {
        with_news(|context| {
            let overview = actions::status::overview(context)?;
            Ok(view::status::render(&context.audience(), overview))
        })
        .await
    }

    /// List the symbols of a file, with the ids to lease them by.
    #[tool(annotations(read_only_hint = true))]
    async fn symbols(&self, Parameters(input): Parameters<SymbolsInput>) -> CallToolResult {
        run(move |_, output| {
            output.print(view::symbols::render(&actions::files::symbols(input.file.as_ref())?))
        })
        .await
    }

    /// Take leases on symbols (all or none), release them, or list everybody's.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn lease(&self, Parameters(input): Parameters<LeaseInput>) -> CallToolResult {
        let LeaseInput { action, symbols, intent, wait } = input;
        with_news(move |context| {
            let audience = context.audience();
            Ok(match action {
                LeaseAction::Acquire => {
                    let wanted = WantedLeases { symbols, intent, ttl: LEASE_TTL };
                    view::lease::acquired(
                        &audience,
                        &actions::lease::acquire(context, &wanted, wait)?,
                    )
                }
                LeaseAction::Release => view::lease::released(
                    &audience,
                    actions::lease::release(context, &symbols)?.as_ref(),
                ),
                LeaseAction::List => view::lease::list(&context.client.status()?),
            })
        })
        .await
    }

    /// Show what a proposal would hold now.
    #[tool(annotations(read_only_hint = true))]
    async fn diff(&self, Parameters(input): Parameters<DiffInput>) -> CallToolResult {
        with_news(move |context| {
            Ok(view::workspace::diff(&actions::propose::diff(context, input.patch)?))
        })
        .await
    }

    /// Offer all of this workspace's edits to trunk. It replaces this workspace's waiting change.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn propose(
        &self,
        Parameters(ProposeInput { intent, wait }): Parameters<ProposeInput>,
    ) -> CallToolResult {
        let (edits, adds, deletes) = Default::default();
        let request = ProposalRequest { intent, edits, adds, deletes, auto: true, wait };
        with_news(move |context| {
            let proposed = actions::propose::run(context, &request)?;
            Ok(view::workspace::proposed(&context.audience(), &proposed))
        })
        .await
    }

    /// Show what became of a change, with a failing check's output; or withdraw it.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn change(&self, Parameters(input): Parameters<ChangeInput>) -> CallToolResult {
        let id = Seq::new(input.id.into());
        if input.withdraw {
            return with_news(move |context| {
                let (change, decided) = actions::change::withdraw(context, Some(id))?;
                Ok(view::change::withdrawn(&context.audience(), change, &decided))
            })
            .await;
        }
        run(move |context, output| {
            let change = context.change(id, input.wait)?;
            output.print(view::change::summary(&context.audience(), id, &change))
        })
        .await
    }

    /// Bring trunk into this workspace. Local edits are kept, and a conflict leaves markers.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn sync(&self, Parameters(input): Parameters<SyncInput>) -> CallToolResult {
        with_news(move |context| {
            Ok(view::workspace::synced(&actions::sync::run(context, &input.keep)?))
        })
        .await
    }

    /// Suggest a task for later, such as a bug that is not yours to fix. A human decides on it.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn suggest(&self, Parameters(input): Parameters<SuggestInput>) -> CallToolResult {
        with_news(move |context| {
            let decided = actions::task::add(context, &input.text, &Default::default())?;
            Ok(view::task::added(&context.audience(), &decided))
        })
        .await
    }

    /// Show what has happened to this session since its last call.
    #[tool(annotations(read_only_hint = true))]
    async fn events(&self, Parameters(input): Parameters<EventsInput>) -> CallToolResult {
        run(move |context, output| {
            let wait = if input.wait { WAIT_MAX } else { Duration::ZERO };
            output.print(view::events::list(&context.client.unread_events(wait)?))
        })
        .await
    }

    /// Ask another agent for its leases, or answer one that asks: give or decline.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn negotiate(&self, Parameters(input): Parameters<NegotiateInput>) -> CallToolResult {
        with_news(move |context| {
            let NegotiateInput { action, symbols, message, to } = input;
            let to: Option<SessionId> = (!to.is_empty()).then(|| to.parse()).transpose()?;
            let (step, to) = match action {
                NegotiateAction::Ask => (Step::Ask, None),
                NegotiateAction::Give => (Step::Give, to),
                NegotiateAction::Decline => (Step::Decline, to),
            };
            let decided = actions::negotiate::run(context, step, &symbols, &message, to)?;
            Ok(view::lease::decision(&context.audience(), &decided))
        })
        .await
    }
}

#[tool_handler]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lonca", env!("CARGO_PKG_VERSION")))
            .with_instructions(AGENT_INSTRUCTIONS)
    }
}

/// Returns the result of `work`, and then what has happened to the session meanwhile.
async fn with_news(
    work: impl FnOnce(&mut Context) -> Result<Rendered> + Send + 'static,
) -> CallToolResult {
    run(|context, output| {
        let exit = work(context).and_then(|rendered| output.print(rendered));
        actions::events::report_news(context);
        exit
    })
    .await
}

async fn run(
    work: impl FnOnce(&mut Context, &Output) -> Result + Send + 'static,
) -> CallToolResult {
    let ran = tokio::task::spawn_blocking(move || {
        let captured = Rc::new(RefCell::new(Captured::default()));
        let output = Output { json: false, captured: Some(Rc::clone(&captured)) };
        let result =
            Context::new(Selection::default(), Rc::new(output.clone())).and_then(|mut context| {
                context.wait_max = Some(WAIT_MAX);
                work(&mut context, &output)
            });
        let exit =
            result.inspect_err(|failure| output.failure(failure)).unwrap_or_else(|it| it.exit);
        to_result(captured.take(), exit)
    });
    ran.await
        .unwrap_or_else(|error| CallToolResult::error(vec![ContentBlock::text(error.to_string())]))
}

/// A denial is a result like any other. Only a call that got no answer is an error.
fn to_result(Captured { mut text, value }: Captured, exit: Exit) -> CallToolResult {
    if let Some((cut, _)) = text.char_indices().nth(RESULT_CHARS_MAX) {
        text.replace_range(cut.., "\n[cut short]");
    }
    let content = vec![ContentBlock::text(text.trim_end())];
    let mut result = if exit <= Exit::Denied {
        CallToolResult::success(content)
    } else {
        CallToolResult::error(content)
    };
    let mut fields: serde_json::Map<String, Value> = KEPT_FIELDS
        .iter()
        .filter_map(|key| Some((key.to_string(), value.get(key)?.clone())))
        .collect();
    if !fields.is_empty() {
        // Some harnesses show the model only the structured result.
        fields.insert("text".to_owned(), json!(text.trim_end()));
        result.structured_content = Some(fields.into());
    }
    result
}
