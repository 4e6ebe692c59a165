//! Clients that share a lagtap with the group, and must change nothing that it says of the group:
//! monitors, scripts that peek, admin tools, and a job that assigns itself partitions.

use fastrand::Rng;

use super::history::GROUP;
use crate::lag::tests::world::{Consumer, World};

const JOB: &str = "checkpoints";

pub struct Bystanders {
    active: bool,
    /// It keeps its offsets itself, as Flink does, and commits them each second.
    job: Option<Consumer>,
    job_returns: u32,
}

impl Bystanders {
    pub fn new(active: bool) -> Self {
        Self { active, job: None, job_returns: 0 }
    }

    pub fn consumers(&mut self) -> impl Iterator<Item = &mut Consumer> {
        self.job.iter_mut()
    }

    /// Retention may take what every group has committed.
    pub fn deletable(&self, world: &World, index: usize) -> Option<u64> {
        let job_reads = self.active && index == 0;
        world.committed(GROUP, index).min(if job_reads {
            world.committed(JOB, 0)
        } else {
            Some(u64::MAX)
        })
    }

    pub fn step(&mut self, world: &mut World, rng: &mut Rng, second: u32) {
        if !self.active {
            return;
        }
        let (tap, all) = (rng.usize(..world.taps.len()), Vec::from_iter(0..world.logs.len()));
        if let visit @ ..3 = rng.u8(..60) {
            let mut visitor =
                Consumer::new(world, tap, GROUP, ["monitor", "admin", "peek"][usize::from(visit)]);
            match visit {
                0 | 1 => {
                    visitor.tell_coordinator(world, world.offsets(&visitor.group, &all, visit == 1))
                }
                _ => {
                    visitor.batches = 1;
                    visitor.take_up(world, &[rng.usize(..all.len())]);
                    visitor.fetch(world);
                }
            }
            visitor.disconnect(world, true);
        }
        self.run_job(world, rng, second);
    }

    /// It reads only partition 0, and is now and then deployed again.
    fn run_job(&mut self, world: &mut World, rng: &mut Rng, second: u32) {
        if self.job.is_none() && second >= self.job_returns {
            let mut job = Consumer::new(world, 0, JOB, "job-0");
            job.positions.insert(0, world.committed(JOB, 0).unwrap_or(0));
            self.job = Some(job);
        }
        let Some(job) = &mut self.job else { return };
        job.fetch(world);
        job.commit(world, 0, job.positions[&0]);
        if rng.u8(..100) == 0 {
            job.disconnect(world, true);
            (self.job, self.job_returns) = (None, second + rng.u32(1..20));
        }
    }
}
