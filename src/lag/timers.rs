//! What time alone does: consumers that fall silent, timers that run out, and state that goes.

use std::time::Duration;

use super::{
    cluster::Cluster, context::Clock, groups::DEFAULT_SESSION_TIMEOUT, place::Presence, rules,
    scene::Scene, settings::Mode,
};

/// A client that has closed every connection and isn't back by then has left.
const GONE_AFTER: Duration = Duration::from_secs(2);

/// Long enough for a revoked partition's last commit, or for its return in the next rebalance.
const REMEMBER_RELEASED: Duration = Duration::from_secs(60);

/// A client that has read a commit and hasn't fetched by then is no consumer.
const REMEMBER_ASKER: Duration = Duration::from_secs(300);

/// Nothing is known of when a group that the filter excludes stops consuming.
const REMEMBER_FILTERED_OUT: Duration = Duration::from_secs(3600);

/// Every place has taken note of a commit at the first tick after it.
const REMEMBER_PROGRESS: Duration = Duration::from_secs(5);

impl Cluster {
    /// Returns the size of the timestamp index.
    pub fn tick(&mut self, clock: Clock) -> usize {
        self.context.clock = clock;
        self.context.now = self.context.now.max(clock.moment);
        let now = self.context.now;
        self.sweep_sessions();
        self.expire_members();
        self.expire_transactions();
        let index_bytes = self.keep_places();
        self.topics.expire(now);
        let context = &mut self.context;
        context.groups.retain(|_, group| {
            if !group.members.is_empty() || !group.keys.is_empty() {
                group.active = now;
            }
            group.progress.retain(|_, last| now.since(last.committed) < REMEMBER_PROGRESS);
            now.since(group.active) <= context.settings.forget_after
        });
        context.filtered_out.retain(|_, heard| now.since(*heard) < REMEMBER_FILTERED_OUT);
        context.connections.expire(now);
        context.book.tick(now);
        index_bytes
    }

    fn expire_members(&mut self) {
        let context = &mut self.context;
        let mut expired = Vec::new();
        context.unassigned.clear();
        for (group, state) in &context.groups {
            for (id, member) in &state.members {
                let closure = context.connections.closure(member.connection);
                let gone =
                    closure.is_some_and(|c| c.by_client && context.now.since(c.at) >= GONE_AFTER);
                if context.now > member.expires {
                    expired.push((group.clone(), id.clone()));
                } else if !member.assignment_known && !gone {
                    context.unassigned.insert(member.client.clone());
                }
            }
        }
        for (group, id) in expired {
            self.remove_member(&group, &id);
        }
    }

    fn keep_places(&mut self) -> usize {
        let mut index_bytes = 0;
        for (name, topic) in &mut self.topics.by_name {
            topic.partitions.retain(|&partition, state| {
                for index in (0..state.places.len()).rev() {
                    let scene = &mut state.scene(index, name, partition, &mut self.context);
                    scene.keep_up(topic.deleted);
                    if scene.is_forgotten() {
                        state.remove(index, name, partition, &mut self.context);
                    } else {
                        index_bytes += scene.place.timeline.bytes();
                    }
                }
                if let Some(Some(lowest)) = state.places.iter().map(|place| place.last_base()).min()
                {
                    state.log.growth.forget_below(lowest);
                }
                !state.places.is_empty()
            });
        }
        index_bytes
    }
}

impl Scene<'_> {
    fn keep_up(&mut self, topic_deleted: bool) {
        let now = self.now();
        if self.place.is_present() && self.has_left() {
            self.depart();
        }
        self.place.asker.take_if(|asker| now.since(asker.at) >= REMEMBER_ASKER);
        match self.place.waiting(self.log) {
            Some(0) => self.place.waiting_since = None,
            Some(_) => _ = self.place.waiting_since.get_or_insert(now),
            None => {}
        }
        self.count_deliveries();
        self.infer_arrival();
        self.note_end_if_unlisted();
        self.wait_in_queue();
        if topic_deleted {
            self.resolve_all();
            self.place.waiting_since = None;
        } else {
            rules::on_tick(self);
        }
    }

    fn has_left(&self) -> bool {
        let finishing = self.context.finishing;
        if finishing && self.context.settings.mode == Mode::Run {
            return true;
        }
        self.place.closure(&self.context.connections).is_some_and(|closure| {
            let closed_for = self.now().since(closure.at);
            // A member that was cut off stays one until its session times out.
            let timed_out = self.place.member().is_none() && closed_for >= DEFAULT_SESSION_TIMEOUT;
            timed_out || (closure.by_client && (finishing || closed_for >= GONE_AFTER))
        })
    }

    fn count_deliveries(&mut self) {
        let shown = self.view().is_shown();
        let place = &mut *self.place;
        if !shown && (!place.has_group() || place.uncounted == Default::default()) {
            return;
        }
        let Some(group) = self.context.groups.get_mut(&place.group) else { return };
        group.active = self.context.now;
        group.consumes = true;
        if place.holder.is_some() && (!place.counted || place.uncounted != Default::default()) {
            let counters = group.counters.entry(self.topic.clone()).or_default();
            let new = std::mem::take(&mut place.uncounted);
            counters.delivered_records += new.records;
            counters.refetched_offsets += new.refetched;
            counters.compacted_offsets += new.compacted;
            place.counted = true;
        }
    }

    /// A consumer that was reading before lagtap looked has been sent what lies below its position.
    fn infer_arrival(&mut self) {
        let place = &mut *self.place;
        let Some((base, position)) = place.base().zip(place.reading.position) else { return };
        if !place.reading.complete
            && place.arrivals.passed(base).is_none()
            && place.timeline.has_data(base, position)
        {
            place.arrivals.reach(position, self.context.now);
        }
    }

    fn note_end_if_unlisted(&mut self) {
        let place = &mut *self.place;
        let watched = place.holder.as_ref().map(|holder| holder.since).max(place.commit.doubted);
        let reading = &mut place.reading;
        if reading.streams.is_empty() && watched.is_some_and(|at| self.log.leader_asked_after(at)) {
            reading.end_unlisted = reading.end_unlisted.or(self.log.end());
        }
    }

    fn is_forgotten(&self) -> bool {
        let (now, place, settings) = (self.now(), &*self.place, &self.context.settings);
        let run = settings.mode == Mode::Run;
        if !place.has_group() {
            let filtered = place
                .holder
                .as_ref()
                .is_some_and(|h| self.context.filtered_out.contains_key(&h.client));
            return filtered
                || (!run && (!place.is_present() || place.is_idle(settings.forget_after, now)));
        }
        match place.presence {
            _ if place.asker.is_some() && place.holder.is_none() => false,
            Presence::Present => false,
            Presence::Absent(left) => {
                settings.mode == Mode::Proxy && now.since(left) >= settings.forget_after
            }
            Presence::Released(at) => place.asker.is_none() && now.since(at) >= REMEMBER_RELEASED,
        }
    }
}
