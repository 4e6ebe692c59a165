//! Merges the audit logs of any number of lagtaps into one account of each group.
//!
//! Lines may come in any order and more than once. Each is folded into sums, sets of ranges and a
//! bounded sample as it is read, and all that depends on order is worked out at the end.

mod clients;
mod commits;
mod findings;
mod group;
pub mod input;
mod line;
mod merge;
mod offsets;
mod page;
mod partition;
mod rebalances;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod unwrap;
mod words;

pub use self::{
    merge::{Merge, Selection},
    page::{is_page, page},
    summary::{GroupReport, Report},
    words::{cautions, events, facts, notes},
};
