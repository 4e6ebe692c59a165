//! A consumer that is a list of frames.

use super::{
    Broker, Peer,
    frames::{self, Exchange},
};

/// It assigns itself partitions of `orders`.
pub struct Consumer<'a> {
    socket: Peer,
    broker: &'a Broker,
    group: &'a str,
}

impl<'a> Consumer<'a> {
    pub fn connect(bootstrap: &str, broker: &'a Broker, group: &'a str) -> Self {
        Self { socket: Peer::dial(bootstrap.parse().unwrap()), broker, group }
    }

    /// Resumes partition 0 at 100, reads 20 records, and commits them.
    pub fn read_and_commit(&mut self) {
        self.play(frames::stored(5, 100, 1));
        self.play(frames::fetch(11, 100, frames::batches(100, 2, 100), None));
        self.commit(120, 1);
    }

    /// Then commits less, which is a `commit_rewind` of 110..120.
    pub fn rewind(&mut self) {
        self.read_and_commit();
        self.commit(110, 1);
    }

    pub fn commit(&mut self, offset: i64, partitions: i32) {
        self.play(frames::commit(offset, partitions));
    }

    #[track_caller]
    pub fn play(&mut self, exchange: Exchange) {
        let Exchange { request, response } = exchange.in_group(self.group);
        self.broker.script().canned.insert(request.clone(), response.clone());
        self.socket.send(&request);
        assert!(self.socket.try_frame() == Some(response), "the answer didn't come through");
    }
}
