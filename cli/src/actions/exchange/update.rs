//! Brings trunk into the user's checkout. Its branch only ever moves forward, and Git itself
//! refuses to touch a file with uncommitted work.

use lonca_core::ObjectId;
use lonca_store::Store;
use lonca_symbols::Engine;

use super::shared_tree;
use crate::base::failure::{Exit, Result};
use crate::base::text::listed;
use crate::git::checkout::Checkout;

/// Returns whether the branch moved. A failure leaves the checkout as it was.
pub fn update(checkout: &Checkout, branch: &str, trunk: ObjectId, engine: Engine) -> Result<bool> {
    let (name, store) = (format!("refs/heads/{branch}"), Store::open(&checkout.root)?);
    let target = match checkout.commit(&name) {
        Some(own) if store.is_in_history(trunk, own)? => return Ok(false),
        Some(own) if !store.is_in_history(own, trunk)? => {
            join(checkout, &store, own, trunk, engine)?
        }
        _ => trunk,
    };
    let is_checked_out = !store.git().is_bare()
        && checkout.ask(&["symbolic-ref", "HEAD"]).is_ok_and(|it| it == name);
    let moved = if is_checked_out {
        let safely = ["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore"];
        checkout.ask(&[&safely[..], &[&target.to_string()]].concat())
    } else {
        checkout.ask(&[
            "fetch",
            "--quiet",
            "--no-write-fetch-head",
            ".",
            &format!("{target}:{name}"),
        ])
    };
    moved.map(|_| true).map_err(|failure| {
        Exit::Denied.because(failure.cause).hint("commit or stash that, and run `lonca pull` again")
    })
}

/// A merge of the user's own commits with trunk, in the user's name.
fn join(
    checkout: &Checkout,
    store: &Store,
    own: ObjectId,
    trunk: ObjectId,
    engine: Engine,
) -> Result<ObjectId> {
    let base = shared_tree(store, own, trunk)?;
    let merged = store.merge_with(engine, base, store.tree_of(own)?, store.tree_of(trunk)?)?;
    if !merged.conflicts.is_empty() {
        return Err(Exit::Denied
            .because(format!(
                "your own commits conflict with trunk in {}",
                listed(&merged.conflicts)
            ))
            .hint(
                "`git pull --no-rebase lonca` lets you settle that, \
                and `git push lonca` proposes it",
            ));
    }
    let [tree, own, trunk] = [merged.tree, own, trunk].map(|id| id.to_string());
    Ok(checkout
        .ask(&["commit-tree", "-p", &own, "-p", &trunk, "-m", "Merge trunk", &tree])?
        .parse()?)
}
