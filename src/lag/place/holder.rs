//! Who holds a partition for a group, and on what evidence.

use std::sync::Arc;

use crate::observation::{Client, ConnectionId, Moment, Name, Timestamp};

#[derive(Clone, Debug)]
pub struct Owner {
    pub client: Client,
    pub role: Role,
    /// Its connection to the group's coordinator, or for a consumer without a group, a broker.
    pub connection: ConnectionId,
    pub since: Moment,
    /// `since` by the wall clock, taken once so that its series doesn't jitter.
    pub assigned: Timestamp,
    /// Observations were lost, and nothing since has shown that it still holds the partition.
    pub doubted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Member(Name),
    /// It assigns itself partitions, and uses the group only for offsets.
    Manual,
    /// No group is known for it.
    Alone,
}

impl Owner {
    pub fn new(client: &Client, role: Role, connection: ConnectionId, since: Moment) -> Self {
        Self {
            client: client.clone(),
            role,
            connection,
            since,
            assigned: Timestamp(0),
            doubted: false,
        }
    }

    pub fn member(&self) -> Option<&Name> {
        match &self.role {
            Role::Member(member) => Some(member),
            Role::Manual | Role::Alone => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    /// The consumer left or died then, or none was ever seen. Probes keep the series up to date.
    Absent(Moment),
    /// No series. The state stays for a while, for a last commit or a quick return.
    Released(Moment),
}

/// Who the broker says holds a partition whose consumer isn't seen here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RemoteOwnership {
    #[default]
    Unasked,
    Nobody,
    /// The group has members, but their assignments aren't known.
    Perhaps,
    Member(Arc<RemoteMember>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct RemoteMember {
    pub id: Name,
    pub client_id: Name,
    pub host: Name,
}

/// A client that read the group's offset for the partition. If it goes on to fetch, it is a consumer
/// with manual assignment; otherwise it was a monitoring tool.
#[derive(Clone, Debug)]
pub struct OffsetFetcher {
    pub client: Client,
    pub connection: ConnectionId,
    pub at: Moment,
}
