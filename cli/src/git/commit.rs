//! Making a commit as the user's own Git would: with them as its committer, and signed if they sign.

use std::path::Path;

use git2::Signature;
use lonca_core::ObjectId;

use crate::base::failure::Result;
use crate::git;
use crate::git::checkout::Checkout;

/// Writes the commit to the repository at `store`, under the settings of `checkout`.
pub fn as_user(
    store: &Path,
    checkout: Option<&Checkout>,
    [tree, parent]: [ObjectId; 2],
    author: &Signature,
    message: &str,
) -> Result<ObjectId> {
    let folder = checkout.map_or(store, |it| &it.root);
    let signs = git::ask(folder, &["config", "--type=bool", "commit.gpgsign"]);
    let (when, mut command) = (author.when(), git::command(folder));
    let (hours, minutes) = (when.offset_minutes().abs() / 60, when.offset_minutes().abs() % 60);
    command
        .env("GIT_OBJECT_DIRECTORY", store.join("objects"))
        .env("GIT_AUTHOR_NAME", &*String::from_utf8_lossy(author.name_bytes()))
        .env("GIT_AUTHOR_EMAIL", &*String::from_utf8_lossy(author.email_bytes()))
        .env(
            "GIT_AUTHOR_DATE",
            format!("@{} {}{hours:02}{minutes:02}", when.seconds(), when.sign()),
        )
        .args(["commit-tree", "-p", &parent.to_string(), &tree.to_string()])
        // Unlike `git commit`, it does not read that setting.
        .args(signs.is_ok_and(|it| it == "true").then_some("--gpg-sign"));
    let printed = git::printed(command.stdin(git::input(message)?)).map_err(|failure| {
        failure
            .hint("nothing was pushed; `git commit` must work in your checkout, with its signature")
    })?;
    Ok(String::from_utf8_lossy(&printed).parse()?)
}
