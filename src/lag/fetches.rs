//! Fetches: what they say of the log, and what they deliver to a consumer.

use std::{sync::Arc, time::Duration};

use super::{
    cluster::Cluster,
    log::RequestTiming,
    place::{Role, Stream},
    rules,
    scene::Scene,
    sessions::Session,
    topics::{PartitionState, TopicPartition},
};
use crate::observation::{
    Bound, Cleaning, Client, ConnectionId, ErrorCode, FetchRequest, FetchResponse, Fetched,
    Isolation, Moment, Name, Offset, Partition, Records, Source, Topic,
};

/// A consumer without a group has no commit to trim its timeline by.
const SPANS_WITHOUT_COMMIT: usize = 64;

/// Longer than a consumer usually takes from one fetch to the next.
const REMEMBER_UNNAMED_FETCH: Duration = Duration::from_secs(60);

/// Who fetched, and how.
#[derive(Clone, Debug)]
pub struct Fetcher {
    pub source: Arc<Source>,
    pub connection: ConnectionId,
    pub client: Client,
    pub taken: RequestTiming,
    /// When the first of the response reached the client.
    began: Moment,
    isolation: Isolation,
    max_wait: Duration,
    has_rack: bool,
    /// A throttled response lists no partitions, and so says nothing of them.
    throttled: bool,
}

/// What became of one partition's fetch.
#[derive(Clone, Copy)]
enum Answer<'a> {
    Sent(&'a Records),
    OutOfRange,
    /// Any other error, a redirection, or throttling.
    Nothing,
}

impl Cluster {
    pub fn fetch(
        &mut self,
        source: &Arc<Source>,
        taken: RequestTiming,
        request: &FetchRequest,
        response: &FetchResponse,
    ) {
        let Some((connection, client)) = source.client.clone() else { return };
        let underway = self.context.connections.set_underway(connection, None);
        let fetcher = Fetcher {
            source: source.clone(),
            connection,
            client,
            taken,
            began: underway.unwrap_or(taken.answered),
            isolation: request.isolation,
            max_wait: request.max_wait,
            has_rack: request.has_rack,
            throttled: response.throttled,
        };
        let mut session = self.sessions.resume(fetcher, request);
        if response.error.is_some() {
            return;
        }
        let Session { fetcher, offsets, .. } = &mut session;
        for topic in &response.topics {
            let Some(name) = self.name_fetched(fetcher, &topic.topic) else { continue };
            let offsets = offsets.entry(topic.topic.clone()).or_default();
            for fetched in &topic.partitions {
                let offset = *offsets.entry(fetched.partition).or_default();
                self.fetched(fetcher, &(name.clone(), fetched.partition), offset, Some(fetched));
            }
        }
        if request.session_epoch > 0 || response.throttled {
            for topic in &request.offsets {
                let asked = topic.partitions.iter().map(|&(p, offset)| (p, Some(offset)));
                self.left_out(fetcher, &topic.topic, asked);
            }
        }
        if response.session_id != 0 && request.session_epoch >= 0 {
            if request.session_epoch == 0 {
                self.sessions.forget_older(fetcher);
            }
            self.sessions.0.insert((source.broker, response.session_id), session);
        }
    }

    /// A client that had its metadata before lagtap started names topics by ids that it can't read.
    fn name_fetched(&mut self, fetcher: &Fetcher, topic: &Topic) -> Option<Name> {
        let name = self.topics.resolve(topic);
        if name.is_none() {
            self.context.fetched_unnamed.insert(fetcher.client.clone(), self.context.now);
        }
        name
    }

    /// A partition kept in a session is being fetched, though neither side names it. Noting that on
    /// a timer keeps the cost of a fetch apart from the size of its session.
    pub fn sweep_sessions(&mut self) {
        let mut sessions = std::mem::take(&mut self.sessions);
        sessions.expire(&self.context.connections, self.context.now);
        let context = &mut self.context;
        context.fetched_unnamed.retain(|_, at| context.now.since(*at) < REMEMBER_UNNAMED_FETCH);
        context.half_seen = context.fetched_unnamed.keys().cloned().collect();
        for Session { fetcher, swept, partial, offsets } in sessions.0.values_mut() {
            if *partial && self.context.connections.is_open(fetcher.connection) {
                self.context.half_seen.insert(fetcher.client.clone());
            }
            if !std::mem::replace(swept, true) {
                for (topic, offsets) in offsets {
                    self.left_out(fetcher, topic, offsets.iter().map(|(&p, &offset)| (p, offset)));
                }
            }
        }
        self.sessions = sessions;
    }

