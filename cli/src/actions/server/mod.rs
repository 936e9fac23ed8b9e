//! Making this account a team's server, and letting keys in.

pub mod join;
pub mod move_there;

use std::path::{Path, PathBuf};
use std::{env, fs};

use lonca_core::{HumanKey, Name, Op, Role};
use lonca_daemon::protocol::{EnterLink, GetServer, Hello, ServerStatus};
use lonca_daemon::{ErrorKind, ServerSettings};

use crate::actions::context::Context;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::input::read_text;
use crate::client::human_keys::read_public_key;
use crate::client::link;
use crate::client::repo::Decided;

/// Has the daemon keep the authorised keys in `file`, and returns where that is.
pub fn init(context: &mut Context, file: Option<PathBuf>) -> Result<PathBuf> {
    context.refuse_in_workspace()?;
    context.client.connection.use_server(None);
    if context.client.connection.is_hardened() {
        return Err(Exit::Usage
            .because("your daemon is the hardened one, which cannot write your `authorized_keys`")
            .hint("give the server an account of its own, which protects its store as well"));
    }
    let usual = env::home_dir().unwrap_or_default().join(".ssh/authorized_keys");
    let file = std::path::absolute(file.unwrap_or(usual)).at(".".as_ref())?;
    let (home, path) = (context.home(), context.home().server_settings());
    ServerSettings::load(home)?;
    let text = path.exists().then(|| read_text(&path)).transpose()?.unwrap_or_default();
    let mut settings: toml_edit::DocumentMut =
        text.parse().map_err(|it| Exit::BadInput.because(it))?;
    settings.insert("authorized_keys", toml_edit::value(&*file.to_string_lossy()));
    home.create()?;
    fs::write(&path, settings.to_string()).at(&path)?;
    context.client.call(&Hello { probe: false }).map(|_| file)
}

/// `key` is a public key's file, or its text.
pub fn authorize(context: &mut Context, name: Name, key: &str, role: Role) -> Result<Decided> {
    let key = key.parse().or_else(|_| read_public_key(Path::new(key)))?;
    let decided = context.ask(&context.human()?, Op::ServerAuthorize { name, key, role })?;
    if role != Role::Runner && decided.is_allowed() && !status(context)?.takes_ssh {
        let note =
            "`sshd` lets the key in once `lonca server init` has been run on the daemon's machine";
        context.reporter.notice("note", note);
    }
    Ok(decided)
}

pub fn status(context: &mut Context) -> Result<ServerStatus> {
    let repo = context.client.repo()?;
    context.client.call(&GetServer { repo })
}

/// Serves one link. Under a forced command, the repository is the last word of what the client asked for.
pub fn relay(context: &mut Context, repo: Option<Name>, key: Option<HumanKey>) -> Result<()> {
    let asked = env::var("SSH_ORIGINAL_COMMAND").unwrap_or_default();
    let repo = repo.or_else(|| asked.strip_prefix("lonca server relay ")?.parse().ok());
    let connection = &mut context.client.connection;
    connection.use_server(None);
    let first = connection.connect().map_err(|it| ErrorKind::Failed.error(it.cause));
    let (socket, entry) =
        (connection.home.socket().to_owned(), repo.map(|repo| EnterLink { repo, key }));
    link::run_relay(first, socket, entry).at("the link".as_ref())
}
