//! TLS configurations from PEM files, read again when the files change.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::sync::lock;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamTls {
    /// `None` stands for the system's roots.
    pub ca: Option<PathBuf>,
    pub identity: Option<Identity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

type Load<Config> = Box<dyn Fn() -> Result<Config, String> + Send + Sync>;

/// Kubernetes swaps a mounted secret by a symbolic link, which may keep the time and the length.
type Stamp = Option<(u64, u64, SystemTime)>;

pub struct Reloading<Config> {
    files: Vec<PathBuf>,
    load: Load<Config>,
    loaded: Mutex<(Vec<Stamp>, Arc<Config>)>,
}

impl<Config> Reloading<Config> {
    pub fn new(files: Vec<PathBuf>, load: Load<Config>) -> Result<Self, String> {
        let loaded = Mutex::new((stamps(&files), Arc::new(load()?)));
        Ok(Self { files, load, loaded })
    }

    /// Looks at the files for each handshake, which costs far more than the look.
    pub fn current(&self) -> Arc<Config> {
        let stamps = stamps(&self.files);
        let mut loaded = lock(&self.loaded);
        if loaded.0 != stamps {
            loaded.0 = stamps;
            match (self.load)() {
                Ok(config) => {
                    tracing::info!("TLS files changed: new connections use the new ones");
                    loaded.1 = Arc::new(config);
                }
                // A certificate and its key are seldom replaced in the same instant.
                Err(problem) => tracing::warn!("keeping the TLS files loaded before: {problem}"),
            }
        }
        loaded.1.clone()
    }
}

fn stamps(files: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |file| {
        let found = fs::metadata(file).ok()?;
        Some((found.ino(), found.len(), found.modified().ok()?))
    };
    files.iter().map(stamp).collect()
}

pub fn upstream(tls: UpstreamTls) -> Result<Reloading<ClientConfig>, String> {
    let identity = tls.identity.iter().flat_map(|identity| [&identity.cert, &identity.key]);
    let files = tls.ca.iter().chain(identity).cloned().collect();
    let load = move || {
        let roots = match &tls.ca {
            Some(file) => roots("--upstream-ca", file)?,
            None => system_roots()?,
        };
        let config = ClientConfig::builder_with_provider(provider());
        let config = config.with_safe_default_protocol_versions().map_err(|e| e.to_string())?;
        let config = config.with_root_certificates(roots);
        let Some(identity) = &tls.identity else { return Ok(config.with_no_client_auth()) };
        with_identity("--upstream", identity, |chain, key| config.with_client_auth_cert(chain, key))
    };
    Reloading::new(files, Box::new(load))
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs no CMake to build")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub fn with_identity<Config>(
    side: &str,
    Identity { cert, key }: &Identity,
    finish: impl FnOnce(
        Vec<CertificateDer<'static>>,
        PrivateKeyDer<'static>,
    ) -> Result<Config, rustls::Error>,
) -> Result<Config, String> {
    let chain = certificates(&format!("{side}-cert"), cert)?;
    // The parser's own message may quote a line of the file, so it is never shown.
    let private = PrivateKeyDer::from_pem_slice(&read(&format!("{side}-key"), key)?);
    let private = private.map_err(|_| {
        format!(
            "{side}-key {} holds no unencrypted PEM private key; `openssl pkey` removes a \
             passphrase, and `openssl pkcs12 -nodes` converts a keystore",
            key.display()
        )
    })?;
    finish(chain, private).map_err(|error| {
        format!(
            "{side}-key {} can't be used with {side}-cert {} ({error}); give an X.509 v3 \
             certificate, first in its file, and the key that belongs to it",
            key.display(),
            cert.display()
        )
    })
}

fn read(option: &str, file: &Path) -> Result<Vec<u8>, String> {
    fs::read(file).map_err(|error| format!("can't read {option} {}: {error}", file.display()))
}

fn certificates(option: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(option, file)?).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        format!(
            "{option} {} holds no PEM certificate; `keytool -list -rfc` converts a Java keystore",
            file.display()
        )
    })
}

pub fn roots(option: &str, file: &Path) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(option, file)?) {
        (0, _) => Err(format!("{option} {} holds no valid certificate", file.display())),
        _ => Ok(roots),
    }
}

fn system_roots() -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs) {
        (0, _) => Err("this system has no root certificates; give --upstream-ca".into()),
        _ => Ok(roots),
    }
}
