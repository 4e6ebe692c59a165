//! The two ends of a connection through lagtap.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpStream},
    thread,
    time::Duration,
};

use super::{
    Broker,
    frames::{self, Exchange},
};
use crate::PATIENCE;

pub struct Peer(pub TcpStream);

impl Peer {
    pub fn new(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }

    #[track_caller]
    pub fn dial(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).expect("lagtap listens"))
    }

    #[track_caller]
    pub fn send(&self, bytes: &[u8]) {
        (&self.0).write_all(bytes).expect("the connection is open");
    }

    /// Writes until nothing more is taken for a while, and returns the rest.
    pub fn fill<'a>(&self, mut bytes: &'a [u8]) -> &'a [u8] {
        let patience = self.0.write_timeout().unwrap();
        self.0.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        while let Ok(written @ 1..) = (&self.0).write(bytes) {
            bytes = &bytes[written..];
        }
        self.0.set_write_timeout(patience).unwrap();
        bytes
    }

    /// With its length in front. `None` once the connection has ended.
    #[track_caller]
    pub fn try_frame(&self) -> Option<Vec<u8>> {
        let mut length = [0; 4];
        let frame = (&self.0).read_exact(&mut length).and_then(|()| {
            let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
            frame[..4].copy_from_slice(&length);
            (&self.0).read_exact(&mut frame[4..]).map(|()| frame)
        });
        let waited_in_vain = |error: &std::io::Error| error.kind() == ErrorKind::WouldBlock;
        assert!(!frame.as_ref().is_err_and(waited_in_vain), "neither a frame nor the end came");
        frame.ok()
    }

    #[track_caller]
    pub fn frame(&self) -> Vec<u8> {
        self.try_frame().expect("a frame before the end of the connection")
    }

    /// Reads exactly these bytes.
    #[track_caller]
    pub fn expect(&self, bytes: &[u8]) {
        let mut buffer = vec![0; bytes.len().min(super::MIB)];
        for (index, piece) in bytes.chunks(super::MIB).enumerate() {
            let buffer = &mut buffer[..piece.len()];
            (&self.0).read_exact(buffer).expect("all the bytes");
            assert!(buffer == piece, "other bytes came, in MiB {index}: {:x?}", buffer.get(..32));
        }
    }

    pub fn half_close(&self) {
        self.0.shutdown(Shutdown::Write).unwrap();
    }

    /// The other side closes, and sends nothing more before that.
    #[track_caller]
    pub fn expect_end(&self) {
        match (&self.0).read(&mut [0]) {
            Ok(count) => assert_eq!(count, 0, "more bytes came"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
        }
    }
}

pub struct Pair {
    pub client: Peer,
    pub broker: Peer,
}

impl Pair {
    /// Dials `address`, which must lead to `broker`.
    #[track_caller]
    pub fn open(address: SocketAddr, broker: &Broker) -> Self {
        let client = Peer::dial(address);
        let greeting = frames::api_versions(0, Broker::OFFERED);
        client.send(&greeting.request);
        let pair = Self { client, broker: broker.accept() };
        pair.broker.expect(&greeting.request);
        pair.broker.send(&greeting.response);
        pair.client.expect(&greeting.response);
        pair
    }

    /// The request arrives unchanged.
    #[track_caller]
    pub fn request(&self, bytes: &[u8]) {
        thread::scope(|scope| {
            scope.spawn(|| self.client.send(bytes));
            self.broker.expect(bytes);
        });
    }

    /// What the client gets as its answer; `None` if it is cut off instead.
    #[track_caller]
    pub fn try_play(&self, exchange: &Exchange) -> Option<Vec<u8>> {
        self.request(&exchange.request);
        thread::scope(|scope| {
            scope.spawn(|| (&self.broker.0).write_all(&exchange.response));
            self.client.try_frame()
        })
    }

    #[track_caller]
    pub fn play(&self, exchange: &Exchange) -> Vec<u8> {
        self.try_play(exchange).expect("an answer")
    }

    /// Request and response both arrive unchanged.
    #[track_caller]
    pub fn passes(&self, exchange: &Exchange) {
        assert!(self.play(exchange) == exchange.response, "the response was changed");
    }
}
