//! The commits that Lonca writes. Each is a function of the log, so an audit can write it again.

use git2::ObjectType;
use lonca_core::{Actor, Millis, ObjectId, Proposal, Request, Seq, State};

use crate::{Store, StoreError, oid};

impl Store {
    /// Writes a commit by `author`, committed by Lonca.
    pub fn write_commit(
        &self,
        tree: ObjectId,
        parents: impl IntoIterator<Item = ObjectId>,
        author: &str,
        time_ms: Millis,
        message: &str,
    ) -> Result<ObjectId, StoreError> {
        let parent: String =
            parents.into_iter().map(|parent| format!("parent {parent}\n")).collect();
        let time = time_ms.get() / 1000;
        let text = format!(
            "tree {tree}\n{parent}\
             author {author} <{author}@lonca.invalid> {time} +0000\n\
             committer lonca <lonca@lonca.invalid> {time} +0000\n\n{message}\n"
        );
        self.write_object(ObjectType::Commit, text.as_bytes())
    }

    /// Writes the commit that a queued change becomes. A human's own commit needs none, if trunk
    /// can simply move forward to it.
    pub(crate) fn write_change_commit(
        &self,
        state: &State,
        (seq, request, proposal): (Seq, &Request, &Proposal),
        tree: ObjectId,
        parent: ObjectId,
    ) -> Result<ObjectId, StoreError> {
        let joined = match proposal.commit {
            Some(own) if self.is_in_history(own, parent)? => None,
            Some(own) if self.is_in_history(parent, own)? && self.tree_of(own)? == tree => {
                return Ok(own);
            }
            own => own,
        };
        let (author, mut trailers) = match &request.actor {
            Actor::Agent { name, session } => {
                (name.as_str(), format!("Lonca-Agent: {name}\nLonca-Session: {session}\n"))
            }
            Actor::Human { name } => (name.as_str(), format!("Lonca-Human: {name}\n")),
            Actor::Daemon | Actor::Worker { .. } => ("lonca", String::new()),
        };
        let session = request.actor.session().and_then(|id| state.sessions().get(&id));
        if let Some(task) = session.and_then(|session| session.grant.task.as_ref()) {
            trailers += &format!("Lonca-Task: {task}\n");
        }
        let subject = match proposal.intent.as_str().trim() {
            "" => format!("Change {seq}"),
            intent => intent.to_owned(),
        };
        // Git's history walks go wrong where a commit is older than its parent.
        let parent_seconds = self.repo.find_commit(oid(parent))?.time().seconds();
        let parent_ms =
            Millis::new(u64::try_from(parent_seconds).unwrap_or(0).saturating_mul(1000));
        let message = format!("{subject}\n\n{trailers}Lonca-Seq: {seq}");
        self.write_commit(
            tree,
            [parent].into_iter().chain(joined),
            author,
            request.since_ms.max(parent_ms),
            &message,
        )
    }
}
