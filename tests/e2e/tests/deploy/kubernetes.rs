//! kube-apiserver and etcd on loopback. They validate and admit, but no pod runs.

use std::process::Command;
use std::sync::LazyLock;

use lagtap_e2e::tools::{attempt, file, input, run};
use lagtap_e2e::{Ports, Process, checkout, eventually, scratch_dir, unique};
use serde_json::{Value, json};

/// One of the programs that `make deploy-tools` installs, kept away from the user's own clusters.
fn program(name: &str, kubeconfig: &str) -> Command {
    let mut command = Command::new(checkout().join("target/deploy/kubernetes/bin").join(name));
    command.env_clear().env("HOME", scratch_dir()).env("KUBECONFIG", kubeconfig);
    command
}

struct Server {
    kubeconfig: String,
    _running: (Process, Process, Ports),
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let (ports, dir, token) = (Ports::reserve(3), scratch_dir(), unique("token"));
    let [client, peer] = [0, 1].map(|index| format!("http://{}", ports.address(index)));
    let mut etcd = program("etcd", "");
    etcd.current_dir(&dir).args([
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ]);
    let etcd = Process::spawn("etcd", &mut etcd);

    let key = file(run(Command::new("openssl").args(["genrsa", "2048"])));
    let mut api = program("kube-apiserver", "");
    api.current_dir(&dir).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--service-account-issuer=lagtap-test",
        "--service-cluster-ip-range=10.0.0.0/24",
        // It wants a controller to make each namespace's account.
        "--disable-admission-plugins=ServiceAccount",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    api.args([
        format!("--secure-port={}", ports.port(2)),
        format!("--etcd-servers={client}"),
        format!("--token-auth-file={}", file(format!("{token},test,1,system:masters"))),
        format!("--service-account-key-file={key}"),
        format!("--service-account-signing-key-file={key}"),
    ]);
    let api = Process::spawn("kube-apiserver", &mut api);

    let kubeconfig = file(json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "clusters": [{"name": "test", "cluster": {
            "server": format!("https://{}", ports.address(2)),
            "certificate-authority": dir.join("apiserver.crt"),
        }}],
    }));
    let kubectl = || program("kubectl", &kubeconfig);
    eventually("kube-apiserver to be ready", || {
        assert_eq!((etcd.status(), api.status()), (None, None), "a server has exited");
        let listens = std::net::TcpStream::connect(ports.address(2)).is_ok();
        listens && attempt(kubectl().args(["get", "--raw=/readyz"])).is_ok()
    });
    run(kubectl().args(["create", "--filename=tests/deploy/crds.yaml"]));
    eventually("the Prometheus Operator's kinds", || {
        attempt(kubectl().args(["get", "podmonitors,prometheusrules"])).is_ok()
    });
    Server { kubeconfig, _running: (etcd, api, ports) }
});

/// A test's own namespace.
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    /// One that enforces this level of the Pod Security Standards.
    pub fn new(level: &str) -> Self {
        let namespace = Self { name: unique("test") };
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        let metadata = json!({"name": namespace.name, "labels": labels});
        namespace.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        namespace
    }

    /// `helm` or `kubectl`.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = program(name, &SERVER.kubeconfig);
        command.args(["--namespace", &self.name]);
        command
    }

    /// Installs a release, and gives Helm's notes or its complaint.
    pub fn try_install(
        &self,
        release: &str,
        chart: &str,
        values: &Value,
    ) -> Result<String, String> {
        attempt(self.tool("helm").args(["install", release, chart, "--values", &file(values)]))
    }

    #[track_caller]
    pub fn install(&self, release: &str, chart: &str, values: &Value) -> String {
        self.try_install(release, chart, values).unwrap_or_else(|said| panic!("{said}"))
    }

    /// Gives the object as it was admitted.
    #[track_caller]
    pub fn create(&self, object: impl ToString) -> Value {
        let create = ["create", "--filename=-", "--output=json"];
        serde_json::from_str(&run(self.tool("kubectl").args(create).stdin(input(object)))).unwrap()
    }

    /// Does a workload's controller's part.
    #[track_caller]
    pub fn create_pod(&self, name: &str, template: &Value) -> Value {
        let mut pod = template.clone();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"]["name"] = name.into();
        self.create(pod)
    }

    /// The first pod of a workload such as `deployment/billing`.
    #[track_caller]
    pub fn pod_of(&self, workload: &str) -> Value {
        let workload = self.get(workload);
        let name = format!("{}-0", workload["metadata"]["name"].as_str().unwrap());
        self.create_pod(&name, &workload["spec"]["template"])
    }

    /// `kind` is `Secret` or `ConfigMap`.
    pub fn store(&self, kind: &str, name: &str, data: Value) {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        self.create(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: data}),
        );
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        let found = run(self.tool("kubectl").args(["get", object, "--output=json"]));
        serde_json::from_str(&found).unwrap()
    }

    /// The keys and values of a Secret or ConfigMap, if it exists.
    pub fn data(&self, kind: &str, name: &Value) -> Option<Vec<(String, String)>> {
        let value = if kind == "secret" { "base64decode $value" } else { "$value" };
        let template =
            ["{{range $key, $value := .data}}{{$key}}={{", value, "}}\u{1}{{end}}"].concat();
        let mut kubectl = self.tool("kubectl");
        kubectl.args(["get", kind, name.as_str().unwrap(), "--template", &template]);
        let pair =
            |entry: &str| entry.split_once('=').map(|(key, value)| (key.into(), value.into()));
        Some(attempt(&mut kubectl).ok()?.split('\u{1}').filter_map(pair).collect())
    }
}
