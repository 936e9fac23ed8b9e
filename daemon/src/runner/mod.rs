//! A runner: a slot on another machine. It is a client of the daemon, which takes orders.

mod objects;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use lonca_core::Name;
use parking_lot::Mutex;

use crate::base::{Error, ErrorKind, Home, HumanSigner, unless_panic};
use crate::checks::{Checker, Machine, Progress};
use crate::protocol::client::Client;
use crate::protocol::{FinishJob, GetOrder, Job, JoinAsRunner, Order, ReportJob, Setting};
use objects::Objects;

const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// How much of the end of a running command's output goes with a report.
const OUTPUT_BYTES_MAX: usize = 8 << 10;

/// What a runner works with.
pub struct Runner {
    machine: Machine,
    key: Box<dyn HumanSigner>,
}

/// The connection, and the job that reports on it are about.
struct Talk {
    client: Client,
    progress: Arc<Progress>,
}

/// The folder that a runner has to itself.
struct Place {
    objects: Objects,
    checker: Checker,
}

impl Runner {
    /// The line with which a runner answers the first that it reads from the daemon that started it.
    pub const GREETING: &str = "lonca-runner";

    /// One that keeps its files in `home`, and signs with `key`. `program` is the `lonca` program.
    /// Tags and submodules come from `checkout`.
    pub fn new(
        (home, repo): (Home, Name),
        key: Box<dyn HumanSigner>,
        program: PathBuf,
        checkout: Option<PathBuf>,
    ) -> Self {
        let program = Some(program);
        Self { machine: Machine { home, repo, program, checkout, heeds_waiver: false }, key }
    }

    /// Takes orders until the connection ends or a job cannot be run, and says why.
    pub fn serve(&self, mut client: Client) -> Result<Infallible, Error> {
        client.call(&JoinAsRunner { repo: self.machine.repo.clone(), key: self.key.public()? })?;
        let (talk, (working, ended)) =
            (&Mutex::new(Talk { client, progress: Arc::default() }), mpsc::channel::<()>());
        thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(REPORT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    // Any other call shows the daemon as well that this runner is there.
                    talk.try_lock().as_deref_mut().map(Talk::report);
                }
            });
            let (_until_the_end, mut place) = (working, None);
            loop {
                let order = talk.lock().client.call(&GetOrder {})?;
                match (order, &mut place) {
                    (Some(Order::Check { setting, job }), _) => {
                        self.work(talk, &mut place, &setting, &job)?
                    }
                    (Some(Order::KeepCaches { setting }), Some(place)) => {
                        place.checker.keep_caches(&setting)
                    }
                    _ => {}
                }
            }
        })
    }

    fn work(
        &self,
        talk: &Mutex<Talk>,
        place: &mut Option<Place>,
        setting: &Setting,
        job: &Job,
    ) -> Result<(), Error> {
        let progress = Arc::<Progress>::default();
        talk.lock().progress = Arc::clone(&progress);
        let outcome = unless_panic(|| {
            let Place { objects, checker } = match place {
                Some(place) => place,
                None => place.insert(self.take_place(setting)?),
            };
            let store = objects.fetch(talk, &self.machine.repo, setting.trunk, job.commit)?;
            checker.check(&store, setting, job, &progress)?.sign(setting.id, &*self.key)
        });
        let client = &mut talk.lock().client;
        if let Ok(outcome) = &outcome {
            client.upload(serde_json::json!(outcome).to_string().as_bytes())?;
        }
        client.call(&FinishJob { failure: outcome.as_ref().err().map(ToString::to_string) })?;
        outcome.err().filter(|error| error.kind != ErrorKind::Outdated).map_or(Ok(()), Err)
    }

    fn take_place(&self, setting: &Setting) -> Result<Place, Error> {
        let (objects, folder) = Objects::take(&self.machine.home, setting.id)?;
        Ok(Place { objects, checker: Checker::new(self.machine.clone(), folder) })
    }
}

impl Talk {
    /// A job whose daemon has gone is cancelled like one that has become moot.
    fn report(&mut self) {
        let text = self.progress.text();
        let start = text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_BYTES_MAX));
        let call = ReportJob { step: self.progress.step(), output: text.split_at(start).1.into() };
        if self.client.call(&call) != Ok(true) {
            self.progress.cancel();
        }
    }
}
