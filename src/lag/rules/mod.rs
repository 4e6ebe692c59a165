//! The findings. The table in `finding.rs` names the module that decides each, and this file makes
//! of it one type that passes every event to every rule, in the table's order.

mod rule;

use self::rule::Rule;
use super::{
    events::{GroupChange, GroupView, PartitionEvent},
    model::view::PartitionView,
    outbox::{Outbox, PartitionOutbox},
};
use crate::finding::with_kinds;

macro_rules! declare_rules {
    ($($kind:ident, $name:literal, $severity:ident $(=> $module:ident :: $rule:ident)?;)*) => {
        $($(mod $module;)?)*

        /// What every rule remembers about one group in one partition.
        #[derive(Debug, Default)]
        pub struct PartitionRules {
            $($($module: $module::$rule,)?)*
        }

        /// What every rule remembers about one group.
        #[derive(Debug, Default)]
        pub struct GroupRules {
            $($($module: <$module::$rule as Rule>::Group,)?)*
        }

        impl PartitionRules {
            pub fn on_partition(
                &mut self,
                group: &mut GroupRules,
                event: &PartitionEvent<'_>,
                view: PartitionView<'_>,
                outbox: &mut PartitionOutbox<'_>,
            ) {
                $($(self.$module.on_partition(&mut group.$module, event, view, outbox);)?)*
            }
        }

        impl GroupRules {
            pub fn on_group(
                &mut self,
                change: &GroupChange<'_>,
                view: GroupView<'_>,
                outbox: &mut Outbox,
            ) {
                $($($module::$rule::on_group(&mut self.$module, change, view, outbox);)?)*
            }
        }
    };
}
with_kinds!(declare_rules);
