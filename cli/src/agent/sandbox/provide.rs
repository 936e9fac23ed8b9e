//! Gives a sandbox what its harness [`Needs`], and its connections to the daemon and the network.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lonca_core::policy::Config;
use lonca_daemon::files::Folder;
use lonca_daemon::protocol::Enter;
use lonca_daemon::sandbox::{HOME, PortForwards, SandboxSpec, Toolchains};

use super::network::Network;
use super::user_files::UserFiles;
use super::{Sandbox, helpers, relay};
use crate::agent::needs::{HELPERS_FOLDER, Needs};
use crate::agent::sign_in::{FOLDER_INSIDE, SharedSignIn};
use crate::base::failure::{AtPath, Result};
use crate::client::connection::Connection;
use crate::workspace::Marker;

/// The user's files that `program` and its harness need.
pub fn user_files<'a>(toolchains: &'a Toolchains, program: &Path, needs: &Needs) -> UserFiles<'a> {
    let mut files = UserFiles::new(toolchains);
    files.left_out.clone_from(&needs.left_out);
    files.add_program(program);
    needs.read_only.iter().for_each(|path| files.add(path));
    needs.commands.iter().for_each(|command| files.add_command(command));
    files
}

/// Opens a socket on which the sandbox reaches the daemon as its session. Returns its path inside.
pub fn open_daemon_door(
    forwards: &mut PortForwards,
    connection: &Connection,
    marker: &Marker,
) -> io::Result<PathBuf> {
    let connection = confined(connection, marker);
    forwards.socket("daemon", move |inside| {
        let daemon = connection.connect().map_err(|failure| io::Error::other(failure.cause))?;
        daemon.relay(&inside)
    })
}

fn confined(connection: &Connection, marker: &Marker) -> Connection {
    let mut connection = connection.another();
    connection.session =
        Some(Enter { repo: marker.repo.clone(), session: marker.session, token: None });
    connection
}

impl Sandbox {
    /// Puts the harness's files and variables into `spec`. Returns what could not come along.
    pub fn provide_files(
        &self,
        spec: &mut SandboxSpec,
        toolchains: &Toolchains,
        program: &Path,
        needs: &Needs,
    ) -> Result<BTreeMap<String, String>> {
        let (home, files) = (Folder::new(self.home()), user_files(toolchains, program, needs));
        files.mount(spec, &home)?;
        for (place, own) in &needs.links {
            home.link(place, own).at(own)?;
        }
        for (place, bytes) in &needs.files {
            home.write(place, bytes, false).at(place)?;
        }
        spec.env.extend(needs.env.clone());
        if !needs.helpers.is_empty() {
            let mut path = OsString::from(format!("{HOME}/{HELPERS_FOLDER}:"));
            path.extend(spec.env.remove("PATH"));
            spec.env.insert("PATH".to_owned(), path);
        }
        Ok(files.left_out)
    }

    /// Opens the proxy, and the forwarded ports and sockets for the harness's model, sign-in and
    /// helpers.
    pub fn provide_network(
        &self,
        (spec, forwards): (&mut SandboxSpec, &mut PortForwards),
        (connection, marker): (&Connection, &Marker),
        (config, toolchains): (&Config, &Toolchains),
        needs: &Needs,
    ) -> Result<Arc<Network>> {
        let (home, folder) = (Folder::new(self.home()), self.folders.scratch.join("sign-in"));
        let mut sign_in = None;
        if let Some(file) = needs.sign_in_file.clone().filter(|it| it.path.is_file()) {
            let copy = Path::new(FOLDER_INSIDE).join(file.place.file_name().unwrap_or_default());
            home.link(&file.place, &copy).at(&file.place)?;
            sign_in = Some(SharedSignIn::start(file, needs.authorities(), &folder)?);
            spec.writable(&folder, FOLDER_INSIDE.as_ref());
        }
        let (local, model_endpoints): (BTreeSet<_>, _) =
            needs.endpoints.iter().cloned().partition(|it| it.is_loopback());
        let mut config = config.clone();
        config.sandbox.hosts = toolchains.registries().with_mirrors(&config.sandbox.hosts);
        let network = Arc::new(Network {
            config,
            model_endpoints,
            background_hosts: needs.background_hosts.clone(),
            sign_in,
            connection: confined(connection, marker),
            marker: marker.clone(),
            refused: Default::default(),
        });
        let mut open = || {
            local.iter().try_for_each(|endpoint| forwards.service(endpoint.port))?;
            let checkout = marker.checkout.clone().filter(|it| it.is_dir());
            helpers::serve(needs, forwards, &home, &checkout.unwrap_or("/".into()))?;
            if let Some(relay) = &needs.relay {
                let address = relay::serve(relay.clone(), &needs.authorities(), forwards)?;
                spec.env.insert(relay.variable.to_owned(), address.into());
            }
            let network = Arc::clone(&network);
            forwards.users_network(toolchains, move |host, port| network.admit(host, port))
        };
        open().at("the sandbox's sockets".as_ref())?;
        Ok(network)
    }
}
