//! The table of methods: who may call each, and what answers it. A method that has no row is unknown.
//!
//! What a session is shown of the answer is narrower still; `access` has those rules.

use serde_json::{Value, json};

use super::Service;
use crate::base::{Error, ErrorKind};
use crate::protocol::*;
use crate::transport::{Caller, Rank};

type Handler = fn(&mut Service, Value, &Caller) -> Result<Value, Error>;

macro_rules! table {
    ($($method:ident $rank:ident |$service:ident, $call:pat_param, $caller:pat_param| $reply:expr;)*) => {
        /// The lowest rank that may call `method`, and what answers it.
        pub(super) fn find(method: &str) -> Option<(Rank, Handler)> {
            Some(match method {
                $($method::NAME => (Rank::$rank, |$service, params, $caller| {
                    let $call: $method = serde_json::from_value(params)
                        .map_err(|error| ErrorKind::Invalid.error(error))?;
                    let reply: Result<<$method as Method>::Reply, Error> = $reply;
                    Ok(json!(reply?))
                }),)*
                _ => return None,
            })
        }
    };
}

table! {
    Hello           Session |it, call, _| it.hello(call);
    Enter           Session |it, call, _| it.enter(call);
    Attend          Session |it, call, caller| it.attend(call, caller);
    Taint           Session |it, call, _| it.taint(call);
    Observe         Session |it, call, _| it.observe(call);
    GetEvents       Session |it, call, caller| it.events(call, caller);
    PutObjects      Session |it, call, _| it.put_objects(call);
    PutLfs          Session |it, call, _| it.put_lfs(call);
    Submit          Session |it, call, _| it.submit(call);
    GetObjects      Session |it, call, caller| it.objects(call, caller);
    GetMissingLfs   Session |it, call, _| it.missing_lfs(call);
    GetLfs          Session |it, call, caller| it.get_lfs(call, caller);
    GetStatus       Session |it, call, _| it.status(call);
    GetPolicy       Session |it, call, _| Ok(PolicyInForce::of(&it.repo(&call.repo)?.view().state));
    GetFormat       Session |it, call, _| it.formats(call);
    GetLine         Session |it, call, _| it.line(call);
    GetShared       Session |it, call, _| it.shared(call);
    GetTests        Session |it, call, _| Ok(it.repo(&call.repo)?.tests());
    GetUnchecked    Session |it, call, _| Ok(it.repo(&call.repo)?.view().state.unchecked().clone());
    GetLog          Session |it, call, caller| it.log(call, caller);
    GetChange       Session |it, call, caller| it.change(call, caller);
    GetDiff         Session |it, call, caller| it.diff(call, caller);
    GetChanged      Session |it, call, _| it.changed(call);
    Explain         Session |it, call, _| it.explain(call);
    Watch           Session |it, call, _| it.watch(call);

    GetChallenge    User    |it, call, _| it.challenge(call);
    GetNextKey      User    |it, call, _| Ok(it.repo(&call.repo)?.keyring.next()?.public());
    GetTasks        User    |it, call, _| it.tasks(call);
    GetFiles        User    |it, call, caller| it.files(call, caller);
    GetBlob         User    |it, call, caller| it.blob(call, caller);
    GetCopies       User    |it, call, _| it.copies(call);
    GetOutput       User    |it, call, _| Ok(it.repo(&call.repo)?.running_output.text());
    CheckTrunk      User    |it, call, _| it.check_trunk(call);
    CheckCommit     User    |it, call, _| it.check_commit(call);
    RehearseUpgrade User    |it, call, _| it.rehearse_upgrade(call);
    KeepUpgrade     User    |it, call, _| it.keep_upgrade(call);
    GetRefs         User    |it, call, _| it.refs(call);
    GetBackup       User    |it, call, caller| it.backup(call, caller);
    Restore         User    |it, call, _| it.restore(call);

    Stop            Owner   |it, _call, _| it.stop();
}
