//! The scripted broker: listeners on loopback that do as a [`Script`] says.

use std::{
    io::Write,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, mpsc},
    thread,
};

use super::{
    Peer, Script,
    frames::{self, Node},
    script::Session,
};
use crate::PATIENCE;

/// One node, or several that share a script.
pub struct Broker {
    /// Of the first node.
    pub address: SocketAddr,
    id: i32,
    script: Arc<Mutex<Script>>,
    clients: Mutex<mpsc::Receiver<Peer>>,
}

impl Broker {
    /// Fetch, ListOffsets, Metadata, OffsetCommit, OffsetFetch and the two of SASL.
    pub const OFFERED: &[(i16, i16)] = &[(1, 11), (2, 3), (3, 9), (8, 7), (9, 5), (17, 1), (36, 1)];

    /// A node that tells lagtap of itself, and hands each client's connection to the test.
    pub fn start(id: i32) -> Self {
        Self::start_at("127.0.0.1:0", id)
    }

    pub fn start_at(address: &str, id: i32) -> Self {
        let (hand_over, clients) = mpsc::channel();
        let script = Script { hand_over: Some(hand_over), ..Script::default() };
        let broker = Self { clients: clients.into(), ..Self::new(address, id, script) };
        broker.list(&[broker.node()]);
        broker
    }

    /// A node that tells everyone of itself, and gives a [`super::Consumer`] the answers it expects.
    pub fn answering() -> Self {
        let broker = Self::new("127.0.0.1:0", 1, Script::default());
        broker.list(&[broker.node()]);
        broker
    }

    /// Nodes 1 to 3, which answer every request that a probe can send.
    pub fn cluster() -> Self {
        let broker = Self::new("127.0.0.1:0", 1, Script { batch_len: 20_000, ..Script::default() });
        (2..=3).for_each(|node| broker.listen(node));
        broker
    }

    fn new(address: &str, id: i32, script: Script) -> Self {
        let script = Arc::new(Mutex::new(script));
        let address = listen(&script, id, address);
        Self { address, id, script, clients: mpsc::channel().1.into() }
    }

    /// Gives `node` a new address.
    pub fn listen(&self, node: i32) {
        listen(&self.script, node, "127.0.0.1:0");
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn node(&self) -> Node {
        (self.id, self.address.ip().to_string(), self.address.port())
    }

    /// The brokers that lagtap is told of when it asks on a connection of its own.
    pub fn list(&self, nodes: &[Node]) {
        self.script().listed = Some(nodes.into());
    }

    /// As a SASL listener does, it will hang up on lagtap's own requests for metadata.
    pub fn demanding_sasl(self) -> Self {
        self.list(&[]);
        self
    }

    /// The next connection on which a client has sent something.
    #[track_caller]
    pub fn accept(&self) -> Peer {
        self.clients.lock().unwrap().recv_timeout(PATIENCE).expect("a connection to this broker")
    }

    /// Options for a lagtap in front of it, on ports that the kernel picks.
    pub fn options(&self) -> String {
        format!("--upstream {} --probe off --admin 0 --listen 0", self.address)
    }
}

fn listen(script: &Arc<Mutex<Script>>, node: i32, address: &str) -> SocketAddr {
    let listener = TcpListener::bind(address).unwrap();
    let (address, script) = (listener.local_addr().unwrap(), script.clone());
    script.lock().unwrap().addresses.insert(node, address);
    thread::spawn(move || {
        for peer in listener.incoming().flatten().map(Peer::new) {
            let script = script.clone();
            thread::spawn(move || serve(&script, node, peer));
        }
    });
    address
}

/// Returns, and so closes the connection, at the first request that the script doesn't answer.
fn serve(script: &Mutex<Script>, node: i32, peer: Peer) -> Option<()> {
    // Enough of the first request to show its client id.
    let mut first = [0; 20];
    if peer.0.peek(&mut first).ok()? == 0 || first[0] == frames::TLS_HELLO[0] {
        return None;
    }
    let hand_over = script.lock().unwrap().hand_over.clone();
    if let Some(test) = hand_over.filter(|_| !first[14..].starts_with(b"lagtap")) {
        return test.send(peer).ok();
    }
    peer.0.set_read_timeout(None).ok()?;
    let mut session = Session { node, user: None, bare_token: false };
    loop {
        let request = peer.try_frame()?;
        let delay = script.lock().unwrap().delay;
        thread::sleep(delay.unwrap_or_default());
        let answer = script.lock().unwrap().answer(&mut session, &request)?;
        (&peer.0).write_all(&answer).ok()?;
    }
}
