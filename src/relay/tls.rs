//! TLS towards clients.

use rustls::{ServerConfig, server::WebPkiClientVerifier};

use super::ListenTls;
use crate::brokers::tls::{Reloading, provider, roots, with_identity};

pub fn listener(tls: ListenTls) -> Result<Reloading<ServerConfig>, String> {
    let files = tls.client_ca.iter().chain([&tls.identity.cert, &tls.identity.key]);
    let files = files.cloned().collect();
    let load = move || {
        let clients = match &tls.client_ca {
            Some(file) => WebPkiClientVerifier::builder_with_provider(
                roots("--listen-client-ca", file)?.into(),
                provider(),
            )
            .build()
            .map_err(|error| format!("--listen-client-ca {}: {error}", file.display()))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let config = ServerConfig::builder_with_provider(provider());
        let config = config.with_safe_default_protocol_versions().map_err(|e| e.to_string())?;
        let config = config.with_client_cert_verifier(clients);
        with_identity("--listen", &tls.identity, |chain, key| config.with_single_cert(chain, key))
    };
    Reloading::new(files, Box::new(load))
}
