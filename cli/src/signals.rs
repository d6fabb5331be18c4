//! What signals do to a running network.

use crate::failure::Failure;
use crate::terminal;
use dsm_host::Host;
use dsm_runtime::{Error, Handle};
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;
use std::sync::Arc;
use std::thread::Builder;
use std::time::{Duration, Instant};

/// A stop that takes longer is explained.
const SLOW_DRAIN: Duration = Duration::from_secs(5);
/// `timeout` sends its signal to the process and then to its group, and a wrapper may pass on the terminal's.
const ECHO: Duration = Duration::from_millis(200);

pub fn cannot_handle(error: std::io::Error) -> Failure {
    Failure::running(Error::io("cannot handle signals", &error))
}

/// The first signal ends the input, so that the network drains. A second ends the process, unless it is an echo of the first
/// or SIGHUP, which a terminal that closes can send twice.
pub fn stop_on(signals: &[i32], handle: Handle) -> Result<(), Failure> {
    let mut signals = Signals::new(signals).map_err(cannot_handle)?;
    let listen = move || {
        let mut first = None;
        for signal in &mut signals {
            if first.is_some_and(|(kind, at): (i32, Instant)| kind == signal && at.elapsed() < ECHO) {
                continue;
            }
            first.get_or_insert((signal, Instant::now()));
            if handle.is_stopping() && signal != SIGHUP {
                terminal::say("error: stopped before the network had drained");
                std::process::exit(128 + signal);
            }
            handle.stop();
            // The hint is all that is lost if there is no thread for it.
            let _ = Builder::new().spawn(|| {
                std::thread::sleep(SLOW_DRAIN);
                terminal::say("waiting for the network to drain; a second signal ends it at once");
            });
        }
    };
    Builder::new().name("dsm-signals".into()).stack_size(256 << 10).spawn(listen).map_err(cannot_handle)?;
    Ok(())
}

/// Notes each SIGHUP from when it is made, since a network can take a while to start.
pub struct Hangups(Signals);

impl Hangups {
    pub fn catch() -> Result<Self, Failure> {
        Signals::new([SIGHUP]).map(Self).map_err(cannot_handle)
    }

    /// The host logs how each reload went.
    pub fn reload(mut self, host: Arc<Host>) -> Result<(), Failure> {
        let listen = move || self.0.forever().for_each(|_| drop(host.reload()));
        let spawned = Builder::new().name("dsm-reload".into()).spawn(listen);
        spawned.map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(())
    }
}