    /// Takes in those of `asked` that the response didn't list.
    fn left_out(
        &mut self,
        fetcher: &Fetcher,
        topic: &Topic,
        asked: impl Iterator<Item = (Partition, Option<Offset>)>,
    ) {
        let Some(name) = self.name_fetched(fetcher, topic) else { return };
        for (partition, offset) in asked {
            let key = (name.clone(), partition);
            let listed = self.topics.partition(&key).is_some_and(|state| {
                let mut streams =
                    state.places.iter().filter_map(|p| p.reading.stream(fetcher.connection));
                streams.any(|stream| stream.answered >= fetcher.taken.answered)
            });
            if !listed {
                self.fetched(fetcher, &key, offset, None);
            }
        }
    }

    fn fetched(
        &mut self,
        fetcher: &Fetcher,
        key: &TopicPartition,
        offset: Option<Offset>,
        fetched: Option<&Fetched>,
    ) {
        let readers = self.attribute(fetcher, key, offset);
        let Some(topic) = self.topics.by_name.get_mut(&key.0) else { return };
        let leader = topic.leader(key.1);
        let from_leader = !fetcher.has_rack || (leader.is_some() && leader == fetcher.source.node);
        let none = Records::default();
        let answer = match fetched {
            Some(Fetched { error: Some(ErrorCode::OFFSET_OUT_OF_RANGE), .. }) => Answer::OutOfRange,
            Some(Fetched { error: None, redirected: false, records, .. }) => Answer::Sent(records),
            None if !fetcher.throttled => Answer::Sent(&none),
            _ => Answer::Nothing,
        };
        let Some(state) = topic.partitions.get_mut(&key.1) else { return };
        if let Answer::Sent(records) = answer {
            topic.deleted = false;
            match fetched {
                Some(fetched) => state.read_fetched(fetched, from_leader, fetcher.taken),
                None => state.log.unchanged(from_leader, fetcher.taken),
            }
            state.log.fetched =
                state.log.fetched.max(Some(fetcher.taken.answered + fetcher.max_wait));
            if let Some(end) = records.spans.last().map(|span| span.end).max(offset) {
                state.log.has_reached(end);
            }
        }
        for index in readers.indices() {
            let scene = &mut state.scene(index, &key.0, key.1, &mut self.context);
            rules::on_bounds(scene);
            scene.take_fetch(fetcher, readers.are_several(), offset, answer);
        }
    }

    /// A probe's fetch, which is for batch headers alone.
    pub fn sample(
        &mut self,
        request: &FetchRequest,
        response: &FetchResponse,
        taken: RequestTiming,
    ) {
        let wall = self.context.wall();
        for topic in &response.topics {
            let Some(name) = self.topics.resolve(&topic.topic) else { continue };
            let asked = request.offsets.iter().filter(|asked| asked.topic == topic.topic);
            let asked = Vec::from_iter(asked.flat_map(|asked| &asked.partitions));
            for fetched in topic.partitions.iter().filter(|fetched| fetched.error.is_none()) {
                let found = asked.iter().find(|(partition, _)| *partition == fetched.partition);
                let state = self.topics.partition(&(name.clone(), fetched.partition));
                let Some((&&(_, offset), state)) = found.zip(state) else { continue };
                for place in &mut state.places {
                    let wanted =
                        place.timeline.first(state.log.start()).and_then(|first| first.unseen);
                    if wanted == Some(offset) && place.isolation() == request.isolation {
                        place.timeline.learn(offset, &fetched.records, wall);
                    }
                }
                state.read_fetched(fetched, true, taken);
            }
        }
    }
}

