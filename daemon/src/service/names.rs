//! The limits on the symbols and paths that one request names.

use lonca_core::Op;

use crate::base::Error;
use crate::base::limits::{NAME_BYTES_MAX, NAMES_MAX, require};
use crate::protocol::leased;

pub(super) fn check_names(op: &Op) -> Result<(), Error> {
    let lengths: Vec<usize> = match op {
        Op::SessionObserve { seen, unseen, .. } => {
            seen.iter().chain(unseen).map(|path| path.to_string().len()).collect()
        }
        _ => leased(op).iter().map(|symbol| symbol.to_string().len()).collect(),
    };
    require(lengths.len(), NAMES_MAX, "symbols or files in a request")?;
    require(lengths.into_iter().max().unwrap_or(0), NAME_BYTES_MAX, "bytes in a symbol or path")
}
