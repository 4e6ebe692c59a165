//! Frames in the classic encoding, through buffers that are used again and never cleared.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    ops::Range,
};

use rustix::net::{RecvFlags, recv};

#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    length: usize,
}

impl Writer {
    pub fn begin(&mut self) -> &mut Self {
        self.length = 0;
        self.skip(4)
    }

    pub fn send(&mut self, mut socket: &TcpStream) -> io::Result<usize> {
        self.bytes[..4].copy_from_slice(&(self.length as i32 - 4).to_be_bytes());
        socket.write_all(&self.bytes[..self.length]).map(|()| self.length)
    }

    /// Leaves whatever the buffer holds there.
    pub fn skip(&mut self, count: usize) -> &mut Self {
        self.length += count;
        self.bytes.resize(self.length.max(self.bytes.len()), 0);
        self
    }

    pub fn put(&mut self, bytes: &[u8]) -> &mut Self {
        let start = self.length;
        self.skip(bytes.len()).bytes[start..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn count(&mut self, value: usize) -> &mut Self {
        self.i32(value as i32)
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.i16(text.len() as i16).put(text.as_bytes())
    }

    pub fn null(&mut self) -> &mut Self {
        self.i16(-1)
    }

    /// Their number, and each of `0..count`.
    pub fn indices(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self.count(count), Self::count)
    }
}

pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn skip(&mut self, count: usize) -> &mut Self {
        self.0 = &self.0[count..];
        self
    }

    fn take<const N: usize>(&mut self) -> [u8; N] {
        self.0.split_off(..N).unwrap().try_into().unwrap()
    }

    pub fn i16(&mut self) -> i16 {
        i16::from_be_bytes(self.take())
    }

    pub fn i32(&mut self) -> i32 {
        i32::from_be_bytes(self.take())
    }

    pub fn i64(&mut self) -> i64 {
        i64::from_be_bytes(self.take())
    }

    /// Null counts as none.
    pub fn count(&mut self) -> usize {
        self.i32().max(0) as usize
    }

    pub fn string(&mut self) -> &'a str {
        let length = self.i16().max(0) as usize;
        str::from_utf8(self.0.split_off(..length).unwrap()).unwrap()
    }
}

#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// What came after the last frame: a request may follow one that lagtap has slipped in.
    ahead: Range<usize>,
}

impl Inbox {
    /// A frame and its length. Only its start is kept if `is_bulk` says so of that.
    pub fn receive(
        &mut self,
        mut socket: &TcpStream,
        is_bulk: impl FnOnce(&mut Reader) -> bool,
    ) -> io::Result<(Reader<'_>, usize)> {
        const START: usize = 1024;
        let Self { bytes, ahead } = self;
        bytes.resize(START.max(bytes.len()), 0);
        bytes.copy_within(ahead.clone(), 0);
        let mut read = ahead.len();
        let length = |bytes: &[u8]| 4 + Reader(bytes).count();
        while read < 4 || read < length(bytes).min(START) {
            read += some(socket.read(&mut bytes[read..START])?)?;
        }
        let length = length(bytes);
        *ahead = length..read.max(length);
        bytes.resize(length.max(bytes.len()), 0);
        if read < length && is_bulk(Reader(bytes).skip(4)) {
            while read < length {
                read += some(recv(socket, &mut bytes[read..length], RecvFlags::TRUNC)?.1)?;
            }
        }
        socket.read_exact(&mut bytes[read.min(length)..length])?;
        Ok((Reader(&bytes[4..length]), length))
    }
}

fn some(count: usize) -> io::Result<usize> {
    if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
}
