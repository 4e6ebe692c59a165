//! A client that waits for each answer, and a group's one consumer on top of it.

use std::{collections::HashMap, net::TcpStream, time::Duration};

use lagtap_e2e::PATIENCE;

use super::{
    Topic, VERSIONS,
    codec::{Inbox, Reader, Writer},
    key,
};
use crate::route::Route;

pub struct Client {
    socket: TcpStream,
    id: String,
    sent: i32,
    out: Writer,
    inbox: Inbox,
    /// Records are copied out, as real clients do, and not dropped by the kernel.
    pub copies: bool,
}

impl Client {
    /// Bootstraps, and is then connected to the one broker by way of `route`.
    pub fn connect(route: &Route, topic: Topic) -> Self {
        let mut client = Self::dial(&route.bootstrap(), topic);
        client.request(key::METADATA).count(1).string(&topic.to_string()).put(&[0]);
        let (mut answer, _) = client.exchange(false);
        let address = format!("{}:{}", answer.skip(4 + 4 + 4).string(), answer.i32());
        // HAProxy changes no address, and the broker has only one to give.
        if matches!(route, Route::Lagtap(_)) { Self::dial(&address, topic) } else { client }
    }

    fn dial(address: &str, topic: Topic) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let (id, out, inbox) = (format!("consumer-{topic}"), Writer::default(), Inbox::default());
        let mut client = Self { socket, id, sent: 0, out, inbox, copies: false };
        client.request(key::API_VERSIONS);
        client.exchange(false);
        client
    }

    fn request(&mut self, key: i16) -> &mut Writer {
        let (_, version) = VERSIONS.into_iter().find(|(known, _)| *known == key).unwrap();
        self.sent += 1;
        self.out.begin().i16(key).i16(version).i32(self.sent).string(&self.id)
    }

    fn send(&mut self) -> usize {
        self.out.send(&self.socket).unwrap()
    }

    /// The response's body, or only its start if it `is_bulk`, and the bytes that went both ways.
    fn exchange(&mut self, is_bulk: bool) -> (Reader<'_>, usize) {
        let sent = self.send();
        let (mut answer, received) =
            self.inbox.receive(&self.socket, |_| is_bulk && !self.copies).unwrap();
        assert_eq!(answer.i32(), self.sent, "the correlation id");
        (answer, sent + received)
    }

    /// Returns the bytes that went both ways.
    pub fn produce(&mut self, bytes: usize) -> usize {
        let request = self.request(key::PRODUCE).null().i16(1).i32(30_000);
        request.count(1).string("produced").count(1).i32(0).count(bytes).skip(bytes);
        self.exchange(false).1
    }
}

/// It holds every partition of its topic, in an incremental fetch session.
pub struct Consumer {
    pub client: Client,
    topic: Topic,
    name: String,
    group: String,
    session: i32,
    epoch: i32,
    positions: Vec<i64>,
    committed: Vec<i64>,
    /// The session hasn't been told the positions of this many partitions, from the first on.
    moved: usize,
}

impl Consumer {
    pub fn join(route: &Route, topic: Topic) -> Self {
        Self::join_another(route, topic, "")
    }

    /// The group's name, and the client's id, are the topic's with this `suffix`.
    pub fn join_another(route: &Route, topic: Topic, suffix: &str) -> Self {
        let (mut client, name) = (Client::connect(route, topic), topic.to_string());
        let group = format!("{name}{suffix}");
        client.id.push_str(suffix);
        let request = client.request(key::JOIN_GROUP).string(&group).i32(1_800_000).i32(1_800_000);
        request.string("").null().string("consumer").count(1).string("range");
        request.count(2 + 4 + 2 + name.len() + 4).i16(0).count(1).string(&name).i32(-1);
        client.exchange(false);
        client.request(key::SYNC_GROUP).string(&group).i32(1).string("member").null().count(0);
        client.exchange(false);
        let request = client.request(key::OFFSET_FETCH).string(&group);
        request.count(1).string(&name).indices(topic.partitions);
        let (mut answer, _) = client.exchange(false);
        answer.skip(4 + 4).string();
        answer.count();
        let stored = |_| {
            let offset = answer.skip(4).i64();
            answer.skip(4 + 2 + 2); // leader epoch, metadata, error
            offset
        };
        let positions: Vec<_> = (0..topic.partitions).map(stored).collect();
        let (committed, moved) = (positions.clone(), topic.partitions);
        Self { client, topic, name, group, session: 0, epoch: 0, positions, committed, moved }
    }

