//! What to do about each reason. Advice may change between releases, so it stays out of the log.

use lonca_core::{Name, Op, Outcome, Reason, Seq, SessionId};
use lonca_daemon::protocol::Receipt;
use serde_json::{Value, json};

use crate::base::rendered::Rendered;
use crate::base::text::{joined, quoted, words};
use crate::client::repo::Decided;

/// Whom advice is worded for.
pub struct Audience {
    /// The repository, if the user had to name it.
    pub repo: Option<Name>,
    /// The session that asks, in a workspace.
    pub session: Option<SessionId>,
}

impl Audience {
    pub fn adviser<'a>(&self, seq: Seq, op: &'a Op) -> Adviser<'a> {
        let repo = self.repo.as_ref().map(|name| format!(" --repo {name}"));
        Adviser {
            seq,
            op,
            session: self.session,
            lonca: format!("lonca{}", repo.unwrap_or_default()),
        }
    }

    /// A decision: `done` if it was allowed, and otherwise its reasons with advice on each. The
    /// fields of `more` join those of the receipt.
    pub fn decision(&self, Decided { op, receipt }: &Decided, more: Value, done: &str) -> Rendered {
        let Receipt { seq, decision, .. } = receipt;
        let reasons = || self.adviser(*seq, op).explain(&decision.reasons);
        let text = match decision.outcome {
            Outcome::Allow => format!("#{seq} {done}"),
            Outcome::Escalate => format!("#{seq} {} waits for a human\n{}", op.name(), reasons()),
            Outcome::Deny => format!("#{seq} {} was denied\n{}", op.name(), reasons()),
        };
        Rendered::new(joined(more, receipt), text).with_exit(decision.outcome.into())
    }

    /// A decision that kept an action from going on.
    pub fn refusal(&self, decided: &Decided) -> Rendered {
        self.decision(decided, json!({}), "")
    }
}

/// Advises on the reasons of one entry.
pub struct Adviser<'a> {
    pub seq: Seq,
    pub op: &'a Op,
    /// The session that asked, if it is known.
    pub session: Option<SessionId>,
    /// How to start a command: `lonca`, with `--repo` if the user needed it.
    pub lonca: String,
}

impl Adviser<'_> {
    /// The reasons, one a line, each with its advice below it unless the last one had the same.
    pub fn explain(&self, reasons: &[Reason]) -> String {
        let mut text = String::new();
        let mut reasons = reasons.iter().map(|reason| (reason, self.advice(reason))).peekable();
        while let Some((reason, advice)) = reasons.next() {
            text += &format!("  {reason}\n");
            if reasons.peek().is_none_or(|(_, next)| *next != advice) {
                text +=
                    &format!("      {}\n", advice.replace("`lonca ", &format!("`{} ", self.lonca)));
            }
        }
        text
    }

    /// Whether it proposes a human's own commits, which come from no workspace.
    fn is_of_commits(&self) -> bool {
        self.op.proposal().is_some_and(|it| it.commit.is_some())
    }

    pub fn advice(&self, reason: &Reason) -> String {
        let seq = self.seq;
        let request = match self.op {
            Op::Approve { request, .. } => *request,
            _ => seq,
        };
        let intent = match self.op {
            Op::ChangePropose(proposal) => quoted(&proposal.intent),
            Op::LeaseAcquire(request) => quoted(&request.intent),
            _ => "INTENT".to_owned(),
        };
        match reason {
            Reason::ClaimMismatch(_) => format!(
                "`lonca diff` shows what really changed; \
                 `lonca propose -i {intent} --auto` claims just that"
            ),
            Reason::ScopePath(path) => format!(
                "this session may not change it: put it back (`git restore -- {}`, or delete it if it is new), \
                 or have a human resume the workspace with wider --paths",
                quoted(path.unescaped())
            ),
            Reason::LeaseMissing(symbol) => {
                format!("`lonca lease acquire {} -i {intent}`", quoted(symbol))
            }
            Reason::LeaseHeld(_) | Reason::LeaseReserved(_) => match self.op {
                Op::LeaseAcquire(request) => {
                    let wanted = words(request.symbols());
                    format!(
                        "wait your turn with `lonca lease acquire {wanted} -i {intent} --wait`, ask with \
                         `lonca negotiate ask {wanted} -m WHY`, or work on something else"
                    )
                }
                _ => "`lonca status` shows that session's leases and its waiting change".to_owned(),
            },
            Reason::ConflictMarkers(_) if self.is_of_commits() => {
                "settle the conflict between the markers, and try again".to_owned()
            }
            Reason::ConflictMarkers(_) => format!(
                "settle the conflict between the markers, then `lonca propose -i {intent} --auto`"
            ),
            Reason::MergeConflict(_) | Reason::StaleBase if self.is_of_commits() => {
                "trunk has moved under the commits: take it in with `lonca pull`, and try again"
                    .to_owned()
            }
            Reason::MergeConflict(_) | Reason::StaleBase | Reason::UnknownBase => format!(
                "trunk has moved under the change: in its workspace, `lonca sync`, \
                 then `lonca propose -i {intent} --auto`"
            ),
            Reason::CheckFailed(_) if self.is_of_commits() => {
                format!("`lonca change {seq}` shows the output; fix it, and try again")
            }
            Reason::CheckFailed(_) => format!(
                "`lonca change {seq}` shows the output; in its workspace, `lonca sync`, \
                 fix it and propose again. If a service or a cache was at fault, `lonca retry {seq}`"
            ),
            Reason::Policy(_) | Reason::PolicyDefaultDeny(_) | Reason::PolicyError(_) => {
                format!("`lonca explain {seq}` shows the rules and what they saw")
            }
            Reason::SessionEnded | Reason::SessionExpired | Reason::SessionRevoked => format!(
                "the edits are kept; \
                 a human carries them over with `lonca session start --resume {}`",
                self.session.map_or("SESSION".to_owned(), |it| it.to_string())
            ),
            Reason::Omitted(_) => format!("`lonca explain {seq}` lists them all"),
            Reason::Approvals(_) | Reason::ApprovalsLeft(_) => {
                format!(
                    "a human runs `lonca approve {request}`, or `lonca reject {request} -m WHY`"
                )
            }
            _ => fixed_advice(reason).to_owned(),
        }
    }
}

