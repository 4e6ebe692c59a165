//! Frames in the classic encoding, through buffers that are used again and never cleared.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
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

/// For a peer that sends one frame at a time.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// A frame and its length. Only its start is kept if `is_bulk` says so of that.
    pub fn receive(
        &mut self,
        mut socket: &TcpStream,
        is_bulk: impl FnOnce(&mut Reader) -> bool,
    ) -> io::Result<(Reader<'_>, usize)> {
        const START: usize = 1024;
        self.0.resize(START.max(self.0.len()), 0);
        let (mut read, mut length) = (0, usize::MAX);
        while read < length.min(START) {
            read += some(socket.read(&mut self.0[read..START])?)?;
            if read >= 4 {
                length = 4 + Reader(&self.0).count();
            }
        }
        self.0.resize(length.max(self.0.len()), 0);
        if read < length && is_bulk(Reader(&self.0).skip(4)) {
            while read < length {
                read += some(recv(socket, &mut self.0[read..length], RecvFlags::TRUNC)?.1)?;
            }
        }
        socket.read_exact(&mut self.0[read..length])?;
        Ok((Reader(&self.0[4..length]), length))
    }
}

fn some(count: usize) -> io::Result<usize> {
    if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
}
