//! Real stream frameworks through lagtap, with their default settings but for intervals. Each has a
//! healthy run with a restart, and then one real fault.

mod connect;
mod flink;
mod python;
mod stage;
