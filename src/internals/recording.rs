//! The files of `proto-fixtures/recorded`, whose README describes them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Recording {
    #[serde(skip)]
    pub file: PathBuf,
    pub client: String,
    pub broker: String,
    pub story: String,
    pub facts: Facts,
    pub exchanges: Vec<Exchange>,
}

/// What the broker said afterwards, when it was asked directly. Arrays are by partition.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub topic: String,
    pub group: String,
    pub records: Vec<u64>,
    pub ends: Vec<u64>,
    pub committed: Vec<Option<u64>>,
    /// The wall clock before the first record was written, and after the last.
    pub between: [i64; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    #[serde(default)]
    pub api: String,
    request: String,
    response: String,
    #[serde(default)]
    pub observed: Vec<String>,
}

/// The files in a directory of `proto-fixtures`, sorted. Git keeps no empty directory.
pub fn files(directory: &str) -> Vec<PathBuf> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-fixtures").join(directory);
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}

impl Recording {
    pub fn all() -> Vec<Self> {
        let read = |file: PathBuf| match serde_json::from_slice(&fs::read(&file).unwrap()) {
            Ok(recording) => Self { file, ..recording },
            Err(why) => panic!("{}: {why}", file.display()),
        };
        let files = files("recorded");
        assert!(!files.is_empty(), "proto-fixtures/recorded is missing");
        files.into_iter().map(read).collect()
    }
}

impl Exchange {
    /// With its length in front, as is the response.
    pub fn request(&self) -> Vec<u8> {
        framed(&self.request)
    }

    pub fn response(&self) -> Vec<u8> {
        framed(&self.response)
    }
}

fn framed(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("frames are in hexadecimal");
    let length = (hex.len() as u32 / 2).to_be_bytes();
    length.into_iter().chain((0..hex.len()).step_by(2).map(byte)).collect()
}
