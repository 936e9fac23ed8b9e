//! The refs that keep an entry's objects from being collected.

use git2::Reference;
use lonca_core::Seq;
use lonca_store::Store;

use crate::base::Error;

/// A ref, and the entry whose objects it keeps.
pub(crate) struct KeptRef<'a> {
    pub(crate) reference: Reference<'a>,
    pub(crate) name: String,
    /// `None` for a ref that the daemon did not name.
    pub(crate) entry: Option<Seq>,
}

/// The refs whose names start with one of `prefixes`.
pub(crate) fn list<'a>(store: &'a Store, prefixes: &[&str]) -> Result<Vec<KeptRef<'a>>, Error> {
    let mut kept = Vec::new();
    for prefix in prefixes {
        for reference in store.git().references_glob(&format!("{prefix}*"))? {
            let reference = reference?;
            let name = String::from_utf8_lossy(reference.name_bytes()).into_owned();
            let entry = name[prefix.len()..].split('-').next().and_then(|it| it.parse().ok());
            kept.push(KeptRef { reference, name, entry });
        }
    }
    Ok(kept)
}
