//! Opens the byte stream to a broker, with or without TLS.

use super::broker::Broker;
use dsm_runtime::Result;
use std::io;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(super) struct Dialer {
    #[cfg(feature = "tls")]
    tls: Option<(dsm_net::tls::TlsConnector, dsm_net::tls::ServerName<'static>)>,
}

impl Dialer {
    /// Reads the certificates, so that a wrong `ca` fails at the start.
    #[cfg(feature = "tls")]
    pub fn new(broker: &Broker) -> Result<Self> {
        let tls = broker.tls.then(|| dsm_net::tls::for_host(&broker.host, broker.ca.as_deref()));
        Ok(Self { tls: tls.transpose()? })
    }

    #[cfg(not(feature = "tls"))]
    pub fn new(broker: &Broker) -> Result<Self> {
        if broker.tls { Err(dsm_runtime::Error::new(dsm_net::NO_TLS)) } else { Ok(Self {}) }
    }

    pub async fn connect(&self, broker: &Broker) -> io::Result<Box<dyn Stream>> {
        let socket = TcpStream::connect((broker.host.as_str(), broker.port)).await?;
        socket.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some((connector, name)) = &self.tls {
            return Ok(Box::new(connector.connect(name.clone(), socket).await?));
        }
        Ok(Box::new(socket))
    }
}
