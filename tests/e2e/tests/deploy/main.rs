//! What is shipped beside the binary, against real Helm, Kubernetes, Prometheus and Chromium.

mod browser;
mod charts;
mod fleet;
mod http;
mod injection;
mod kubelet;
mod kubernetes;
#[path = "../faults/namespace.rs"]
mod namespace;
mod page;
mod prometheus;
mod rules;
mod tools;
