//! `lonca server` and `lonca runner`.

use lonca_core::Op;
use serde_json::json;

use super::ask;
use crate::actions::context::Context;
use crate::actions::{runner, server};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;
use crate::client::link;
use crate::commands::args::{Runner, Server};
use crate::view;

pub fn run(context: &mut Context, output: &Output, command: Server) -> Result {
    output.print(match command {
        Server::Init { authorized_keys } => {
            view::server::initialised(&server::init(context, authorized_keys)?)
        }
        Server::Authorize { name, key, role } => {
            let done = format!("{name} is a {role}");
            let decided = server::authorize(context, name, &key, role)?;
            context.audience().decision(&decided, json!({}), &done)
        }
        Server::Revoke { name } => {
            let done = format!("{name} has no role any more, and its connections have ended");
            ask(context, &context.human()?, Op::ServerRevoke { name }, &done)?
        }
        Server::Status => {
            view::server::status(&server::status(context)?, context.client.status()?.entries)
        }
        Server::Move { server } => {
            let moved = server::move_there::run(context, server)?;
            view::server::moved(&context.audience(), &moved)
        }
        Server::Use { server } => view::server::joined(&server::join::use_here(context, server)?),
        Server::Relay { name, key } => {
            return server::relay(context, name, key).map(|()| Exit::Done);
        }
        Server::Link { server } => {
            let socket = server.link_file(context.home(), "sock");
            return link::run_link(context.home(), &server).at(&socket).map(|()| Exit::Done);
        }
    })
}

pub fn runner(context: &mut Context, output: &Output, arguments: Runner) -> Result {
    let Runner { key, print_key, checkout, server } = arguments;
    let key = runner::key(key.as_deref())?;
    if print_key {
        let key = key.public()?;
        return output.print(Rendered::new(json!({ "key": key }), key.to_string()));
    }
    runner::run(context, key, checkout, server).map(|never| match never {})
}
