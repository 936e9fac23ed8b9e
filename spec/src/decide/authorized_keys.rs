//! "Authorised keys": step 2 of `server.authorize` and `server.revoke`.

use super::Case;
use crate::reasons::Findings;
use crate::record::Authorization;

impl Case<'_> {
    pub(super) fn check_authorization(&self, asked: &Authorization, found: &mut Findings) {
        for (name, known) in &self.state.authorized_keys {
            let is_taken = known.key == asked.key && *name != asked.name;
            found.deny_if(is_taken, format_args!("key_in_use:{name}"));
        }
    }

    pub(super) fn check_key_revocation(&self, name: &str, found: &mut Findings) {
        let is_known = self.state.authorized_keys.contains_key(name);
        found.deny_if(!is_known, format_args!("no_such_key:{name}"));
    }
}
