//! The table of methods: who may call each, and what answers it. A method that has no row is unknown.
//!
//! What a session or a runner is shown of the answer is narrower still; `access` and `runners` have those rules.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Service;
use crate::base::{Error, ErrorKind};
use crate::protocol::*;
use crate::transport::{Caller, Rank};

type Handler = fn(&mut Service, Value, &Caller) -> Result<Box<RawValue>, Error>;

macro_rules! table {
    ($($method:ident [$($rank:ident)+] |$service:ident, $call:pat_param, $caller:pat_param| $reply:expr;)*) => {
        /// The lowest ranks that may call `method`, and what answers it.
        pub(super) fn find(method: &str) -> Option<(&'static [Rank], Handler)> {
            Some(match method {
                $($method::NAME => (&[$(Rank::$rank),+], |$service, params, $caller| {
                    let $call: $method = serde_json::from_value(params)
                        .map_err(|error| ErrorKind::Invalid.error(error))?;
                    let reply: Result<<$method as Method>::Reply, Error> = $reply;
                    to_raw_value(&reply?).map_err(|error| ErrorKind::Failed.error(error))
                }),)*
                _ => return None,
            })
        }
    };
}

table! {
    Hello           [Session Reader Runner] |it, call, _| it.hello(call);
    GetObjects      [Session Reader Runner] |it, call, caller| it.objects(call, caller);
    GetLfs          [Session Reader Runner] |it, call, caller| it.get_lfs(call, caller);

    PutObjects      [Session Runner] |it, call, _| it.put_objects(call);

    GetEvents       [Session Reader] |it, call, caller| it.events(call, caller);
    GetMissingLfs   [Session Reader] |it, call, _| it.missing_lfs(call);
    GetStatus       [Session Reader] |it, call, _| it.status(call);
    GetSessionStatus [Session Reader] |it, call, _| it.session_status(call);
    GetPolicy       [Session Reader] |it, call, _| Ok(PolicyInForce::of(&it.repo(&call.repo)?.view().state));
    GetTaintPolicy  [Session Reader] |it, call, _| Ok(it.repo(&call.repo)?.view().state.policy().config().taint.clone());
    GetFormat       [Session Reader] |it, call, _| it.formats(call);
    GetLine         [Session Reader] |it, call, _| it.line(call);
    GetShared       [Session Reader] |it, call, _| it.shared(call);
    GetTests        [Session Reader] |it, call, _| Ok(it.repo(&call.repo)?.tests());
    GetUnchecked    [Session Reader] |it, call, _| Ok(it.repo(&call.repo)?.view().state.unchecked().clone());
    GetLog          [Session Reader] |it, call, caller| it.log(call, caller);
    GetChange       [Session Reader] |it, call, caller| it.change(call, caller);
    GetDiff         [Session Reader] |it, call, caller| it.diff(call, caller);
    GetChanged      [Session Reader] |it, call, _| it.changed(call);
    Explain         [Session Reader] |it, call, _| it.explain(call);
    Watch           [Session Reader] |it, call, _| it.watch(call);

    Enter           [Session] |it, call, _| it.enter(call);
    Attend          [Session] |it, call, caller| it.attend(call, caller);
    Taint           [Session] |it, call, _| it.taint(call);
    Observe         [Session] |it, call, _| it.observe(call);
    PutLfs          [Session] |it, call, _| it.put_lfs(call);
    Submit          [Session] |it, call, _| it.submit(call);

    GetTasks        [Reader] |it, call, _| it.tasks(call);
    GetFiles        [Reader] |it, call, caller| it.files(call, caller);
    GetBlob         [Reader] |it, call, caller| it.blob(call, caller);
    GetCopies       [Reader] |it, call, _| it.copies(call);
    GetOutput       [Reader] |it, call, _| Ok(it.repo(&call.repo)?.running_output());
    GetRefs         [Reader] |it, call, _| it.refs(call);
    GetBackup       [Reader] |it, call, caller| it.backup(call, caller);
    GetServer       [Reader] |it, call, _| it.server(call);

    JoinAsRunner    [Runner] |it, call, caller| it.join(call, caller);
    GetOrder        [Runner] |it, _call, _| it.next_order();
    ReportJob       [Runner] |it, call, _| it.report_job(call);
    FinishJob       [Runner] |it, call, _| it.finish_job(call);

    GetChallenge    [Member] |it, call, _| it.challenge(call);
    GetNextKey      [Member] |it, call, _| Ok(it.repo(&call.repo)?.keyring.next()?.public());
    CheckTrunk      [Member] |it, call, _| it.check_trunk(call);
    CheckCommit     [Member] |it, call, _| it.check_commit(call);
    RehearseUpgrade [Member] |it, call, _| it.rehearse_upgrade(call);
    KeepUpgrade     [Member] |it, call, _| it.keep_upgrade(call);

    Restore         [User] |it, call, _| it.restore(call);
    EnterLink       [User] |it, call, caller| it.enter_link(call, caller);

    Stop            [Owner] |it, _call, _| it.stop();
}
