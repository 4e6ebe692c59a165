//! `make cluster`: keeps the tests' shared cluster running, so that they start in a moment.

use lagtap_e2e::{Cluster, checkout};

fn main() {
    let default = || checkout().join("target/cluster.json");
    let file = std::env::args_os().nth(1).map_or_else(default, Into::into);
    let cluster = Cluster::shared();
    cluster.describe_to(&file);
    println!("Kafka is at {} until Ctrl-C. For tests to use it:", cluster.bootstrap());
    println!("export LAGTAP_TEST_CLUSTER={}", file.display());
    loop {
        std::thread::park();
    }
}
