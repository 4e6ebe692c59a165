//! The places of the fields in the header of a record batch of magic 2.

/// The offset and the length, which every format begins with and which the length doesn't count.
pub const PREFIX_LEN: usize = 12;
pub const HEADER_LEN: usize = 61;

pub const OFFSET: usize = 0;
pub const LENGTH: usize = 8;
pub const LEADER_EPOCH: usize = 12;
/// Every format has it here.
pub const MAGIC: usize = 16;
pub const ATTRIBUTES: usize = 21;
pub const LAST_DELTA: usize = 23;
pub const FIRST_TIME: usize = 27;
pub const MAX_TIME: usize = 35;
pub const PRODUCER: usize = 43;
pub const RECORDS: usize = 57;
