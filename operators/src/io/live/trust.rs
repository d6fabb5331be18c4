//! Whom a TLS client trusts, and the ciphers that it uses.

use dsm_runtime::{Error, Result};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::sync::Arc;

/// The certificates in the PEM file that `ca:` names, or else the system's.
pub fn authorities(ca: Option<&str>) -> Result<Vec<CertificateDer<'static>>> {
    let mut found: Vec<_> = match ca {
        Some(path) => {
            let pem = std::fs::read(path).map_err(|error| Error::io(format_args!("cannot read {path}"), &error))?;
            CertificateDer::pem_slice_iter(&pem).flatten().collect()
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    found.retain(|certificate| rustls::RootCertStore::empty().add(certificate.clone()).is_ok());
    if found.is_empty() {
        let place = ca.unwrap_or("the system's store");
        return Err(Error::new(format!("{place} holds no certificate: give `ca:` a PEM file")));
    }
    Ok(found)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small and builds for any gateway")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