    /// Asks for up to `bytes` from each of the first `partitions`, and doesn't read the answer.
    pub fn ask(&mut self, partitions: usize, bytes: usize) {
        self.write_fetch(partitions, bytes, Duration::ZERO);
        self.client.send();
    }

    /// Reads up to `bytes` from each of the first `partitions`. Returns the bytes that went both ways.
    pub fn fetch(&mut self, partitions: usize, bytes: usize, wait: Duration) -> usize {
        self.write_fetch(partitions, bytes, wait);
        let (mut answer, passed) = self.client.exchange(true);
        (self.session, self.epoch) = (answer.skip(4 + 2).i32(), self.epoch + 1);
        let mut batches = 0;
        for position in &mut self.positions[..partitions] {
            let got = self.topic.batches(*position, bytes);
            *position += got * self.topic.records_per_batch();
            batches += got as usize;
        }
        assert!(passed > batches * self.topic.batch_bytes, "records are missing");
        self.moved = partitions;
        passed
    }

    fn write_fetch(&mut self, partitions: usize, bytes: usize, wait: Duration) {
        let listed = self.moved.max(partitions);
        let request = self.client.request(key::FETCH).i32(-1).i32(wait.as_millis() as i32);
        request.i32(1).i32(i32::MAX).put(&[0]).i32(self.session).i32(self.epoch);
        request.count(listed.min(1));
        if listed > 0 {
            request.string(&self.name).count(listed);
        }
        for (partition, &position) in self.positions[..listed].iter().enumerate() {
            let room = if partition < partitions { bytes } else { 0 };
            request.count(partition).i32(-1).i64(position).i64(-1).count(room);
        }
        request.count(0).string(""); // forgotten topics, rack
    }

    /// In the first partition.
    pub fn position(&self) -> i64 {
        self.positions[0]
    }

    pub fn heartbeat(&mut self) {
        self.client.request(key::HEARTBEAT).string(&self.group).i32(1).string("member").null();
        self.client.exchange(false);
    }

    /// Commits every position. Returns the bytes that went both ways.
    pub fn commit(&mut self) -> usize {
        let request = self.client.request(key::OFFSET_COMMIT).string(&self.group).i32(1);
        request.string("member").null().count(1).string(&self.name).count(self.positions.len());
        for (partition, &position) in self.positions.iter().enumerate() {
            request.count(partition).i64(position).i32(-1).string("");
        }
        self.committed.clone_from(&self.positions);
        self.client.exchange(false).1
    }

    /// If `route` is lagtap, its figures for every partition of these consumers are right.
    pub fn check(consumers: &[Self], route: &Route) {
        let Some(lagtap) = route.checked_lagtap() else { return };
        let by_group: HashMap<_, _> = consumers.iter().map(|one| (&*one.group, one)).collect();
        let rows = lagtap.partitions();
        assert_eq!(rows.len(), consumers.iter().map(|one| one.positions.len()).sum::<usize>());
        for row in rows {
            let (group, _, partition) = row.key();
            let Self { positions, committed, topic, .. } = by_group[group];
            let (position, committed) =
                (positions[partition as usize], committed[partition as usize]);
            let found = ["committed_offset", "position_offset", "lag_offsets", "unfetched_offsets"];
            let expected = [committed, position, topic.end - committed, topic.end - position];
            assert_eq!(found.map(|name| row.int(name)), expected.map(Some), "{row:?}");
        }
    }
}
