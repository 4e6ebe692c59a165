//! The broker-to-port map on disk. Nothing that goes wrong here stops the relay.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
};

use crate::brokers::Address;

const FILE: &str = "brokers.json";
const VERSION: u32 = 1;

/// Room for every port there is, each with a long host name. A larger file isn't lagtap's.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
    upstream: Vec<Address>,
    brokers: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub node: i32,
    pub local_port: u16,
    #[serde(flatten)]
    pub address: Address,
}

pub fn load(directory: &Path, upstream: &[Address]) -> Vec<Entry> {
    let file = directory.join(FILE);
    read(&file, upstream).unwrap_or_else(|problem| {
        tracing::warn!(
            "ignoring the state in {}: {problem}; the brokers' ports are worked out afresh",
            file.display()
        );
        Vec::new()
    })
}

fn read(file: &Path, upstream: &[Address]) -> Result<Vec<Entry>, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let mut text = Vec::new();
    match File::open(file).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text)) {
        Ok(_) => {}
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(error.to_string()),
    }
    let damaged = |error| format!("it is damaged ({error})");
    let Versioned { version } = serde_json::from_slice(&text).map_err(damaged)?;
    if version != VERSION {
        return Err(format!("it is of version {version}, and this lagtap knows {VERSION}"));
    }
    let state: State = serde_json::from_slice(&text).map_err(damaged)?;
    // Clients that come back to their old ports must not be led to the cluster that was left.
    if !state.upstream.iter().any(|address| upstream.contains(address)) {
        return Err("it was written for another --upstream".into());
    }
    Ok(state.brokers)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Writes the newest of what is sent, off the relay's thread, until the sender is dropped.
pub fn keep(
    directory: PathBuf,
    upstream: Vec<Address>,
    mut entries: watch::Receiver<Vec<Entry>>,
) -> JoinHandle<()> {
    tokio::spawn(async move {
        let mut failing = false;
        while entries.changed().await.is_ok() {
            let brokers = entries.borrow_and_update().clone();
            let state = State { version: VERSION, upstream: upstream.clone(), brokers };
            let target = directory.clone();
            let Ok(written) = spawn_blocking(move || write(&target, &state)).await else { return };
            if let (Err(error), false) = (&written, failing) {
                tracing::warn!(
                    "can't write to --state-dir {}: {error}. Traffic is unaffected, but after a \
                     restart lagtap must ask the cluster for its brokers; make it writable",
                    directory.display()
                );
            }
            failing = written.is_err();
        }
    })
}

fn write(directory: &Path, state: &State) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let draft = directory.join(format!("{FILE}.new"));
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(state)?)?;
    file.sync_all()?;
    fs::rename(draft, directory.join(FILE))
}
