//! Keeps the lag core's checkpoint in `--state-dir`: findings, stall clocks and topic ids.

use std::{path::Path, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, oneshot},
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{brokers::Address, engine::Engine, lag::Checkpoint, state_dir::StateFile};

/// How often it is looked at while no finding changes.
const INTERVAL: Duration = Duration::from_secs(2);

/// Making one goes through every partition, so both waits grow by their length for each this many.
const PARTITIONS_PER_WAIT: usize = 5000;

/// Findings that come together are written together.
const MIN_PAUSE: Duration = Duration::from_millis(100);

pub struct Checkpoints {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Checkpoints {
    /// Restores what an earlier lagtap saved, so it must come before any traffic. From then on it
    /// saves whatever changes, and at once when `changed` is notified.
    pub fn start(
        directory: &Path,
        upstream: &[Address],
        engine: Engine,
        changed: Arc<Notify>,
    ) -> Self {
        let mut file = StateFile::new(directory, "findings.json", 1, upstream);
        if let Some(checkpoint) = file.load("findings and timers start afresh") {
            engine.restore(checkpoint);
        }
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let (mut saved, mut last, mut waits) = (Checkpoint::default(), false, 1);
            while !last {
                tokio::select! {
                    _ = timeout(INTERVAL * waits, changed.notified()) => {}
                    _ = &mut stopped => last = true,
                }
                let checkpoint = engine.checkpoint().await;
                waits =
                    u32::try_from(1 + checkpoint.tracked / PARTITIONS_PER_WAIT).unwrap_or(u32::MAX);
                if checkpoint.supersedes(&saved, last) {
                    saved = checkpoint.clone();
                    file.save(checkpoint, "findings and timers start afresh").await;
                    if !last {
                        sleep(MIN_PAUSE * waits).await;
                    }
                }
            }
        });
        Self { stop, task }
    }

    /// Saves once more.
    pub async fn finish(self) {
        let _ = self.stop.send(());
        let _ = self.task.await;
    }
}
