//! Finding the `--upstream` cluster's brokers when no client or round names them.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    Error, Sasl,
    cluster::{tell_network, wait_to_log_in},
    connection::Dialler,
    context::Stamp,
};
use crate::{
    engine::Engine,
    observation::{ClusterKey, Observation},
    relay::Network,
    wire::request::Topics,
};

/// Between attempts. Clients' own reconnects back off to about a second too.
const PAUSE: Duration = Duration::from_secs(1);

/// After a broker could not be reached, the cluster is asked about it no more often than this.
const DOUBT_PAUSE: Duration = Duration::from_secs(5);

/// After a restart, or when a broker gets a new address, old clients only retry the broker ports that
/// they know. Under SASL only lagtap's own credentials can tell where each port should lead.
pub(super) async fn keep_brokers_known(network: &Network, engine: &Engine, sasl: &Sasl) {
    if network.cluster(ClusterKey::UPSTREAM).is_none_or(|cluster| cluster.bootstrap.is_empty()) {
        return;
    }
    until_found(network, engine, sasl).await;
    loop {
        network.brokers_in_doubt().await;
        until_found(network, engine, sasl).await;
        sleep(DOUBT_PAUSE).await;
    }
}

async fn until_found(network: &Network, engine: &Engine, sasl: &Sasl) {
    let mut failed_logins = 0;
    while let Err(error) = discover(network, engine, Some(sasl)).await {
        if error.is_about_sasl() {
            tracing::warn!("{error}");
            sleep(wait_to_log_in(failed_logins)).await;
            failed_logins += 1;
        } else {
            // The relay logs each outage.
            tracing::debug!("the brokers aren't known yet: {error}");
            sleep(PAUSE).await;
        }
    }
}

/// Asks the `--upstream` cluster for its id and brokers, and tells the relay and the engine.
pub async fn discover(
    network: &Network,
    engine: &Engine,
    sasl: Option<&Sasl>,
) -> Result<(), Error> {
    let key = ClusterKey::UPSTREAM;
    let mut addresses = network.cluster(key).map(|cluster| cluster.bootstrap).unwrap_or_default();
    let dialler = Dialler { network: network.clone(), sasl: sasl.cloned() };
    let mut tries = addresses.len();
    let mut connection = loop {
        match dialler.open(&addresses).await {
            // One server may accept connections and answer nothing, while the others are well.
            Err(error) if tries > 1 && error.is_about_one_broker() => addresses.rotate_left(1),
            opened => break opened?,
        }
        tries -= 1;
    };
    let asked = engine.now();
    let (answer, _) = connection.request(&Topics::Named(&[])).await?;
    tell_network(network, key, &answer);
    let stamp = Stamp::new(engine, key, connection.peer, None, asked);
    stamp.tell(engine, Observation::Metadata(answer.metadata));
    Ok(())
}
