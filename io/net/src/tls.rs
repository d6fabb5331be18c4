//! Whom a TLS client trusts, and the ciphers that it uses.

use dsm_model::{Error, Result};
use rustls::CertificateError;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::io;
use std::sync::Arc;

use ureq::tls::{Certificate, TlsConfig};

pub use rustls::pki_types::ServerName;
pub use tokio_rustls::TlsConnector;

/// The settings of an HTTP client. Unless it is `secure`, it trusts no one.
pub(crate) fn for_https(secure: bool, ca: Option<&str>) -> Result<TlsConfig> {
    let roots = if secure { authorities(ca)? } else { Vec::new() };
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    Ok(TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(roots.into()).build())
}

/// What secures a connection to this host.
pub fn for_host(host: &str, ca: Option<&str>) -> Result<(TlsConnector, ServerName<'static>)> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(authorities(ca)?);
    let name = ServerName::try_from(host.to_owned()).map_err(|error| Error::new(format!("{host}: {error}")))?;
    let config = rustls::ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(error.to_string()))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok((Arc::new(config).into(), name))
}

/// Turns the refusal of a server's certificate into an error that says how to mend it. Any other error stays as it is.
pub fn explain(error: io::Error) -> io::Error {
    let refusal = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>());
    let Some(rustls::Error::InvalidCertificate(fault)) = refusal else { return error };
    let sign_again = "sign it again with `openssl x509 -req … -extfile FILE`, where FILE holds \
                      `subjectAltName=DNS:NAME` or `subjectAltName=IP:ADDRESS` for the host that dsm connects to";
    let advice = match fault {
        // rustls passes these two on as errors of another crate, which it does not export.
        CertificateError::Other(other) => match format!("{:?}", other.0).as_str() {
            "UnsupportedCertVersion" => {
                format!("its certificate is of X.509 version 1, which has no subjectAltName; {sign_again}")
            }
            "CaUsedAsEndEntity" => "its certificate is marked as an authority; make a self-signed one with `openssl req -x509 … \
                                    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:NAME`, and give that in `ca:`"
                .into(),
            _ => return error,
        },
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!("{fault}; the common name (CN) does not count, so use one of its names, or {sign_again}")
        }
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "its certificate is not signed by a trusted authority; give `ca:` the PEM file of the one that signed it".into()
        }
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            format!("{fault}; renew it, or set this machine's clock")
        }
        _ => return error,
    };
    io::Error::new(error.kind(), advice)
}

/// The certificates in the PEM file that `ca:` names, or else the system's.
fn authorities(ca: Option<&str>) -> Result<Vec<CertificateDer<'static>>> {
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
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
