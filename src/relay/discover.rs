//! The relay's own Metadata request, for when no client's traffic tells where the brokers are.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::{
    Address, Dialled, Shared,
    dial::{SETUP_TIMEOUT, tls_error, tls_fix},
    errors::BROKER_SPEAKS_TLS,
    lock,
};
use crate::{
    observation::{ClusterKey, Metadata, NodeId, Observation, Observed, Source},
    wire::{Addresses, Api, cap_versions, key},
};

/// It needs no authentication.
const GREETING: Api = Api { key: key::API_VERSIONS, version: 0 };

/// The oldest version with the cluster id: every broker from 0.10.1 on serves it.
const METADATA: Api = Api { key: key::METADATA, version: 2 };

/// All that Kafka had before 0.10. To this one, an empty list of topics means every topic.
const FIRST_METADATA: Api = Api { version: 0, ..METADATA };

/// Room for thousands of brokers. They come before the topics, which are left unread past this.
const MAX_ANSWER_BYTES: u32 = 1 << 20;

/// Between attempts. Clients' own reconnects back off to about a second too.
const PAUSE: Duration = Duration::from_secs(1);

/// After a broker could not be reached, the cluster is asked about it no more often than this.
const DOUBT_PAUSE: Duration = Duration::from_secs(5);

/// A new connection nearly always asks for Metadata itself within this time.
const PLACE_PATIENCE: Duration = Duration::from_millis(500);

/// Old clients never bootstrap twice. After a restart they only retry the ports that they know.
pub async fn keep_ports_known(shared: Arc<Shared>) {
    let Some(ports) = &shared.ports else { return };
    loop {
        if !lock(ports).is_empty() {
            shared.brokers_in_doubt[0].notified().await;
            if !uses_sasl(&shared) && matches!(ask_upstream(&shared).await, Err(Failure::Refused)) {
                return;
            }
            sleep(DOUBT_PAUSE).await;
        } else if uses_sasl(&shared) || ask_upstream(&shared).await == Err(Failure::Refused) {
            // Each further try would be a failed authentication in the broker's log.
            tracing::debug!("the cluster names its brokers only to clients that authenticate");
            return;
        } else {
            sleep(PAUSE).await;
        }
    }
}

#[derive(PartialEq, Eq)]
enum Failure {
    Unreachable,
    /// The broker speaks Kafka, but hung up on the request.
    Refused,
}

fn uses_sasl(shared: &Shared) -> bool {
    lock(&shared.clusters).all().iter().any(|cluster| cluster.clients_use_sasl)
}

async fn ask_upstream(shared: &Arc<Shared>) -> Result<(), Failure> {
    let mut broker = shared.dial_upstream().await.map_err(|_| Failure::Unreachable)?;
    let found = ask(shared, &mut broker).await?;
    shared.learn(ClusterKey::UPSTREAM, found.cluster_id.as_deref(), &brokers(&found));
    tell_engine(shared, ClusterKey::UPSTREAM, broker.peer, found);
    Ok(())
}

/// Finds the cluster of a connection that was intercepted and carries no Metadata.
pub async fn place(shared: Arc<Shared>, socket: SocketAddr) -> Option<()> {
    let is_placed = || lock(&shared.clusters).place(socket).is_some();
    sleep(PLACE_PATIENCE).await;
    if !is_placed() {
        // A broker may have kept its name and changed its address.
        let names = lock(&shared.clusters).names();
        shared.resolve(names).await;
    }
    if is_placed() || uses_sasl(&shared) {
        return None;
    }
    let mut broker = shared.dialler.any([&socket.into()].into_iter()).await.ok()?;
    let found = ask(&shared, &mut broker).await.ok()?;
    let place = shared.meet(socket, found.cluster_id.as_deref(), &brokers(&found))?;
    tell_engine(&shared, place.cluster, socket, found);
    Some(())
}

async fn ask(shared: &Shared, broker: &mut Dialled) -> Result<Addresses, Failure> {
    use io::ErrorKind::{ConnectionReset, TimedOut, UnexpectedEof};

    let mut greeted = match exchange(shared, broker, GREETING).await {
        Ok(frame) => frame,
        // Kafka 0.8 hangs up, as does a load balancer with no broker behind it. 0.9 stays silent.
        Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset | TimedOut) => {
            return ask_ungreeted(shared, &broker.address).await.ok_or(Failure::Unreachable);
        }
        Err(_) => return Err(Failure::Unreachable),
    };
    let served = cap_versions(GREETING, &mut greeted, false).ok().flatten();
    let served = served.and_then(|versions| versions.range(key::METADATA));
    let version = served.map_or(METADATA.version, |range| METADATA.version.min(*range.end()));
    let api = Api { version, ..METADATA };
    match exchange(shared, broker, api).await {
        Ok(frame) => Addresses::find(api, &frame).map_err(|_| Failure::Refused),
        Err(error) if error.kind() == TimedOut => Err(Failure::Unreachable),
        Err(_) => Err(Failure::Refused),
    }
}

async fn ask_ungreeted(shared: &Shared, address: &Address) -> Option<Addresses> {
    let mut broker = shared.dialler.any([address].into_iter()).await.ok()?;
    let frame = exchange(shared, &mut broker, FIRST_METADATA).await.ok()?;
    Addresses::find(FIRST_METADATA, &frame).ok()
}

/// Metadata is asked with an empty list of topics, so that none can be created.
fn request(api: Api) -> Vec<u8> {
    const CORRELATION_AND_CLIENT_ID: &[u8] = b"\0\0\0\0\0\x06lagtap";
    let body: &[u8] = if api.key == key::METADATA { &[0; 4] } else { &[] };
    let (key, version) = (api.key.to_be_bytes(), api.version.to_be_bytes());
    let frame = [&key, &version, CORRELATION_AND_CLIENT_ID, body].concat();
    [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()
}

async fn exchange(shared: &Shared, broker: &mut Dialled, api: Api) -> io::Result<Vec<u8>> {
    let exchange = async {
        broker.stream.write_all(&request(api)).await?;
        broker.stream.flush().await?;
        let length = broker.stream.read_u32().await?;
        if length > MAX_ANSWER_BYTES && api != FIRST_METADATA {
            let (cause, fix) = match length.to_be_bytes() {
                [0x15 | 0x16, ..] => BROKER_SPEAKS_TLS,
                _ => ("it doesn't speak Kafka", "check the port"),
            };
            shared.dialler.unusable(&broker.address, cause, fix);
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut frame = Vec::new();
        let wanted = length.min(MAX_ANSWER_BYTES);
        (&mut broker.stream).take(wanted.into()).read_to_end(&mut frame).await?;
        Ok(frame)
    };
    timeout(SETUP_TIMEOUT, exchange).await?.inspect_err(|error| {
        if tls_error(error).is_some() {
            shared.dialler.unusable(&broker.address, error, tls_fix(error));
        }
    })
}

pub fn brokers(addresses: &Addresses) -> Vec<(NodeId, Address)> {
    let named = addresses.brokers();
    named.map(|b| (b.node, Address { host: b.host.to_string(), port: b.port })).collect()
}

fn tell_engine(shared: &Shared, cluster: ClusterKey, broker: SocketAddr, found: Addresses) {
    let now = shared.engine.now();
    let source = Arc::new(Source { cluster, broker, node: None, client: None });
    let what = Observation::Metadata(Metadata { cluster_id: found.cluster_id, topics: Vec::new() });
    shared.engine.observe(Observed { source, asked: now, answered: now, what });
}