/// The advice that needs nothing from the request.
fn fixed_advice(reason: &Reason) -> &'static str {
    match reason {
        Reason::UnknownOp(_) => {
            "the daemon may be older than this program: `lonca daemon stop`, then try again"
        }
        Reason::WrongActor(_) => {
            "agents ask from their workspace and humans from outside; \
             `lonca status` says where you are"
        }
        Reason::RateLimited => "wait a minute; `lonca session list` shows the session's rate",
        Reason::CapWider(_) => {
            "a child gets no more than its parent; leave the flag out to give it the same"
        }
        Reason::TooManySessions => {
            "end a child that is done with `lonca session end SESSION`, and ask again; \
             past `[sessions] children_max`, go on without another"
        }
        Reason::TooManyLeases => {
            "lease whole files as `PATH#<file>`, or free leases with `lonca lease release`"
        }
        Reason::ScopeSymbol(_) => {
            "this session may not change it: put it back, \
             or have a human resume the workspace with wider --symbols"
        }
        Reason::TooLarge(_) => {
            "propose it in smaller parts; `lonca session list` shows the session's limits"
        }
        Reason::NotAsked(_) => {
            "that session is not in line for it; `lonca lease list` shows who is"
        }
        Reason::UnobservedWrite(_) => {
            "the file changed outside the agent's own calls, so a human looks at it"
        }
        Reason::HeldSession => {
            "the session was started with --hold, \
            so every change waits for review"
        }
        Reason::OpNotGranted(_) => "`lonca session list --json` shows what the session was granted",
        Reason::RecheckFailed => {
            "things changed while it waited, and it is closed; `lonca status` shows how they stand"
        }
        Reason::AlreadyInitialized => {
            "`lonca status` shows the repository; `lonca init OTHER-NAME` makes another"
        }
        Reason::SessionExists(_) | Reason::NoSuchSession(_) | Reason::NotYours => {
            "`lonca session list` shows the sessions"
        }
        Reason::Empty => "there is nothing in it; `lonca diff` shows what differs from trunk",
        Reason::TtlOutOfRange => {
            "give a --ttl above zero and within `ttl_minutes_max`, which `lonca policy show` prints"
        }
        Reason::ForbiddenPath(_) => {
            "use a path from the repository's root, without `.git` or `..`; \
             `lonca diff` lists the files"
        }
        Reason::NotHeld(_) => "`lonca lease list` shows the leases",
        Reason::NotFailed(_) => {
            "only a change that failed its checks can be retried, until its workspace proposes \
             again; `lonca change` with its number shows where it stands"
        }
        Reason::NotWaiting(_) | Reason::WrongEntry | Reason::AlreadyApproved => {
            "`lonca pending` shows what waits, and who has approved it"
        }
        Reason::EvidenceMissing(_) => {
            "the check was not run on this tree; `lonca policy show` has its command"
        }
        Reason::SandboxRequired(_) => {
            "install bubblewrap, or turn `require_sandbox` off with `lonca policy edit`"
        }
        Reason::UnapprovedCode => {
            "the daemon gave unapproved code more than it may have; report this fault of Lonca's"
        }
        Reason::BadRunSignature(_) | Reason::RunnerRequired(_) => {
            "`lonca server status` shows the runners and their keys; propose the change again"
        }
        Reason::NoSuchKey(_) => "`lonca server status` lists the keys",
        Reason::Parked => {
            "its checks could not be run; fix the cause, make sure that `lonca check` passes, \
             and approve it"
        }
        Reason::PolicyInvalid => "`lonca policy check` on the files names the line",
        Reason::PolicyStale => {
            "the policy was changed meanwhile; start again from `lonca policy show`"
        }
        Reason::PolicyLockout => {
            "no human could change the policy back; `lonca policy check` shows why, \
             and --force sets it anyway"
        }
        Reason::HumanExists(_) | Reason::KeyInUse(_) => {
            "each name has one key and each key one name; `lonca human keygen NAME` makes a new key"
        }
        Reason::FormatCurrent => "there is nothing to do",
        Reason::BadCosignature(_) | Reason::SignaturesMissing(_) => {
            "each human who is to sign runs `lonca upgrade`"
        }
        Reason::PresenceRequired => "sign with a FIDO security key, and touch it",
        Reason::Frozen => "`lonca status` says why; a human runs `lonca unfreeze`",
        Reason::CaseCollision(_) => {
            "rename it, since macOS and Windows could not check both names out"
        }
        Reason::NoSuchHuman(_) => "`lonca status` lists the humans",
        Reason::LastHuman => "enrol another first, with `lonca human enroll`",
        Reason::NotFrozen => "there is nothing to do",
        Reason::NotRedactable(_) => {
            "name a proposal, or an entry with checks; an entry's own text stays"
        }
        Reason::StillWaiting(_) => "`lonca reject` or `lonca withdraw` it first",
        Reason::OnTrunk(_) => {
            "Lonca never rewrites trunk: revoke the secret, and `lonca undo` the change"
        }
        Reason::TaintedSession => {
            "content from outside entered the session; `lonca pending` names the source, \
             and how to trust it"
        }
        Reason::UnobservedSession => {
            "nothing watches this session; to trust such sessions, \
             turn `unobserved_sessions` off with `lonca policy edit`"
        }
        Reason::CriticalPath(_) => {
            "the checks run or read the file, or it is under `[paths] critical` or a list of \
             `settings` in `lonca policy show`; a human looks at what it now lets through"
        }
        Reason::TestDeleted(_) | Reason::TestSkipped(_) => {
            "a weaker test needs a human; if it is not meant, \
             the agent puts it back and proposes again"
        }
        Reason::TestWeakened(_) => {
            "something that it demanded is gone or changed, as the diff shows; a human judges the new \
             expectation, or the agent puts the old one back and mends the code"
        }
        Reason::TestLost(_) => {
            "it passed on trunk, and is now missing, skipped or failing; a human looks for what hides \
             it, or the agent has it run again and proposes again"
        }
        Reason::TestBroken(_) => {
            "trunk's version fails on the new code, so pinned behaviour has changed; a human compares \
             the two expectations in `lonca review`, or the agent mends the code"
        }
        Reason::TestFlaky(_) => {
            "it fails now and then with this change, and never on trunk; the agent looks for a race \
             or for chance in what it changed, or a human accepts that"
        }
        Reason::ReportMissing(_) => {
            "the command exited with 0 but did not report its tests, as it does on trunk; a human \
             looks for what ends the run early, or the agent removes that"
        }
        Reason::SecretAdded(_) => {
            "the agent takes the credential out and proposes again, and a human revokes it and runs \
             `lonca redact`; made-up ones belong under `[secrets] fixtures`"
        }
        Reason::NewPackage(_) => {
            "the lockfile was made anew, and neither trunk nor the change had this; a human decides \
             whether to trust it, or the agent runs `lonca sync` and locks what it wants"
        }
        Reason::InLine(_) => {
            "there is nothing to do: it lands once that session is done, also after this one has ended"
        }
        Reason::TakesBack(_) => {
            "it undoes some of that change, which `lonca change` shows; if that is not meant, \
             the agent puts the lines back and proposes again"
        }
        Reason::NoSuchTask(_) | Reason::NoSuchWorker(_) | Reason::TaskWaits(_) => {
            "`lonca task list` shows the tasks and the workers"
        }
        Reason::TaskExists(_) => "it has just been added; importing again leaves it out",
        Reason::TaskCircle(_) => {
            "these come after each other, so none could start; take out one `after`"
        }
        Reason::TooManyTasks => {
            "1,000 tasks may be unfinished, and 20 suggestions of a workspace may wait; add fewer, or cancel some"
        }
        Reason::TaskIs(_) => {
            "only a task that has failed or was cancelled can be retried, and one that has landed takes `lonca undo`"
        }
        Reason::SuggestedTask => {
            "an agent asks for this task; once a human approves it, a worker starts it"
        }
        Reason::Quorum => "`policy_updates` in `lonca policy show` asks for more than one human",
        Reason::ApprovalsCapped => {
            "fewer humans are enrolled than are asked for; `lonca human enroll` adds one"
        }
        _ => "`lonca log` shows what led to this",
    }
}
