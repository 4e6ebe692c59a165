//! What is shipped beside the binary, against real Helm, Kubernetes, Prometheus and Chromium.

mod charts;
mod fleet;
mod http;
mod injection;
mod kubelet;
mod kubernetes;
mod prometheus;
mod rules;
mod tools;
