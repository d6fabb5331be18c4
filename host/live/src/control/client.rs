//! The client's end of a control connection.

use super::{Reply, Request, connection, receive, send};
use crate::{Error, Host, Recipient, Result};
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

pub struct Client {
    reader: BufReader<UnixStream>,
    /// Set it to interrupt the request that is being answered.
    pub interrupt: Arc<AtomicBool>,
}

fn lost(error: io::Error) -> Error {
    Error::io("cannot talk to the network", &error)
}

impl Client {
    pub fn connect(path: &Path) -> Result<Self> {
        let failed = |error| Error::io(format_args!("cannot connect to {}", path.display()), &error);
        Self::on(UnixStream::connect(path).map_err(failed)?)
    }

    /// A connection to a host in this process.
    pub fn local(host: Arc<Host>) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().map_err(lost)?;
        connection::spawn(theirs, host).map_err(lost)?;
        Self::on(ours)
    }

    fn on(stream: UnixStream) -> Result<Self> {
        stream.set_read_timeout(Some(Duration::from_millis(100))).map_err(lost)?;
        Ok(Self { reader: BufReader::new(stream), interrupt: Arc::default() })
    }

    /// Hands over the request's output as it comes, and gives its last reply. If the recipient breaks off a query, the host
    /// goes on with it until this client is dropped.
    pub fn ask(&mut self, request: &Request, recipient: &mut dyn Recipient) -> Result<Reply> {
        self.interrupt.store(false, SeqCst);
        match send(self.reader.get_ref(), request) {
            // A server that turns us away says why first.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(lost(error)),
            _ => {}
        }
        let mut line = Vec::new();
        loop {
            if self.interrupt.swap(false, SeqCst) {
                send(self.reader.get_ref(), &Request::Interrupt).map_err(lost)?;
            }
            match receive(&mut self.reader, &mut line) {
                Ok(Some(Reply::Output { text })) => {
                    // A query has no other end.
                    if recipient.output(text.as_bytes())?.is_break() && matches!(request, Request::Query { .. }) {
                        return Ok(Reply::Done);
                    }
                }
                Ok(Some(Reply::Warning { text })) => recipient.warn(&text),
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => return Err(Error::Disconnected),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                }
                Err(error) => return Err(lost(error)),
            }
        }
    }

    /// Asks, and fails unless the request was carried out.
    pub fn execute(&mut self, request: &Request, recipient: &mut dyn Recipient) -> Result<()> {
        match self.ask(request, recipient)? {
            Reply::Failed { why } | Reply::Incomplete { why } => Err(Error::Remote(why)),
            _ => Ok(()),
        }
    }
}
