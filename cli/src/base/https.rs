//! The client for the few web requests that Lonca makes itself.

use std::path::PathBuf;
use std::time::Duration;

use ureq::tls::{Certificate, PemItem, TlsConfig};

/// A client that follows no redirect. It trusts the public authorities, the system's, and those in
/// the PEM files `authorities`.
pub fn client(timeout: Duration, authorities: &[PathBuf]) -> ureq::Agent {
    // It fails only if one is installed already.
    #[expect(deprecated, reason = "its successor is a large C library to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let system = rustls_native_certs::load_native_certs().certs;
    let known = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().chain(&system);
    let mut roots: Vec<_> = known.map(|der| Certificate::from_der(der).to_owned()).collect();
    for pem in authorities.iter().flat_map(std::fs::read) {
        roots.extend(ureq::tls::parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        }));
    }
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(roots.into()).build())
        .user_agent(concat!("lonca/", env!("CARGO_PKG_VERSION")))
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .max_redirects(0)
        .build()
        .into()
}
