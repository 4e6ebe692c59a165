//! One bug for each kind of finding. Each is in the history from the start, and recurs.

use fastrand::Rng;

use super::{
    application::Application,
    history::{GROUP, History},
};
use crate::{
    finding::Kind::*,
    lag::tests::world::{Consumer, World, seconds},
    observation::{CommitResult, ErrorCode},
};

/// Seconds between two appearances of a bug that isn't there all the time.
const RECURS_EVERY: u32 = 30;

impl Application {
    pub fn offsets_to_commit(&mut self, rng: &mut Rng) -> Vec<(usize, u64)> {
        let mut offsets = Vec::from_iter(std::mem::take(&mut self.done));
        match self.bug {
            Some(CommitGap | GhostLag) => offsets.retain(|&(index, _)| index != 0),
            Some(CommitOffByOne) => offsets.iter_mut().for_each(|(_, offset)| *offset -= 1),
            Some(CommitPastEnd) => offsets.iter_mut().for_each(|(_, offset)| *offset += 5000),
            Some(CommitNotOwner) => {
                let held = self.held();
                offsets
                    .extend(self.remembered.clone().into_iter().filter(|(i, _)| !held.contains(i)));
            }
            Some(CommitRewind) if rng.u8(..4) == 0 => {
                let older = |&(index, _): &(usize, u64)| {
                    Some((index, self.remembered.get(&index)?.checked_sub(1)?))
                };
                offsets = offsets.iter().filter_map(older).collect();
            }
            _ => {}
        }
        offsets
    }

    /// A partition that was never committed and is never fetched has no lag, so that comes first.
    pub fn stall_if_buggy(&mut self, world: &World) {
        if self.bug == Some(ConsumerStall) && world.committed(GROUP, 0).is_some() {
            self.consumer.paused.insert(0);
        }
    }

    /// It goes back a little in each partition that it is given.
    pub fn seek_if_buggy(&mut self, had: &[usize]) {
        for (index, position) in self.consumer.positions.clone() {
            if self.bug == Some(StartMismatch) && !had.contains(&index) {
                self.seek(index, position.saturating_sub(3));
            }
        }
    }
}

impl History {
    pub fn inject(&mut self, second: u32) {
        let holds = |member: &Application| member.consumer.positions.contains_key(&0);
        let Some(who) = self.members.iter().position(holds) else { return };
        let (world, member) = (&mut self.world, &mut self.members[who]);
        let (position, end) = (member.consumer.positions[&0], world.logs[0].stable());
        // The consumer is held up for a while first, so that there is something to lose.
        let held_up = matches!(self.bug, Some(RetentionLoss | CommitSkip));
        if held_up && second % RECURS_EVERY > 10 {
            member.consumer.paused.insert(0);
        }
        if !second.is_multiple_of(RECURS_EVERY) || second == 0 {
            return;
        }
        if held_up {
            member.consumer.paused.clear();
        }
        match self.bug {
            Some(GhostLag) => world.logs[0].delete_before(position),
            Some(RetentionLoss) => world.logs[0].delete_before(end),
            Some(CommitSkip) => member.seek(0, end),
            Some(CommitRejected) => {
                let refused = CommitResult::Refused(ErrorCode::UNKNOWN_MEMBER_ID);
                member.end_transaction(world, true);
                let fetched = member.consumer.fetch(world);
                for delivery in fetched {
                    let next = member.consumer.positions[&delivery.partition];
                    member.consumer.try_commit(world, delivery.partition, Some(next), refused);
                }
                member.drop_all_but(&[]);
                member.consumer.evict(world);
                self.rebalance();
            }
            Some(UncommittedAtExit) => {
                member.consumer.fetch(world);
                self.replace_group(false, |history| history.world.tick(seconds(3)));
            }
            Some(OffsetExpired) => self.replace_group(true, |history| {
                history.world.tick(seconds(10));
                history.world.stored.clear();
            }),
            Some(ExternalCommit) => self.replace_group(true, |history| {
                let tool = Consumer::new(&mut history.world, 0, GROUP, "admin");
                tool.commit(&mut history.world, 0, position / 2);
            }),
            Some(CommitNotOwner | StartMismatch) => {
                if self.members.len() == 1 {
                    self.start_member();
                }
                self.rebalance();
            }
            _ => {}
        }
    }

    /// Every member stops, and after `between` a new one starts.
    fn replace_group(&mut self, cleanly: bool, between: impl FnOnce(&mut Self)) {
        (0..self.members.len()).rev().for_each(|who| self.stop_member(who, cleanly));
        between(self);
        self.start_member();
        self.rebalance();
    }
}
