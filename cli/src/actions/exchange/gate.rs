//! The gate as a Git remote: fetching trunk, and proposing a human's own commits.

use lonca_core::{Line, ObjectId, Op, Proposal, Work};
use lonca_daemon::protocol::Fate;
use lonca_store::{Store, oid};

use super::exports::commits_between;
use super::{claim_by_files, large_files, merge_base};
use crate::actions::context::Context;
use crate::base::failure::{Exit, Result};
use crate::base::text::{counted, listed};
use crate::git::checkout::Checkout;
use crate::view;

pub fn fetch(context: &mut Context, checkout: &Checkout, trunk: ObjectId) -> Result<()> {
    let cache = context.client.cache()?;
    cache.fetch(&mut context.client.connection, trunk, &[])?;
    let path = cache.path.clone();
    drop(cache);
    checkout.fetch(&path, &trunk.to_string())?;
    large_files::give(&mut context.client, checkout, trunk)
}

/// Returns why the commits were refused, if they were.
pub fn propose(
    context: &mut Context,
    checkout: &Checkout,
    trunk: ObjectId,
    commit: ObjectId,
) -> Result<Option<String>> {
    let store = Store::open(&checkout.root)?;
    let Some(base) = merge_base(&store, commit, trunk) else {
        return Ok(Some("it shares no history with trunk".to_owned()));
    };
    let work = Work { base, tree: store.tree_of(commit)? };
    let claim = claim_by_files(&store.delta_with(
        context.client.engine()?,
        store.tree_of(base)?,
        work.tree,
    )?);
    let tip = store.git().find_commit(oid(commit))?;
    let mut intent = String::from_utf8_lossy(tip.summary_bytes().unwrap_or_default()).into_owned();
    match commits_between(&store, trunk, commit)?.len() {
        0 => {
            return Ok(Some(
                "trunk has that already, and never moves back; see `lonca undo`".to_owned(),
            ));
        }
        1 => {}
        count => intent += &format!(", and {}", counted(count - 1, "earlier commit")),
    }
    let op = Op::ChangePropose(Proposal {
        commit: Some(commit),
        ..Proposal::new(work, claim, Line::flatten(&intent))
    });
    large_files::keep(&mut context.client, checkout, commit, Some(base))?;
    let seq = context
        .submit_with_pack(&context.human()?, &op, &mut checkout.pack(commit, Some(base))?)?
        .seq;
    let found = context.change(seq, true)?;
    let fate =
        view::change::fate_and_failure(&context.audience(), &found, view::check::EXCERPT_LINES);
    context.reporter.notice("lonca", format!("change {seq}: {fate}"));
    Ok(match &found.fate {
        Fate::Denied { reasons } => Some(listed(reasons)),
        fate => {
            (view::change::exit(fate) != Exit::Done).then(|| format!("see `lonca change {seq}`"))
        }
    })
}

/// The last commit that trunk shares with the checkout's `branch`, or else trunk itself.
pub fn shared_commit(
    context: &mut Context,
    checkout: &Checkout,
    branch: &str,
    trunk: ObjectId,
) -> Result<ObjectId> {
    fetch(context, checkout, trunk)?;
    let own = checkout.commit(branch).or_else(|| checkout.commit("HEAD"));
    let store = Store::open(&checkout.root)?;
    Ok(own.and_then(|own| merge_base(&store, own, trunk)).unwrap_or(trunk))
}
