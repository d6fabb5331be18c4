//! Whom a TLS client trusts, who it says that it is, and the ciphers that it uses.

use dsm_model::{Error, Result};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{AlertDescription, CertificateError};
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
    for_host_as(host, ca, None)
}

/// The PEM files of a client's certificate and of its private key. They can be one file.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub certificate: &'a str,
    pub key: &'a str,
}

/// The same, for a client that may have a certificate to show.
pub fn for_host_as(
    host: &str,
    ca: Option<&str>,
    identity: Option<Identity<'_>>,
) -> Result<(TlsConnector, ServerName<'static>)> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(authorities(ca)?);
    let name = ServerName::try_from(host.to_owned()).map_err(|error| Error::new(format!("{host}: {error}")))?;
    let config = rustls::ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(error.to_string()))?
        .with_root_certificates(roots);
    let Some(Identity { certificate, key }) = identity else {
        return Ok((Arc::new(config.with_no_client_auth()).into(), name));
    };
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(certificate)?).flatten().collect();
    if chain.is_empty() {
        return Err(Error::new(format!("{certificate} holds no certificate: give `client_cert:` a PEM file")));
    }
    let private = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| {
        Error::new(format!("{key} holds no private key: give `client_key:` a PEM file without a passphrase"))
    })?;
    let config = config.with_client_auth_cert(chain, private).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => Error::new(format!("{key} does not hold the key of {certificate}")),
        rustls::Error::InvalidCertificate(_) => Error::new(format!(
            "{certificate} is not a certificate of X.509 version 3; sign it again with \
             `openssl x509 -req … -extfile FILE`, where FILE holds `extendedKeyUsage=clientAuth`"
        )),
        error => Error::new(format!("cannot use {key}: {error}")),
    })?;
    Ok((Arc::new(config).into(), name))
}

fn read(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::io(format_args!("cannot read {path}"), &error))
}

/// Turns the refusal of either side's certificate into an error that says how to mend it. Any other error stays as it is.
pub fn explain(error: io::Error) -> io::Error {
    let refusal = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>());
    let fault = match refusal {
        Some(rustls::Error::InvalidCertificate(fault)) => fault,
        Some(rustls::Error::AlertReceived(alert)) => {
            return client_advice(*alert).map_or(error, io::Error::other);
        }
        _ => return error,
    };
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

/// What a server's alert says about the client's certificate.
fn client_advice(alert: AlertDescription) -> Option<&'static str> {
    use AlertDescription::{BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked};
    use AlertDescription::{CertificateUnknown, DecryptError, UnknownCA, UnsupportedCertificate};
    Some(match alert {
        CertificateRequired => "it demands a client certificate",
        UnknownCA => "it does not trust the authority that signed the client certificate",
        CertificateExpired => "the client certificate has expired",
        BadCertificate | CertificateRevoked | CertificateUnknown | DecryptError | UnsupportedCertificate => {
            "it refused the client certificate"
        }
        _ => return None,
    })
}

/// The certificates in the PEM file that `ca:` names, or else the system's.
fn authorities(ca: Option<&str>) -> Result<Vec<CertificateDer<'static>>> {
    let mut found: Vec<_> = match ca {
        Some(path) => CertificateDer::pem_slice_iter(&read(path)?).flatten().collect(),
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
