//! Opens the byte stream to a broker, with or without TLS.

use super::broker::Broker;
use dsm_runtime::Result;
use std::io;
use std::os::fd::AsFd;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The TCP socket below a stream.
pub(super) struct Socket(#[cfg_attr(not(target_os = "linux"), expect(dead_code))] std::net::TcpStream);

impl Socket {
    /// Has TCP acknowledge what was read now, and not in 40 ms. A broker without `TCP_NODELAY` holds small packets until then.
    pub fn acknowledge_now(&self) {
        #[cfg(target_os = "linux")]
        let _ = std::os::linux::net::TcpStreamExt::set_quickack(&self.0, true);
    }
}

pub(super) struct Dialer {
    #[cfg(feature = "tls")]
    tls: Option<(dsm_net::tls::TlsConnector, dsm_net::tls::ServerName<'static>)>,
}

impl Dialer {
    /// Reads the certificates, so that a wrong `ca` fails at the start.
    #[cfg(feature = "tls")]
    pub fn new(broker: &Broker) -> Result<Self> {
        let identity = broker.client_cert.as_deref().map(|certificate| dsm_net::tls::Identity {
            certificate,
            key: broker.client_key.as_deref().unwrap_or(certificate),
        });
        let tls = broker.tls.then(|| dsm_net::tls::for_host_as(&broker.host, broker.ca.as_deref(), identity));
        Ok(Self { tls: tls.transpose()? })
    }

    #[cfg(not(feature = "tls"))]
    pub fn new(broker: &Broker) -> Result<Self> {
        if broker.tls { Err(dsm_runtime::Error::new(dsm_net::NO_TLS)) } else { Ok(Self {}) }
    }

    pub async fn connect(&self, broker: &Broker) -> io::Result<(Box<dyn Stream>, Socket)> {
        let socket = TcpStream::connect((broker.host.as_str(), broker.port)).await?;
        socket.set_nodelay(true)?;
        let handle = Socket(socket.as_fd().try_clone_to_owned()?.into());
        #[cfg(feature = "tls")]
        if let Some(first) = &self.tls {
            // A client certificate is read again, since it may have been renewed.
            let renewed = broker.client_cert.as_ref().map(|_| Self::new(broker)).transpose();
            let renewed = renewed.map_err(|error| io::Error::other(error.to_string()))?;
            let (connector, name) = renewed.as_ref().and_then(|it| it.tls.as_ref()).unwrap_or(first);
            let stream = connector.connect(name.clone(), socket).await?;
            return Ok((Box::new(stream), handle));
        }
        Ok((Box::new(socket), handle))
    }
}

/// Says how to mend a certificate that was refused. Under TLS 1.3, the client learns of its own only when it first reads.
pub(super) fn explain(error: io::Error) -> io::Error {
    #[cfg(feature = "tls")]
    let error = dsm_net::tls::explain(error);
    error
}
