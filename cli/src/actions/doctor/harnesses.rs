//! Whether each installed harness is signed in, and what in its set-up would taint a session.

use std::path::Path;

use lonca_core::policy::Config;
use lonca_daemon::sandbox::{Admission, Toolchains};

use super::Findings;
use crate::actions::context::Context;
use crate::agent::harness::{self, Invocation};
use crate::agent::needs::Needs;
use crate::agent::sandbox::provide;
use crate::base::program::{find_program, output_of};
use crate::base::text::{listed, quoted};
use crate::git::checkout::Checkout;
use crate::view::doctor::Level;

/// Each harness on the `PATH`, as `lonca run` would start it from here.
pub(super) fn examine(context: &mut Context, found: &mut Findings) {
    let config = context.client.config().unwrap_or_default();
    let checkout = Checkout::find(".".as_ref()).ok().map(|checkout| checkout.root);
    let toolchains = Toolchains::detect(context.home(), checkout.clone()).under(&config.sandbox);
    let invocation =
        Invocation { checkout: checkout.as_deref(), workspace: "/".as_ref(), arguments: &[] };
    for harness in harness::ALL {
        let (name, tried) = (harness.name, harness.tried_version);
        let Ok(program) = find_program(name) else { continue };
        match version_of(&program) {
            Some(version) if version == tried => {
                found.add(
                    name,
                    Level::Ok,
                    format!("version {version}, which Lonca was tried with"),
                    "",
                );
            }
            version => {
                let version = version.unwrap_or("unknown".to_owned());
                let text = format!(
                    "version {version}, which was not tried; \
                     a tool or host that is new in it taints"
                );
                found.add(
                    name,
                    Level::Warning,
                    text,
                    &format!("if that happens, trust the source or install {tried}"),
                );
            }
        }
        match harness.needs(&invocation) {
            Ok(needs) => {
                let files = provide::user_files(&toolchains, &program, &needs);
                harness_needs(name, &needs, &config, found);
                for (what, remedy) in &files.left_out {
                    found.add(name, Level::Warning, format!("left out: {what}"), remedy);
                }
            }
            Err(failure) => {
                found.add(name, Level::Failure, failure.cause, &failure.hint.unwrap_or_default())
            }
        }
    }
}

/// The first word of `--version` that starts with a digit.
fn version_of(program: &Path) -> Option<String> {
    let printed = output_of(program, &["--version"])?;
    let words = printed.split_whitespace().map(|word| word.trim_matches(['v', '.', ',']));
    words
        .into_iter()
        .find(|word| word.starts_with(|it: char| it.is_ascii_digit()))
        .map(str::to_owned)
}

fn harness_needs(name: &str, needs: &Needs, config: &Config, found: &mut Findings) {
    let hosts = listed(needs.endpoints.iter().map(|endpoint| &endpoint.host));
    match &needs.signed_in {
        Some(how) => {
            found.add(name, Level::Ok, format!("signed in through {how}; it may reach {hosts}"), "")
        }
        None => found.add(
            name,
            Level::Warning,
            "not signed in",
            &format!("run `{name}` once outside Lonca, and sign in"),
        ),
    }
    let is_untrusted =
        |source: &String| !config.taint.trusted.iter().any(|it| it.as_str() == source);
    let mut is_clean = true;
    for (server, host) in &needs.mcp_servers {
        let host =
            host.as_ref().filter(|it| Admission::by(&config.sandbox.hosts, it, 443).is_none());
        let at_start = host.map(|host| (format!("web:{host}"), "as soon as it connects"));
        let on_use = (format!("mcp:{server}"), "when one of its tools is called");
        for (source, when) in at_start.into_iter().chain([on_use]).filter(|it| is_untrusted(&it.0))
        {
            let remedy = format!("if it is safe, `lonca policy trust {}`", quoted(source));
            found.add(
                name,
                Level::Warning,
                format!("the MCP server {server} taints a session {when}"),
                &remedy,
            );
            is_clean = false;
        }
    }
    if is_clean {
        found.add(
            name,
            Level::Ok,
            "nothing in its set-up taints; a web tool or an unlisted host does",
            "",
        );
    }
}
