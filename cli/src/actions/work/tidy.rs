//! Removes finished tasks' workspaces, beside the worker, since a large one takes a while.

use std::rc::Rc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use lonca_core::{Name, SessionId};

use crate::actions::clean;
use crate::actions::context::{Context, Selection};
use crate::base::failure::Result;
use crate::base::reporter::Silent;
use crate::workspace::Registry;

pub(super) struct Tidier {
    workspaces: Sender<SessionId>,
    thread: JoinHandle<Result<()>>,
}

impl Tidier {
    pub(super) fn start(repo: Name) -> Self {
        let (workspaces, finished) = mpsc::channel();
        let thread = thread::spawn(move || {
            let selection = Selection { repo: Some(repo.clone()), signer: None };
            let context = &mut Context::new(selection, Rc::new(Silent))?;
            let registry = Registry::of(context.home(), &repo);
            while let Ok(first) = finished.recv() {
                let sessions = [first].into_iter().chain(finished.try_iter());
                let workspaces = sessions.filter_map(|it| registry.find(it).ok()).collect();
                // What stays is tried again as the worker ends, and by `lonca clean`.
                let _ = registry.remove_unfinished();
                let _ = clean::remove_finished(context, workspaces, false);
            }
            Ok(())
        });
        Self { workspaces, thread }
    }

    /// Has a workspace removed, unless it has work that has not landed.
    pub(super) fn remove(&self, workspace: SessionId) {
        let _ = self.workspaces.send(workspace);
    }

    pub(super) fn finish(self) {
        drop(self.workspaces);
        let _ = self.thread.join();
    }
}
