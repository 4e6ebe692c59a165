//! The one thread that owns the lag state. It is not the relay's, so nothing it does delays traffic.

mod queue;

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use tokio::sync::{Mutex, mpsc, oneshot};

use self::queue::{Message, Queue};
use crate::{
    counters::Counters,
    failpoints,
    finding::Event,
    lag::{Lag, ProbePlan, Settings},
    observation::{Moment, Observed, Timestamp},
    snapshot::Snapshot,
};

/// How often timers are checked. A snapshot checks them too, so it is never behind.
const TICK: Duration = Duration::from_secs(1);

/// Requests for snapshots that come this close together share the check of timers.
const MIN_TICK: Duration = Duration::from_millis(50);

/// Past this many that the prober hasn't taken, urgent questions wait for its next round.
const MAX_URGENT: usize = 16;

/// A handle to the engine. Requests are answered after every observation sent before them.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    queue: Queue<Request>,
    started: Instant,
    counters: Arc<Counters>,
    urgent: Mutex<mpsc::Receiver<Vec<ProbePlan>>>,
}

enum Request {
    Snapshot(oneshot::Sender<Snapshot>),
    ProbePlan(oneshot::Sender<Vec<ProbePlan>>),
    Finish(oneshot::Sender<Snapshot>),
}

impl Engine {
    /// `tell` is called on the engine's thread for each event, and must not block.
    pub fn start(
        settings: Settings,
        counters: Arc<Counters>,
        tell: impl FnMut(Event) + Send + 'static,
    ) -> io::Result<Self> {
        let (hurry, urgent) = mpsc::channel(MAX_URGENT);
        let (queue, started, urgent) = (Queue::new(), Instant::now(), Mutex::new(urgent));
        let engine = Self(Arc::new(Shared { queue, started, counters, urgent }));
        let handle = engine.clone();
        std::thread::Builder::new()
            .name("engine".into())
            .spawn(move || handle.run(&settings, &hurry, tell))?;
        Ok(engine)
    }

    /// The clock that observations are stamped with.
    pub fn now(&self) -> Moment {
        Moment::default() + self.0.started.elapsed()
    }

    /// Never waits. If the queue is full the observation is dropped, and the hole is accounted for.
    pub fn observe(&self, observed: Observed) {
        if !self.0.queue.observe(observed)
            && self.0.counters.observation_errors.count(["queue_full"])
        {
            tracing::warn!(
                "the lag engine can't keep up, so observations are dropped and figures are unknown \
                 for a while; traffic is unaffected. Give lagtap more CPU"
            );
        }
    }

    /// Empty if the lag core failed while making it.
    pub async fn snapshot(&self) -> Snapshot {
        self.request(Request::Snapshot).await
    }

    /// One entry for each cluster that lagtap wants to know something about.
    pub async fn probe_plan(&self) -> Vec<ProbePlan> {
        self.request(Request::ProbePlan).await
    }

    /// Waits until some commits should be read at once, outside any round. Cancel-safe.
    pub async fn urgent(&self) -> Vec<ProbePlan> {
        match self.0.urgent.lock().await.recv().await {
            Some(wants) => wants,
            None => std::future::pending().await,
        }
    }

    /// Every consumer is gone for good: settles what was waiting for evidence, for a final report.
    pub async fn finish(&self) -> Snapshot {
        self.request(Request::Finish).await
    }

    async fn request<T: Default>(&self, request: fn(oneshot::Sender<T>) -> Request) -> T {
        let (reply, answer) = oneshot::channel();
        self.0.queue.request(request(reply));
        answer.await.unwrap_or_default()
    }

    /// Runs until every other handle is dropped.
    fn run(
        self,
        settings: &Settings,
        hurry: &mpsc::Sender<Vec<ProbePlan>>,
        mut tell: impl FnMut(Event),
    ) {
        let mut core =
            Core { lag: Lag::new(settings.clone(), self.now(), wall_clock()), ticked: self.now() };
        let mut batch = Vec::new();
        while Arc::strong_count(&self.0) > 1 {
            let patience = (core.ticked + TICK).since(self.now());
            failpoints::stall_engine();
            self.0.queue.drain(&mut batch, patience);
            let now = self.now();
            let wall = wall_clock();
            let work = AssertUnwindSafe(|| {
                failpoints::panic_on("engine-panic");
                for message in batch.drain(..) {
                    core.handle(message, now, wall);
                }
                let urgent = core.lag.take_urgent();
                if !urgent.is_empty() {
                    drop(hurry.try_send(urgent));
                }
                core.tick_if_older(TICK, now, wall);
            });
            if catch_unwind(work).is_err() {
                // Half-updated state can't be trusted, and lagtap is built to start in mid-stream.
                self.0.counters.observation_errors.count(["engine_panic"]);
                tracing::error!(
                    "a bug in lagtap's lag core: it starts afresh; traffic is unaffected"
                );
                core.lag = Lag::new(settings.clone(), now, wall);
            }
            core.lag.take_events().into_iter().for_each(&mut tell);
        }
    }
}

struct Core {
    lag: Lag,
    ticked: Moment,
}

impl Core {
    fn handle(&mut self, message: Message<Request>, now: Moment, wall: Timestamp) {
        // An asker that has gone away needs no answer.
        match message {
            Message::Observed(observed) => {
                tracing::trace!(?observed);
                self.lag.observe(observed);
            }
            Message::Hole => self.lag.hole(),
            Message::Request(Request::Snapshot(reply)) => {
                self.tick_if_older(MIN_TICK, now, wall);
                drop(reply.send(self.lag.snapshot(now)));
            }
            Message::Request(Request::ProbePlan(reply)) => {
                drop(reply.send(self.lag.probe_plan(now)))
            }
            Message::Request(Request::Finish(reply)) => {
                self.lag.finish(now, wall);
                drop(reply.send(self.lag.snapshot(now)));
            }
        }
    }

    fn tick_if_older(&mut self, age: Duration, now: Moment, wall: Timestamp) {
        if now.since(self.ticked) >= age {
            self.ticked = now;
            self.lag.tick(now, wall);
        }
    }
}

fn wall_clock() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX))
}
