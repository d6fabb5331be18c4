//! The socket's file, and the thread that accepts clients.

use super::{Reply, connection, send};
use crate::{Error, Host, Result};
use socket2::{Domain, SockAddr, SockRef, Type};
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

const MAX_CLIENTS: usize = 32;

/// A control socket. When it is dropped, its file goes and no more clients are accepted.
pub struct Socket {
    path: PathBuf,
    inode: u64,
    listener: Arc<UnixListener>,
}

impl Socket {
    pub fn bind(path: &Path) -> Result<Self> {
        let failed = |error| Error::io(format_args!("cannot listen on {}", path.display()), &error);
        Self::try_bind(path).map_err(failed)
    }

    fn try_bind(path: &Path) -> io::Result<Self> {
        if let Ok(found) = path.symlink_metadata() {
            if !found.file_type().is_socket() {
                return Err(io::Error::other("it exists, and is not a socket"));
            }
            match UnixStream::connect(path) {
                Ok(_) => return Err(io::Error::other("another process is listening there")),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => std::fs::remove_file(path)?,
                Err(error) => return Err(error),
            }
        }
        // No one can connect before `listen`, and by then only the owner may.
        let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
        let address = SockAddr::unix(path).map_err(|_| io::Error::other("the path is too long for a socket"))?;
        socket.bind(&address)?;
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600))?;
        socket.listen(64)?;
        let listener = Arc::new(OwnedFd::from(socket).into());
        Ok(Self { path: path.into(), inode: path.symlink_metadata()?.ino(), listener })
    }

    /// Accepts clients on a thread.
    pub fn serve(&self, host: Arc<Host>) -> Result<()> {
        let listener = self.listener.clone();
        let accept = move || {
            let mut clients: Vec<JoinHandle<()>> = Vec::new();
            for stream in listener.incoming() {
                clients.retain(|client| !client.is_finished());
                match stream {
                    Ok(stream) if clients.len() < MAX_CLIENTS => {
                        clients.extend(connection::spawn(stream, host.clone()))
                    }
                    Ok(stream) => {
                        let why = format!("error: the control socket takes at most {MAX_CLIENTS} clients");
                        let _ = send(&stream, &Reply::Failed { why });
                    }
                    // The socket has been shut down.
                    Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                    // Out of descriptors, most likely. Trying again at once would spin.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        };
        let spawned = Builder::new().name("dsm-control".into()).spawn(accept);
        spawned.map(drop).map_err(Error::no_thread)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|found| found.ino() == self.inode) {
            let _ = std::fs::remove_file(&self.path);
        }
        let _ = SockRef::from(&*self.listener).shutdown(Shutdown::Read);
    }
}
