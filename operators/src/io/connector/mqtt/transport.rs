//! Opens the byte stream to a broker, with or without TLS.

use super::broker::Broker;
use crate::io::live::trust;
use dsm_runtime::{Error, Result};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(super) struct Transport {
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Transport {
    /// Reads the certificates, so that a wrong `ca` fails at the start.
    pub fn new(broker: &Broker) -> Result<Self> {
        if !broker.tls {
            return Ok(Self { tls: None });
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trust::authorities(broker.ca.as_deref())?);
        let name =
            ServerName::try_from(broker.host.clone()).map_err(|error| Error::new(format!("{broker}: {error}")))?;
        let config = ClientConfig::builder_with_provider(trust::provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::new(error.to_string()))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { tls: Some((Arc::new(config).into(), name)) })
    }

    pub async fn connect(&self, broker: &Broker) -> io::Result<Box<dyn Stream>> {
        let socket = TcpStream::connect((broker.host.as_str(), broker.port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), socket).await?),
            None => Box::new(socket),
        })
    }
}
