//! How far a group has been sent one partition, over all its assignments.

use std::ops::Range;

use crate::observation::Offset;

#[derive(Debug, Default)]
pub struct Sent {
    end: Option<Offset>,
    leader_epoch: Option<i32>,
    followed_from: Option<Offset>,
    cut: Option<Box<Range<Offset>>>,
}

impl Sent {
    /// One past the highest offset ever sent. Below it, a delivery is a refetch.
    pub fn end(&self) -> Option<Offset> {
        self.end
    }

    /// That of the batch that ends there.
    pub fn leader_epoch(&self) -> Option<i32> {
        self.leader_epoch
    }

    /// Offsets from here on were written while lagtap saw all that the group was sent.
    pub fn followed_from(&self) -> Option<Offset> {
        self.followed_from
    }

    pub fn follow_from(&mut self, offset: Option<Offset>) {
        self.followed_from = self.followed_from.or(offset);
    }

    /// The group may have been sent records out of sight.
    pub fn lose_sight(&mut self) {
        self.followed_from = None;
    }

    pub(super) fn reach(&mut self, end: Option<Offset>, leader_epoch: Option<i32>) {
        if end >= self.end {
            (self.end, self.leader_epoch) = (end, leader_epoch);
        }
    }

    /// The log now ends at `end`, although the group had been sent or had `committed` more.
    pub(super) fn truncate(&mut self, end: Offset, committed: Option<Offset>) {
        if let Some(reached) = self.end.max(committed).filter(|&reached| reached > end) {
            self.cut = Some(Box::new(end..reached));
        }
        self.end = self.end.min(Some(end));
    }

    /// The offsets that the last truncation took, once.
    pub fn take_cut(&mut self) -> Option<Range<Offset>> {
        self.cut.take().map(|cut| *cut)
    }
}
