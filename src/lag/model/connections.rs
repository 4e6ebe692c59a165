//! Client connections: what software is behind each, and how the closed ones ended.

use std::time::Duration;

use foldhash::HashMap;

use crate::observation::{Client, ConnectionId, Moment, Name};

/// Longer than any wait that depends on how a connection ended.
const REMEMBER_CLOSED: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Default)]
pub struct Closure {
    pub at: Moment,
    pub by_client: bool,
}

#[derive(Debug, Default)]
struct Connection {
    software: Option<(Name, Name)>,
    /// Set once it has fetched, committed or spoken for a group.
    consumer: Option<Client>,
    /// Since when a Fetch response has been passing that isn't whole yet.
    underway: Option<Moment>,
    closure: Option<Closure>,
}

#[derive(Debug, Default)]
pub struct Connections(HashMap<ConnectionId, Connection>);

impl Connections {
    pub fn runs(&mut self, id: ConnectionId, software: Name, version: Name) {
        self.0.entry(id).or_default().software = Some((software, version));
    }

    pub fn consumes(&mut self, id: ConnectionId, client: &Client) {
        self.0.entry(id).or_default().consumer.get_or_insert_with(|| client.clone());
    }

    /// Returns the value that it replaces.
    pub fn set_underway(&mut self, id: ConnectionId, since: Option<Moment>) -> Option<Moment> {
        std::mem::replace(&mut self.0.get_mut(&id)?.underway, since)
    }

    pub fn is_underway(&self, id: ConnectionId) -> bool {
        self.0.get(&id).is_some_and(|connection| connection.underway.is_some())
    }

    pub fn any_underway_to(&self, client: &Client) -> bool {
        self.0.values().any(|one| one.underway.is_some() && one.consumer.as_ref() == Some(client))
    }

    pub fn close(&mut self, id: ConnectionId, closure: Closure) {
        match self.0.get_mut(&id) {
            Some(connection) if connection.consumer.is_some() => connection.closure = Some(closure),
            _ => drop(self.0.remove(&id)),
        }
    }

    /// `None` while it is open.
    pub fn closure(&self, id: ConnectionId) -> Option<Closure> {
        self.0.get(&id).map_or(Some(Closure::default()), |connection| connection.closure)
    }

    pub fn is_open(&self, id: ConnectionId) -> bool {
        self.closure(id).is_none()
    }

    pub fn software(&self, id: ConnectionId) -> Option<&(Name, Name)> {
        self.0.get(&id)?.software.as_ref()
    }

    pub fn expire(&mut self, now: Moment) {
        self.0.retain(|_, known| known.closure.is_none_or(|c| now.since(c.at) < REMEMBER_CLOSED));
    }
}
