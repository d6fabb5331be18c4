//! Tells systemd how a run stands, by its notify protocol. Without `NOTIFY_SOCKET`, nothing is sent.

use crate::failure::Failure;
use crate::terminal;
use dsm_host::{Host, ReloadStep};
use dsm_runtime::{Error, Handle, Monitor};
use sd_notify::NotifyState::{self, Ready, Reloading, Status, Stopping, Watchdog, WatchdogUsec};
use std::sync::Once;
use std::time::Duration;

/// How often the engine is looked at within the watchdog's timeout.
const LOOKS: u32 = 4;
/// For how many timeouts the manager may be busy, as when a reload reads a large model, before it counts as stuck.
const MANAGER_PATIENCE: u32 = 4;

fn notify(states: &[NotifyState<'_>]) {
    static WARNED: Once = Once::new();
    if let Err(error) = sd_notify::notify(states) {
        WARNED.call_once(|| terminal::say(&format!("warning: cannot reach the service manager: {error}")));
    }
}

/// Says that the network runs, and from now on reports its reloads and feeds the watchdog.
pub fn announce(host: &Host) -> Result<(), Failure> {
    host.observe_reloads(report_reload);
    if let Some(timeout) = sd_notify::watchdog_enabled().filter(|timeout| !timeout.is_zero()) {
        let handle = host.handle().clone();
        let thread = std::thread::Builder::new().name("dsm-watchdog".into()).stack_size(256 << 10);
        thread
            .spawn(move || feed_watchdog(handle, timeout))
            .map_err(|error| Error::io("cannot start a thread", &error))?;
    }
    notify(&[Ready, Status("running")]);
    Ok(())
}

/// Says that a member of a Kafka group runs. It turns the watchdog off, since the group itself replaces a member that is stuck.
pub fn announce_member() {
    notify(&[Ready, WatchdogUsec(0), Status("running")]);
}

pub fn announce_stop() {
    notify(&[Stopping, Status("stopping")]);
}

fn report_reload(step: ReloadStep) {
    match step {
        ReloadStep::Begun => {
            let began = NotifyState::monotonic_usec_now().ok();
            notify(&[Reloading, Status("reloading")].into_iter().chain(began).collect::<Vec<_>>());
        }
        ReloadStep::Applied => notify(&[Ready, Status("running")]),
        ReloadStep::Refused => notify(&[Ready, Status("running as it was, since the last reload was refused")]),
    }
}

/// It is fed only while the engine makes progress, so systemd restarts one that stays stuck for the whole timeout.
fn feed_watchdog(handle: Handle, timeout: Duration) {
    let mut monitor = Monitor::new(handle);
    let mut is_reported = false;
    loop {
        let manager = monitor.stalled_manager().filter(|stall| stall.length >= timeout * MANAGER_PATIENCE);
        match monitor.stalled_stage().or(manager) {
            None if std::mem::take(&mut is_reported) => notify(&[Watchdog, Status("running")]),
            None => notify(&[Watchdog]),
            Some(stall) if !is_reported && stall.length >= timeout / 2 => {
                let message = format!("{} has made no progress for {} s", stall.part, stall.length.as_secs());
                notify(&[Status(&message.replace('\n', " "))]);
                terminal::say(&format!("warning: {message}; the watchdog will restart dsm unless it goes on"));
                is_reported = true;
            }
            Some(_) => {}
        }
        std::thread::sleep(timeout / LOOKS);
    }
}
