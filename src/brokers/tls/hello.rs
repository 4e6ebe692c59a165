//! A client's first TLS message, read without taking it off the socket, so that the connection can
//! still be passed through untouched.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use tokio::{net::TcpStream, time::sleep};

use super::cursor::Cursor;

const MAX_RECORD_LEN: usize = 5 + (16 << 10);
const CLIENT_HELLO: usize = 1;
const SERVER_NAME: usize = 0;

/// A peek doesn't wait for more bytes than have come, so the rest of a record is polled for.
const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, PartialEq, Eq)]
pub struct ClientHello {
    /// SNI, in lower case.
    pub server_name: Option<String>,
    /// A hash of its cipher suites. It tells TLS libraries apart, such as Java's and OpenSSL.
    pub fingerprint: u64,
}

impl ClientHello {
    /// `None` unless the first record is a whole ClientHello. The caller limits the wait.
    pub async fn peek(socket: &TcpStream) -> Option<Self> {
        let mut buffer = vec![0; MAX_RECORD_LEN];
        loop {
            let count = socket.peek(&mut buffer).await.ok().filter(|&count| count > 0)?;
            let mut record = Cursor(&buffer[..count]);
            match record.take(3).and_then(|_type_and_version| record.field(2)) {
                Some(message) => return Self::parse(message),
                None if count == MAX_RECORD_LEN => return None,
                None => sleep(POLL).await,
            }
        }
    }

    fn parse(message: &[u8]) -> Option<Self> {
        let mut message = Cursor(message);
        message.number(1).filter(|&kind| kind == CLIENT_HELLO)?;
        let mut hello = Cursor(message.field(3)?);
        let (_version_and_random, _session) = (hello.take(34)?, hello.field(1)?);
        let (suites, _compression) = (hello.field(2)?, hello.field(1)?);
        let mut hasher = DefaultHasher::new();
        // GREASE values (RFC 8701) are random for each connection.
        let is_grease = |suite: &&[u8]| suite.iter().all(|byte| byte & 0x0F == 0x0A);
        suites
            .chunks(2)
            .filter(|suite| !is_grease(suite))
            .for_each(|suite| suite.hash(&mut hasher));

        let (mut extensions, mut server_name) = (Cursor(hello.field(2).unwrap_or_default()), None);
        while let Some(kind) = extensions.number(2) {
            let mut extension = Cursor(extensions.field(2)?);
            if kind == SERVER_NAME {
                let (_list_length_and_type, name) = (extension.take(3)?, extension.field(2)?);
                let is_name =
                    !name.is_empty() && name.len() < 256 && name.iter().all(u8::is_ascii_graphic);
                server_name =
                    Some(str::from_utf8(name).ok().filter(|_| is_name)?.to_ascii_lowercase());
            }
        }
        Some(Self { server_name, fingerprint: hasher.finish() })
    }
}
