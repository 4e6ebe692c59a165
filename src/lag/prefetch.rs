//! A consumer works through what it has prefetched in the order of arrival, across its partitions.
//! One partition's commit may so stand still for long while the consumer is busy with older records
//! of another, and meanwhile it fetches nothing. That is slowness, not a stall.

use std::time::Duration;

use super::scene::Scene;
use crate::observation::{Moment, Offset};

/// Responses that arrive this close together may be queued in either order.
const ARRIVED_TOGETHER: Duration = Duration::from_secs(1);

/// Timers are checked about this often.
const TICK: Duration = Duration::from_secs(1);

/// A consumer's latest commit that advanced, and when the first record that it covered arrived.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub committed: Moment,
    delivered: Moment,
}

impl Scene<'_> {
    /// The holder has just committed the record at `base`.
    pub fn note_progress(&mut self, base: Offset) {
        let reading = &self.place.reading;
        // What it was sent before lagtap looked is ahead of all else.
        let unseen =
            !reading.complete && reading.sent.as_ref().is_none_or(|sent| base < sent.start);
        let delivered = unseen.then(Moment::default).or(self.place.arrivals.passed(base));
        let Some(delivered) = delivered else { return };
        let new = Progress { committed: self.now(), delivered };
        let group = self.context.groups.get_mut(&self.place.group);
        let Some((group, holder)) = group.zip(self.place.holder.as_ref()) else { return };
        match group.progress.get_mut(&holder.client) {
            // Of commits that come together, the one of the oldest record tells most.
            Some(old) if old.delivered < delivered && new.committed.since(old.committed) < TICK => {
            }
            Some(old) => *old = new,
            None => drop(group.progress.insert(holder.client.clone(), new)),
        }
    }

    /// Holds this partition's timers while its consumer commits records that were ahead of it.
    pub fn wait_in_queue(&mut self) {
        let place = &mut *self.place;
        let Some(holder) = place.holder.as_ref().filter(|_| place.is_present()) else { return };
        let group = self.context.groups.get(&place.group);
        let Some(progress) = group.and_then(|group| group.progress.get(&holder.client)) else {
            return;
        };
        let delivered = place.last_base().and_then(|base| place.arrivals.passed(base));
        let queued = delivered.unwrap_or_else(|| place.idle_since());
        // The time of an old delivery is only known roughly, and errs late.
        let slack = ARRIVED_TOGETHER + progress.committed.since(progress.delivered) / 2;
        if progress.delivered <= queued + slack {
            place.queued_until = progress.committed;
        }
    }
}
