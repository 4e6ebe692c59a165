//! Who consumes what, how far behind they are, and whether they commit correctly.

mod settings;
mod wants;

pub use settings::{Filter, Mode, Scope, Settings};
pub use wants::{WantedBounds, WantedGroup, WantedSample, Wants};

use crate::{
    finding::Event,
    observation::{Moment, Observed, Timestamp},
    snapshot::Snapshot,
};

pub struct Lag;

impl Lag {
    pub fn new(_: Settings, _: Moment, _: Timestamp) -> Self {
        Self
    }
    pub fn observe(&mut self, _: Observed) {}
    pub fn hole(&mut self) {}
    pub fn tick(&mut self, _: Moment, _: Timestamp) {}
    pub fn finish(&mut self, _: Moment, _: Timestamp) {}
    pub fn snapshot(&self, _: Moment) -> Snapshot {
        Snapshot::default()
    }
    pub fn wants(&self, _: Moment) -> Vec<Wants> {
        Vec::new()
    }
    pub fn take_events(&mut self) -> Vec<Event> {
        Vec::new()
    }
}