impl PartitionState {
    fn read_fetched(&mut self, fetched: &Fetched, from_leader: bool, taken: RequestTiming) {
        let bounds = [
            (Bound::End, fetched.high_watermark),
            (Bound::Stable, fetched.last_stable),
            (Bound::Start, fetched.log_start),
        ];
        for (bound, offset) in bounds {
            match offset {
                Some(offset) if from_leader => self.read_from_leader(bound, offset, taken),
                Some(offset) => self.log.read_from_follower(bound, offset, taken),
                None => {}
            }
        }
        self.log.weigh(&fetched.records);
    }
}

impl Scene<'_> {
    fn take_fetch(
        &mut self,
        fetcher: &Fetcher,
        several: bool,
        offset: Option<Offset>,
        answer: Answer<'_>,
    ) {
        let RequestTiming { asked, answered } = fetcher.taken;
        let (wall, place) = (self.context.wall(), &mut *self.place);
        if asked < place.reading.since {
            // It belongs to the last assignment, but a client may keep it if its position is the same.
            if let Answer::Sent(records) = answer {
                let end = records.spans.last().map(|span| span.end);
                place.reading.sent_earlier = place.reading.sent_earlier.max(end);
            }
            return;
        }
        if place.reading.awaits_first
            && self.context.fetched_unnamed.get(&fetcher.client) > Some(&place.reading.since)
        {
            place.reading.lose_count();
        }
        let stream =
            Stream { connection: fetcher.connection, broker: fetcher.source.broker, answered };
        let shared = place.reading.join_stream(stream, &self.context.connections) || several;
        place.reading.shared = shared;
        place.reading.answered = Some(answered);
        // The next request, if it comes at once, may be held for this long.
        place.reading.fetched = Some(answered + fetcher.max_wait);
        place.isolation = (!shared).then_some(fetcher.isolation);
        if let Some(holder) = place.holder.as_mut().filter(|holder| holder.member().is_none()) {
            holder.doubted = false;
            if holder.role == Role::Alone {
                holder.connection = fetcher.connection;
            }
        }
        if let (Answer::Sent(records), Some(offset)) = (answer, offset) {
            place.timeline.learn(offset, records, wall);
            if place.last_base().is_none() {
                place.timeline.keep_newest(SPANS_WITHOUT_COMMIT);
            }
        }
        let Some(offset) = offset.filter(|_| !shared) else {
            place.reading.lose_track();
            return place.suspicions.drop_pending();
        };
        match answer {
            Answer::Sent(records) => self.deliver(fetcher, offset, records),
            Answer::OutOfRange => {
                rules::on_first_fetch(self, offset, asked);
                self.place.reading.refused_as_out_of_range(offset, self.place.last_base());
            }
            Answer::Nothing => {}
        }
    }

    fn deliver(&mut self, fetcher: &Fetcher, offset: Offset, records: &Records) {
        let end = records.spans.last().map_or(offset, |span| span.end.max(offset));
        let first = self.place.reading.awaits_first;
        rules::on_delivery(self, offset..end, fetcher.taken.asked, fetcher.began);
        let (now, place) = (self.now(), &mut *self.place);
        if place.origin.is_none() || first {
            place.origin = Some(offset);
            place.follow_base();
        }
        place.reading.deliver(offset..end);
        place.reading.caught_up =
            self.log.limit(fetcher.isolation).is_some_and(|limit| end >= limit);
        if end == offset {
            return;
        }
        let new_from = place.ever_sent.map_or(offset, |sent| sent.max(offset));
        let counts = &mut place.uncounted;
        counts.refetched += offset.until(new_from.min(end));
        if let Some(first) = records.spans.first().filter(|_| !records.legacy) {
            counts.compacted += new_from.until(first.start);
        }
        for span in &records.spans {
            counts.records += span.records_within(offset, end);
            if let Some(new) =
                span.within(new_from, end).filter(|new| new.cleaning != Cleaning::None)
            {
                counts.compacted += new.start.until(new.end) - new.records;
            }
        }
        place.ever_sent = place.ever_sent.max(Some(end));
        if let Some(data) = records.spans.iter().rfind(|span| span.records > 0 && span.end > offset)
        {
            place.reading.data_end = place.reading.data_end.max(Some(data.end));
            if Some(data.sure_end()) > place.last_base() {
                place.arrivals.reach(data.sure_end(), now);
            }
        }
    }
}
