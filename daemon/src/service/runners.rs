//! The methods by which a runner takes its orders.

use std::io::BufReader;
use std::time::{Duration, Instant};

use lonca_core::{Name, ObjectId, Role};

use super::Service;
use super::access::forbidden;
use crate::base::limits::RUNNER_SILENCE_MAX;
use crate::base::{AtPath, Error, ErrorKind};
use crate::checks::{Ending, Holder, Outcome, Seat};
use crate::protocol::{FinishJob, JoinAsRunner, Order, ReportJob};
use crate::transport::Caller;

/// Then the runner asks again, which shows that it is still there.
const ORDER_PATIENCE: Duration = Duration::from_secs(2);
/// What a job may take beside its commands, to fetch objects and to put caches in place.
const SETTING_UP_MAX: Duration = Duration::from_mins(30);

/// The runner at the other end of a connection.
pub(super) struct Runner {
    repo: Name,
    name: Name,
    seat: Seat,
    /// The commits of its job, and when that is overdue though the runner still answers.
    job: Option<([ObjectId; 2], Instant)>,
}

impl Service<'_> {
    pub(super) fn join(
        &mut self,
        JoinAsRunner { repo, key }: JoinAsRunner,
        caller: &Caller,
    ) -> Result<(), Error> {
        let stranger = || {
            forbidden(&format!(
                "this runner's key is not enrolled in `{repo}`; a human runs `lonca server \
                 authorize NAME --role runner --key '{key}'`"
            ))
        };
        let name = match self.admit_key(&repo, key.clone(), caller) {
            Ok((name, admission)) if admission.role == Role::Runner => name,
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
            _ => return Err(stranger()),
        };
        let (stream, limit) = (caller.stream, Some(RUNNER_SILENCE_MAX));
        let timed = stream.set_read_timeout(limit).and_then(|()| stream.set_write_timeout(limit));
        timed.at("the runner's connection".as_ref())?;
        let seat = self.repo(&repo)?.slots.join(Holder::Runner(name.clone()));
        self.runner = Some(Runner { repo, name, seat, job: None });
        Ok(())
    }

    fn joined(&mut self) -> Result<&mut Runner, Error> {
        match &mut self.runner {
            Some(runner) if runner.seat.is_closed() => {
                Err(ErrorKind::Unavailable.error("the repository has closed"))
            }
            runner => {
                runner.as_mut().ok_or_else(|| forbidden("a runner calls `runner.join` first"))
            }
        }
    }

    pub(super) fn next_order(&mut self) -> Result<Option<Order>, Error> {
        let runner = self.joined()?;
        if runner.job.is_some() {
            return Err(ErrorKind::Invalid.error("a runner finishes its job before it asks again"));
        }
        let order = runner.seat.next(ORDER_PATIENCE);
        if let Some(Order::Check { setting, job }) = &order {
            let config = setting.policy.config().map_err(|it| ErrorKind::Failed.error(it))?;
            let each = Duration::from_secs(config.verification.timeout_seconds.get().into());
            let time = each * job.attempts * job.checks.len() as u32 + SETTING_UP_MAX;
            runner.job = Some(([job.commit, setting.trunk], Instant::now() + time));
        }
        Ok(order)
    }

    pub(super) fn report_job(
        &mut self,
        ReportJob { step, output }: ReportJob,
    ) -> Result<bool, Error> {
        let runner = self.joined()?;
        let Some(((_, due), running)) = runner.job.zip(runner.seat.running()) else {
            return Ok(true);
        };
        if due < Instant::now() {
            let cause =
                format!("the job of the runner {} has outlasted every time limit", runner.name);
            runner.seat.leave(Ending::Lost(cause.clone()));
            self.must_end = true;
            return Err(ErrorKind::Failed.error(cause));
        }
        running.progress.report(step, output);
        Ok(running.progress.is_wanted())
    }

    pub(super) fn finish_job(&mut self, FinishJob { failure }: FinishJob) -> Result<(), Error> {
        let (upload, registry) = (self.uploaded()?, self.registry);
        let Runner { repo, name, seat, job } = self.joined()?;
        let running = (job.take().and_then(|_| seat.running()))
            .ok_or_else(|| ErrorKind::Invalid.error("this runner has no job"))?;
        let ending = match (failure, upload) {
            (None, Some(upload)) => {
                let sent = serde_json::from_reader(BufReader::new(upload))
                    .map_err(|error| ErrorKind::Invalid.error(error))?;
                let state = &registry.get(repo)?.view().state;
                Ending::Done(Outcome::verify(sent, (name, &running.job), state)?.into())
            }
            (cause, _) => {
                Ending::Lost(format!("on the runner {name}: {}", cause.unwrap_or_default()))
            }
        };
        // One that cannot run a job would be the first to be free for it again.
        let is_fit = matches!(ending, Ending::Done(_)) || !running.progress.is_wanted();
        if is_fit {
            seat.finish(ending)
        } else {
            seat.leave(ending)
        }
        Ok(())
    }

    /// A runner reads and sends only for its job, and gets no commit but those of that.
    pub(super) fn require_for_job(&self, wanted: &[ObjectId]) -> Result<(), Error> {
        let commits = self.runner.as_ref().and_then(|runner| runner.job).map(|(it, _)| it);
        let is_its_own = commits.is_some_and(|it| wanted.iter().all(|id| it.contains(id)));
        if self.access.is_runner() && !is_its_own {
            return Err(forbidden("a runner gets only what its job needs"));
        }
        Ok(())
    }
}
