//! A throwaway certificate authority.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde::{Deserialize, Serialize};

use crate::scratch_dir;

/// Paths of PEM files. The server's certificate is for `localhost`, `127.0.0.1` and `::1`.
#[derive(Serialize, Deserialize)]
pub struct Certs {
    pub ca: String,
    pub server_cert: String,
    pub server_key: String,
    /// Key and certificate in one file, as Java wants them.
    pub server_keystore: String,
    pub client_cert: String,
    pub client_key: String,
    pub client_keystore: String,
}

impl Certs {
    /// A new authority, which trusts no other.
    pub fn generate() -> Self {
        let dir = scratch_dir();
        let write = |name: String, pem: String| {
            fs::write(dir.join(&name), pem).unwrap();
            dir.join(name).display().to_string()
        };
        let params = |name: &str, hosts: &[&str]| {
            let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
            let mut params = CertificateParams::new(hosts).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut authority = params("test-ca", &[]);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let issue = |name, hosts| {
            let key = KeyPair::generate().unwrap();
            let cert = params(name, hosts).signed_by(&key, &authority).unwrap().pem();
            let key = key.serialize_pem();
            let keystore = write(format!("{name}-keystore.pem"), format!("{key}{cert}"));
            (write(format!("{name}.pem"), cert), write(format!("{name}.key"), key), keystore)
        };
        let (server_cert, server_key, server_keystore) =
            issue("server", &["localhost", "127.0.0.1", "::1"]);
        let (client_cert, client_key, client_keystore) = issue("client", &[]);
        let ca = write("ca.pem".into(), authority.pem());
        Self {
            ca,
            server_cert,
            server_key,
            server_keystore,
            client_cert,
            client_key,
            client_keystore,
        }
    }

    /// Properties for a Java client that trusts this authority.
    pub fn java_tls(&self) -> Vec<(&str, &str)> {
        vec![
            ("security.protocol", "SSL"),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.location", &self.ca),
        ]
    }

    /// The same, and it shows the client certificate.
    pub fn java_mutual_tls(&self) -> Vec<(&str, &str)> {
        let identity = vec![
            ("ssl.keystore.type", "PEM"),
            ("ssl.keystore.location", self.client_keystore.as_str()),
        ];
        [self.java_tls(), identity].concat()
    }
}

/// The path of a file in `tests/certificates`, which has those that rcgen can't make.
pub fn certificate(name: &str) -> String {
    crate::checkout().join("tests/certificates").join(name).display().to_string()
}
