//! A fetch session's news for the partitions that rest in it. While a session leaves a partition
//! out (KIP-227), all that an exchange says of it is "still asked for, still nothing". So that is
//! noted once for the topic, and a partition reads it when it is next looked at.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use foldhash::HashSet;

use super::{clock::RequestTiming, keys::Slot};
use crate::observation::{Moment, Partition};

/// For one topic of one session.
#[derive(Debug)]
pub struct Feed {
    max_wait: Duration,
    /// The exchange that the latest sweep found, and when that sweep was.
    latest: Cell<(RequestTiming, Moment)>,
    before: Cell<RequestTiming>,
    resting: RefCell<HashSet<Partition>>,
}

/// One reader's place on a feed. Once it is dropped, sweeps go to the partition itself again.
#[derive(Debug)]
pub struct Subscription {
    feed: Rc<Feed>,
    partition: Partition,
    pub reader: Slot,
    pub from_leader: bool,
}

impl Feed {
    pub fn new(timing: RequestTiming, max_wait: Duration, now: Moment) -> Self {
        let (latest, before) = (Cell::new((timing, now)), Cell::new(timing));
        Self { max_wait, latest, before, resting: RefCell::default() }
    }

    pub fn publish(&self, timing: RequestTiming, now: Moment) {
        self.before.set(self.latest.replace((timing, now)).0);
    }

    pub fn has(&self, partition: Partition) -> bool {
        self.resting.borrow().contains(&partition)
    }

    pub fn subscribe(
        self: Rc<Self>,
        partition: Partition,
        reader: Slot,
        from_leader: bool,
    ) -> Subscription {
        self.resting.borrow_mut().insert(partition);
        Subscription { feed: self, partition, reader, from_leader }
    }
}

impl Subscription {
    /// The exchange that the tick at this moment knew of, and until when the next may be held. That
    /// tick is the last, or the one under way.
    pub fn news_at(&self, tick: Moment) -> (RequestTiming, Moment) {
        let (latest, swept) = self.feed.latest.get();
        let timing = if swept <= tick { latest } else { self.feed.before.get() };
        (timing, timing.answered + self.feed.max_wait)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.feed.resting.borrow_mut().remove(&self.partition);
    }
}
