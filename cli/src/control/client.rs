//! The client's end of a control connection.

use super::{Reply, Request, peer, receive, send};
use crate::failure::Failure;
use crate::live::Live;
use crate::terminal;
use dsm_runtime::Error;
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

fn lost(error: io::Error) -> Failure {
    Failure::running(Error::io("cannot talk to the network", &error))
}

impl Client {
    pub fn connect(path: &Path) -> Result<Self, Failure> {
        let failed = |error| Failure::running(Error::io(format_args!("cannot connect to {}", path.display()), &error));
        Self::on(UnixStream::connect(path).map_err(failed)?)
    }

    /// A connection to a network in this process.
    pub fn local(live: Arc<Live>) -> Result<Self, Failure> {
        let (ours, theirs) = UnixStream::pair().map_err(lost)?;
        peer::spawn(theirs, live).map_err(lost)?;
        Self::on(ours)
    }

    fn on(stream: UnixStream) -> Result<Self, Failure> {
        stream.set_read_timeout(Some(Duration::from_millis(100))).map_err(lost)?;
        Ok(Self { reader: BufReader::new(stream), interrupt: Arc::default() })
    }

    /// Prints the request's output as it comes, and gives its last reply.
    pub fn ask(&mut self, request: &Request) -> Result<Reply, Failure> {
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
                    if !terminal::offer(&text)? && matches!(request, Request::Query { .. }) {
                        return Ok(Reply::Done);
                    }
                }
                Ok(Some(Reply::Warning { text })) => terminal::say(&text),
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => return Err(Failure::running("the network has closed the connection")),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                }
                Err(error) => return Err(lost(error)),
            }
        }
    }

    /// Asks, and fails unless the request was carried out.
    pub fn demand(&mut self, request: &Request) -> Result<(), Failure> {
        match self.ask(request)? {
            Reply::Failed { why } | Reply::Incomplete { why } => Err(Failure::reported(why)),
            _ => Ok(()),
        }
    }
}
