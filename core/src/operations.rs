//! The table of operations. It has no wildcard, so a new action compiles only once it has a row.

use crate::{Action, Actor, Format};

/// What the shared steps know of an action. A released row never changes.
pub(crate) struct Row {
    pub(crate) since: Format,
    pub(crate) who: Who,
    pub(crate) in_freeze: InFreeze,
    pub(crate) rate: Rate,
    pub(crate) quorum: Quorum,
    /// The action that Cedar is asked about, if it is asked.
    pub(crate) in_cedar: Option<Action>,
}

/// Who may ask.
#[derive(PartialEq)]
pub(crate) enum Who {
    Human,
    Agent,
    HumanOrAgent,
    Worker,
    HumanOrWorker,
    Daemon,
    /// It is no operation, and only rules name it.
    Nobody,
}

/// What goes on during a freeze: all that answers an incident, and all that only takes rights away.
#[derive(PartialEq)]
pub(crate) enum InFreeze {
    GoesOn,
    Stops,
}

/// Whether it counts toward a session's `rate`. Keeping what one has and giving things up are free.
#[derive(PartialEq)]
pub(crate) enum Rate {
    Rated,
    Free,
}

/// How many humans it takes, before any rule asks for more.
#[derive(PartialEq)]
pub(crate) enum Quorum {
    /// Whoever asks is enough.
    Single,
    /// `[approvals] policy_updates`.
    OfPolicy,
}

impl Who {
    pub(crate) fn includes(&self, actor: &Actor) -> bool {
        match actor {
            Actor::Human { .. } => {
                matches!(self, Self::Human | Self::HumanOrAgent | Self::HumanOrWorker)
            }
            Actor::Worker { .. } => matches!(self, Self::Worker | Self::HumanOrWorker),
            Actor::Agent { .. } => matches!(self, Self::Agent | Self::HumanOrAgent),
            Actor::Daemon => *self == Self::Daemon,
        }
    }
}

