//! Which hosts a certificate is for, by Java's rules. OpenSSL's own are narrower about wildcards.

use std::net::IpAddr;

use openssl::{
    nid::Nid,
    x509::{X509NameRef, X509Ref},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wildcards {
    /// For the public authorities.
    FirstLabel,
    AnyLabel,
}

pub struct Names {
    /// The common name stands in if there is no DNS name, but never for an IP address.
    pub dns: Vec<String>,
    addresses: Vec<IpAddr>,
}

impl Names {
    pub fn of(certificate: &X509Ref) -> Self {
        let (mut dns, mut addresses) = (Vec::new(), Vec::new());
        for name in certificate.subject_alt_names().into_iter().flatten() {
            dns.extend(name.dnsname().map(str::to_ascii_lowercase));
            let bytes = name.ipaddress().unwrap_or_default();
            addresses.extend(<[u8; 4]>::try_from(bytes).map(IpAddr::from));
            addresses.extend(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
        }
        if dns.is_empty() {
            dns.extend(
                common_name(certificate.subject_name()).map(|name| name.to_ascii_lowercase()),
            );
        }
        Self { dns, addresses }
    }

    pub fn cover(&self, host: &str, wildcards: Wildcards) -> bool {
        if let Ok(address) = host.parse::<IpAddr>() {
            return self.addresses.contains(&address);
        }
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        self.dns.iter().any(|pattern| matches(pattern, &host, wildcards))
    }

    /// The first few, for a message.
    pub fn list(&self) -> String {
        let as_name = |name: &String| match name.parse::<IpAddr>() {
            Ok(_) => format!("{name} as a host name rather than an IP address"),
            Err(_) => name.clone(),
        };
        let all = self.dns.iter().map(as_name).chain(self.addresses.iter().map(IpAddr::to_string));
        let shown: Vec<_> =
            all.take(5).map(|name| format!("{:.100}", name.escape_debug().to_string())).collect();
        if shown.is_empty() { "no name".into() } else { shown.join(", ") }
    }
}

pub(super) fn matches(pattern: &str, host: &str, wildcards: Wildcards) -> bool {
    let (patterns, labels): (Vec<_>, Vec<_>) =
        (pattern.split('.').collect(), host.split('.').collect());
    let last = patterns.len() - 1;
    let allows_wildcard = |index: usize| match wildcards {
        Wildcards::FirstLabel => index == 0 && last > 1,
        Wildcards::AnyLabel => index < last,
    };
    patterns.len() == labels.len()
        && patterns.iter().zip(labels).enumerate().all(|(index, (pattern, label))| {
            *pattern == label || (allows_wildcard(index) && matches_label(pattern, label))
        })
}

fn matches_label(pattern: &str, label: &str) -> bool {
    let Some((prefix, pattern)) = pattern.split_once('*') else { return false };
    let (middle, suffix) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let inner = label.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    let skip_past = |rest: &'_ str, piece| rest.find(piece).map(|at| at + str::len(piece));
    inner.is_some_and(|inner| {
        middle
            .split('*')
            .try_fold(inner, |rest, piece| rest.get(skip_past(rest, piece)?..))
            .is_some()
    })
}

/// The most specific one.
fn common_name(name: &X509NameRef) -> Option<String> {
    let entry = name.entries_by_nid(Nid::COMMONNAME).last()?;
    String::from_utf8(entry.data().as_slice().into()).ok()
}

/// For a message. The peer chose it, so it is escaped and cut short.
pub fn describe(name: &X509NameRef) -> String {
    let name = common_name(name).map(|name| name.escape_debug().to_string());
    name.map_or("a subject with no CN".into(), |name| format!("CN={name:.100}"))
}

pub fn subject(certificate: &X509Ref) -> String {
    describe(certificate.subject_name())
}
