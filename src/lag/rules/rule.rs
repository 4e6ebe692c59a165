//! What a rule is.

use std::fmt::Debug;

use crate::lag::{
    events::{GroupChange, GroupView, PartitionEvent},
    model::view::PartitionView,
    outbox::{Outbox, PartitionOutbox},
};

/// The type is what the rule remembers about one group in one partition. Every tracked partition
/// pays for its size, so a rule boxes what it rarely needs.
pub trait Rule: Debug + Default {
    /// What it remembers about a group as a whole.
    type Group: Debug + Default;

    fn on_partition(
        &mut self,
        _group: &mut Self::Group,
        _event: &PartitionEvent<'_>,
        _view: PartitionView<'_>,
        _outbox: &mut PartitionOutbox<'_>,
    ) {
    }

    fn on_group(
        _group: &mut Self::Group,
        _change: &GroupChange<'_>,
        _view: GroupView<'_>,
        _outbox: &mut Outbox,
    ) {
    }
}
