//! Brokers that answer from a script, which a test may change at any time.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use kafka_protocol::messages::ApiKey;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Default)]
pub struct Script {
    pub addresses: BTreeMap<i32, SocketAddr>,
    /// Each partition's leader.
    pub topics: BTreeMap<String, Vec<i32>>,
    pub groups: BTreeMap<String, Group>,
    /// APIs of which brokers have only older versions, or none.
    pub newest: BTreeMap<i16, Option<i16>>,
    /// Requires SASL PLAIN, with [`PASSWORD`].
    pub sasl: bool,
    /// The topics and groups that only the user [`APPLICATION`] may ask about.
    pub private: BTreeSet<String>,
    pub throttled: Option<ApiKey>,
    /// Brokers that are still listed, but close every connection at its next request.
    pub failing: BTreeSet<i32>,
    /// What brokers say in place of any answer.
    pub gibberish: Option<&'static [u8]>,
    /// Before each answer.
    pub delay: Option<Duration>,
    pub batch_len: i32,
    pub calls: Vec<Call>,
}

pub const APPLICATION: &str = "application";
pub const PASSWORD: &str = "sesame";

#[derive(Clone, Default)]
pub struct Group {
    pub coordinator: i32,
    /// Of KIP-848, rather than classic.
    pub modern: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub node: i32,
    pub api: ApiKey,
    pub user: Option<String>,
}

/// One connection, as its broker knows it.
pub struct Session {
    pub node: i32,
    pub user: Option<String>,
    /// The next frame is a SASL token with no header.
    pub bare_token: bool,
}

#[derive(Clone)]
pub struct Brokers(Arc<Mutex<Script>>);

impl Brokers {
    /// Nodes 1 to 3. They stop with the test's runtime.
    pub async fn start() -> Self {
        let brokers = Self(Arc::default());
        brokers.script().batch_len = 20_000;
        for node in 1..=3 {
            brokers.listen(node).await;
        }
        brokers
    }

    /// Gives `node` a new address.
    pub async fn listen(&self, node: i32) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        self.script().addresses.insert(node, listener.local_addr().unwrap());
        let brokers = self.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(brokers.clone().serve(node, stream));
            }
        });
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    async fn serve(self, node: i32, mut stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let mut session = Session { node, user: None, bare_token: false };
        loop {
            let request = read_frame(&mut stream).await?;
            let Script { gibberish, delay, .. } = *self.script();
            if let Some(delay) = delay {
                tokio::time::sleep(delay).await;
            }
            let answer = match gibberish {
                Some(bytes) => bytes.to_vec(),
                None => with_length(&self.script().reply(&mut session, &request)?),
            };
            stream.write_all(&answer).await.ok()?;
        }
    }
}

pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let mut frame = vec![0; stream.read_u32().await.ok()? as usize];
    stream.read_exact(&mut frame).await.ok()?;
    Some(frame)
}

pub fn with_length(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}
