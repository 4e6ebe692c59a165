//! The prober between a scripted lag core and scripted brokers on loopback.

mod borrowing;
mod brokers;
mod connecting;
mod replies;
mod rounds;
mod samples;
mod stage;
mod watching;
