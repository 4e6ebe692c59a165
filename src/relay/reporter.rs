//! A tap's surroundings: takes what it sees to the engine, the counters and the prober.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use tokio::sync::oneshot;

use super::{Shared, accept::Route, borrow::Lender, clusters::BrokerRef, discover, lock};
use crate::{
    observation::{
        Client, ClusterKey, ConnectionId, Moment, Name, NodeId, Observation, Observed, Source,
    },
    tap::{Fault, Host, Miss, Observer},
    wire::{Addresses, Api, Versions},
};

/// Observations kept while an intercepted connection's cluster is unknown, which takes about a
/// second at most. Past it they are dropped, and a hole is told in their place.
const MAX_HELD: usize = 256;

pub struct Reporter {
    pub shared: Arc<Shared>,
    pub lender: Arc<Lender>,
    pub peer: SocketAddr,
    /// Where the answer to a lent request goes.
    pub borrower: Option<oneshot::Sender<Vec<u8>>>,
    id: ConnectionId,
    host: IpAddr,
    broker: SocketAddr,
    place: Option<BrokerRef>,
    /// In intercept mode, the count of places learnt when `place` was last looked up.
    looked_up: Option<u64>,
    source: Option<Arc<Source>>,
    held: Vec<(Name, Moment, Moment, Observation)>,
    uses_sasl: bool,
    is_blind: bool,
}

impl Reporter {
    pub fn new(shared: &Arc<Shared>, id: ConnectionId, peer: SocketAddr, route: &Route) -> Self {
        Self {
            shared: shared.clone(),
            lender: shared.lenders.add(id),
            peer,
            borrower: None,
            id,
            host: route.host,
            broker: route.broker.peer,
            place: route.place,
            looked_up: route.place.is_none().then_some(u64::MAX),
            source: None,
            held: Vec::new(),
            uses_sasl: false,
            is_blind: false,
        }
    }

    /// Takes up what has been learnt of where an intercepted connection leads.
    pub fn look_up_place(&mut self) {
        let Some(looked_up) = &mut self.looked_up else { return };
        let learnt = self.shared.places_learnt.load(Relaxed);
        if std::mem::replace(looked_up, learnt) != learnt {
            let found = lock(&self.shared.clusters).place(self.broker);
            // Once the address has passed to another cluster, it says nothing of this connection.
            self.settle(found.filter(|new| self.place.is_none_or(|p| p.cluster == new.cluster)));
        }
    }

    fn settle(&mut self, found: Option<BrokerRef>) {
        let Some(place) = found.filter(|_| found != self.place) else { return };
        self.place = found;
        if let Some((_, client)) = self.source.take().and_then(|source| source.client.clone()) {
            self.source(place, &client.id);
        }
        if self.uses_sasl {
            self.authenticating();
        }
        for (client_id, asked, answered, what) in std::mem::take(&mut self.held) {
            self.observe(&client_id, asked, answered, what);
        }
    }

    fn source(&mut self, place: BrokerRef, client_id: &Name) -> Arc<Source> {
        let is_current = |source: &&Arc<Source>| {
            source.client.as_ref().is_some_and(|(_, client)| Arc::ptr_eq(&client.id, client_id))
        };
        if let Some(source) = self.source.as_ref().filter(is_current) {
            return source.clone();
        }
        let source = self.new_source(place, client_id);
        self.lender.is_from(source.clone());
        self.source.insert(source).clone()
    }

    fn new_source(&self, BrokerRef { cluster, node }: BrokerRef, client_id: &Name) -> Arc<Source> {
        let client = Some((self.id, Client { peer: self.host, id: client_id.clone() }));
        Arc::new(Source { cluster, broker: self.broker, node, client })
    }

    fn hold(&mut self, client_id: &Name, asked: Moment, answered: Moment, what: Observation) {
        if self.held.is_empty() && !self.uses_sasl {
            tokio::spawn(discover::place(self.shared.clone(), self.broker));
        }
        use Observation::{Commit, Fetch, FetchUnderway, Hole};
        if matches!(what, Fetch(..) | FetchUnderway | Commit(_) | Hole) {
            // Whichever cluster this is, its other connections may overtake what is held here.
            let clusters = lock(&self.shared.clusters).all().len();
            for cluster in (0..clusters as u32).map(ClusterKey) {
                let source = self.new_source(BrokerRef { cluster, node: None }, client_id);
                self.shared.engine.observe(Observed { source, asked, answered, what: Hole });
            }
        }
        let mut what = what;
        if self.held.len() >= MAX_HELD {
            self.held.clear();
            what = Hole;
            if self.shared.counters.observation_errors.count(["cluster_unknown"]) {
                tracing::warn!(
                    "can't tell which cluster {} belongs to, so traffic to it is unobserved until \
                     a client asks it for metadata",
                    self.broker
                );
            }
        }
        self.held.push((client_id.clone(), asked, answered, what));
    }

    /// The connection's last word.
    pub fn close(&mut self, by_client: bool, now: Moment) {
        self.shared.lenders.remove(self.id);
        if self.is_blind {
            self.shared.counters.unobserved_connections.fetch_sub(1, Relaxed);
        }
        if let Some(source) = self.source.take() {
            let what = Observation::Closed { by_client };
            self.shared.engine.observe(Observed { source, asked: now, answered: now, what });
        }
    }
}

impl Observer for Reporter {
    fn requested(&mut self, api: Api) {
        self.shared.counters.requests.count(api.key, api.version);
    }

    fn observe(&mut self, client_id: &Name, asked: Moment, answered: Moment, what: Observation) {
        let Some(place) = self.place else { return self.hold(client_id, asked, answered, what) };
        match &what {
            Observation::Group { group, .. } => self.lender.spoke_of(group, answered),
            Observation::Commit(commit) => self.lender.spoke_of(&commit.group, answered),
            Observation::Stored(stored) => self.lender.spoke_of(&stored.group, answered),
            _ => {}
        }
        let source = self.source(place, client_id);
        self.shared.engine.observe(Observed { source, asked, answered, what });
    }

    fn missed(&mut self, api: Api, why: Miss) {
        self.shared.report_miss(self.peer, api, why);
    }

    fn authenticating(&mut self) {
        self.uses_sasl = true;
        if let Some(place) = self.place {
            lock(&self.shared.clusters).saw_sasl(place.cluster);
        }
    }

    fn named(&mut self, addresses: &Addresses) {
        let (id, brokers) = (addresses.cluster_id.as_deref(), discover::brokers(addresses));
        if self.looked_up.is_none() {
            return self.shared.learn(ClusterKey::UPSTREAM, id, &brokers);
        }
        let place = self.shared.meet(self.broker, id, &brokers);
        self.settle(place);
        self.look_up_place();
    }
}

impl Host for Reporter {
    fn blinded(&mut self, fault: Fault) {
        self.is_blind = true;
        self.shared.counters.unobserved_connections.fetch_add(1, Relaxed);
        self.shared.report_blindness(self.peer, self.broker, fault);
    }

    fn advertised(&mut self, versions: Versions) {
        self.lender.was_offered(versions);
    }

    fn local_address(&self, node: NodeId) -> Option<(&str, u16)> {
        let port = lock(self.shared.ports.as_ref()?).port_of(node)?;
        Some((&self.shared.advertise_host, port))
    }

    fn repaid(&mut self, answer: Option<Vec<u8>>) {
        if let Some((borrower, answer)) = self.borrower.take().zip(answer) {
            // The prober may have stopped waiting.
            let _ = borrower.send(answer);
        }
    }
}
