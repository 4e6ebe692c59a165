//! The sidecar by one label.

use std::process::Command;
use std::{env, thread};

use lagtap_e2e::{Cluster, Listener, eventually_some, unique};
use serde_json::{Value, json};

use crate::charts::{await_lag, fall_behind};
use crate::kubelet::{Container, list};
use crate::kubernetes::Namespace;
use crate::tools::run;

/// Carries the admitted containers into the pod's network namespace.
const CONTAINERS: &str = "INJECTED_CONTAINERS";

fn legacy_pod(label: &str) -> Value {
    json!({
        "metadata": {"labels": {"lagtap/inject": label}},
        "spec": {"containers": [{"name": "app", "image": "billing"}]},
    })
}

/// Installs the policy for these namespaces alone, and gives the first pod that it has changed.
fn inject_into(namespaces: &[&Namespace]) -> Value {
    let names: Vec<_> = namespaces.iter().map(|namespace| &namespace.name).collect();
    let only = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
    let values = json!({
        "lagtap": {"image": {"repository": "lagtap"}, "sasl": {"secret": "only-in-the-release"}},
        "injection": {
            "enabled": true,
            "namespaceSelector": {"matchExpressions": [only]},
            "options": {"ignore": [r#"commit_gap:^"quoted"\.<é>$"#]},
        },
    });
    namespaces[0].install("lagtap", "helm/lagtap", &values);
    eventually_some("the policy to take effect", || {
        let pod = namespaces[0].create_pod(&unique("pod"), &legacy_pod("true"));
        pod["spec"].get("initContainers").is_some().then_some(pod)
    })
}

#[test]
fn only_a_labelled_pod_that_can_take_the_sidecar_gets_it() {
    let [open, guarded, other] = ["privileged", "baseline", "privileged"].map(Namespace::new);
    inject_into(&[&open, &guarded]);
    let admitted = |namespace: &Namespace, label, spec: Value| {
        let mut pod = legacy_pod(label);
        pod["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let pod = namespace.create_pod(&unique("pod"), &pod);
        let entries = ["initContainers", "volumes"].iter().flat_map(|at| list(&pod["spec"][at]));
        entries.map(|entry| entry["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let own = |name| json!({"initContainers": [{"name": name, "image": "x"}], "volumes": [{"name": "data"}]});

    assert_eq!(admitted(&open, "true", json!({})), "lagtap lagtap-intercept lagtap-state");
    assert_eq!(
        admitted(&open, "true", own("migrate")),
        "lagtap lagtap-intercept migrate lagtap-state data"
    );
    assert_eq!(admitted(&open, "true", own("lagtap")), "lagtap data");
    assert_eq!(admitted(&open, "false", json!({})), "");
    assert_eq!(admitted(&open, "true", json!({"hostNetwork": true})), "");
    assert_eq!(admitted(&guarded, "true", json!({})), "");
    assert_eq!(admitted(&other, "true", json!({})), "");
}

/// The test runs itself again in a network namespace, which stands for the pod's.
#[test]
fn an_injected_pod_reports_a_consumer_whose_settings_are_unchanged() {
    if let Ok(containers) = env::var(CONTAINERS) {
        return run_pod(serde_json::from_str(&containers).unwrap());
    }
    let namespace = Namespace::new("privileged");
    namespace.store("ConfigMap", "lagtap", json!({"LAGTAP_CLUSTER_NAME": "from-the-namespace"}));
    let pod = inject_into(&[&namespace]);
    let containers =
        ["lagtap", "lagtap-intercept"].map(|name| Container::of(&namespace, &pod, name));
    assert_eq!(containers[0].args[1], r#"--ignore=commit_gap:^"quoted"\.<é>$"#);
    assert_eq!(containers[1].spec["image"], "lagtap:0.1.0-intercept");

    // Maven can't fetch Kafka from in there.
    lagtap_e2e::java::Jvm::shared();
    let mut again = Command::new("unshare");
    again.args(["--net", "--"]).arg(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap()]);
    let said = run(again.env(CONTAINERS, json!(containers).to_string()));
    assert!(said.contains("1 passed"), "{said}");
}

fn run_pod([sidecar, mut intercept]: [Container; 2]) {
    run(Command::new("ip").args(["link", "set", "lo", "up"]));
    let kafka = Cluster::builder().start();
    let topic = kafka.topic("orders", 1);
    let broker = kafka.address(1, Listener::Plaintext);
    let ports = intercept.args.iter_mut().find(|arg| *arg == "--ports=9092").unwrap();
    *ports = broker.replace("127.0.0.1:", "--ports=");

    let lagtap = sidecar.start();
    run(&mut intercept.command());
    let (group, _consumer) = fall_behind(&topic, &broker, &[]);
    await_lag(&lagtap, &group, 60.0);
    let labels = [("kafka_cluster", "from-the-namespace")];
    assert_eq!(lagtap.metrics().value("lagtap_uncommitted_offsets", &labels), Some(60.0));
}
