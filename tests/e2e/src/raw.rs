//! Requests written by hand, for what no client library sends on cue.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::PATIENCE;

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;
pub const METADATA: i16 = 3;
pub const OFFSET_COMMIT: i16 = 8;
pub const OFFSET_FETCH: i16 = 9;
pub const FIND_COORDINATOR: i16 = 10;
pub const API_VERSIONS: i16 = 18;

/// Builds a message in the protocol's classic encoding.
#[derive(Default)]
pub struct Body(pub Vec<u8>);

impl Body {
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    pub fn i16(self, value: i16) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn i32(self, value: i32) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn i64(self, value: i64) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn string(self, text: &str) -> Self {
        self.i16(text.len().try_into().unwrap()).bytes(text.as_bytes())
    }

    /// `inner`, after its length.
    pub fn sized(self, inner: &Self) -> Self {
        self.i32(inner.0.len().try_into().unwrap()).bytes(&inner.0)
    }

    /// The start of a list of one topic, with one partition.
    pub fn partition(self, topic: &str, partition: i32) -> Self {
        self.i32(1).string(topic).i32(1).i32(partition)
    }
}

/// A Produce v3 request for one record with no key and no value.
pub fn produce_v3(topic: &str, partition: i32, acks: i16, timestamp: i64) -> Body {
    // Varints: length 6, attributes, both deltas 0, null key, null value, no headers.
    const RECORD: [u8; 7] = [12, 0, 0, 0, 1, 1, 0];
    let times = Body::default().i16(0).i32(0).i64(timestamp).i64(timestamp);
    let checked = times.i64(-1).i16(-1).i32(-1).i32(1).bytes(&RECORD);
    let magic_2 = Body::default().i32(-1).bytes(&[2]);
    let batch = magic_2.bytes(&crc32c(&checked.0).to_be_bytes()).bytes(&checked.0);
    let request = Body::default().i16(-1).i16(acks).i32(30_000);
    request.partition(topic, partition).sized(&Body::default().i64(0).sized(&batch))
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ (0x82F6_3B78 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

/// A connection to a broker, or to lagtap.
pub struct Connection {
    pub socket: TcpStream,
    sent: i32,
}

impl Connection {
    pub fn open(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket, sent: 0 }
    }

    pub fn send(&mut self, api: i16, version: i16, body: &Body) {
        self.sent += 1;
        let header = Body::default().i16(api).i16(version).i32(self.sent).string("by-hand");
        self.socket.write_all(&Body::default().sized(&header.bytes(&body.0)).0).unwrap();
    }

    /// The body of the next response, which must answer the latest request.
    #[track_caller]
    pub fn receive(&mut self) -> Vec<u8> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length).expect("a response");
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.socket.read_exact(&mut frame).expect("all of the response");
        assert_eq!(frame[..4], self.sent.to_be_bytes(), "the correlation id");
        frame.split_off(4)
    }

    #[track_caller]
    pub fn ask(&mut self, api: i16, version: i16, body: &Body) -> Vec<u8> {
        self.send(api, version, body);
        self.receive()
    }

    /// Waits for the other side to close, with nothing more to read.
    #[track_caller]
    pub fn await_close(&mut self) {
        assert_eq!(self.socket.read(&mut [0]).expect("an orderly close"), 0);
    }
}