impl Action {
    pub(crate) fn row(self) -> Row {
        use Format::{V1, V2};
        use InFreeze::{GoesOn, Stops};
        use Quorum::{OfPolicy, Single};
        use Rate::{Free, Rated};
        use Who::{Agent, Daemon, Human, HumanOrAgent, HumanOrWorker, Nobody, Worker};

        let itself = Some(self);
        #[rustfmt::skip]
        let (since, who, in_freeze, rate, quorum, in_cedar) = match self {
            Self::FileAdd          => (V1, Nobody,       Stops,  Rated, Single,   itself),
            Self::FileModify       => (V1, Nobody,       Stops,  Rated, Single,   itself),
            Self::FileDelete       => (V1, Nobody,       Stops,  Rated, Single,   itself),
            Self::ChangePropose    => (V1, HumanOrAgent, Stops,  Rated, Single,   itself),
            Self::ChangeWithdraw   => (V1, HumanOrAgent, GoesOn, Free,  Single,   itself),
            Self::ChangeIntegrate  => (V1, Daemon,       Stops,  Rated, Single,   None),
            Self::ChangeHold       => (V1, Daemon,       Stops,  Rated, Single,   None),
            Self::ChangePark       => (V1, Daemon,       Stops,  Rated, Single,   None),
            Self::LeaseAcquire     => (V1, Agent,        Stops,  Rated, Single,   itself),
            Self::LeaseRelease     => (V1, HumanOrAgent, GoesOn, Free,  Single,   itself),
            Self::LeaseRenew       => (V1, Agent,        GoesOn, Free,  Single,   itself),
            Self::LeaseInterest    => (V1, Agent,        Stops,  Rated, Single,   itself),
            Self::Negotiate        => (V1, Agent,        Stops,  Rated, Single,   itself),
            Self::CapAttenuate     => (V1, Agent,        Stops,  Rated, Single,   itself),
            Self::CapRevoke        => (V1, HumanOrAgent, GoesOn, Free,  Single,   itself),
            Self::SessionStart     => (V1, Human,        Stops,  Rated, Single,   itself),
            Self::SessionIsolate   => (V1, Human,        Stops,  Rated, Single,   itself),
            Self::SessionObserve   => (V1, Daemon,       GoesOn, Rated, Single,   None),
            Self::SessionTaint     => (V1, Daemon,       GoesOn, Rated, Single,   None),
            Self::SessionEnd       => (V1, HumanOrAgent, GoesOn, Free,  Single,   itself),
            Self::Approve          => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::Reject           => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::RepoInit         => (V1, Human,        GoesOn, Rated, Single,   None),
            Self::PolicyUpdate     => (V1, Human,        GoesOn, Rated, OfPolicy, itself),
            Self::Freeze           => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::Unfreeze         => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::Redact           => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::ImportExternal   => (V1, Human,        Stops,  Rated, Single,   itself),
            Self::BridgePush       => (V1, Human,        Stops,  Rated, Single,   itself),
            Self::HumanEnroll      => (V1, Human,        GoesOn, Rated, OfPolicy, itself),
            Self::HumanRotate      => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::HumanRevoke      => (V1, Human,        GoesOn, Rated, OfPolicy, itself),
            Self::HumanRecoveryKey => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::HumanRecover     => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::DaemonRotate     => (V1, Human,        GoesOn, Rated, Single,   itself),
            Self::DaemonRecover    => (V1, Human,        GoesOn, Rated, OfPolicy, itself),
            Self::DaemonResume     => (V1, Daemon,       GoesOn, Rated, Single,   None),
            Self::RefUnmediated    => (V1, Daemon,       GoesOn, Rated, Single,   None),
            Self::FormatUpgrade    => (V2, Human,        Stops,  Rated, OfPolicy, Some(Self::PolicyUpdate)),
            Self::ChangeRetry      => (V2, HumanOrAgent, Stops,  Rated, Single,   itself),
            Self::ChangeLand       => (V2, Nobody,       Stops,  Rated, Single,   itself),
            Self::TestQuarantine   => (V2, Human,        Stops,  Rated, Single,   itself),
            Self::TaskAdd          => (V2, Human,        Stops,  Rated, Single,   itself),
            Self::TaskSuggest      => (V2, Agent,        Stops,  Rated, Single,   itself),
            Self::TaskStart        => (V2, Worker,       Stops,  Rated, Single,   None),
            Self::TaskEnd          => (V2, Worker,       GoesOn, Rated, Single,   None),
            Self::TaskRetry        => (V2, Human,        Stops,  Rated, Single,   itself),
            Self::TaskCancel       => (V2, Human,        GoesOn, Rated, Single,   itself),
            Self::WorkerEnroll     => (V2, Human,        Stops,  Rated, Single,   itself),
            Self::WorkerRetire     => (V2, HumanOrWorker, GoesOn, Rated, Single,  None),
            Self::ChangeCheck      => (V2, Daemon,       Stops,  Rated, Single,   None),
            Self::ChangeReturn     => (V2, Human,        GoesOn, Rated, Single,   Some(Self::Reject)),
            Self::ServerAuthorize  => (V2, Human,        GoesOn, Rated, OfPolicy, itself),
            Self::ServerRevoke     => (V2, Human,        GoesOn, Rated, Single,   itself),
        };
        Row { since, who, in_freeze, rate, quorum, in_cedar }
    }

    /// The format since which it exists.
    pub fn since(self) -> Format {
        self.row().since
    }

    /// Whether only the daemon asks for it.
    pub fn is_daemons(self) -> bool {
        self.row().who == Who::Daemon
    }

    /// Whether a Cedar rule can ever meet it.
    pub fn is_evaluated(self) -> bool {
        self.row().in_cedar == Some(self)
    }

    pub(crate) fn is_rated(self) -> bool {
        self.row().rate == Rate::Rated
    }
}
