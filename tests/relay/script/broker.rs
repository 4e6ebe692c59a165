//! A listener that answers lagtap's own connections, and hands each client's to the test.

use std::{
    io::Write,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::Peer;
use crate::{
    frames::{self, Exchange, Node},
    kit::wait::PATIENCE,
};

pub struct Broker {
    pub address: SocketAddr,
    id: i32,
    listed: Arc<Mutex<Vec<Node>>>,
    clients: mpsc::Receiver<Peer>,
}

impl Broker {
    /// Fetch, ListOffsets, Metadata, OffsetCommit, OffsetFetch and the two of SASL.
    pub const OFFERED: &[(i16, i16)] = &[(1, 11), (2, 3), (3, 9), (8, 7), (9, 5), (17, 1), (36, 1)];

    pub fn start(id: i32) -> Self {
        Self::start_at("127.0.0.1:0", id)
    }

    pub fn start_at(address: &str, id: i32) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let (hand_over, clients) = mpsc::channel();
        let address = listener.local_addr().unwrap();
        let broker = Self { address, id, listed: Arc::default(), clients };
        broker.list(&[broker.node()]);
        let listed = broker.listed.clone();
        thread::spawn(move || {
            for peer in listener.incoming().flatten().map(Peer::new) {
                let (listed, hand_over) = (listed.clone(), hand_over.clone());
                thread::spawn(move || match opening(&peer) {
                    Some(first) if first[14..].starts_with(b"lagtap") => serve(&peer, &listed),
                    Some(first) if first[0] == frames::TLS_HELLO[0] => drop(peer),
                    Some(_) => drop(hand_over.send(peer)),
                    None => {}
                });
            }
        });
        broker
    }

    pub fn node(&self) -> Node {
        (self.id, self.address.ip().to_string(), self.address.port())
    }

    /// The brokers that lagtap is told of when it asks on a connection of its own.
    pub fn list(&self, nodes: &[Node]) {
        *self.listed.lock().unwrap() = nodes.into();
    }

    /// As a SASL listener does, it will hang up on lagtap's own requests for metadata.
    pub fn demanding_sasl(self) -> Self {
        self.list(&[]);
        self
    }

    /// The next connection on which a client has sent something.
    #[track_caller]
    pub fn accept(&self) -> Peer {
        self.clients.recv_timeout(PATIENCE).expect("a connection to this broker")
    }
}

/// Enough of the first request to show its client id.
fn opening(peer: &Peer) -> Option<[u8; 20]> {
    let mut first = [0; 20];
    (peer.0.peek(&mut first).ok()? > 0).then_some(first)
}

fn serve(peer: &Peer, listed: &Mutex<Vec<Node>>) {
    while let Some(request) = peer.try_frame() {
        let nodes = listed.lock().unwrap().clone();
        let (key, version, id) = frames::header(&request);
        let exchange = match key {
            18 => frames::api_versions(version, Broker::OFFERED),
            3 if !nodes.is_empty() => frames::metadata(version, &nodes),
            17 => {
                let refusal = SaslHandshakeResponse::default().with_error_code(33);
                let refusal = refusal.with_mechanisms(vec!["PLAIN".into()]);
                Exchange::new(version, SaslHandshakeRequest::default(), refusal)
            }
            _ => return,
        };
        // lagtap may have been killed meanwhile.
        let _ = (&peer.0).write_all(&exchange.numbered(id).response);
    }
}
